//! Memory that a GPU can reach.

use std::ptr;

use super::abi::{Agent, MemoryPool};
use super::runtime::{Hsa, HsaError, push};

/// The pool flag of host memory that no GPU caches.
const KERNEL_ARGUMENTS: u32 = 1;
const COARSE_GRAINED: u32 = 4;
/// The runtime cuts smaller allocations from blocks of this size, back to back with the program's.
const DEVICE_BLOCK_BYTES: usize = 2 << 20;

/// Where one GPU's share of the recorder's memory comes from.
#[derive(Clone, Copy)]
pub struct MemoryPools {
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

/// A 64-bit word in device memory, where waves can use atomics. It has a block to itself, and lies in its middle, so
/// that a kernel which overruns its own memory does not reach it.
pub struct Counter(Allocation);

impl MemoryPools {
    pub fn find(hsa: &'static Hsa, gpu: Agent) -> Result<Self, HsaError> {
        const NEAREST_CPU: u32 = 0xa113;
        // SAFETY: the attribute is an agent.
        let nearest = unsafe { hsa.agent_info(gpu, NEAREST_CPU) };
        let host = nearest.into_iter().chain(hsa.agents()?).find_map(|agent| find_pool(hsa, agent, KERNEL_ARGUMENTS));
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
        let status =
            unsafe { (self.hsa.original.amd.hsa_amd_agents_allow_access)(1, &self.gpu, ptr::null(), memory.pointer()) };
        self.hsa.check("share host memory with the GPU", status)?;
        Ok(memory)
    }

    pub fn shared_copy(&self, words: &[u32]) -> Result<Allocation, HsaError> {
        let memory = self.shared(size_of_val(words))?;
        // SAFETY: the new memory is as long as `words`.
        unsafe { ptr::copy_nonoverlapping(words.as_ptr(), memory.pointer(), words.len()) };
        Ok(memory)
    }

    pub fn counter(&self, initial: u32) -> Result<Counter, HsaError> {
        let source = self.shared_copy(&[initial, 0])?;
        let counter = Counter(self.allocate(self.device, DEVICE_BLOCK_BYTES)?);
        let copy = self.hsa.original.core.hsa_memory_copy;
        // SAFETY: there are eight bytes at both addresses.
        let status = unsafe { copy(counter.address() as *mut _, source.pointer(), size_of::<u64>()) };
        self.hsa.check("write to device memory", status)?;
        Ok(counter)
    }

    fn allocate(&self, pool: MemoryPool, bytes: usize) -> Result<Allocation, HsaError> {
        let mut address = ptr::null_mut();
        // SAFETY: the runtime writes one pointer.
        let status = unsafe { (self.hsa.original.amd.hsa_amd_memory_pool_allocate)(pool, bytes, 0, &mut address) };
        self.hsa.check("allocate memory for recording", status)?;
        Ok(Allocation { hsa: self.hsa, address: address as u64 })
    }
}

fn find_pool(hsa: &Hsa, agent: Agent, flag: u32) -> Option<MemoryPool> {
    const FLAGS: u32 = 1;
    const ALLOWS_ALLOCATION: u32 = 5;
    let (iterate, info) =
        (hsa.original.amd.hsa_amd_agent_iterate_memory_pools, hsa.original.amd.hsa_amd_memory_pool_get_info);
    // SAFETY: the callback takes what the iterator gives.
    let pools = hsa.list(|items| unsafe { iterate(agent, push::<MemoryPool>, items) }).ok()?;
    // SAFETY: the attributes are a 32-bit integer and a C++ `bool`.
    pools.into_iter().find(|&pool| unsafe {
        hsa.query(info, pool, FLAGS).is_ok_and(|flags: u32| flags & flag != 0)
            && hsa.query(info, pool, ALLOWS_ALLOCATION).is_ok_and(|allows: u8| allows != 0)
    })
}

impl Counter {
    pub fn address(&self) -> u64 {
        self.0.address + DEVICE_BLOCK_BYTES as u64 / 2
    }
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
        unsafe { (self.hsa.original.amd.hsa_amd_memory_pool_free)(self.pointer()) };
    }
}
