//! The driver's requests. Offsets are those of the structures in Linux's `kfd_ioctl.h`.

use std::sync::atomic::Ordering;

use super::{Errno, GPU_ID, allocations};
use crate::address_space::{LDS_APERTURE, PRIVATE_APERTURE};
use crate::clock;
use crate::device::Device;
use crate::foreign::Foreign;
use crate::queue::Queue;
use crate::sync::Unpoisoned;

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING_VA: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_PROCESS_APERTURES_NEW: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOC_MEMORY_OF_GPU: u8 = 0x16;
const FREE_MEMORY_OF_GPU: u8 = 0x17;
const MAP_MEMORY_TO_GPU: u8 = 0x18;
const UNMAP_MEMORY_FROM_GPU: u8 = 0x19;
const SET_CU_MASK: u8 = 0x1a;
const ALLOC_QUEUE_GWS: u8 = 0x1e;
const SVM: u8 = 0x20;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
const EXPORT_DMABUF: u8 = 0x24;
const RUNTIME_ENABLE: u8 = 0x25;

/// ROCm 7 needs 1.17 for managed memory.
const VERSION: [u32; 2] = [1, 17];

pub(super) fn answer(device: &'static Device, request: u8, argument: Foreign) -> Result<(), Errno> {
    match request {
        GET_VERSION => argument.write(0, VERSION),
        GET_PROCESS_APERTURES_NEW => describe_apertures(argument),
        GET_CLOCK_COUNTERS => {
            let now = clock::now();
            argument.write(0, [now, now, now, clock::TICKS_PER_SECOND]);
        }
        // Pages are never faulted in, so XNACK stays off. A negative value is a query.
        SET_XNACK_MODE if argument.read::<i32>(0) > 0 => return Err(Errno(libc::EPERM)),
        SET_XNACK_MODE => argument.write(0, 0_i32),
        // The runtime sets its image library up even for programs that have no images.
        GET_TILE_CONFIG => {
            argument.write(16, [0_u32; 2]);
            argument.write(28, [0_u32; 3]);
        }
        RUNTIME_ENABLE => enable_runtime(device, argument),

        ALLOC_MEMORY_OF_GPU => {
            let handle = allocations::allocate(device, argument.read(0), argument.read(8), argument.read(36))?;
            argument.write(16, [handle, allocations::PRIVATE_MAPPING]);
        }
        FREE_MEMORY_OF_GPU => allocations::free(device, argument.read(0))?,
        MAP_MEMORY_TO_GPU | UNMAP_MEMORY_FROM_GPU => argument.write(20, argument.read::<u32>(16)),
        AVAILABLE_MEMORY => argument.write(0, device.allocations.lock().unpoisoned().free_vram()),
        EXPORT_DMABUF => argument.write(12, allocations::export(device, argument.read(0))?),
        SVM => share_range(device, argument)?,

        CREATE_EVENT => {
            let id = device.events.create(argument.read(12), argument.read::<u32>(16) != 0)?;
            // The runtime gives an event a mailbox only if the page's offset is not zero.
            argument.write(0, allocations::PRIVATE_MAPPING);
            argument.write(8, id);
            argument.write(24, [id, id]);
        }
        DESTROY_EVENT => device.events.destroy(argument.read(0)),
        SET_EVENT => device.events.set(argument.read(0)),
        RESET_EVENT => device.events.reset(argument.read(0)),
        WAIT_EVENTS => {
            // A thread that is about to block has often just queued work.
            device.scheduler.nudge();
            let events = argument.follow(0).ok_or(Errno::INVALID)?;
            let [count, wants_all, milliseconds]: [u32; 3] = argument.read(8);
            let has_ended = device.events.wait(events, count, wants_all != 0, milliseconds)?;
            argument.write(20, u32::from(!has_ended));
        }

        CREATE_QUEUE => create_queue(device, argument)?,
        DESTROY_QUEUE => device.scheduler.remove_queue(argument.read(0)),
        ALLOC_QUEUE_GWS => argument.write(8, 0_u32),
        ACQUIRE_VM | SET_MEMORY_POLICY | SET_SCRATCH_BACKING_VA | SET_TRAP_HANDLER | SET_CU_MASK | UPDATE_QUEUE => {}
        _ => return Err(Errno::INVALID),
    }
    Ok(())
}

fn describe_apertures(argument: Foreign) {
    if let Some(apertures) = argument.follow(0).filter(|_| argument.read::<u32>(8) != 0) {
        let [lds, private] = [LDS_APERTURE, PRIVATE_APERTURE].map(|high| u64::from(high) << 32);
        let last = u64::from(u32::MAX);
        apertures.write(0, [lds, lds + last, private, private + last, 0x1_0000, (1 << 47) - 1, GPU_ID.into()]);
    }
    argument.write(8, 1_u32);
}

fn enable_runtime(device: &Device, argument: Foreign) {
    /// Otherwise the runtime writes a core dump of its own after a fault.
    const DRIVER_DUMPS_CORE: u32 = 1 << 31;
    let is_enabled = argument.read::<u32>(8) & 1 != 0;
    device.loaded_objects.store(if is_enabled { argument.read(0) } else { 0 }, Ordering::Release);
    argument.write(12, DRIVER_DUMPS_CORE);
}

/// Host memory stays where it is, so setting any attribute only makes the range reachable.
fn share_range(device: &Device, argument: Foreign) -> Result<(), Errno> {
    const SET_ATTRIBUTES: u32 = 0;
    const ACCESS: std::ops::RangeInclusive<u32> = 2..=4;
    let [start, bytes]: [u64; 2] = argument.read(0);
    let [operation, count]: [u32; 2] = argument.read(16);
    if operation == SET_ATTRIBUTES {
        device.address_space.fill(start..start.checked_add(bytes).ok_or(Errno::INVALID)?);
        return Ok(());
    }
    for attribute in (0..u64::from(count)).map(|index| argument.at(24 + 8 * index)) {
        // Access is asked of the GPU that the value names. Locations and flags are all zero.
        if ACCESS.contains(&attribute.read(0)) {
            attribute.write(0, *ACCESS.start());
        } else {
            attribute.write(4, 0_u32);
        }
    }
    Ok(())
}

fn create_queue(device: &'static Device, argument: Foreign) -> Result<(), Errno> {
    const AQL: u32 = 2;
    let (Some(ring), Some(read_index), AQL) = (argument.follow(0), argument.follow(16), argument.read(40)) else {
        return Err(Errno::INVALID);
    };
    let queue = Queue::new(ring, argument.read(32), read_index, argument.follow(72)).ok_or(Errno::INVALID)?;
    let id = device.scheduler.add_queue(device, queue).ok_or(Errno::NO_MEMORY)?;
    argument.write(24, 8 * u64::from(id));
    argument.write(52, id);
    Ok(())
}
