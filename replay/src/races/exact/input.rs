//! What an exact replay is given, and what it returns.

use consan_trace::Workgroup;

use super::lookahead::SyncBytes;
use crate::races::screen::{Contested, Suspicion};
use crate::tally::Tally;
use crate::words::Memory;

/// A workgroup to replay.
pub struct WorkgroupInput<'a> {
    pub workgroup: Workgroup,
    pub suspicion: &'a Suspicion,
    pub sync_lds: &'a SyncBytes,
    pub first_ticket: Option<u64>,
    pub is_cut: bool,
}

/// Global memory, as the inputs share it.
#[derive(Clone, Copy)]
pub struct GlobalInput<'a> {
    pub contested: &'a Contested,
    pub sync: &'a SyncBytes,
    /// Whether the inputs are all recorded workgroups, and conflicts between them are among the contested bytes.
    pub spans_workgroups: bool,
    /// Whether the dispatch has workgroups that were not recorded.
    pub lacks_workgroups: bool,
}

impl GlobalInput<'_> {
    /// Whether a workgroup's accesses to this memory are checked after so many barriers.
    pub fn suspects(&self, suspicion: &Suspicion, memory: Memory, barriers_passed: u32) -> bool {
        memory == Memory::Global && self.spans_workgroups || suspicion.has_epoch(barriers_passed)
    }
}

#[derive(Default)]
pub struct Outcome {
    pub tally: Tally,
    /// Whether a wave acquired through global memory, so that other workgroups could have ordered it.
    pub has_acquired_globally: bool,
}
