//! Keeps a long spin from growing the trace.
//!
//! When a wave has made the same pass through a polling loop three times, but for tickets, the middle pass is removed.
//! The first and the last stay as they were: the first has acquired least and holds the earliest release, the last
//! holds the latest accesses and the latest acquire, and the wave's tickets still only grow.
//!
//! An atomic releases, so a pass that has one could order its own reads of other data, or hand on what it acquired at
//! another address. Such a pass is removed only if it touches a single address.

use std::collections::VecDeque;

use super::raw::RawRecord;
use super::reach::Reach;
use super::waiting::Waiting;
use crate::file::record::TICKET_BYTES;
use crate::model::address::resolve;
use crate::model::kernel::Layout;
use crate::model::table::{Access, Operation, Step};
use crate::model::words::active_lanes;

/// The most records in one pass.
const MAX_PASS: usize = 32;

/// A place between waiting records.
#[derive(Clone, Copy)]
pub struct Mark {
    addresses: usize,
    values: usize,
    value_count: u32,
}

impl Mark {
    pub fn at_end(Waiting { streams, value_count }: &Waiting) -> Self {
        Self { addresses: streams.addresses.len(), values: streams.values.len(), value_count: *value_count }
    }
}

/// What a record or a pass touches, going by the first lane of each access.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    Nothing,
    One(u64),
    Several,
}

impl Target {
    fn of(record: &RawRecord) -> Self {
        let target = |access: &Access| {
            let resolved = resolve(&access.address, access.bytes, record, u32::MAX.into());
            let lane = active_lanes(resolved.lds | resolved.global).next();
            lane.map_or(Self::Nothing, |lane| Self::One(resolved.addresses[lane]))
        };
        record.run.accesses().map(target).fold(Self::Nothing, Self::and)
    }

    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, only) | (only, Self::Nothing) => only,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

struct Recent {
    start: Mark,
    /// Its length without tickets.
    key_bytes: usize,
    target: Target,
    releases: bool,
}

#[derive(Default)]
pub struct Spin {
    /// The wave's latest records, from a poll on, as long as none has done more than read and poll.
    recent: VecDeque<Recent>,
}

impl Spin {
    /// Its records are no longer waiting.
    pub fn forget(&mut self) {
        self.recent.clear();
    }

    /// Looks at the record that was just packed at `start`.
    pub fn observe(&mut self, record: &RawRecord, layout: &Layout, start: Mark, waiting: &mut Waiting) {
        let polls = !layout.is_plain && record.run.accesses().any(Access::may_spin);
        if !polls && self.recent.is_empty() {
            return;
        }
        if !only_looks(record) {
            return self.forget();
        }
        if self.recent.len() == 3 * MAX_PASS {
            self.recent.pop_front();
        }
        let key_bytes = waiting.streams.addresses.len() - start.addresses - layout.tickets.map_or(0, |_| TICKET_BYTES);
        let releases = record.run.accesses().any(|access| matches!(access.operation, Operation::Atomic { .. }));
        self.recent.push_back(Recent { start, key_bytes, target: Target::of(record), releases });
        if polls
            && let Some(pass) = self.repeated_pass(&waiting.streams.addresses)
            && self.orders_nothing_else(pass)
        {
            self.remove_middle(pass, waiting);
        }
    }

    fn repeated_pass(&self, addresses: &[u8]) -> Option<usize> {
        let key = |index: usize| &addresses[self.recent[index].start.addresses..][..self.recent[index].key_bytes];
        let count = self.recent.len();
        (1..=count / 3).find(|pass| (count - 2 * pass..count).rev().all(|index| key(index) == key(index - pass)))
    }

    fn orders_nothing_else(&self, pass: usize) -> bool {
        let records = || self.recent.iter().rev().take(pass);
        !records().any(|record| record.releases)
            || records().map(|record| record.target).fold(Target::Nothing, Target::and) != Target::Several
    }

    fn remove_middle(&mut self, pass: usize, waiting: &mut Waiting) {
        let last = self.recent.len() - pass;
        let (from, to) = (self.recent[last - pass].start, self.recent[last].start);
        waiting.streams.addresses.drain(from.addresses..to.addresses);
        waiting.streams.values.drain(from.values..to.values);
        waiting.value_count -= to.value_count - from.value_count;
        for Recent { start: mark, .. } in self.recent.range_mut(last..) {
            mark.addresses -= to.addresses - from.addresses;
            mark.values -= to.values - from.values;
            mark.value_count -= to.value_count - from.value_count;
        }
        self.recent.drain(last - pass..last);
    }
}

fn only_looks(record: &RawRecord) -> bool {
    record.run.steps.iter().all(|step| match step {
        Step::Access(access) => {
            access.operation == Operation::Read || access.may_spin() || !Reach::of(access, record).is_shared()
        }
        Step::Issue(_) | Step::Wait { .. } | Step::Use(_) | Step::Fence(_) | Step::Call => true,
        _ => false,
    })
}
