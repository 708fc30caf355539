//! The recorder's own threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::{io, iter};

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

/// Calls `work` on each item, on this thread and as many others as there are items and cores for.
pub fn share_out<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    let next = AtomicUsize::new(0);
    let serve = || iter::from_fn(|| items.get(next.fetch_add(1, Relaxed))).for_each(&work);
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        for _ in 1..if items.len() > 1 { items.len().min(cores()) } else { 1 } {
            // A thread that cannot start leaves more to the others.
            drop(with_signals_blocked(|| thread::Builder::new().spawn_scoped(scope, serve)));
        }
        serve();
    });
}
