//! The program's allocations, the gaps after them, and the freed ones that are held back.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use consan_trace::host::{Allocation, MemoryKind};
use rustc_hash::FxHashMap;

const PAGE_BYTES: u64 = 4096;
/// A gap is as long as its allocation, within these bounds.
const GAP_BYTES: RangeInclusive<u64> = PAGE_BYTES..=1 << 20;
const MOST_HELD_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub struct Memory {
    /// The live ones, by their starts.
    allocations: BTreeMap<u64, Allocation>,
    /// The size of each of the runtime's blocks that has a gap, by its start.
    padded: FxHashMap<u64, u64>,
    /// The oldest first.
    held: VecDeque<(u64, u64)>,
    held_bytes: u64,
}

pub fn with_gap(bytes: u64) -> u64 {
    let padded = bytes.saturating_add(bytes.clamp(*GAP_BYTES.start(), *GAP_BYTES.end()));
    padded.checked_next_multiple_of(PAGE_BYTES).unwrap_or(bytes)
}

impl Memory {
    pub fn add_padded(&mut self, start: u64, bytes: u64) {
        self.padded.insert(start, bytes);
    }

    pub fn padded_size(&self, start: u64) -> Option<u64> {
        self.padded.get(&start).copied()
    }

    /// `is_made` tells it from memory that was only mapped or registered, whose neighbours may be anybody's.
    pub fn add(&mut self, start: u64, bytes: u64, kind: MemoryKind, is_made: bool) -> Allocation {
        // The runtime cuts device memory from blocks in which every piece is logged, with an unmapped page between blocks.
        let beside = if kind == MemoryKind::Device { PAGE_BYTES } else { 0 };
        let rest_of_page = start.wrapping_add(bytes).wrapping_neg() % PAGE_BYTES;
        let after = self.padded_size(start).map_or(beside.max(rest_of_page), |padded| padded.saturating_sub(bytes));
        let allocation = Allocation { start, bytes, margins: if is_made { [beside, after] } else { [0; 2] }, kind };
        self.allocations.insert(start, allocation);
        allocation
    }

    pub fn remove(&mut self, start: u64) -> Option<Allocation> {
        self.allocations.remove(&start)
    }

    pub fn holding(&self, address: u64) -> Option<&Allocation> {
        let (_, below) = self.allocations.range(..=address).next_back()?;
        below.range().contains(&address).then_some(below)
    }

    /// HIP has freed a block. Returns those that are really to be freed now.
    pub fn hold(&mut self, start: u64) -> Vec<u64> {
        let Some(bytes) = self.padded.remove(&start).filter(|&bytes| bytes <= MOST_HELD_BYTES) else {
            return vec![start];
        };
        self.held.push_back((start, bytes));
        self.held_bytes += bytes;
        self.let_go_above(MOST_HELD_BYTES)
    }

    /// Returns the oldest blocks, until no more than `bytes` are held.
    pub fn let_go_above(&mut self, bytes: u64) -> Vec<u64> {
        let oldest = || {
            let (start, size) = self.held.pop_front_if(|_| self.held_bytes > bytes)?;
            self.held_bytes -= size;
            Some(start)
        };
        std::iter::from_fn(oldest).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_blocks_are_held_up_to_the_budget() {
        let mut memory = Memory::default();
        [1, 2, 3].into_iter().for_each(|start| memory.add_padded(start, MOST_HELD_BYTES / 2));
        memory.add_padded(4, MOST_HELD_BYTES + 1);
        assert_eq!([1, 2, 4, 9, 3].map(|start| memory.hold(start)), [vec![], vec![], vec![4], vec![9], vec![1]]);
        assert_eq!(memory.let_go_above(0), [2, 3]);
    }
}
