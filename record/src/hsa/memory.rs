//! Memory that a GPU can reach.

use std::ptr;

use super::abi::{Agent, MemoryPool};
use super::{Hsa, HsaError, push};

/// The pool flag of host memory that no GPU caches.
const KERNEL_ARGUMENTS: u32 = 1;
const COARSE_GRAINED: u32 = 4;

/// Where one GPU's share of the recorder's memory comes from.
#[derive(Clone, Copy)]
pub struct Memories {
    hsa: &'static Hsa,
    gpu: Agent,
    host: MemoryPool,
    device: MemoryPool,
}

/// Freed when dropped, unless the runtime is gone by then.
pub struct Allocation {
    hsa: &'static Hsa,
    address: u64,
}

impl Memories {
    pub fn find(hsa: &'static Hsa, gpu: Agent) -> Result<Self, HsaError> {
        const NEAREST_CPU: u32 = 0xa113;
        // SAFETY: the attribute is an agent.
        let nearest = unsafe { hsa.query(hsa.original.agent_info, gpu, NEAREST_CPU) };
        // SAFETY: the callback takes what the iterator gives.
        let agents = hsa.list(|items| unsafe { (hsa.original.iterate_agents)(push::<Agent>, items) })?;
        let host = nearest.into_iter().chain(agents).find_map(|agent| find_pool(hsa, agent, KERNEL_ARGUMENTS));
        Ok(Self {
            hsa,
            gpu,
            host: host.ok_or(HsaError::Missing("uncached host memory"))?,
            device: find_pool(hsa, gpu, COARSE_GRAINED).ok_or(HsaError::Missing("device memory"))?,
        })
    }

    /// Host memory, aligned to a page and of unknown content, that the GPU reads and writes uncached.
    pub fn shared(&self, bytes: usize) -> Result<Allocation, HsaError> {
        let memory = self.allocate(self.host, bytes)?;
        // SAFETY: one agent is passed, and the memory is the runtime's.
        let status = unsafe { (self.hsa.original.allow_access)(1, &self.gpu, ptr::null(), memory.pointer()) };
        self.hsa.check("share host memory with the GPU", status)?;
        Ok(memory)
    }

    pub fn shared_copy(&self, words: &[u32]) -> Result<Allocation, HsaError> {
        let memory = self.shared(size_of_val(words))?;
        // SAFETY: the new memory is as long as `words`.
        unsafe { ptr::copy_nonoverlapping(words.as_ptr(), memory.pointer(), words.len()) };
        Ok(memory)
    }

    /// A 64-bit word in device memory, where waves can use atomics.
    pub fn counter(&self, initial: u32) -> Result<Allocation, HsaError> {
        let source = self.shared_copy(&[initial, 0])?;
        let counter = self.allocate(self.device, size_of::<u64>())?;
        // SAFETY: both allocations hold eight bytes.
        let status = unsafe { (self.hsa.original.copy_memory)(counter.pointer(), source.pointer(), size_of::<u64>()) };
        self.hsa.check("write to device memory", status)?;
        Ok(counter)
    }

    fn allocate(&self, pool: MemoryPool, bytes: usize) -> Result<Allocation, HsaError> {
        let mut address = ptr::null_mut();
        // SAFETY: the runtime writes one pointer.
        let status = unsafe { (self.hsa.original.allocate)(pool, bytes, 0, &mut address) };
        self.hsa.check("allocate memory for recording", status)?;
        Ok(Allocation { hsa: self.hsa, address: address as u64 })
    }
}

fn find_pool(hsa: &Hsa, agent: Agent, flag: u32) -> Option<MemoryPool> {
    const FLAGS: u32 = 1;
    const ALLOWS_ALLOCATION: u32 = 5;
    // SAFETY: the callback takes what the iterator gives.
    let pools = hsa.list(|items| unsafe { (hsa.original.iterate_pools)(agent, push::<MemoryPool>, items) }).ok()?;
    // SAFETY: the attributes are a 32-bit integer and a C++ `bool`.
    pools.into_iter().find(|&pool| unsafe {
        hsa.query(hsa.original.pool_info, pool, FLAGS).is_ok_and(|flags: u32| flags & flag != 0)
            && hsa.query(hsa.original.pool_info, pool, ALLOWS_ALLOCATION).is_ok_and(|allows: u8| allows != 0)
    })
}

impl Allocation {
    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn pointer<T>(&self) -> *mut T {
        self.address as *mut T
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: this owns the memory. A runtime that has shut down returns an error.
        unsafe { (self.hsa.original.free)(self.pointer()) };
    }
}
