//! The library that the HSA runtime loads through `HSA_TOOLS_LIB`. `docs/recording.md` describes the whole.
//!
//! On the program's threads, [`hooks`] watch loads and queues, and [`queue`] points each selected dispatch at a
//! clone of its kernel. One thread of the recorder's own, [`drain`], moves the clones' records into the trace.

mod census;
mod device;
mod drain;
mod hooks;
mod hsa;
mod image;
mod journal;
mod kernel;
mod loads;
mod process;
mod queue;
mod selection;
mod session;
mod signals;
mod slots;
mod source;
mod station;

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic has been reported where it was caught, and the program must go on, so poison is ignored.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a panic out of the program, and describes it.
fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        format!("a bug in consan: {}", message.unwrap_or("it panicked"))
    })
}
