//! What a test runner calls, to get a verdict for each test. The interface is internal: it may change with any release.
//!
//! The recorder is preloaded, so Python finds both functions in `ctypes.CDLL(None)`, even before ROCm has started. They
//! concern the calling process, with all of its threads. Once it has asked, its answers also cover the descendants that
//! start ROCm from then on and do not ask themselves. Those take their mode from `CONSAN_TEST_MODE`.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::io::Read;
use std::path::Path;
use std::ptr;

use consan_trace::connection::Greeting;

use crate::process;
use crate::selection::Mode;
use crate::support::catch_panic;

/// Sets how later launches are treated, and returns 0, or -1 for an unknown mode.
///
/// | Mode | Launches |
/// |---|---|
/// | 0 | Are checked |
/// | 1 | Run unchanged, and count as left out |
/// | 2 | Are checked, but their findings are `suppressed`, by `expected by the program`, in every report |
#[unsafe(no_mangle)]
extern "C" fn consan_set_mode(mode: c_int) -> c_int {
    usize::try_from(mode).ok().and_then(|mode| Mode::ALL.get(mode)).map_or(-1, |mode| {
        mode.set();
        0
    })
}

/// Waits until all that the process has launched has been checked, and says what was found since it last asked.
///
/// The answer is `{"report": ..., "text": ...}`: a JSON report, suppressed and judged as the run's will be, and the same
/// as plain text. Its `exit_status` is 86 if nothing was checked. A kernel in which no wave ends for ten seconds is left
/// for a later answer. The string lasts until the thread's next call. It is null unless `consan run` is analysing.
///
/// `--per-kernel` then counts afresh, or a test's verdict would depend on the tests before it.
#[unsafe(no_mangle)]
extern "C" fn consan_check() -> *const c_char {
    thread_local!(static ANSWER: RefCell<Option<CString>> = const { RefCell::new(None) });
    let keep = |answer| ANSWER.with_borrow_mut(|kept| kept.insert(answer).as_ptr());
    catch_panic(|| ask().map(keep)).ok().flatten().unwrap_or(ptr::null())
}

fn ask() -> Option<CString> {
    let (folder, (process, sent_bytes)) = match process::current() {
        Some(process) => {
            process.selector.forget_shapes();
            (process.request.socket_folder.clone()?, process.send_all_launched())
        }
        None => (process::request().ok()?.socket_folder?, (0, 0)),
    };
    let mut answer = Vec::new();
    Greeting::Question { process, sent_bytes }.send(Path::new(&folder)).ok()?.read_to_end(&mut answer).ok()?;
    CString::new(answer).ok().filter(|answer| !answer.is_empty())
}
