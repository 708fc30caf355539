//! The recorder's own threads.

use std::io;
use std::thread::{self, JoinHandle};

use super::panics::catch_panic;
use super::signal_mask::with_signals_blocked;

const LARGE_STACK_BYTES: usize = 16 << 20;

/// Starts a thread that takes none of the program's signals.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    with_signals_blocked(|| thread::Builder::new().name(name.to_owned()).spawn(work))
}

/// For work that recurses, since the launching thread's stack may be small.
pub fn on_own_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("consan-read".to_owned()).stack_size(LARGE_STACK_BYTES);
        let worker = with_signals_blocked(|| builder.spawn_scoped(scope, || catch_panic(work)));
        let worker = worker.map_err(|error| format!("cannot start a thread: {error}"))?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
