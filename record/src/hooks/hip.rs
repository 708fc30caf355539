//! HIP's callback for tracers. `hip_prof_api.h` declares it.

use std::ffi::{c_int, c_void};

use consan_trace::host::{Awaited, Effect};

use crate::hip::{Arguments, Log, Watcher};
use crate::process::{self, Process};

const API_DOMAIN: u32 = 3;
const WANTED: c_int = 0;
const UNWANTED: c_int = -1;

type Phase = unsafe extern "C" fn(id: u32, data: *mut TraceData);

/// `hip_api_trace_data_t`, in HIP 6 and 7.
#[repr(C)]
struct TraceData {
    correlation_id: u64,
    phase: u32,
    args: [u64; 187],
    phase_data: [u64; 3],
    phase_enter: Phase,
    phase_exit: Phase,
}

const _: () =
    assert!(std::mem::offset_of!(TraceData, args) == 16 && std::mem::offset_of!(TraceData, phase_enter) == 1536);

pub fn hook(process: &Process) {
    process.watcher.start(select, on_host_call);
}

unsafe extern "C" fn select(domain: u32, id: u32, data: *mut c_void) -> c_int {
    if domain != API_DOMAIN || process::with_current(|process| process.watcher.wants(id)) != Some(true) {
        return UNWANTED;
    }
    let data = data.cast::<TraceData>();
    // SAFETY: this is the structure of a version of HIP that the watcher knows. Its fields are not yet set.
    unsafe {
        (&raw mut (*data).correlation_id).write(0);
        (&raw mut (*data).phase_enter).write(enter);
        (&raw mut (*data).phase_exit).write(exit);
    }
    WANTED
}

unsafe extern "C" fn enter(id: u32, data: *mut TraceData) {
    // SAFETY: HIP passes the data of this call.
    unsafe { pass_on(Watcher::enter, id, data) }
}

unsafe extern "C" fn exit(id: u32, data: *mut TraceData) {
    // SAFETY: HIP passes the data of this call.
    unsafe { pass_on(Watcher::exit, id, data) }
}

/// # Safety
/// `data` must hold the arguments of the function with this id.
unsafe fn pass_on(phase: fn(&Watcher, u32, Arguments, Log), id: u32, data: *mut TraceData) {
    // SAFETY: as the caller promises.
    let arguments = unsafe { Arguments::new((&raw const (*data).args).cast()) };
    process::with_current(|process| phase(&process.watcher, id, arguments, process.log()));
}

extern "C" fn on_host_call(event: u64) {
    let effects = vec![Effect::Wait { stream: None, awaited: Awaited::Event(event) }, Effect::DestroyEvent { event }];
    process::with_current(|process| process.log().write("", None, effects));
}
