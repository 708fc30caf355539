//! All that the drivers keep for this process.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard};

use super::allocations::Allocations;
use super::buffer_objects::BufferObjects;
use super::machine::Machine;
use crate::config::Config;
use crate::launcher;
use crate::observe::Logs;
use crate::sync::Unpoisoned;

pub struct Process {
    id: u32,
    pub machine: Machine,
    allocations: Mutex<Allocations>,
    buffer_objects: Mutex<BufferObjects>,
    /// For each GPU, the descriptor that libdrm would keep.
    pub render_files: Vec<AtomicI32>,
    /// The threads that have waited for events.
    pub waiters: Mutex<BTreeSet<libc::pid_t>>,
}

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());

impl Process {
    /// A forked child has none of the threads, and locks that they held stay locked, so it never sees its parent's.
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the pointer is null or comes from `Box::leak`.
        unsafe { PROCESS.load(Ordering::Acquire).as_ref() }.filter(|process| process.id == std::process::id())
    }

    /// `None` if the settings are bad, which has then been reported.
    pub fn open() -> Option<&'static Self> {
        let seen = PROCESS.load(Ordering::Acquire);
        Self::current().or_else(|| {
            let process = Self::new().inspect_err(|error| launcher::note_unsupported(&error.to_string())).ok()?;
            // If another thread was first, its state is as good.
            let _ = PROCESS.compare_exchange(seen, Box::leak(Box::new(process)), Ordering::AcqRel, Ordering::Acquire);
            Self::current()
        })
    }

    fn new() -> Result<Self, Box<dyn std::error::Error>> {
        // A forked child already has its parent's logger.
        let _ = env_logger::Builder::from_env(env_logger::Env::new().filter_or("CONSAN_LOG", "off"))
            .format(|out, record| writeln!(out, "consan software GPU {}: {}", std::process::id(), record.args()))
            .try_init();
        let config = Config::from_environment()?;
        log::info!("starting with {config:?}");
        explain_hidden_gpus(config.gpus);
        let machine = Machine::new(config, Logs::from_environment()?);
        Ok(Self {
            id: std::process::id(),
            allocations: Mutex::new(Allocations::new(&machine)),
            buffer_objects: Mutex::default(),
            render_files: machine.gpus.iter().map(|_| AtomicI32::new(-1)).collect(),
            waiters: Mutex::default(),
            machine,
        })
    }

    pub fn allocations(&self) -> MutexGuard<'_, Allocations> {
        self.allocations.lock().unpoisoned()
    }

    pub fn buffer_objects(&self) -> MutexGuard<'_, BufferObjects> {
        self.buffer_objects.lock().unpoisoned()
    }
}

/// The launcher removes these variables, so the program has set them, perhaps for a larger machine.
fn explain_hidden_gpus(gpus: usize) {
    for name in ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"] {
        let value = std::env::var(name).unwrap_or_default();
        let highest = value.split(',').filter_map(|index| index.trim().parse::<u8>().ok()).map(usize::from).max();
        if let Some(highest) = highest.filter(|highest| *highest >= gpus) {
            let needed = highest + 1;
            launcher::note_remark(&format!("the program set {name}={value}, which needs `--sim-gpus {needed}`"));
        }
    }
}
