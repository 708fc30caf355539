//! Starts the program with the software GPU or the hook beneath it, and sees it to its end.

mod cards;
mod choice;
pub mod device;
mod libraries;
mod logs;
mod processes;
mod software_gpu;
mod supervisor;
mod system;
mod trace_file;

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use consan_isa::Target;
use consan_trace::Check;
use consan_trace::request::{REQUEST_VARIABLE, Request};
use tempfile::TempDir;

pub use self::choice::DeviceOptions;
use self::libraries::{HOOK, Library, SOFTWARE_GPU, Unpacked};
use self::logs::Log;
pub use self::logs::Messages;
pub use self::processes::{ancestors, has_ended};
pub use self::software_gpu::SimOptions;
pub use self::supervisor::Interruption;
use self::supervisor::Supervisor;
pub use self::system::{HeldSignals, peer, wait_for_input};
pub use self::trace_file::TraceFile;
use crate::error::Error;
use crate::options::Jobs;
use crate::status::Status;
use crate::terminal;

pub struct Launch {
    command: Command,
    libraries: Unpacked,
    software_gpu_log: Option<Log>,
    hook_log: Option<Log>,
    pub timeout: Option<Duration>,
    pub interruption: Interruption,
}

pub struct Outcome {
    pub status: Status,
    pub messages: Messages,
    pub has_timed_out: bool,
    /// Daemons that the program left behind.
    pub left_running: usize,
}

impl Launch {
    pub fn new(command: Command) -> Result<Self, Error> {
        Self::unpacking(&[&SOFTWARE_GPU, &HOOK], command)
    }

    /// It cannot record.
    pub fn uninstrumented(command: Command) -> Result<Self, Error> {
        Self::unpacking(&[&SOFTWARE_GPU], command)
    }

    /// It can only supervise.
    pub fn bare(command: Command) -> Result<Self, Error> {
        Self::unpacking(&[], command)
    }

    fn unpacking(libraries: &[&Library], mut command: Command) -> Result<Self, Error> {
        command.env("CONSAN", "1");
        let libraries = Unpacked::new(libraries)?;
        // HIP compiles its own kernels there when it starts, and crashes if it cannot.
        if let Err(error) = tempfile::tempdir() {
            let folder = libraries.parent();
            terminal::say(format_args!(
                "the program gets TMPDIR={}, since its own is of no use: {error}",
                folder.display()
            ));
            command.env("TMPDIR", folder);
        }
        Ok(Self {
            command,
            libraries,
            software_gpu_log: None,
            hook_log: None,
            timeout: None,
            interruption: Interruption::default(),
        })
    }

    /// A folder that has proved writable.
    pub fn temporary_folder(&self) -> &Path {
        self.libraries.parent()
    }

    /// A new one, which no other user can enter.
    pub fn private_folder(&self) -> Result<TempDir, Error> {
        let parent = self.temporary_folder();
        libraries::private_folder(parent).map_err(Error::file("create a folder in", parent))
    }

    pub fn simulate(&mut self, target: Target, options: &SimOptions, jobs: Jobs) -> Result<(), Error> {
        let log = Log::new()?;
        self.preload(&SOFTWARE_GPU);
        options.configure(&mut self.command, target, jobs, &log.path);
        self.software_gpu_log = Some(log);
        Ok(())
    }

    /// Fills in the request's `status_path`.
    pub fn record(&mut self, request: Request) -> Result<(), Error> {
        let log = Log::new()?;
        let request = Request { status_path: log.path.clone().into(), ..request };
        // A probe follows its access, so it would never record one that stops its wave at once.
        if request.scope.checks.contains(Check::Bounds) {
            self.command.env("CONSAN_SIM_LATE_FAULTS", "1");
        }
        // The first tool is the nearest to the runtime, where it sees every other tool's queues.
        let tools = with_library(env::var_os("HSA_TOOLS_LIB"), &self.libraries.path(&HOOK), b" ", Position::First);
        self.command.env("HSA_TOOLS_LIB", tools).env(REQUEST_VARIABLE, request.encode());
        // A runtime that registers with rocprofiler skips HSA_TOOLS_LIB.
        self.command.env("HSA_TOOLS_DISABLE_REGISTER", "1");
        // With it, HIP would ring the hardware's doorbell itself, which the hook cannot hear.
        self.command.env_remove("DEBUG_CLR_DIRECT_DOORBELL");
        // The runtime then finds the hook even if the program overwrites HSA_TOOLS_LIB.
        self.preload(&HOOK);
        self.hook_log = Some(log);
        Ok(())
    }

    fn preload(&mut self, library: &Library) {
        let given = self.command.get_envs().find(|(name, _)| *name == "LD_PRELOAD").and_then(|(_, list)| list);
        let list = given.map(OsStr::to_owned).or_else(|| env::var_os("LD_PRELOAD"));
        // AddressSanitizer insists on being first.
        self.command.env("LD_PRELOAD", with_library(list, &self.libraries.path(library), b": ", Position::Last));
    }

    pub fn run(mut self, signals: &HeldSignals) -> Result<Outcome, Error> {
        system::adopt_orphans();
        signals.release_in(&mut self.command);
        log::info!("starting {:?}", self.command);
        let spawned = self.command.spawn().map(|child| child.id());
        let program = spawned.map_err(|source| Error::Start { program: self.command.get_program().into(), source })?;
        let ending =
            Supervisor::new(signals, self.software_gpu_log.is_none(), self.timeout, self.interruption).wait(program);
        log::info!("the program and its descendants have ended, with status {}", ending.status);
        let mut messages = Messages::new(ending.hardware_users);
        if let Some(log) = self.software_gpu_log {
            messages.add_software_gpu_log(&log.read()?);
        }
        if let Some(log) = self.hook_log {
            messages.add_hook_log(&log.read()?);
        }
        // ROCm 6 aborts on a fault. ROCm 7 returns an error, which a program may ignore.
        let has_ignored_fault = ending.status == Status::CLEAN && !messages.faults.is_empty();
        let status = if has_ignored_fault { Status::of_signal(libc::SIGABRT) } else { ending.status };
        log::debug!("{messages:?}");
        Ok(Outcome { status, messages, has_timed_out: ending.has_timed_out, left_running: ending.left_running })
    }
}

enum Position {
    First,
    Last,
}

/// Adds a library to a list, in which it replaces the copy of an enclosing consan.
fn with_library(list: Option<OsString>, library: &Path, separators: &[u8], position: Position) -> OsString {
    let list = list.unwrap_or_default();
    let is_foreign =
        |entry: &&[u8]| !entry.is_empty() && Path::new(OsStr::from_bytes(entry)).file_name() != library.file_name();
    let mut entries: Vec<_> = list.as_bytes().split(|byte| separators.contains(byte)).filter(is_foreign).collect();
    let index = match position {
        Position::First => 0,
        Position::Last => entries.len(),
    };
    entries.insert(index, library.as_os_str().as_bytes());
    OsString::from_vec(entries.join(&separators[0]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_entries_stay() {
        let ours = Path::new("/new/libconsan_sim.so");
        let list = "libasan.so /old/libconsan_sim.so:/b.so";
        assert_eq!(
            with_library(Some(list.into()), ours, b": ", Position::Last),
            "libasan.so:/b.so:/new/libconsan_sim.so"
        );
        assert_eq!(
            with_library(Some(r"/a\ b:c.so".into()), ours, b" ", Position::First),
            r"/new/libconsan_sim.so /a\ b:c.so"
        );
        assert_eq!(with_library(None, ours, b" ", Position::First), ours);
    }
}
