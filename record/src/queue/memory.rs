//! The memory that one queue needs for recording.

use std::sync::Arc;

use consan_trace::wire::{FIRST_NUMBER, LaunchBlock, RING_ENTRIES};

use crate::context::Context;
use crate::device::Device;
use crate::drain::{Feed, PoolMemory, QueueState, Slots};
use crate::hsa::packet::Packet;
use crate::hsa::{Allocation, Counter, HsaError};

/// Beyond a chunk for each resident wave. They let the GPU run on while the drain thread sleeps and the workers pack.
const SPARE_CHUNKS_PER_WORKER: u32 = 512;
const LEAST_SPARE_CHUNKS: u32 = 1024;
const MOST_SPARE_CHUNKS: u32 = 8192;

/// It may be dropped only after the drain thread has let go of it.
pub struct QueueMemory {
    pub feed: Feed,
    pub slots: Slots,
    pub pool_start: u64,
    pub counter: Counter,
    _pool: Allocation,
}

impl QueueMemory {
    pub fn new(context: &'static Context, device: &Device, state: Arc<QueueState>) -> Result<Self, HsaError> {
        let workers = context.process.request.jobs as u32;
        let spare = SPARE_CHUNKS_PER_WORKER.saturating_mul(workers).clamp(LEAST_SPARE_CHUNKS, MOST_SPARE_CHUNKS);
        let chunks = device.resident_waves.saturating_add(spare).min(RING_ENTRIES);
        let counter = device.pools.counter(FIRST_NUMBER)?;
        let pool = device.pools.shared(PoolMemory::bytes_for(chunks))?;
        // SAFETY: the memory is new and has that size, and this keeps it.
        let memory = unsafe { PoolMemory::new(pool.address(), chunks, counter.address()) };
        log::debug!("a queue has a pool of {chunks} chunks at {:#x}", memory.start());
        Ok(Self {
            pool_start: memory.start(),
            feed: context.process.drain.attach(memory, state),
            slots: Slots::new(device.pools),
            counter,
            _pool: pool,
        })
    }

    /// A packet that holds the queue until the dispatch with this token, and all before it, are in the trace.
    pub fn gate(&mut self, token: u32) -> Result<Packet, HsaError> {
        let slot = self.slots.take(LaunchBlock::default())?;
        self.feed.open_after(token, slot);
        Ok(Packet::barrier(slot.event.handle(), slot.released.handle()))
    }
}
