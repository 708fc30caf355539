//! ROCm 7 destroys its tables at exit while its own thread may still be retiring commands, and then crashes. That is likely
//! where the GPU's work keeps that thread from a core, so an exit first lets it go back to sleep.

use std::sync::Once;
use std::time::{Duration, Instant};

use super::process::Process;
use crate::sync::Unpoisoned;

/// A thread of the program's may never sleep.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_micros(100);

/// The calling thread waits for the GPU's events, as the runtime's does.
pub fn note_waiter(process: &Process) {
    static REGISTERED: Once = Once::new();
    // SAFETY: neither call has conditions. The runtime's tables are older, so they are destroyed after the handler has run.
    let thread = unsafe {
        REGISTERED.call_once(|| _ = libc::atexit(let_waiters_finish));
        libc::gettid()
    };
    process.waiters.lock().unpoisoned().insert(thread);
}

extern "C" fn let_waiters_finish() {
    let Some(process) = Process::current() else { return };
    // This takes the lock under which the last packet is completed, so its event has been set afterwards.
    process.machine.scheduler.nudge();
    let mut waiters = process.waiters.lock().unpoisoned().clone();
    // SAFETY: the call has no conditions.
    waiters.remove(&unsafe { libc::gettid() });
    let start = Instant::now();
    while waiters.iter().any(is_runnable) && start.elapsed() < LONGEST_WAIT {
        std::thread::sleep(PAUSE);
    }
}

fn is_runnable(thread: &libc::pid_t) -> bool {
    let status = std::fs::read_to_string(format!("/proc/self/task/{thread}/status")).unwrap_or_default();
    status.lines().any(|line| line.starts_with("State:\tR") || line.starts_with("State:\tD"))
}
