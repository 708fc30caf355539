//! The memory that one queue needs for recording.

use std::sync::Arc;

use consan_trace::wire::{FIRST_NUMBER, LaunchBlock, NUMBER_STEP, RING_BYTES};

use crate::device::Device;
use crate::drain::{Feed, Health, PoolMemory};
use crate::hsa::abi::Packet;
use crate::hsa::{Allocation, HsaError};
use crate::session::Session;
use crate::slots::Slots;

/// Beyond a chunk for each resident wave. They let the GPU run on while the drain thread sleeps or is preempted.
const LEAST_SPARE_CHUNKS: u32 = 768;

/// It may be dropped only after the drain thread has let go of it.
pub struct Station {
    pub feed: Feed,
    pub slots: Slots,
    pub pool_start: u64,
    pub counter: Allocation,
    _pool: Allocation,
}

impl Station {
    pub fn new(session: &'static Session, device: &Device, health: Arc<Health>) -> Result<Self, HsaError> {
        let spare = LEAST_SPARE_CHUNKS.max(device.resident_waves / 4);
        let chunks = device.resident_waves.saturating_add(spare).min(RING_BYTES / NUMBER_STEP);
        let counter = device.memories.counter(FIRST_NUMBER)?;
        let pool = device.memories.shared(PoolMemory::bytes_for(chunks))?;
        // SAFETY: the memory is new and has that size, and the station keeps it.
        let memory = unsafe { PoolMemory::new(pool.address(), chunks, counter.address()) };
        Ok(Self {
            pool_start: memory.start(),
            feed: session.process.drain.attach(&session.hsa, memory, health),
            slots: Slots::new(device.memories),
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
