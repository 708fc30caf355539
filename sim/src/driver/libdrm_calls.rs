//! The functions of libdrm that open a GPU, or take one of its handles. The real ones would follow those as pointers.
//!
//! A device's handle is its index and one. The functions that take a descriptor stay the real ones, and end in `ioctl`.

use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use super::buffer_objects::BufferObject;
use super::device_file::DeviceFile;
use super::drm::VERSION;
use super::machine::Machine;
use super::process::Process;
use super::request::refuse;
use super::shared_buffer::SharedBuffer;
use super::system::{Errno, PAGE_BYTES};
use crate::abi::drm::*;
use crate::clock;
use crate::device::Device;

/// libdrm returns `errno` negated.
fn answer(body: impl FnOnce(&'static Process) -> Result<(), Errno>) -> c_int {
    Process::current().ok_or(Errno::NO_DEVICE).and_then(body).map_or_else(|Errno(code)| -code, |()| 0)
}

fn with_object(handle: u64, body: impl FnOnce(&mut BufferObject, &Machine) -> Result<(), Errno>) -> c_int {
    answer(|process| body(process.buffer_objects().get(handle)?, &process.machine))
}

fn gpu(process: &Process, handle: usize) -> Result<&'static Device, Errno> {
    process.machine.gpus.get(handle.wrapping_sub(1)).ok_or(Errno::INVALID)
}

#[unsafe(export_name = "drmOpenRender")]
extern "C" fn open_render(minor: c_int) -> c_int {
    let file = DeviceFile::with_minor(minor as u64).ok_or(Errno::NO_DEVICE).and_then(DeviceFile::open);
    file.unwrap_or_else(|Errno(code)| -code)
}

#[unsafe(export_name = "drmClose")]
unsafe extern "C" fn close_render(file: c_int) -> c_int {
    // SAFETY: the caller gives the descriptor up.
    unsafe { libc::close(file) }
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize(file: c_int, major: &mut u32, minor: &mut u32, handle: &mut usize) -> c_int {
    answer(|process| {
        let Some(render @ DeviceFile::Render(index)) = DeviceFile::of(file) else { return Err(Errno::NO_DEVICE) };
        // The runtime closes the descriptor that it opened and uses this one, which it closes when it shuts down.
        process.render_files.get(index).ok_or(Errno::NO_DEVICE)?.store(render.open()?, Ordering::Relaxed);
        ((*major, *minor), *handle) = (VERSION, index + 1);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize2(
    file: c_int,
    _deduplicates: bool,
    major: &mut u32,
    minor: &mut u32,
    handle: &mut usize,
) -> c_int {
    amdgpu_device_initialize(file, major, minor, handle)
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(_handle: usize) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(handle: usize) -> c_int {
    let file = Process::current().and_then(|process| process.render_files.get(handle.wrapping_sub(1)));
    file.map_or(-1, |file| file.load(Ordering::Relaxed))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(_handle: usize) -> *const c_char {
    static NAME: OnceLock<CString> = OnceLock::new();
    let name =
        |process: &Process| NAME.get_or_init(|| CString::new(process.machine.config.card.name).unwrap_or_default());
    Process::current().map_or(std::ptr::null(), |process| name(process).as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_query_gpu_info(handle: usize, info: &mut amdgpu_gpu_info) -> c_int {
    answer(|process| {
        let config = &gpu(process, handle)?.config;
        *info = amdgpu_gpu_info {
            asic_id: config.card.pci_id.into(),
            family_id: config.target.facts().driver_family,
            ids_flags: if config.card.is_integrated { AMDGPU_IDS_FLAGS_FUSION } else { 0 },
            gpu_counter_freq: (clock::TICKS_PER_SECOND / 1000) as u32,
            ..amdgpu_gpu_info::default()
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_import(handle: usize, kind: u32, file: c_int, result: &mut amdgpu_bo_import_result) -> c_int {
    answer(|process| {
        if kind != AMDGPU_BO_HANDLE_TYPE_DMA_BUF_FD {
            return Err(refuse("a buffer by a name other than its descriptor"));
        }
        let buffer = SharedBuffer::from_descriptor(&file)?;
        result.alloc_size = buffer.bytes;
        result.buf_handle = process.buffer_objects().add(gpu(process, handle)?, buffer);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_export(handle: u64, kind: u32, name: &mut u32) -> c_int {
    with_object(handle, |object, _| {
        *name = match kind {
            AMDGPU_BO_HANDLE_TYPE_KMS | AMDGPU_BO_HANDLE_TYPE_KMS_NOIMPORT => handle as u32,
            AMDGPU_BO_HANDLE_TYPE_DMA_BUF_FD => object.buffer.new_descriptor()? as u32,
            _ => return Err(refuse("a global name for a buffer")),
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_free(handle: u64) -> c_int {
    answer(|process| process.buffer_objects().free(&process.machine, handle))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_va_op(handle: u64, offset: u64, bytes: u64, at: u64, _flags: u64, op: u32) -> c_int {
    // SAFETY: the runtime has reserved the range.
    with_object(handle, |object, machine| unsafe { object.change_mapping(machine, op, at, offset, bytes) })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_cpu_map(handle: u64, address: &mut u64) -> c_int {
    with_object(handle, |object, _| object.map_to_host().map(|mapped| *address = mapped))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_cpu_unmap(handle: u64) -> c_int {
    with_object(handle, |object, machine| {
        object.unmap_from_host(machine);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_query_info(handle: u64, info: &mut amdgpu_bo_info) -> c_int {
    with_object(handle, |BufferObject { buffer, .. }, _| {
        *info = amdgpu_bo_info {
            alloc_size: buffer.bytes,
            phys_alignment: PAGE_BYTES,
            preferred_heap: if buffer.is_host() { AMDGPU_GEM_DOMAIN_GTT } else { AMDGPU_GEM_DOMAIN_VRAM },
            alloc_flags: 0,
            metadata: buffer.metadata()?,
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_set_metadata(handle: u64, metadata: &amdgpu_bo_metadata) -> c_int {
    with_object(handle, |object, _| object.buffer.set_metadata(metadata))
}

/// Each of these returns a status, whatever its arguments.
macro_rules! lacking {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> c_int {
            -refuse(concat!("libdrm's ", stringify!($name))).0
        }
    )*};
}

lacking! {
    amdgpu_bo_alloc amdgpu_bo_list_create amdgpu_bo_list_create_raw amdgpu_bo_va_op_raw amdgpu_bo_va_op_raw2
    amdgpu_bo_wait_for_idle amdgpu_create_bo_from_user_mem amdgpu_find_bo_by_cpu_mapping
    amdgpu_create_userqueue amdgpu_cs_create_syncobj amdgpu_cs_create_syncobj2 amdgpu_cs_ctx_create amdgpu_cs_ctx_create2
    amdgpu_cs_import_syncobj amdgpu_query_buffer_size_alignment amdgpu_query_firmware_version amdgpu_query_gds_info
    amdgpu_query_heap_info amdgpu_query_hw_ip_count amdgpu_query_hw_ip_info amdgpu_query_info amdgpu_query_sensor_info
    amdgpu_query_sw_info amdgpu_query_video_caps_info amdgpu_read_mm_registers amdgpu_va_range_alloc
    amdgpu_va_range_query amdgpu_vm_reserve_vmid
}
