//! The small pieces of shared memory that packets point to.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::ops::Deref;
use std::ptr::NonNull;

use consan_trace::wire::LaunchBlock;

use crate::hsa::abi::AmdSignal;
use crate::hsa::{Allocation, HsaError, MemoryPools};

const SLOTS_PER_BATCH: usize = 256;

/// What one dispatch or one gate needs.
#[repr(C)]
#[derive(Default)]
pub struct SlotMemory {
    block: UnsafeCell<LaunchBlock>,
    /// The GPU fires it when a dispatch is done. The drain thread fires it to open a gate.
    pub event: AmdSignal,
    /// The other side then fires this, after which the slot may be used again.
    pub released: AmdSignal,
}

/// Valid until it is released, or until the [`Slots`] that it came from are dropped.
#[derive(Clone, Copy)]
pub struct Slot(pub(super) NonNull<SlotMemory>);

// SAFETY: the signals are atomic, and only `Slots::take` touches the block, while nothing else uses the slot.
unsafe impl Send for Slot {}

impl Slot {
    pub fn block_address(self) -> u64 {
        self.block.get() as u64
    }
}

impl Deref for Slot {
    type Target = SlotMemory;

    fn deref(&self) -> &SlotMemory {
        // SAFETY: a queue drops its slots only after the drain thread has let go of them.
        unsafe { self.0.as_ref() }
    }
}

/// One queue's slots. There are about as many as it has had packets in flight at once.
pub struct Slots {
    pools: MemoryPools,
    batches: Vec<Allocation>,
    /// The least recently taken first.
    slots: VecDeque<Slot>,
}

impl Slots {
    pub fn new(pools: MemoryPools) -> Self {
        Self { pools, batches: Vec::new(), slots: VecDeque::new() }
    }

    /// A slot that holds `block`, with both signals armed.
    pub fn take(&mut self, block: LaunchBlock) -> Result<Slot, HsaError> {
        let slot = loop {
            let free = self.slots.iter().position(|slot| slot.released.has_fired());
            match free.and_then(|index| self.slots.remove(index)) {
                Some(slot) => break slot,
                None => self.grow()?,
            }
        };
        // SAFETY: a released slot has no other user.
        unsafe { slot.block.get().write(block) };
        slot.event.arm();
        slot.released.arm();
        self.slots.push_back(slot);
        Ok(slot)
    }

    fn grow(&mut self) -> Result<(), HsaError> {
        let batch = self.pools.shared(SLOTS_PER_BATCH * size_of::<SlotMemory>())?;
        let first = NonNull::new(batch.pointer::<SlotMemory>()).ok_or(HsaError::Missing("memory for signals"))?;
        for index in 0..SLOTS_PER_BATCH {
            // SAFETY: the batch is aligned to a page and holds this many.
            self.slots.push_front(Slot(unsafe {
                first.add(index).write(SlotMemory::default());
                first.add(index)
            }));
        }
        self.batches.push(batch);
        Ok(())
    }
}
