//! HIP waits for the GPU by spinning, which here would take a core from the very work that it waits for. So a thread
//! that asks the runtime to spin on a signal sleeps first, until the wait is as good as over.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::process::Process;
use crate::abi::hsa::HSA_WAIT_STATE_ACTIVE;
use crate::signal::Signal;

/// A short dispatch ends sooner than a thread can be woken.
const SPIN_TIME: Duration = Duration::from_micros(30);
/// The device wakes the thread itself. The limit is for signals that the host changes.
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

type Wait = unsafe extern "C" fn(u64, u32, i64, u64, u32) -> i64;

/// The runtime's own function. It may have been opened privately, as by Python, where `RTLD_NEXT` would miss it.
fn runtime_wait() -> Option<Wait> {
    unsafe extern "C" fn find_runtime(object: *mut libc::dl_phdr_info, _: usize, path: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, and `path` is the variable below.
        unsafe {
            let name = (*object).dlpi_name;
            let is_runtime = !name.is_null() && CStr::from_ptr(name).to_string_lossy().contains("libhsa-runtime64");
            if is_runtime {
                *path.cast() = name;
            }
            is_runtime.into()
        }
    }
    let mut path: *const c_char = std::ptr::null();
    // SAFETY: the symbol has this signature. The handle is never closed, so the function stays.
    unsafe {
        libc::dl_iterate_phdr(Some(find_runtime), (&raw mut path).cast());
        let scope =
            if path.is_null() { libc::RTLD_NEXT } else { libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        std::mem::transmute::<*mut c_void, Option<Wait>>(libc::dlsym(scope, c"hsa_signal_wait_scacquire".as_ptr()))
    }
}

/// `timeout` is in the clock's ticks, which are nanoseconds.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_signal_wait_scacquire(
    handle: u64,
    condition: u32,
    wanted: i64,
    timeout: u64,
    hint: u32,
) -> i64 {
    static RUNTIME_WAIT: OnceLock<Option<Wait>> = OnceLock::new();
    // SAFETY: the caller passes a live signal.
    let Some(signal) = (unsafe { Signal::from_handle(handle) }) else { return 0 };
    let mut left = Duration::from_nanos(timeout);
    let is_pending = hint == HSA_WAIT_STATE_ACTIVE && !Signal::meets(signal.value(), condition, wanted);
    if let Some(process) = is_pending.then(Process::current).flatten() {
        process.machine.scheduler.nudge();
        left = sleep(&signal, left, |value| Signal::meets(value, condition, wanted));
    }
    let timeout = if timeout == u64::MAX { timeout } else { left.as_nanos() as u64 };
    match RUNTIME_WAIT.get_or_init(runtime_wait) {
        // SAFETY: the arguments are the caller's own.
        Some(wait) => unsafe { wait(handle, condition, wanted, timeout, hint) },
        // A wait may always return early.
        None => signal.value(),
    }
}

/// Gives the time that is left.
fn sleep(signal: &Signal, timeout: Duration, is_over: impl Fn(i64) -> bool) -> Duration {
    let start = Instant::now();
    loop {
        let (value, waited) = (signal.value(), start.elapsed());
        let left = timeout.saturating_sub(waited);
        if is_over(value) || left.is_zero() {
            return left;
        }
        if waited < SPIN_TIME {
            std::thread::yield_now();
        } else {
            signal.sleep(value, left.min(LONGEST_SLEEP).min(4 * waited));
        }
    }
}
