//! What waves do to memory, for the deadlock inquiry and for two optional logs.

use std::fmt::Write as _;
use std::fs::{File, OpenOptions};
use std::io::Write as _;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub wrote_host_memory: bool,
    /// The host's, or another process's, which may change it however late.
    pub read_foreign_memory: bool,
    pub read_vram: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Read,
    Write,
    Atomic,
}

pub struct LaneAccess {
    pub instruction: u64,
    /// `None` for a scalar instruction.
    pub lane: Option<usize>,
    pub is_lds: bool,
    pub operation: Operation,
    pub address: u64,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Observations {
    pub traffic: Traffic,
    accesses: Vec<LaneAccess>,
    bytes_stored: u64,
}

impl Observations {
    pub fn note(&mut self, access: LaneAccess) {
        if !access.is_lds && access.operation != Operation::Read {
            self.bytes_stored += access.bytes as u64;
        }
        self.accesses.push(access);
    }
}

/// Sums over a dispatch's waves.
#[derive(Default)]
pub struct Totals {
    waves: AtomicU64,
    instructions: AtomicU64,
    bytes_stored: AtomicU64,
}

impl Totals {
    pub fn add_wave(&self, instructions: u64, observations: &Observations) {
        self.waves.fetch_add(1, Ordering::Relaxed);
        self.instructions.fetch_add(instructions, Ordering::Relaxed);
        self.bytes_stored.fetch_add(observations.bytes_stored, Ordering::Relaxed);
    }
}

pub struct LoggedWave {
    pub dispatch: u64,
    pub entry: u64,
    pub workgroup: [u32; 3],
    pub index: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot open the file that {variable} names: {source}")]
pub struct LogError {
    variable: &'static str,
    source: std::io::Error,
}

#[derive(Default)]
pub struct Logs {
    accesses: Option<File>,
    statistics: Option<File>,
}

impl Logs {
    pub fn from_environment() -> Result<Self, LogError> {
        let open = |variable| {
            let path = std::env::var_os(variable).filter(|path| !path.is_empty());
            let file = path.map(|path| OpenOptions::new().append(true).create(true).open(path)).transpose();
            file.map_err(|source| LogError { variable, source })
        };
        Ok(Self { accesses: open("CONSAN_SIM_ACCESS_LOG")?, statistics: open("CONSAN_SIM_STATS")? })
    }

    pub fn are_kept(&self) -> bool {
        self.accesses.is_some() || self.statistics.is_some()
    }

    /// Takes the accesses out of `observations`.
    pub fn note_accesses<'a>(&self, wave: &LoggedWave, observations: &mut Observations, kernel: impl Fn() -> &'a str) {
        let accesses = observations.accesses.drain(..);
        let Some(file) = &self.accesses else { return };
        let [x, y, z] = wave.workgroup;
        let who = format!("{} {} {x} {y} {z} {}", kernel(), wave.dispatch, wave.index);
        let mut text = String::new();
        for LaneAccess { instruction, lane, is_lds, operation, address, bytes } in accesses {
            let offset = instruction.wrapping_sub(wave.entry) as i64;
            let lane = lane.map_or(-1, |lane| lane as i32);
            let space = if is_lds { "lds" } else { "global" };
            let operation = ["read", "write", "atomic"][operation as usize];
            // Writing to a string cannot fail.
            let _ = writeln!(text, "{who} {offset} {lane} {space} {operation} {address} {bytes}");
        }
        append(file, &text);
    }

    pub fn note_dispatch<'a>(&self, totals: &Totals, kernel: impl Fn() -> &'a str) {
        if let Some(file) = &self.statistics {
            let [waves, instructions, bytes] =
                [&totals.waves, &totals.instructions, &totals.bytes_stored].map(|sum| sum.load(Ordering::Relaxed));
            append(file, &format!("{waves} {instructions} {bytes} {}\n", kernel()));
        }
    }
}

fn append(mut file: &File, text: &str) {
    if let Err(error) = file.write_all(text.as_bytes()) {
        crate::launcher::note_unsupported(&format!("cannot write a log: {error}"));
        std::process::abort();
    }
}
