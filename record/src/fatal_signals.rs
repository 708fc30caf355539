//! Saves what was recorded before a Unix signal ends the process.

use std::ffi::c_int;
use std::{mem, ptr};

use crate::process;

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
    if let Some(process) = process::current() {
        if REQUESTS.contains(&signal) {
            process.drain.mark_interrupted();
        }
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
