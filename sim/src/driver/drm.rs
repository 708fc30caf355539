//! The libdrm functions that the runtime calls. With these replaced, it never sends a DRM request.

use std::ffi::{c_char, c_int, c_ulong};
use std::sync::atomic::{AtomicI32, Ordering};

use super::allocations::{EXPORT_ALIGNMENT, SHARED_MAPPINGS, map_device_memory};
use super::interpose::{open_device_file, system_mmap};
use crate::address_space::Region;
use crate::clock;
use crate::device::Device;

/// An imported buffer's handle is its offset in the device file.
type Buffer = u64;

#[unsafe(export_name = "drmOpenRender")]
extern "C" fn open_render(_minor: c_int) -> c_int {
    open_device_file()
}

#[unsafe(export_name = "drmClose")]
unsafe extern "C" fn close_render(file: c_int) -> c_int {
    // SAFETY: the caller gives the descriptor up.
    unsafe { libc::close(file) }
}

/// libdrm keeps a descriptor of its own, which the runtime uses after closing the one that it opened.
static RENDER_FILE: AtomicI32 = AtomicI32::new(-1);

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize(_file: c_int, major: &mut u32, minor: &mut u32, handle: &mut usize) -> c_int {
    // The runtime closes this one too when it shuts down, so each start needs a new one.
    RENDER_FILE.store(open_device_file(), Ordering::Relaxed);
    (*major, *minor, *handle) = (3, 57, 1);
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(_handle: usize) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(_handle: usize) -> c_int {
    RENDER_FILE.load(Ordering::Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(_handle: usize) -> *const c_char {
    c"consan software GPU".as_ptr()
}

/// `info` is the start of an `amdgpu_gpu_info`, as far as the last field that matters.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_query_gpu_info(_handle: usize, info: &mut [u32; 19]) -> c_int {
    const FAMILY: usize = 3;
    const COUNTER_KILOHERTZ: usize = 18;
    let Some(device) = Device::current() else { return -libc::ENODEV };
    *info = [0; 19];
    info[FAMILY] = device.config.target.facts().driver_family;
    info[COUNTER_KILOHERTZ] = (clock::TICKS_PER_SECOND / 1000) as u32;
    0
}

/// `result` is a handle and a size.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_import(_handle: usize, _kind: c_int, file: c_int, result: &mut [u64; 2]) -> c_int {
    // SAFETY: the buffer has room for what is asked.
    let length = unsafe { libc::pread(file, result.as_mut_ptr().cast(), size_of_val(result), 0) };
    result[0] |= SHARED_MAPPINGS;
    if length == size_of_val(result) as isize { 0 } else { -libc::EINVAL }
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_export(buffer: Buffer, _kind: c_int, name: &mut u32) -> c_int {
    *name = ((buffer & !SHARED_MAPPINGS) / EXPORT_ALIGNMENT) as u32 + 1;
    0
}

/// The one command is `GEM_MMAP`, which turns a buffer's name into its offset.
#[unsafe(export_name = "drmCommandWriteRead")]
extern "C" fn command(_file: c_int, command: c_ulong, argument: &mut u64, _bytes: c_ulong) -> c_int {
    const GEM_MMAP: c_ulong = 1;
    match (*argument as u32).checked_sub(1) {
        Some(position) if command == GEM_MMAP => *argument = SHARED_MAPPINGS + u64::from(position) * EXPORT_ALIGNMENT,
        _ => return -libc::EINVAL,
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_free(_buffer: Buffer) -> c_int {
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_va_op(buffer: Buffer, offset: u64, bytes: u64, at: u64, _flags: u64, op: u32) -> c_int {
    const MAP: u32 = 1;
    const UNMAP: u32 = 2;
    let Some(device) = Device::current() else { return -libc::ENODEV };
    match op {
        MAP => {
            // SAFETY: the runtime has reserved the range for this.
            if unsafe { map_device_memory(at, bytes, libc::MAP_FIXED, buffer + offset) } == -1 {
                return -libc::ENOMEM;
            }
            device.address_space.insert(Region::new(at..at + bytes, false));
        }
        UNMAP => {
            device.unmap(at..at + bytes);
            let reserve = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            // SAFETY: the range goes back to being reserved.
            unsafe { system_mmap(at, bytes, libc::PROT_NONE, reserve, -1, 0) };
        }
        _ => return -libc::EINVAL,
    }
    0
}
