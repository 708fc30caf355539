//! What the recorder tells the `consan` command outside the trace.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use consan_trace::request::Status;

use crate::support::{catch_panic, without_file_size_signal};

/// It works even when the trace cannot be written.
#[derive(Clone)]
pub struct StatusFile {
    path: PathBuf,
    has_failed: Arc<AtomicBool>,
}

impl StatusFile {
    pub fn new(path: &OsStr) -> Self {
        Self { path: path.into(), has_failed: Arc::default() }
    }

    /// Only the first failure is reported, since the rest follow from it.
    pub fn fail(&self, reason: &dyn Display) {
        log::error!("{reason}");
        if !self.has_failed.swap(true, Ordering::Relaxed) {
            self.append(&Status::Failed { pid: process::id(), reason: reason.to_string() });
        }
    }

    /// For a failure after which waves, or the program, would wait for ever.
    pub fn fail_and_exit(&self, reason: &dyn Display) -> ! {
        const FAILED: i32 = 92;
        self.fail(reason);
        // SAFETY: it takes no pointer. Exit handlers would wait for the GPU.
        unsafe { libc::_exit(FAILED) }
    }

    /// Runs the body of a thread that waves wait for.
    pub fn exit_on_panic(&self, body: impl FnOnce()) {
        if let Err(panic) = catch_panic(body) {
            self.fail_and_exit(&panic);
        }
    }

    pub fn append(&self, status: &Status) {
        let line = format!("{status}\n");
        let append = || File::options().append(true).open(&self.path)?.write_all(line.as_bytes());
        if let Err(error) = without_file_size_signal(append) {
            let _ = write!(io::stderr(), "consan: cannot report to the command ({error}): {line}");
        }
    }
}
