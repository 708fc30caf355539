//! The calls that make and destroy queues, and the callbacks of those queues.
//!
//! Only a queue from `hsa_amd_queue_intercept_create` can be intercepted, so every way of making one leads there.

use std::ffi::c_void;
use std::io::{self, Write};
use std::{ptr, slice};

use consan_trace::Note;

use crate::hsa::abi::{
    Agent, ERROR, ERROR_INVALID_ARGUMENT, QUEUE_PRIORITY_NORMAL, QUEUE_TYPE_COOPERATIVE, QUEUE_TYPE_MULTI,
    QueueCreateDesc, QueueErrorHandler, QueueHandle, SUCCESS, Status,
};
use crate::hsa::packet::{Packet, PacketWriter};
use crate::hsa::tables::Tables;
use crate::queue::{ErrorHandler, Queue};
use crate::session::{self, Session, forward};

/// Stands for the default, as a size of private memory or of LDS.
const DEFAULT_SIZE: u32 = u32::MAX;
const COUNTED_QUEUE_PACKETS: u32 = 16384;

pub fn hook(Tables { core, amd }: &mut Tables) {
    core.hsa_queue_create = create;
    core.hsa_queue_destroy = destroy;
    // A tool that is loaded later adds its interceptor to the recorder's, and sees the program's own packets.
    amd.hsa_amd_queue_intercept_create = create;
    amd.hsa_amd_queue_create = amd.hsa_amd_queue_create.and(Some(create_each));
    amd.hsa_amd_counted_queue_acquire = amd.hsa_amd_counted_queue_acquire.and(Some(acquire_counted));
    amd.hsa_amd_counted_queue_release = amd.hsa_amd_counted_queue_release.and(Some(destroy));
    amd.hsa_amd_profiling_set_profiler_enabled = set_profiler_enabled;
}

unsafe extern "C" fn create(
    agent: Agent,
    size: u32,
    kind: u32,
    handler: Option<QueueErrorHandler>,
    data: *mut c_void,
    private_bytes: u32,
    lds_bytes: u32,
    result: *mut QueueHandle,
) -> Status {
    let add = |session: &'static Session| {
        let (context, amd) = (&session.context, &session.context.hsa.original.amd);
        let handler = handler.map(|function| ErrorHandler { function, data: data as usize });
        session.add_queue(Queue::new(context, agent, kind == QUEUE_TYPE_COOPERATIVE, handler), |queue| {
            let (data, mut handle) = (ptr::from_ref(queue).cast_mut().cast(), QueueHandle::default());
            let create = amd.hsa_amd_queue_intercept_create;
            // SAFETY: the session keeps `queue` for as long as the runtime's exists.
            let registered = unsafe {
                match create(agent, size, kind, Some(on_error), data, private_bytes, lds_bytes, &mut handle) {
                    SUCCESS => (amd.hsa_amd_queue_intercept_register)(handle, intercept, data),
                    refusal => return Err(refusal),
                }
            };
            if let Err(error) = context.hsa.check("intercept a queue", registered) {
                context.process.journal.fail(&error);
            }
            log::debug!("the queue {:#x} of type {kind} and {size} packets is intercepted", handle.0);
            Ok(handle)
        })
    };
    let added = session::with_current(|session| {
        (!result.is_null() && session.context.hsa.gpus.contains(&agent)).then(|| add(session))
    });
    match added.flatten() {
        Some(Ok(handle)) => {
            // SAFETY: it points to a handle.
            unsafe { result.write(handle) };
            SUCCESS
        }
        Some(Err(refusal)) => refusal,
        // SAFETY: these are the caller's arguments.
        None => forward(|call| unsafe {
            (call.core.hsa_queue_create)(agent, size, kind, handler, data, private_bytes, lds_bytes, result)
        }),
    }
}

/// As in the runtime, a descriptor that fails does not stop the rest, and the first error is returned.
unsafe extern "C" fn create_each(agent: Agent, descriptors: *mut QueueCreateDesc, count: u32) -> Status {
    // SAFETY: these are the caller's descriptors, or one of them.
    let unhooked = |descriptors, count| unsafe {
        forward(|call| call.amd.hsa_amd_queue_create.map_or(ERROR, |create| create(agent, descriptors, count)))
    };
    if descriptors.is_null() || count == 0 {
        return unhooked(descriptors, count);
    }
    // SAFETY: the caller passes that many. Another version may have another size, so none after it is looked at.
    if (0..count as usize).any(|index| unsafe { (*descriptors.add(index)).version } != QueueCreateDesc::VERSION) {
        let status = unhooked(descriptors, count);
        if status == SUCCESS {
            session::with_current(note_unknown_queue);
        }
        return status;
    }
    // SAFETY: the caller passes that many, and they have this layout.
    let statuses = unsafe { slice::from_raw_parts_mut(descriptors, count as usize) }.iter_mut().map(|descriptor| {
        if descriptor.engine_type == QueueCreateDesc::ENGINE_COMPUTE {
            // SAFETY: it is the caller's.
            return unsafe { create_described(agent, descriptor) };
        }
        let status = unhooked(descriptor, 1);
        if status == SUCCESS {
            session::with_current(|session| session.add_queue_without_kernels(descriptor.queue));
        }
        status
    });
    statuses.fold(SUCCESS, |first, status| if first == SUCCESS { status } else { first })
}

/// The flags that ask for device memory lapse: they only make launches quicker.
///
/// # Safety
/// The descriptor must be one that the program passed.
unsafe fn create_described(agent: Agent, descriptor: &mut QueueCreateDesc) -> Status {
    descriptor.queue = QueueHandle::default();
    let QueueCreateDesc { queue_size_bytes, queue_type, callback, callback_data, private_segment_size, .. } =
        *descriptor;
    if !queue_size_bytes.is_power_of_two() {
        return ERROR_INVALID_ARGUMENT;
    }
    let (size, result) = (queue_size_bytes / size_of::<Packet>() as u32, &raw mut descriptor.queue);
    // SAFETY: these are the caller's arguments, in another form.
    unsafe {
        match create(agent, size, queue_type, callback, callback_data, private_segment_size, DEFAULT_SIZE, result) {
            SUCCESS => {
                configure(&mut descriptor.queue, descriptor.priority, descriptor.cu_mask_count, descriptor.cu_mask)
            }
            refusal => refusal,
        }
    }
}

/// The runtime would share a few queues among all callers. Here each gets one of its own.
unsafe extern "C" fn acquire_counted(
    agent: Agent,
    kind: u32,
    priority: u32,
    handler: Option<QueueErrorHandler>,
    data: *mut c_void,
    _flags: u64,
    result: *mut QueueHandle,
) -> Status {
    if kind != QUEUE_TYPE_MULTI {
        return ERROR_INVALID_ARGUMENT;
    }
    // SAFETY: these are the caller's arguments. `create` refuses a null result.
    unsafe {
        match create(agent, COUNTED_QUEUE_PACKETS, kind, handler, data, DEFAULT_SIZE, DEFAULT_SIZE, result) {
            SUCCESS => configure(&mut *result, priority, 0, ptr::null()),
            refusal => refusal,
        }
    }
}

/// Gives a new queue its priority and its compute units, or else destroys it.
///
/// # Safety
/// The mask must be null or have that many bits.
unsafe fn configure(queue: &mut QueueHandle, priority: u32, mask_bits: u32, mask: *const u32) -> Status {
    // The runtime leaves out units that the process may not use, and says so.
    const CU_MASK_REDUCED: Status = 44;
    let mut status = SUCCESS;
    // SAFETY: the queue exists, and the mask is as the caller promises.
    unsafe {
        if priority != QUEUE_PRIORITY_NORMAL {
            status = forward(|call| (call.amd.hsa_amd_queue_set_priority)(*queue, priority));
        }
        if status == SUCCESS && mask_bits != 0 && !mask.is_null() {
            status = forward(|call| (call.amd.hsa_amd_queue_cu_set_mask)(*queue, mask_bits, mask));
        }
        if matches!(status, SUCCESS | CU_MASK_REDUCED) {
            return SUCCESS;
        }
        destroy(std::mem::take(queue));
    }
    status
}

unsafe extern "C" fn destroy(handle: QueueHandle) -> Status {
    // SAFETY: this is the caller's argument.
    let destroy = || forward(|call| unsafe { (call.core.hsa_queue_destroy)(handle) });
    session::with_current(|session| session.remove_queue(handle, destroy)).unwrap_or_else(destroy)
}

/// HIP calls this for each queue that it makes, by whatever call.
unsafe extern "C" fn set_profiler_enabled(handle: QueueHandle, enable: i32) -> Status {
    // SAFETY: these are the caller's arguments.
    let status = forward(|call| unsafe { (call.amd.hsa_amd_profiling_set_profiler_enabled)(handle, enable) });
    session::with_current(|session| {
        if status == SUCCESS && !session.knows_queue(handle) {
            note_unknown_queue(session);
        }
    });
    status
}

fn note_unknown_queue(session: &Session) {
    let sign = "the program made a queue in a way that this consan does not know".to_owned();
    session.context.process.journal.note(&Note::OutsideHook { sign });
}

/// Runs under the queue's lock, on whichever thread rang its doorbell.
unsafe extern "C" fn intercept(
    packets: *const Packet,
    count: u64,
    first_index: u64,
    data: *mut c_void,
    writer: PacketWriter,
) {
    // SAFETY: the runtime passes that many packets, and the data from `create`.
    let (packets, queue) = unsafe { (slice::from_raw_parts(packets, count as usize), &*data.cast::<Queue>()) };
    let rewritten = session::with_current(|_| queue.rewrite(packets, first_index));
    // SAFETY: this is the callback, with its writer.
    unsafe { queue.submit(rewritten.as_deref().unwrap_or(packets), writer) };
}

/// A trap, or a packet that the GPU refused. The program's handler usually aborts.
unsafe extern "C" fn on_error(status: Status, handle: QueueHandle, data: *mut c_void) {
    // SAFETY: this is the data from `create`.
    let queue = unsafe { &*data.cast::<Queue>() };
    let cause = session::with_current(|Session { context, .. }| {
        let cause = context.hsa.describe(status);
        queue.mark_dead();
        context.process.salvage_after_fault(&cause);
        cause
    });
    match queue.error_handler {
        // SAFETY: the program registered this handler with this data.
        Some(ErrorHandler { function, data }) => unsafe { function(status, handle, data as *mut c_void) },
        None => {
            // This is what the runtime does for a queue that has no handler.
            let _ = writeln!(io::stderr(), "the GPU queue at {:#x} failed: {}", handle.0, cause.unwrap_or_default());
            std::process::abort();
        }
    }
}
