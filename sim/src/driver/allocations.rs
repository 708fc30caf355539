//! The memory that the runtime allocates. It picks every address, and then maps the device file there.

use std::ffi::c_int;
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;

use super::Errno;
use super::interpose::system_mmap;
use super::topology::VRAM_BYTES;
use crate::address_space::Region;
use crate::device::Device;
use crate::sync::Unpoisoned;

/// Mapping this offset of the device file gives fresh memory.
pub const PRIVATE_MAPPING: u64 = 1 << 12;
/// From here on, the device file shows the allocations that were exported.
pub const SHARED_MAPPINGS: u64 = 1 << 61;
pub const EXPORT_ALIGNMENT: u64 = 2 << 20;

const VRAM: u32 = 1;
const GTT: u32 = 2;
const USER_POINTER: u32 = 4;

struct Allocation {
    /// Empty for doorbells, and for memory that the virtual memory interface maps later.
    reachable: Range<u64>,
    bytes: u64,
    is_vram: bool,
    export_offset: Option<u64>,
}

#[derive(Default)]
pub struct Allocations {
    by_handle: FxHashMap<u64, Allocation>,
    last_handle: u64,
    used_vram: u64,
    /// One sparse file backs all exported allocations, which can be mapped at several addresses.
    exports: Option<File>,
    exported_bytes: u64,
}

impl Allocations {
    pub fn free_vram(&self) -> u64 {
        VRAM_BYTES - self.used_vram
    }
}

pub(super) fn allocate(device: &Device, address: u64, bytes: u64, flags: u32) -> Result<u64, Errno> {
    let mut allocations = device.allocations.lock().unpoisoned();
    let is_vram = flags & VRAM != 0;
    if is_vram && bytes > allocations.free_vram() {
        return Err(Errno::NO_MEMORY);
    }
    let end = address.checked_add(bytes).ok_or(Errno::INVALID)?;
    let is_reachable = address != 0 && flags & (VRAM | GTT | USER_POINTER) != 0;
    let reachable = if is_reachable { address..end } else { 0..0 };
    if !reachable.is_empty() {
        device.address_space.insert(Region::new(reachable.clone(), !is_vram));
    }
    allocations.used_vram += if is_vram { bytes } else { 0 };
    allocations.last_handle += 1;
    let handle = allocations.last_handle;
    allocations.by_handle.insert(handle, Allocation { reachable, bytes, is_vram, export_offset: None });
    Ok(handle)
}

pub(super) fn free(device: &Device, handle: u64) -> Result<(), Errno> {
    let mut allocations = device.allocations.lock().unpoisoned();
    let allocation = allocations.by_handle.remove(&handle).ok_or(Errno::INVALID)?;
    allocations.used_vram -= if allocation.is_vram { allocation.bytes } else { 0 };
    if let (Some(file), Some(offset)) = (&allocations.exports, allocation.export_offset) {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: the file is open. If this fails, the pages merely stay.
        unsafe { libc::fallocate(file.as_raw_fd(), mode, offset as i64, allocation.bytes as i64) };
    }
    device.unmap(allocation.reachable);
    Ok(())
}

fn anonymous_file() -> Result<File, Errno> {
    // SAFETY: the name is a C string, and nothing else owns the new descriptor.
    unsafe {
        let file = libc::memfd_create(c"consan-vram".as_ptr(), libc::MFD_CLOEXEC);
        if file < 0 { Err(Errno(libc::EMFILE)) } else { Ok(File::from_raw_fd(file)) }
    }
}

/// Gives a descriptor for a file that holds the allocation's offset among the exports, and its size.
pub(super) fn export(device: &Device, handle: u64) -> Result<c_int, Errno> {
    let allocations = &mut *device.allocations.lock().unpoisoned();
    // Memory that already has an address is private to this process.
    let allocation = allocations.by_handle.get_mut(&handle).filter(|allocation| allocation.reachable.is_empty());
    let allocation = allocation.ok_or(Errno::INVALID)?;
    let exports = match &mut allocations.exports {
        Some(file) => file,
        none => none.insert(anonymous_file()?),
    };
    let offset = allocation.export_offset.unwrap_or(allocations.exported_bytes);
    if allocation.export_offset.is_none() {
        let end = (offset + allocation.bytes).next_multiple_of(EXPORT_ALIGNMENT);
        exports.set_len(end).map_err(|_| Errno::NO_MEMORY)?;
        (allocations.exported_bytes, allocation.export_offset) = (end, Some(offset));
    }
    let ticket = anonymous_file()?;
    ticket.write_all_at(bytemuck::bytes_of(&[offset, allocation.bytes]), 0).map_err(|_| Errno::NO_MEMORY)?;
    Ok(ticket.into_raw_fd())
}

/// Maps a part of the device file. The software GPU works through the same mapping, so it is always writable.
///
/// # Safety
///
/// With `MAP_FIXED` in `placement`, the range is the caller's to replace.
pub(super) unsafe fn map_device_memory(address: u64, bytes: u64, placement: c_int, offset: u64) -> i64 {
    let exports = || Some(Device::current()?.allocations.lock().unpoisoned().exports.as_ref()?.as_raw_fd());
    let (sharing, file, offset) = match offset.checked_sub(SHARED_MAPPINGS).and_then(|at| Some((exports()?, at))) {
        Some((file, offset)) => (libc::MAP_SHARED, file, offset),
        None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1, 0),
    };
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: as the caller promises. The advice changes no contents.
    unsafe {
        let mapped = system_mmap(address, bytes, protection, sharing | placement, file, offset as i64);
        if mapped != -1 && bytes > 2 * EXPORT_ALIGNMENT {
            libc::madvise(mapped as *mut _, bytes as usize, libc::MADV_HUGEPAGE);
        }
        mapped
    }
}
