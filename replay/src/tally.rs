//! Counts races by pair of sites, and keeps one example of each pair.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use consan_trace::table::SiteId;
use consan_trace::{Dispatch, Wave};
use rustc_hash::FxHashMap;

use crate::finding::{Cause, DispatchRef, Memory, Severity};

/// The lesser first.
pub type Pair = [SiteId; 2];
/// Less is graver.
pub type Rank = (Severity, Cause, Memory);

/// One lane's access, and what is needed to find it again.
pub struct Side {
    pub site: SiteId,
    pub writes: bool,
    pub workgroup: u64,
    pub wave: u8,
    pub lane: u8,
    pub time: u32,
    pub records: Wave,
}

/// A race, in the order of the replay.
pub struct Example {
    pub earlier: Side,
    pub later: Side,
    /// A byte that both touch.
    pub cell: u64,
}

pub struct Races {
    pub count: u64,
    pub rank: Rank,
    pub example: Example,
}

impl Races {
    /// Adds the counts. The example is the graver one, or `other`'s if they tie and it `comes_first`.
    /// Returns whether it is `other`'s.
    fn add(&mut self, other: Self, comes_first: bool) -> bool {
        let count = self.count + other.count;
        let takes_over = other.rank < self.rank || other.rank == self.rank && comes_first;
        if takes_over {
            *self = other;
        }
        self.count = count;
        takes_over
    }
}

/// The races of one dispatch, or of a part of it. Those in global memory are kept apart until they are final.
#[derive(Default)]
pub struct Tally {
    races: FxHashMap<(Pair, Memory), Races>,
}

impl Tally {
    pub fn is_empty(&self) -> bool {
        self.races.is_empty()
    }

    /// Of equally grave examples, the first stays.
    pub fn count(&mut self, [a, b]: [SiteId; 2], count: u64, rank: Rank, example: impl FnOnce() -> Example) {
        match self.races.entry(([a.min(b), a.max(b)], rank.2)) {
            Entry::Vacant(entry) => _ = entry.insert(Races { count, rank, example: example() }),
            Entry::Occupied(entry) => {
                let races = entry.into_mut();
                races.count += count;
                if rank < races.rank {
                    (races.rank, races.example) = (rank, example());
                }
            }
        }
    }

    /// Adds the races of other workgroups.
    pub fn add(&mut self, other: Self) {
        for (key, races) in other.races {
            match self.races.entry(key) {
                Entry::Vacant(entry) => _ = entry.insert(races),
                Entry::Occupied(mut entry) => {
                    let comes_first = races.example.later.workgroup < entry.get().example.later.workgroup;
                    entry.get_mut().add(races, comes_first);
                }
            }
        }
    }

    pub fn forget(&mut self, memory: Memory) {
        self.races.retain(|key, _| key.1 != memory);
    }
}

/// One pair's races over several dispatches.
pub struct Total {
    pub races: Races,
    /// The example's.
    pub dispatch: (DispatchRef, Arc<Dispatch>),
    pub traces: BTreeSet<usize>,
    pub ranks: BTreeSet<u32>,
}

/// One kernel's races.
#[derive(Default)]
pub struct Totals {
    pub pairs: FxHashMap<Pair, Total>,
}

impl Totals {
    pub fn add_dispatch(&mut self, tally: Tally, place: DispatchRef, dispatch: Dispatch) {
        let dispatch = Arc::new(dispatch);
        for ((pair, _), races) in tally.races {
            let (traces, ranks) = (BTreeSet::from([place.trace]), dispatch.process.rank.into_iter().collect());
            self.add(pair, Total { races, dispatch: (place, dispatch.clone()), traces, ranks });
        }
    }

    fn add(&mut self, pair: Pair, other: Total) {
        match self.pairs.entry(pair) {
            Entry::Vacant(entry) => _ = entry.insert(other),
            Entry::Occupied(entry) => {
                let total = entry.into_mut();
                if total.races.add(other.races, other.dispatch.0 < total.dispatch.0) {
                    total.dispatch = other.dispatch;
                }
                total.traces.extend(other.traces);
                total.ranks.extend(other.ranks);
            }
        }
    }
}
