//! Whether a store to a polled word of LDS is the one that initialises it (rule 5).

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::clock::{Class, Clock, Stamp};

/// For each polled cell, each wave's first write to it.
#[derive(Default)]
pub struct FirstWrites {
    cells: FxHashMap<u64, SmallVec<[Stamp; 2]>>,
}

impl FirstWrites {
    pub fn add(&mut self, cell: u64, stamp: Stamp) {
        let writes = self.cells.entry(cell).or_default();
        if !writes.iter().any(|first| first.is_same_wave(stamp)) {
            writes.push(Stamp { class: Class::Settled, ..stamp });
        }
    }

    pub fn has_any_before(&self, cell: u64, stamp: Stamp, clock: &Clock) -> bool {
        self.cells.get(&cell).into_iter().flatten().any(|&first| first.is_same_wave(stamp) || clock.covers(first))
    }
}
