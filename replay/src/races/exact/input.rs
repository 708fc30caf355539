//! What an exact replay is given, and what it returns.

use consan_trace::{Wave, Workgroup};
use rustc_hash::FxHashMap;

use super::lookahead::SyncBytes;
use crate::races::screen::{Contested, Suspicion};
use crate::tally::{Key, Rank, Tally};
use crate::words::Memory;

/// The workgroups to replay, numbered from zero.
pub trait Inputs<'a> {
    fn count(&self) -> u32;

    /// `None` for one that begins at once.
    fn first_ticket(&self, number: u32) -> Option<u64>;

    /// Called once for each. `None` leaves it out.
    fn begin(&mut self, number: u32) -> Option<WorkgroupInput<'a>>;

    /// The index of one that has begun and is not the one in hand, and one of its waves.
    fn revisit(&mut self, number: u32, wave: u8) -> Option<(u64, Wave)>;
}

/// A workgroup to replay.
pub struct WorkgroupInput<'a> {
    pub workgroup: Workgroup,
    pub suspicion: &'a Suspicion,
    pub sync_lds: &'a SyncBytes,
    pub is_cut: bool,
    /// Its place in the dispatch, if the workgroups run one after another. Only then may a replay lack some.
    pub place: Option<u32>,
}

/// Global memory, as the inputs share it.
#[derive(Clone, Copy)]
pub struct GlobalInput<'a> {
    pub contested: &'a Contested,
    /// Only accesses that start from the first of these and before the second have their races counted.
    pub counted_lines: (u64, u64),
    /// The replay is given up once the shadow has grown by more bytes.
    pub most_growth: usize,
    pub sync: &'a SyncBytes,
    /// Whether conflicts between workgroups are among the contested bytes.
    pub spans_workgroups: bool,
    /// Whether the dispatch has workgroups that were not recorded.
    pub lacks_workgroups: bool,
    /// Whether it has, or any wave is cut.
    pub is_partial: bool,
}

impl GlobalInput<'_> {
    /// Whether a workgroup's accesses to this memory are checked after so many barriers.
    pub fn suspects(&self, suspicion: &Suspicion, memory: Memory, barriers_passed: u32) -> bool {
        memory == Memory::Global && self.spans_workgroups || suspicion.has_epoch(barriers_passed)
    }
}

/// When a lane's access was checked. It is the same in every slice of a dispatch.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub place: u32,
    pub access: u64,
    pub lane: u8,
}

#[derive(Default)]
pub struct Outcome {
    pub tally: Tally,
    /// Of the examples in global memory.
    pub moments: FxHashMap<Key, (Rank, Moment)>,
    /// Whether a wave acquired through global memory, so that other workgroups could have ordered it.
    pub has_acquired_globally: bool,
}

impl Outcome {
    /// Adds the races of another slice.
    pub fn add(&mut self, other: Self) {
        self.tally.add_by(other.tally, |key, _, _| other.moments.get(key) < self.moments.get(key));
        for (key, moment) in other.moments {
            self.moments.entry(key).and_modify(|own| *own = moment.min(*own)).or_insert(moment);
        }
    }
}
