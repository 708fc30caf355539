//! Keeps Unix signals away from the recorder's threads and writes.

use std::{mem, ptr};

/// Runs `work` with every signal blocked. A thread that it starts keeps them so.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: signal sets are plain data, and the mask is this thread's own.
    unsafe {
        let (mut all, mut before) = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}

/// Runs a write that may exceed `ulimit -f`, which would otherwise kill the program.
pub fn without_file_size_signal<T, E>(write: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    with_signals_blocked(|| {
        // SAFETY: signal sets and times are plain data, and the wait returns at once.
        write().inspect_err(|_| unsafe {
            let mut signal = mem::zeroed();
            libc::sigemptyset(&mut signal);
            libc::sigaddset(&mut signal, libc::SIGXFSZ);
            libc::sigtimedwait(&signal, ptr::null_mut(), &mem::zeroed());
        })
    })
}
