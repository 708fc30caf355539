//! Counts what the checks find, by their sites, and keeps one example for each set of sites.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use consan_trace::table::{ContextId, SiteId};
use consan_trace::{Dispatch, Wave};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::allocations::BadBytes;
use crate::finding::{Access, DispatchRef, Finding};
use crate::labels::Labels;
use crate::words::{Cause, Check, FenceSide, Kind, Memory, Severity};

/// What has one key becomes one finding.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub check: Check,
    /// Sorted.
    pub sites: SmallVec<[SiteId; 2]>,
    /// The calls that lead to each site. Empty unless the check tells them apart.
    pub contexts: Vec<Option<ContextId>>,
}

impl Key {
    pub fn new(check: Check, sites: &[SiteId]) -> Self {
        let mut sites = SmallVec::from_slice(sites);
        sites.sort_unstable();
        Self { check, sites, contexts: Vec::new() }
    }
}

/// Less is graver.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub severity: Severity,
    pub cause: Cause,
    pub memory: Memory,
}

/// One lane's access, and what is needed to find it again.
#[derive(Clone)]
pub struct Occurrence {
    pub site: SiteId,
    pub writes: bool,
    pub workgroup: u64,
    pub wave: u8,
    pub lane: u8,
    pub time: u32,
    pub records: Wave,
}

#[derive(Clone)]
pub struct Example {
    /// In the order of the replay.
    pub occurrences: Vec<Occurrence>,
    /// One that all of them touch.
    pub byte: u64,
    pub lacks_fence: Option<FenceSide>,
    pub bad_bytes: Option<BadBytes>,
}

impl Example {
    fn share_reach(&mut self, other: &mut Self) {
        if let Some((own, other)) = self.bad_bytes.as_mut().zip(other.bad_bytes.as_mut()) {
            other.reaches.iter().for_each(|(&block, bytes)| own.add_reach(block, bytes.clone()));
            other.reaches.clone_from(&own.reaches);
        }
    }

    /// The one in which the fault showed.
    fn workgroup(&self) -> Option<u64> {
        self.occurrences.last().map(|last| last.workgroup)
    }
}

/// The faults of one key.
#[derive(Clone)]
pub struct Faults {
    pub count: u64,
    pub rank: Rank,
    pub example: Example,
}

impl Faults {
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

/// The faults of a pair of sites, with no example.
#[derive(Clone, Copy)]
pub struct Count {
    pub sites: [SiteId; 2],
    pub rank: Rank,
    pub count: u64,
}

impl Count {
    fn key(&self) -> (Key, Memory) {
        (Key::new(self.rank.cause.check(), &self.sites), self.rank.memory)
    }
}

/// The faults of one dispatch, or of a part of it. Those in global memory are kept apart until they are final.
#[derive(Clone, Default)]
pub struct Tally {
    faults: FxHashMap<(Key, Memory), Faults>,
}

impl Tally {
    pub fn is_empty(&self) -> bool {
        self.faults.is_empty()
    }

    /// Of equally grave examples, the first stays.
    pub fn count(&mut self, sites: &[SiteId], count: u64, rank: Rank, example: impl FnOnce() -> Example) {
        self.count_under(Key::new(rank.cause.check(), sites), count, rank, example);
    }

    /// The same, where one site that different calls reach makes different findings.
    pub fn count_with_callers(
        &mut self,
        mut places: Vec<(SiteId, Option<ContextId>)>,
        rank: Rank,
        example: impl FnOnce() -> Example,
    ) {
        places.sort_unstable();
        let (sites, contexts) = places.into_iter().unzip();
        self.count_under(Key { check: rank.cause.check(), sites, contexts }, 1, rank, example);
    }

    fn count_under(&mut self, key: Key, count: u64, rank: Rank, example: impl FnOnce() -> Example) {
        match self.faults.entry((key, rank.memory)) {
            Entry::Vacant(entry) => _ = entry.insert(Faults { count, rank, example: example() }),
            Entry::Occupied(entry) => {
                let faults = entry.into_mut();
                faults.count += count;
                if rank < faults.rank {
                    (faults.rank, faults.example) = (rank, example());
                }
            }
        }
    }

    /// Adds what has been counted in a workgroup, unless that would give an example for any key. Returns whether it did.
    pub fn add_counts(&mut self, workgroup: u64, counts: &[Count]) -> bool {
        let has_example = |count: &Count| {
            let faults = self.faults.get(&count.key());
            faults.is_some_and(|faults| (faults.rank, faults.example.workgroup()) <= (count.rank, Some(workgroup)))
        };
        let has_examples = counts.iter().all(has_example);
        for count in counts.iter().filter(|_| has_examples) {
            self.faults.entry(count.key()).and_modify(|faults| faults.count += count.count);
        }
        has_examples
    }

    pub fn equals_counts(&self, counts: &[Count]) -> bool {
        let equals =
            |it: &Count| self.faults.get(&it.key()).is_some_and(|own| (own.rank, own.count) == (it.rank, it.count));
        self.faults.len() == counts.len() && counts.iter().all(equals)
    }

    /// Adds the faults of other workgroups, or of another check.
    pub fn add(&mut self, other: Self) {
        self.add_by(other, |_, new, own| new.example.workgroup() < own.example.workgroup());
    }

    /// Of two equally grave examples, `other`'s is kept if it `comes_first`, which is given the new faults before the own.
    pub fn add_by(&mut self, other: Self, mut comes_first: impl FnMut(&Key, &Faults, &Faults) -> bool) {
        for (key, mut faults) in other.faults {
            match self.faults.entry(key) {
                Entry::Vacant(entry) => _ = entry.insert(faults),
                Entry::Occupied(mut entry) => {
                    entry.get_mut().example.share_reach(&mut faults.example);
                    let comes_first = comes_first(&entry.key().0, &faults, entry.get());
                    entry.get_mut().add(faults, comes_first);
                }
            }
        }
    }

    /// Sorted by key.
    pub fn into_faults(self) -> Vec<Faults> {
        let mut faults = Vec::from_iter(self.faults);
        faults.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        faults.into_iter().map(|(_, faults)| faults).collect()
    }

    pub fn forget(&mut self, memory: Memory) {
        self.faults.retain(|key, _| key.1 != memory);
    }
}

impl FromIterator<Self> for Tally {
    fn from_iter<T: IntoIterator<Item = Self>>(parts: T) -> Self {
        let mut all = Self::default();
        parts.into_iter().for_each(|part| all.add(part));
        all
    }
}

/// The faults of one key over several dispatches.
pub struct Total {
    pub faults: Faults,
    /// The example's.
    pub dispatch: (DispatchRef, Arc<Dispatch>),
    pub ranks: BTreeSet<u32>,
    pub labels: Labels,
}

impl Total {
    /// With nothing that only some checks have.
    pub fn finding(&self, kind: Kind, accesses: Vec<Access>, overlap: Range<u64>) -> Finding {
        let Rank { severity, cause, memory } = self.faults.rank;
        Finding {
            kind,
            cause,
            severity,
            memory,
            count: self.faults.count,
            includes_copies: false,
            labels: self.labels.clone(),
            ranks: self.ranks.clone(),
            accesses,
            overlap,
            missing_wait: None,
            diagnosis: Default::default(),
            missing_fence: None,
            bad_bytes: None,
            stream_race: None,
        }
    }
}

/// One kernel's faults.
#[derive(Default)]
pub struct Totals {
    pub by_key: FxHashMap<Key, Total>,
}

impl Totals {
    pub fn add_dispatch(&mut self, tally: Tally, position: DispatchRef, dispatch: &Arc<Dispatch>) {
        for ((key, _), faults) in tally.faults {
            let ranks = dispatch.process.rank.into_iter().collect();
            let labels = Labels::from_iter(dispatch.launch.label.clone());
            self.add(key, Total { faults, dispatch: (position, dispatch.clone()), ranks, labels });
        }
    }

    fn add(&mut self, key: Key, other: Total) {
        match self.by_key.entry(key) {
            Entry::Vacant(entry) => _ = entry.insert(other),
            Entry::Occupied(entry) => {
                let total = entry.into_mut();
                if total.faults.add(other.faults, other.dispatch.0 < total.dispatch.0) {
                    total.dispatch = other.dispatch;
                }
                total.ranks.extend(other.ranks);
                total.labels.add(other.labels);
            }
        }
    }
}
