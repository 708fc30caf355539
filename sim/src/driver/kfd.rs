//! The compute driver's answers.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::buffer_objects::{FRESH_MEMORY, MAPPED_ALREADY};
use super::exit;
use super::process::Process;
use super::request::{Request, array, refuse};
use super::shared_buffer::SharedBuffer;
use super::system::Errno;
use crate::abi::kfd::*;
use crate::address_space::{LAST_ADDRESS, LDS_APERTURE, PRIVATE_APERTURE};
use crate::clock;
use crate::queue::Queue;

/// ROCm 7 needs 1.17 for managed memory.
const VERSION: kfd_ioctl_get_version_args = kfd_ioctl_get_version_args { major_version: 1, minor_version: 17 };

pub fn answer(process: &'static Process, request: Request) -> Result<(), Errno> {
    let machine = &process.machine;
    match request.number {
        AMDKFD_IOC_GET_VERSION => *request.argument()? = VERSION,
        AMDKFD_IOC_GET_PROCESS_APERTURES_NEW => describe_apertures(process, request.argument()?),
        AMDKFD_IOC_GET_CLOCK_COUNTERS => read_clocks(request.argument()?),
        AMDKFD_IOC_SET_XNACK_MODE => set_xnack_mode(process, request.argument()?)?,
        AMDKFD_IOC_GET_TILE_CONFIG => describe_tiling(request.argument()?),
        AMDKFD_IOC_RUNTIME_ENABLE => enable_runtime(process, request.argument()?),

        AMDKFD_IOC_ALLOC_MEMORY_OF_GPU => allocate(process, request.argument()?)?,
        AMDKFD_IOC_FREE_MEMORY_OF_GPU => {
            process.allocations().free(machine, request.argument::<kfd_ioctl_free_memory_of_gpu_args>()?.handle)?;
        }
        AMDKFD_IOC_MAP_MEMORY_TO_GPU => set_access(process, request.argument()?, true)?,
        AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU => set_access(process, request.argument()?, false)?,
        AMDKFD_IOC_AVAILABLE_MEMORY => {
            let args: &mut kfd_ioctl_get_available_memory_args = request.argument()?;
            args.available = process.allocations().free_vram(machine.gpu(args.gpu_id)?);
        }
        AMDKFD_IOC_SVM => share_range(process, request.after::<kfd_ioctl_svm_args>(), request.argument()?)?,

        AMDKFD_IOC_EXPORT_DMABUF => {
            let args: &mut kfd_ioctl_export_dmabuf_args = request.argument()?;
            args.dmabuf_fd = process.allocations().export(machine, args.handle)?.new_descriptor()?;
        }
        AMDKFD_IOC_GET_DMABUF_INFO => describe_buffer(process, request.argument()?)?,
        AMDKFD_IOC_IMPORT_DMABUF => import_buffer(process, request.argument()?)?,
        AMDKFD_IOC_IPC_EXPORT_HANDLE => {
            let args: &mut kfd_ioctl_ipc_export_handle_args = request.argument()?;
            args.share_handle = process.allocations().export(machine, args.handle)?.ipc_handle(args.flags)?;
        }
        AMDKFD_IOC_IPC_IMPORT_HANDLE => import_handle(process, request.argument()?)?,

        AMDKFD_IOC_CREATE_EVENT => create_event(process, request.argument()?)?,
        AMDKFD_IOC_DESTROY_EVENT => machine.events.destroy(request.argument::<kfd_ioctl_set_event_args>()?.event_id),
        AMDKFD_IOC_SET_EVENT => machine.events.set(request.argument::<kfd_ioctl_set_event_args>()?.event_id),
        AMDKFD_IOC_RESET_EVENT => machine.events.reset(request.argument::<kfd_ioctl_set_event_args>()?.event_id),
        AMDKFD_IOC_WAIT_EVENTS => wait_for_events(process, request.argument()?)?,

        AMDKFD_IOC_CREATE_QUEUE => create_queue(process, request.argument()?)?,
        AMDKFD_IOC_DESTROY_QUEUE => {
            machine.scheduler.remove_queue(request.argument::<kfd_ioctl_destroy_queue_args>()?.queue_id);
        }
        AMDKFD_IOC_ALLOC_QUEUE_GWS => request.argument::<kfd_ioctl_alloc_queue_gws_args>()?.first_gws = 0,
        AMDKFD_IOC_ACQUIRE_VM
        | AMDKFD_IOC_SET_MEMORY_POLICY
        | AMDKFD_IOC_SET_SCRATCH_BACKING_VA
        | AMDKFD_IOC_SET_TRAP_HANDLER
        | AMDKFD_IOC_SET_CU_MASK
        | AMDKFD_IOC_UPDATE_QUEUE => {}

        AMDKFD_IOC_DBG_TRAP | AMDKFD_IOC_GET_QUEUE_WAVE_STATE => return Err(refuse("a debugger's view of the GPU")),
        AMDKFD_IOC_SMI_EVENTS => return Err(refuse("the driver's stream of management events")),
        AMDKFD_IOC_CRIU_OP => return Err(refuse("a checkpoint of the GPU")),
        AMDKFD_IOC_RLC_SPM => return Err(refuse("performance counters")),
        // The runtime asks of its own accord whether there is any.
        AMDKFD_IOC_PC_SAMPLE => return Err(Errno::INVALID),
        number => return Err(refuse(&format!("request {number:#04x} of the compute driver"))),
    }
    Ok(())
}

fn describe_apertures(process: &Process, args: &mut kfd_ioctl_get_process_apertures_new_args) {
    let [lds_base, scratch_base] = [LDS_APERTURE, PRIVATE_APERTURE].map(|high| u64::from(high) << 32);
    // SAFETY: the request gives this array.
    let entries = unsafe { array(args.kfd_process_device_apertures_ptr, args.num_of_nodes.into()) };
    let gpus = process.machine.gpus;
    for (entry, gpu) in entries.iter_mut().zip(gpus) {
        *entry = kfd_process_device_apertures {
            lds_base,
            lds_limit: lds_base + u64::from(u32::MAX),
            scratch_base,
            scratch_limit: scratch_base + u64::from(u32::MAX),
            gpuvm_base: 0x1_0000,
            gpuvm_limit: LAST_ADDRESS,
            gpu_id: gpu.id(),
        };
    }
    args.num_of_nodes = if entries.is_empty() { gpus.len() } else { gpus.len().min(entries.len()) } as u32;
}

fn read_clocks(args: &mut kfd_ioctl_get_clock_counters_args) {
    let now = clock::now();
    (args.gpu_clock_counter, args.cpu_clock_counter, args.system_clock_counter) = (now, now, now);
    args.system_clock_freq = clock::TICKS_PER_SECOND;
}

/// XNACK starts off, as with the driver's default. A negative value only asks.
fn set_xnack_mode(process: &Process, args: &mut kfd_ioctl_set_xnack_mode_args) -> Result<(), Errno> {
    if args.xnack_enabled > 0 && !process.machine.config.target.facts().has_xnack {
        return Err(Errno(libc::EPERM));
    }
    for has_xnack in process.machine.gpus.iter().map(|gpu| &gpu.address_space.has_xnack) {
        match args.xnack_enabled {
            ..0 => args.xnack_enabled = has_xnack.load(Ordering::Relaxed).into(),
            wanted => has_xnack.store(wanted != 0, Ordering::Relaxed),
        }
    }
    Ok(())
}

/// The runtime sets its image library up even for programs that have no images.
fn describe_tiling(args: &mut kfd_ioctl_get_tile_config_args) {
    (args.num_tile_configs, args.num_macro_tile_configs) = (0, 0);
    (args.gb_addr_config, args.num_banks, args.num_ranks) = (0, 0, 0);
}

fn enable_runtime(process: &Process, args: &mut kfd_ioctl_runtime_enable_args) {
    let list = if args.mode_mask & KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK != 0 { args.r_debug } else { 0 };
    // SAFETY: the runtime keeps the list until it disables itself.
    process.machine.gpus.iter().for_each(|gpu| unsafe { gpu.loaded_objects.set(list) });
    // Otherwise the runtime writes a core dump of its own after a fault.
    args.capabilities_mask = KFD_RUNTIME_ENABLE_CAPS_SUPPORTS_CORE_DUMP_MASK;
}

fn allocate(process: &Process, args: &mut kfd_ioctl_alloc_memory_of_gpu_args) -> Result<(), Errno> {
    let gpu = process.machine.gpu(args.gpu_id)?;
    args.handle = process.allocations().allocate(&process.machine, gpu, args.va_addr, args.size, args.flags)?;
    args.mmap_offset = FRESH_MEMORY;
    Ok(())
}

fn set_access(process: &Process, args: &mut kfd_ioctl_map_memory_to_gpu_args, has_access: bool) -> Result<(), Errno> {
    let (machine, allocations) = (&process.machine, process.allocations());
    // SAFETY: the request gives this array.
    for id in unsafe { array::<u32>(args.device_ids_array_ptr, args.n_devices.into()) } {
        allocations.set_access(machine, args.handle, machine.gpu(*id)?, has_access)?;
    }
    args.n_success = args.n_devices;
    Ok(())
}

/// Host memory stays where it is, so setting any attribute only makes the range reachable.
fn share_range(process: &Process, attributes: u64, args: &mut kfd_ioctl_svm_args) -> Result<(), Errno> {
    if args.op == KFD_IOCTL_SVM_OP_SET_ATTR {
        let range = args.start_addr..args.start_addr.checked_add(args.size).ok_or(Errno::INVALID)?;
        process.machine.gpus.iter().for_each(|gpu| gpu.address_space.fill(range.clone()));
        return Ok(());
    }
    // SAFETY: the request gives this array.
    for attribute in unsafe { array::<kfd_ioctl_svm_attribute>(attributes, args.nattr.into()) } {
        // Access is asked of the GPU that the value names. Locations and flags are all zero.
        match attribute.r#type {
            KFD_IOCTL_SVM_ATTR_ACCESS..=KFD_IOCTL_SVM_ATTR_NO_ACCESS => attribute.r#type = KFD_IOCTL_SVM_ATTR_ACCESS,
            _ => attribute.value = 0,
        }
    }
    Ok(())
}

fn describe_buffer(process: &Process, args: &mut kfd_ioctl_get_dmabuf_info_args) -> Result<(), Errno> {
    let buffer = SharedBuffer::from_descriptor(&args.dmabuf_fd)?;
    args.gpu_id = process.machine.gpus.get(buffer.gpu).ok_or(Errno::INVALID)?.id();
    (args.size, args.flags, args.metadata_size) = (buffer.bytes, buffer.flags, 0);
    Ok(())
}

fn import_buffer(process: &Process, args: &mut kfd_ioctl_import_dmabuf_args) -> Result<(), Errno> {
    let buffer = SharedBuffer::from_descriptor(&args.dmabuf_fd)?;
    // SAFETY: the runtime has reserved the size that it was told.
    args.handle = unsafe { process.allocations().import(&process.machine, buffer, args.va_addr) }?;
    Ok(())
}

fn import_handle(process: &Process, args: &mut kfd_ioctl_ipc_import_handle_args) -> Result<(), Errno> {
    let (buffer, flags) = SharedBuffer::from_ipc_handle(args.share_handle)?;
    // SAFETY: the runtime has reserved the size of the allocation that it exported.
    args.handle = unsafe { process.allocations().import(&process.machine, buffer, args.va_addr) }?;
    (args.mmap_offset, args.flags) = (MAPPED_ALREADY, flags);
    Ok(())
}

fn create_event(process: &Process, args: &mut kfd_ioctl_create_event_args) -> Result<(), Errno> {
    let id = process.machine.events.create(args.event_type, args.auto_reset != 0).ok_or(Errno::NO_MEMORY)?;
    // The runtime gives an event a mailbox only if the page has an offset.
    args.event_page_offset = FRESH_MEMORY;
    (args.event_trigger_data, args.event_id, args.event_slot_index) = (id, id, id);
    Ok(())
}

fn wait_for_events(process: &Process, args: &mut kfd_ioctl_wait_events_args) -> Result<(), Errno> {
    // A thread that is about to block has often just queued work.
    process.machine.scheduler.nudge();
    exit::note_waiter(process);
    // SAFETY: the request gives this array.
    let entries = unsafe { array(args.events_ptr, args.num_events.into()) };
    let limit = (args.timeout != u32::MAX).then(|| Duration::from_millis(args.timeout.into()));
    let has_ended = process.machine.events.wait(entries, args.wait_for_all != 0, limit).ok_or(Errno::INVALID)?;
    args.wait_result = if has_ended { KFD_IOC_WAIT_RESULT_COMPLETE } else { KFD_IOC_WAIT_RESULT_TIMEOUT };
    Ok(())
}

fn create_queue(process: &'static Process, args: &mut kfd_ioctl_create_queue_args) -> Result<(), Errno> {
    match args.queue_type {
        KFD_IOC_QUEUE_TYPE_COMPUTE_AQL => {}
        KFD_IOC_QUEUE_TYPE_COMPUTE => return Err(refuse("a queue of PM4 commands")),
        // With no queue on a copy engine, the runtime copies with kernels.
        _ => return Err(Errno::INVALID),
    }
    let gpu = process.machine.gpu(args.gpu_id)?;
    // SAFETY: the runtime keeps a queue's memory until it has destroyed the queue.
    let queue = unsafe { Queue::new(gpu, process.machine.gpus, args) }.ok_or(Errno::INVALID)?;
    args.queue_id = process.machine.scheduler.add_queue(queue).ok_or(Errno::NO_MEMORY)?;
    args.doorbell_offset = size_of::<u64>() as u64 * u64::from(args.queue_id);
    log::debug!("queue {} is on GPU {}, with a ring of {} bytes", args.queue_id, gpu.index, args.ring_size);
    Ok(())
}
