//! Clocks, and what has been released to a byte.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use consan_trace::table::CounterKind;

/// The times up to which one wave is known.
#[derive(Clone, Copy, Default)]
pub struct Known {
    /// Its LDS accesses: by any means, and by a release.
    pub lds: usize,
    pub released: usize,
    pub global: usize,
    /// Its global writes are published: those that no cache holds back, and all.
    pub through: usize,
    pub back: usize,
}

#[derive(Clone, Default)]
pub struct Clock(pub Vec<Known>);

impl Clock {
    pub fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), Known::default());
        for (a, b) in self.0.iter_mut().zip(&other.0) {
            *a = Known {
                lds: a.lds.max(b.lds),
                released: a.released.max(b.released),
                global: a.global.max(b.global),
                through: a.through.max(b.through),
                back: a.back.max(b.back),
            };
        }
    }

    pub fn write_back(&mut self, waves: Range<usize>) {
        for known in &mut self.0[waves] {
            (known.through, known.back) = (known.through.max(known.global), known.back.max(known.global));
        }
    }
}

/// A counter's kind, and the tests that one lane goes on to pass.
pub type Count = (CounterKind, BTreeSet<u32>);

/// Rule 4.
#[derive(Default)]
pub struct Released {
    by_kind: HashMap<Option<CounterKind>, Clock>,
    /// The tests of those that may have been the first arrival.
    first: Vec<BTreeSet<u32>>,
    has_ended: bool,
}

impl Released {
    pub fn release(&mut self, count: Option<Count>, clock: &Clock) {
        self.by_kind.entry(count.as_ref().map(|count| count.0)).or_default().join(clock);
        self.first.extend(count.filter(|_| !self.has_ended).map(|count| count.1));
    }

    pub fn acquire(&mut self, count: Option<Count>, learned: &mut Clock) {
        self.has_ended |= count.is_some() && !self.first.is_empty();
        let idle = count.filter(|count| self.first.iter().all(|first| count.1.is_subset(first)));
        for (kind, clock) in &self.by_kind {
            if idle.as_ref().is_none_or(|count| Some(count.0) != *kind) {
                learned.join(clock);
            }
        }
    }
}
