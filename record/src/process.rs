//! What the recorder keeps for as long as the process lives.

use std::io::{self, Write};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{env, ptr};

use consan_trace::Note;
use consan_trace::request::{FilterError, REQUEST_VARIABLE, Request, RequestError};
use env_logger::Env;

use crate::drain::Drain;
use crate::hip::{Log, Watcher};
use crate::journal::Journal;
use crate::selection::{Mode, Selector};
use crate::stack::Stacks;
use crate::status::StatusFile;
use crate::support::{catch_panic, own_library};

static LATEST: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

pub struct Process {
    pid: u32,
    pub request: Request,
    pub selector: Selector,
    pub journal: Journal,
    pub stacks: Stacks,
    pub watcher: Watcher,
    pub drain: Drain,
}

#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error("cannot write the trace: {0}")]
    Trace(io::Error),
    #[error("cannot start the recorder's thread: {0}")]
    Thread(io::Error),
    #[error("bad kernel filter: {0}")]
    Filter(#[from] FilterError),
}

/// `None` in a forked child. It is safe in a signal handler.
pub fn current() -> Option<&'static Process> {
    // SAFETY: the pointer is null or leaked.
    unsafe { LATEST.load(Ordering::Acquire).as_ref() }.filter(|process| process.is_current())
}

/// `None` in a forked child, or after a panic, which is reported.
pub fn with_current<T>(work: impl FnOnce(&'static Process) -> T) -> Option<T> {
    let process = current()?;
    catch_panic(|| work(process)).inspect_err(|panic| process.journal.fail(panic)).ok()
}

pub fn request() -> Result<Request, RequestError> {
    Request::decode(&env::var(REQUEST_VARIABLE).map_err(|_| RequestError)?)
}

/// Reports why, if it returns `None`.
pub fn start() -> Option<&'static Process> {
    if let Some(process) = current() {
        return Some(process);
    }
    // It fails only if an earlier start has set the logger.
    let _ = env_logger::Builder::from_env(Env::new().filter_or("CONSAN_LOG", "off"))
        .format(|out, record| writeln!(out, "consan recorder {}: {}", std::process::id(), record.args()))
        .try_init();
    let request = request().inspect_err(|error| drop(writeln!(io::stderr(), "consan: not recording: {error}"))).ok()?;
    let status = StatusFile::new(&request.status_path);
    let process = Process::new(request, &status).inspect_err(|error| status.fail(error)).ok()?;
    let process = Box::leak(Box::new(process));
    LATEST.store(process, Ordering::Release);
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(at_exit) };
    Some(process)
}

impl Process {
    fn new(request: Request, status: &StatusFile) -> Result<Self, StartError> {
        Mode::inherit();
        let selector = Selector::new(&request)?;
        let journal = Journal::open(&request, status.clone()).map_err(StartError::Trace)?;
        stay_loaded();
        let drain = Drain::start(journal.another_writer(), status.clone(), request.jobs).map_err(StartError::Thread)?;
        Ok(Self {
            pid: std::process::id(),
            request,
            selector,
            journal,
            stacks: Stacks::new(),
            watcher: Watcher::default(),
            drain,
        })
    }

    pub fn log(&self) -> Log<'_> {
        Log { journal: &self.journal, stacks: &self.stacks }
    }

    pub fn is_current(&self) -> bool {
        self.pid == std::process::id()
    }

    /// Gets all work in flight into the trace, or as much of it as will come.
    pub fn settle(&self) {
        self.journal.write_tally();
        if !self.drain.wait_until(|| self.drain.is_idle()) {
            self.drain.salvage();
        }
    }

    /// Returns what [`Writer::sent`](consan_trace::Writer::sent) then does.
    pub fn send_all_launched(&self) -> (u64, u64) {
        self.drain.wait_for_launched();
        self.journal.write_tally();
        self.journal.another_writer().sent()
    }

    pub fn salvage_after_fault(&self, cause: &str) {
        self.drain.salvage();
        self.journal.write_tally();
        self.journal.note(&Note::Fault { message: cause.to_owned() });
    }
}

/// Recording goes on afterwards, for the kernels that later destructors launch.
extern "C" fn at_exit() {
    if let Some(process) = current() {
        let _ = catch_panic(|| process.settle());
    }
}

/// The runtime closes its tools when it shuts down, but the drain thread and the signal handlers remain.
fn stay_loaded() {
    if let Some(name) = own_library() {
        // SAFETY: this only marks a library that is already loaded.
        unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE) };
    }
}
