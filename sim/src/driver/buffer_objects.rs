//! The graphics driver's view of shared buffers, through which the runtime maps virtual memory.
//!
//! One number is a buffer object's handle both in libdrm and in the driver.

use std::ffi::c_int;

use super::machine::Machine;
use super::request::refuse;
use super::shared_buffer::SharedBuffer;
use super::system::{self, Errno, PAGE_BYTES};
use crate::abi::drm::{AMDGPU_VA_OP_MAP, AMDGPU_VA_OP_UNMAP};
use crate::address_space::Region;
use crate::device::Device;

// Offsets in the device file. The runtime takes zero for none.
pub const FRESH_MEMORY: u64 = PAGE_BYTES;
/// For an import, which is in place before the runtime maps it.
pub const MAPPED_ALREADY: u64 = 2 * PAGE_BYTES;
/// Object N starts at N times this.
const MAPPING_STEP: u64 = 1 << 40;

pub struct BufferObject {
    pub buffer: SharedBuffer,
    /// The GPU that imported it.
    gpu: &'static Device,
    host_address: Option<u64>,
}

/// The handle is the index and one.
#[derive(Default)]
pub struct BufferObjects(Vec<Option<BufferObject>>);

impl BufferObjects {
    pub fn add(&mut self, gpu: &'static Device, buffer: SharedBuffer) -> u64 {
        let index = self.0.iter().position(Option::is_none).unwrap_or_else(|| {
            self.0.push(None);
            self.0.len() - 1
        });
        self.0[index] = Some(BufferObject { buffer, gpu, host_address: None });
        index as u64 + 1
    }

    fn slot(&mut self, handle: u64) -> Option<&mut Option<BufferObject>> {
        self.0.get_mut(handle.checked_sub(1)? as usize)
    }

    pub fn get(&mut self, handle: u64) -> Result<&mut BufferObject, Errno> {
        self.slot(handle).and_then(Option::as_mut).ok_or(Errno::INVALID)
    }

    pub fn free(&mut self, machine: &Machine, handle: u64) -> Result<(), Errno> {
        self.slot(handle).and_then(Option::take).ok_or(Errno::INVALID)?.unmap_from_host(machine);
        Ok(())
    }

    pub fn file_offset(&mut self, handle: u64) -> Result<u64, Errno> {
        self.get(handle).map(|_| handle * MAPPING_STEP)
    }

    /// Maps a part of the device file. The software GPU works through the same mapping, so it is always writable.
    ///
    /// # Safety
    ///
    /// With `MAP_FIXED` as the `placement`, the range is the caller's to replace.
    pub unsafe fn map_device_file(&mut self, at: u64, bytes: u64, placement: c_int, offset: u64) -> Result<u64, Errno> {
        // SAFETY: as the caller promises.
        unsafe {
            match self.get(offset / MAPPING_STEP) {
                Ok(object) => object.buffer.map(at, offset % MAPPING_STEP, bytes, placement),
                Err(_) if offset == MAPPED_ALREADY => Ok(at),
                Err(_) => system::map_fresh(at, bytes, placement),
            }
        }
    }
}

impl BufferObject {
    pub fn map_to_host(&mut self) -> Result<u64, Errno> {
        // SAFETY: the system chooses the place.
        let address = self.host_address.map_or_else(|| unsafe { self.buffer.map(0, 0, self.buffer.bytes, 0) }, Ok)?;
        Ok(*self.host_address.insert(address))
    }

    pub fn unmap_from_host(&mut self, machine: &Machine) {
        if let Some(address) = self.host_address.take() {
            machine.unmap(machine.gpus, address..address + self.buffer.bytes);
            // SAFETY: the mapping is this object's, and no GPU reaches it any more.
            unsafe { libc::munmap(address as *mut _, self.buffer.bytes as usize) };
        }
    }

    /// Maps the buffer for its GPU, or unmaps it.
    ///
    /// # Safety
    ///
    /// The runtime has reserved the range for this.
    pub unsafe fn change_mapping(
        &self,
        machine: &Machine,
        operation: u32,
        at: u64,
        offset: u64,
        bytes: u64,
    ) -> Result<(), Errno> {
        let range = at..at.checked_add(bytes).ok_or(Errno::INVALID)?;
        match operation {
            AMDGPU_VA_OP_MAP => {
                // SAFETY: as the caller promises. If a peer uses the range, it gets the same pages again.
                unsafe { self.buffer.map(at, offset, bytes, libc::MAP_FIXED) }?;
                self.gpu.address_space.insert(Region { is_shared: true, ..Region::new(range, self.buffer.is_host()) });
            }
            AMDGPU_VA_OP_UNMAP => {
                machine.unmap(std::slice::from_ref(self.gpu), range);
                if self.host_address != Some(at) && machine.gpus.iter().all(|gpu| gpu.address_space.find(at).is_none())
                {
                    // SAFETY: as the caller promises.
                    unsafe { system::reserve(at, bytes) }?;
                }
            }
            _ => return Err(refuse(&format!("operation {operation} on a mapping of virtual memory"))),
        }
        Ok(())
    }
}
