//! The functions that the runtime and the program call.

use std::ffi::{c_char, c_void};
use std::io::{self, Write};
use std::time::Duration;
use std::{ptr, slice, thread};

use crate::hsa::abi::{
    Agent, CodeReader, ERROR, Executable, FATAL_EVENTS, LoadedCode, Packet, PacketWriter, QueueErrorHandler,
    QueueHandle, SUCCESS, Status,
};
use crate::hsa::table::{ApiTable, EntryPoints};
use crate::hsa::{Hsa, HsaError};
use crate::queue::Queue;
use crate::session::{self, Session};
use crate::{catch_panic, process};

/// If one submission overfills an empty ring, the runtime takes its retry barrier for done, and aborts at the next
/// doorbell unless the GPU has passed that barrier by then. The ring's read index is hidden from tools.
const FULL_RING_PAUSE: Duration = Duration::from_millis(100);

/// Called inside `hsa_init`, and again if the program shuts the runtime down and starts it anew.
#[unsafe(export_name = "OnLoad")]
unsafe extern "C" fn on_load(table: *mut ApiTable, _version: u64, _failures: u64, _names: *const c_void) -> bool {
    // SAFETY: the runtime passes its table, which nothing else uses during this call.
    let table = unsafe { &mut *table };
    catch_panic(|| {
        let process = process::start()?;
        install(table, process).inspect_err(|error| process.journal.fail(error)).ok()
    })
    .is_ok_and(|installed| installed.is_some())
}

fn install(table: &mut ApiTable, process: &'static process::Process) -> Result<(), HsaError> {
    let original = table.entry_points().ok_or(HsaError::Missing("interface for tools that consan knows"))?;
    let hsa = &Session::start(Hsa::new(original)?, process).hsa;
    // SAFETY: the handler needs no data.
    hsa.check("report faults", unsafe { (original.register_event_handler)(on_event, ptr::null_mut()) })?;
    let hooks = EntryPoints {
        create_queue,
        // A tool that is loaded later adds its interceptor to the recorder's, and sees the program's own packets.
        create_intercept_queue: create_queue,
        destroy_queue,
        load_code,
        load_legacy_code,
        destroy_executable,
        ..original
    };
    // SAFETY: the table has these entries, and `hsa_init` has not returned.
    unsafe { table.replace(&hooks) };
    process.journal.announce_hook();
    Ok(())
}

/// Some runtimes already refuse every call here. The pools are still mapped, but not for long.
#[unsafe(export_name = "OnUnload")]
extern "C" fn on_unload() {
    session::with_current(Session::end);
}

unsafe extern "C" fn load_code(
    executable: Executable,
    agent: Agent,
    reader: CodeReader,
    options: *const c_char,
    result: *mut LoadedCode,
) -> Status {
    let mut code = LoadedCode::default();
    // SAFETY: these are the caller's arguments, and `result` is null or points to a handle.
    unsafe {
        let status = session::forward(|call| (call.load_code)(executable, agent, reader, options, &mut code));
        if status == SUCCESS {
            if let Some(result) = result.as_mut() {
                *result = code;
            }
            remember_load(executable, Some(code));
        }
        status
    }
}

unsafe extern "C" fn load_legacy_code(
    executable: Executable,
    agent: Agent,
    code: u64,
    options: *const c_char,
) -> Status {
    // SAFETY: these are the caller's arguments.
    unsafe {
        let status = session::forward(|call| (call.load_legacy_code)(executable, agent, code, options));
        if status == SUCCESS {
            remember_load(executable, None);
        }
        status
    }
}

/// # Safety
/// The call that loaded the code must not have returned yet.
unsafe fn remember_load(executable: Executable, code: Option<LoadedCode>) {
    session::with_current(|session| match session.hsa.placement(executable, code) {
        // SAFETY: the program keeps the file's bytes until its call returns.
        Ok(placement) => session.loads.add(executable, &placement, unsafe { &*placement.file }),
        Err(error) => session.process.journal.fail(&error),
    });
}

unsafe extern "C" fn destroy_executable(executable: Executable) -> Status {
    session::with_current(|session| session.unload(executable));
    // SAFETY: this is the caller's argument.
    session::forward(|call| unsafe { (call.destroy_executable)(executable) })
}

/// What the runtime's callbacks for one queue get as their data.
pub struct HookedQueue {
    pub queue: Queue,
    ring_packets: usize,
    programs_handler: Option<QueueErrorHandler>,
    programs_data: usize,
}

unsafe extern "C" fn create_queue(
    agent: Agent,
    size: u32,
    kind: u32,
    handler: Option<QueueErrorHandler>,
    data: *mut c_void,
    private_bytes: u32,
    lds_bytes: u32,
    result: *mut QueueHandle,
) -> Status {
    let create_with = |session: &Session, hooked: &HookedQueue| {
        let EntryPoints { create_intercept_queue: create, register_interceptor, .. } = session.hsa.original;
        let (data, mut handle) = (ptr::from_ref(hooked).cast_mut().cast(), QueueHandle::default());
        // SAFETY: the session keeps `hooked` for as long as the queue exists.
        let registered = unsafe {
            match create(agent, size, kind, Some(on_queue_error), data, private_bytes, lds_bytes, &mut handle) {
                SUCCESS => register_interceptor(handle, intercept, data),
                refusal => return Err(refusal),
            }
        };
        if let Err(error) = session.hsa.check("intercept a queue", registered) {
            session.process.journal.fail(&error);
        }
        Ok(handle)
    };
    let add = |session: &Session| {
        session.add_queue(agent, kind, |queue| {
            let hooked = Box::new(HookedQueue {
                queue,
                ring_packets: size as usize,
                programs_handler: handler,
                programs_data: data as usize,
            });
            Ok((create_with(session, &hooked)?, hooked))
        })
    };
    match if result.is_null() { None } else { session::with_current(add) } {
        Some(Ok(handle)) => {
            // SAFETY: it points to a handle.
            unsafe { result.write(handle) };
            SUCCESS
        }
        Some(Err(refusal)) => refusal,
        // SAFETY: these are the caller's arguments.
        None => session::forward(|call| unsafe {
            (call.create_queue)(agent, size, kind, handler, data, private_bytes, lds_bytes, result)
        }),
    }
}

unsafe extern "C" fn destroy_queue(handle: QueueHandle) -> Status {
    // SAFETY: this is the caller's argument.
    let destroy = || session::forward(|call| unsafe { (call.destroy_queue)(handle) });
    session::with_current(|session| session.remove_queue(handle, destroy)).unwrap_or_else(destroy)
}

/// Runs under the queue's lock, usually on the launching thread, but on the runtime's own if the ring was full.
unsafe extern "C" fn intercept(
    packets: *const Packet,
    count: u64,
    _index: u64,
    data: *mut c_void,
    submit: PacketWriter,
) {
    // SAFETY: the runtime passes that many packets, and the data from `create_queue`.
    let (packets, hooked) = unsafe { (slice::from_raw_parts(packets, count as usize), &*data.cast::<HookedQueue>()) };
    let replaced = session::with_current(|session| hooked.queue.replace(session, packets));
    // The runtime can set aside only one submission for each call, so there is only one.
    let packets = replaced.as_deref().unwrap_or(packets);
    // SAFETY: the runtime copies the packets before it returns.
    unsafe { submit(packets.as_ptr(), packets.len() as u64) };
    if packets.len() >= hooked.ring_packets {
        thread::sleep(FULL_RING_PAUSE);
    }
}

/// A trap, or a packet that the GPU refused. The program's handler usually aborts.
unsafe extern "C" fn on_queue_error(status: Status, handle: QueueHandle, data: *mut c_void) {
    // SAFETY: this is the data from `create_queue`.
    let hooked = unsafe { &*data.cast::<HookedQueue>() };
    let cause = session::with_current(|session| {
        let cause = session.hsa.describe(status);
        hooked.queue.mark_dead();
        session.process.salvage_after_fault(&cause);
        cause
    });
    match hooked.programs_handler {
        // SAFETY: the program registered this handler with this data.
        Some(handler) => unsafe { handler(status, handle, hooked.programs_data as *mut c_void) },
        None => {
            // This is what the runtime does for a queue that has no handler.
            let _ = writeln!(io::stderr(), "the GPU queue at {:#x} failed: {}", handle.0, cause.unwrap_or_default());
            std::process::abort();
        }
    }
}

/// Declines every event, so the runtime goes on as it would without the hook.
unsafe extern "C" fn on_event(kind: *const u32, _data: *mut c_void) -> Status {
    // SAFETY: an event starts with its kind.
    let kind = unsafe { *kind };
    if let Some((_, cause)) = FATAL_EVENTS.iter().find(|&&(fatal, _)| fatal == kind) {
        session::with_current(|session| {
            session.mark_queues_dead();
            session.process.salvage_after_fault(cause);
        });
    }
    ERROR
}
