//! What an analysis returns. It is plain data: names, hints and formats are the command's business.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use consan_trace::table::{Counter, KernelTable, PointId, SiteId};

use crate::allocations::BadBytes;
use crate::diagnosis::Diagnosis;
pub use crate::dispatch_info::{DispatchInfo, DispatchRef};
use crate::labels::Labels;
use crate::stream_race::StreamRace;
use crate::words::{Cause, FenceSide, Kind, Memory, Operation, Severity};

/// One kernel's results, over all of its dispatches in all traces.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelAnalysis {
    pub table: Arc<KernelTable>,
    /// The selected dispatches. Every shard counts all of them.
    pub dispatches: u64,
    /// What this shard checked.
    pub checked: Checked,
    /// The barrier that was treated as absent, if one was asked for and the kernel has that many.
    pub dropped_barrier: Option<SiteId>,
    /// Sorted by check and sites.
    pub findings: Vec<Finding>,
}

/// How much was checked, and what could not be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checked {
    pub workgroups: u64,
    /// One for each lane and address.
    pub lds_accesses: u64,
    /// Zero unless the kernel was recorded with global memory.
    pub global_accesses: u64,
    /// Workgroups with a wave whose record stops before its end.
    pub cut_workgroups: u64,
    /// Dispatches that the checks which span dispatches had to leave out.
    pub dispatches_out_of_turn: u64,
    /// Where waves went on to do something that was not recorded. Sorted.
    pub unchecked_sites: Vec<SiteId>,
}

impl Checked {
    pub(crate) fn add(&mut self, other: &Self) {
        self.workgroups += other.workgroups;
        self.lds_accesses += other.lds_accesses;
        self.global_accesses += other.global_accesses;
        self.cut_workgroups += other.cut_workgroups;
        self.dispatches_out_of_turn += other.dispatches_out_of_turn;
        for &site in &other.unchecked_sites {
            self.add_unchecked(site);
        }
    }

    pub(crate) fn add_unchecked(&mut self, site: SiteId) {
        if let Err(place) = self.unchecked_sites.binary_search(&site) {
            self.unchecked_sites.insert(place, site);
        }
    }
}

/// Of more findings than this, those that are the compiler's copies of the same source lines become one: the gravest,
/// and of those the first by address, with the sum of their counts.
pub const MOST_FINDINGS: usize = 500;

/// All that one check found at one set of sites, and one example of it.
///
/// The example has the least `(severity, cause, memory, dispatch)`. If shards can split that dispatch, it also has the
/// least workgroup, flattened with x fastest. So it depends on neither the number of threads nor the sharding.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub kind: Kind,
    /// It implies the check.
    pub cause: Cause,
    pub severity: Severity,
    pub memory: Memory,
    /// How many lanes' accesses are at fault: in a race, those that race with an earlier one at the other site.
    pub count: u64,
    /// Whether it also stands for the compiler's other copies of its source lines. See [`MOST_FINDINGS`].
    pub includes_copies: bool,
    /// The ranks of the processes in which it occurs, where they have one.
    pub ranks: BTreeSet<u32>,
    pub labels: Labels,
    /// One or more. A race has two: a write before a read; two writes by site, and then by workgroup, wave and lane.
    pub accesses: Vec<Access>,
    /// The bytes at fault, which all accesses touch.
    pub overlap: Range<u64>,
    /// Present if the cause is [`Cause::MissingWait`].
    pub missing_wait: Option<MissingWait>,
    pub diagnosis: Diagnosis,
    /// Present if the cause is [`Cause::MissingFence`].
    pub missing_fence: Option<MissingFence>,
    /// Present in a finding of `bounds` or `uninit`.
    pub bad_bytes: Option<BadBytes>,
    /// Present in a finding of `streams`, whose `accesses` are those of its launches, and name no thread.
    pub stream_race: Option<StreamRace>,
}

/// One place of a finding: one lane's execution of an instruction.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub dispatch: Arc<DispatchInfo>,
    pub site: SiteId,
    /// Of a barrier in a function that was not inlined: the calls that led there, innermost first.
    pub calls: Vec<PointId>,
    pub operation: Operation,
    pub workgroup: [u32; 3],
    pub wave: u32,
    pub lane: u32,
    pub thread: [u32; 3],
    /// What this lane touches.
    pub bytes: Range<u64>,
    /// What it stores in the finding's `overlap`, if the cause is [`Cause::LaneCollision`] and that was recorded.
    pub value: Option<u128>,
    /// What the whole wave touches with this instruction, in the finding's memory. Sorted and disjoint.
    pub wave_bytes: Vec<Range<u64>>,
    pub barriers_passed: u32,
    /// The last barrier that the wave passed, and the next at which it arrived. Split barriers go by their signals.
    pub barrier_before: Option<SiteId>,
    pub barrier_after: Option<SiteId>,
    /// Where the lane uses the value, if the compiler may have hoisted the load from there.
    pub used_at: Option<PointId>,
}

/// The wait that would order the example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MissingWait {
    /// Which of the finding's accesses was still in flight.
    pub access: usize,
    pub counter: Counter,
    /// The largest count that retires it.
    pub outstanding: u32,
    /// Where the wait belongs: before a barrier, an atomic that releases, or the wave's own conflicting access.
    pub before: SiteId,
}

/// The fence that would carry the example's write to the other workgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MissingFence {
    /// Which of the finding's accesses is the earlier write.
    pub write: usize,
    pub side: FenceSide,
}
