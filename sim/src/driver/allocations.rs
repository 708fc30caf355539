//! The compute driver's memory. The runtime picks every address, and then maps the device file there.
//!
//! Every GPU reaches host memory. VRAM is reached by its own GPU, and by the peers to which the runtime maps it.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::machine::Machine;
use super::shared_buffer::SharedBuffer;
use super::system::Errno;
use crate::abi::kfd::{
    KFD_IOC_ALLOC_MEM_FLAGS_GTT as GTT, KFD_IOC_ALLOC_MEM_FLAGS_USERPTR as USERPTR,
    KFD_IOC_ALLOC_MEM_FLAGS_VRAM as VRAM,
};
use crate::address_space::Region;
use crate::device::Device;

struct Allocation {
    /// Empty for doorbells, and for memory that the virtual memory interface maps later.
    addresses: Range<u64>,
    bytes: u64,
    flags: u32,
    /// The GPU that it counts against, unless it was imported.
    owner: Option<usize>,
    /// Private memory is quicker, so an allocation gets this only when it is first exported.
    shared: Option<Arc<SharedBuffer>>,
}

impl Allocation {
    fn is_vram(&self) -> bool {
        self.flags & VRAM != 0
    }

    /// Whether the GPU reaches it with no mapping.
    fn belongs_to(&self, gpu: &Device) -> bool {
        !self.is_vram() || self.owner == Some(gpu.index)
    }

    fn show_to(&self, gpu: &Device) {
        if !self.addresses.is_empty() {
            let region = Region::new(self.addresses.clone(), !self.is_vram());
            gpu.address_space.insert(Region { is_shared: self.shared.is_some(), ..region });
        }
    }
}

pub struct Allocations {
    by_handle: FxHashMap<u64, Allocation>,
    last_handle: u64,
    /// On each GPU.
    free_vram: Vec<u64>,
}

impl Allocations {
    pub fn new(machine: &Machine) -> Self {
        let free_vram = vec![machine.config.card.vram_bytes; machine.gpus.len()];
        Self { by_handle: FxHashMap::default(), last_handle: 0, free_vram }
    }

    pub fn free_vram(&self, gpu: &Device) -> u64 {
        self.free_vram[gpu.index]
    }

    pub fn allocate(
        &mut self,
        machine: &Machine,
        gpu: &Device,
        address: u64,
        bytes: u64,
        flags: u32,
    ) -> Result<u64, Errno> {
        let addresses = addresses(if flags & (VRAM | GTT | USERPTR) == 0 { 0 } else { address }, bytes)?;
        if flags & VRAM != 0 {
            self.free_vram[gpu.index] = self.free_vram(gpu).checked_sub(bytes).ok_or(Errno::NO_MEMORY)?;
        }
        Ok(self.add(machine, Allocation { addresses, bytes, flags, owner: Some(gpu.index), shared: None }))
    }

    /// # Safety
    ///
    /// The address is zero, or the runtime has reserved the buffer's size there for it.
    pub unsafe fn import(&mut self, machine: &Machine, buffer: SharedBuffer, address: u64) -> Result<u64, Errno> {
        let SharedBuffer { bytes, flags, .. } = buffer;
        let addresses = addresses(address, bytes)?;
        if !addresses.is_empty() {
            // SAFETY: as the caller promises.
            unsafe { buffer.map(address, 0, bytes, libc::MAP_FIXED) }?;
        }
        Ok(self.add(machine, Allocation { addresses, bytes, flags, owner: None, shared: Some(Arc::new(buffer)) }))
    }

    fn add(&mut self, machine: &Machine, allocation: Allocation) -> u64 {
        for gpu in machine.gpus {
            if allocation.belongs_to(gpu) {
                allocation.show_to(gpu);
            } else {
                // Host memory that was once pinned may have lain there.
                gpu.address_space.remove(allocation.addresses.clone());
            }
        }
        self.last_handle += 1;
        let Allocation { addresses, flags, owner, .. } = &allocation;
        log::debug!("allocation {} is {addresses:#x?} with flags {flags:#x}, of GPU {owner:?}", self.last_handle);
        self.by_handle.insert(self.last_handle, allocation);
        self.last_handle
    }

    pub fn free(&mut self, machine: &Machine, handle: u64) -> Result<(), Errno> {
        let allocation = self.by_handle.remove(&handle).ok_or(Errno::INVALID)?;
        log::debug!("allocation {handle} is freed");
        if let Some(owner) = allocation.owner.filter(|_| allocation.is_vram()) {
            self.free_vram[owner] += allocation.bytes;
        }
        machine.unmap(machine.gpus, allocation.addresses);
        Ok(())
    }

    pub fn set_access(&self, machine: &Machine, handle: u64, gpu: &Device, has_access: bool) -> Result<(), Errno> {
        let allocation = self.by_handle.get(&handle).ok_or(Errno::INVALID)?;
        match has_access {
            _ if allocation.belongs_to(gpu) => {}
            true => allocation.show_to(gpu),
            false => machine.unmap(std::slice::from_ref(gpu), allocation.addresses.clone()),
        }
        Ok(())
    }

    pub fn export(&mut self, machine: &Machine, handle: u64) -> Result<Arc<SharedBuffer>, Errno> {
        let allocation = self.by_handle.get_mut(&handle).ok_or(Errno::INVALID)?;
        if let Some(buffer) = &allocation.shared {
            return Ok(Arc::clone(buffer));
        }
        // The driver does not export the program's own pages.
        let owner = allocation.owner.filter(|_| allocation.flags & (VRAM | GTT) != 0).ok_or(Errno(libc::EPERM))?;
        let buffer = SharedBuffer::new(allocation.bytes, owner, allocation.flags)?;
        if !allocation.addresses.is_empty() {
            machine.scheduler.while_paused(|| {
                machine.land_stores();
                // SAFETY: the memory is this allocation's, and no wave runs.
                unsafe { buffer.replace(allocation.addresses.start) }
            })?;
        }
        let buffer = Arc::clone(allocation.shared.insert(Arc::new(buffer)));
        let has_it = |gpu: &&Device| gpu.address_space.find(allocation.addresses.start).is_some();
        machine.gpus.iter().filter(has_it).for_each(|gpu| allocation.show_to(gpu));
        Ok(buffer)
    }
}

fn addresses(address: u64, bytes: u64) -> Result<Range<u64>, Errno> {
    Ok(if address == 0 { 0..0 } else { address..address.checked_add(bytes).ok_or(Errno::INVALID)? })
}
