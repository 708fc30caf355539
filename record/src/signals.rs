//! Unix signals: saving what was recorded before one ends the process, and keeping others away from the recorder.

use std::ffi::c_int;
use std::{mem, ptr};

/// The process cannot go on after these.
const CRASHES: [c_int; 5] = [libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSEGV];
/// People, schedulers and test runners stop a hung program with these.
const REQUESTS: [c_int; 6] = [libc::SIGALRM, libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGXCPU];

/// Catches those fatal signals that the program neither handles nor ignores. It still dies of them.
pub fn salvage_before_death() {
    for signal in CRASHES.into_iter().chain(REQUESTS).filter(|&signal| handler_of(signal) == libc::SIG_DFL) {
        set_handler(signal, on_fatal_signal as *const () as usize);
    }
}

extern "C" fn on_fatal_signal(signal: c_int) {
    // SAFETY: the location is this thread's own.
    let errno = unsafe { *libc::__errno_location() };
    if let Some(process) = crate::process::current() {
        process.drain.salvage();
    }
    // A handler that the program installed later may call this one, and does not expect it to be fatal.
    if CRASHES.contains(&signal) || handler_of(signal) == on_fatal_signal as *const () as usize {
        set_handler(signal, libc::SIG_DFL);
        // SAFETY: `raise` may be called in a signal handler.
        unsafe { libc::raise(signal) };
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

fn handler_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: `sigaction` is plain data, and this call only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction
    }
}

fn set_handler(signal: c_int, handler: libc::sighandler_t) {
    // SAFETY: `sigaction` is plain data, and the handler is the default or `on_fatal_signal`.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}

/// Runs `work` with every signal blocked. A thread that it starts keeps them so.
pub fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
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
    with_all_blocked(|| {
        // SAFETY: signal sets and times are plain data, and the wait returns at once.
        write().inspect_err(|_| unsafe {
            let mut signal = mem::zeroed();
            libc::sigemptyset(&mut signal);
            libc::sigaddset(&mut signal, libc::SIGXFSZ);
            libc::sigtimedwait(&signal, ptr::null_mut(), &mem::zeroed());
        })
    })
}
