//! Keeps a long spin from growing the trace.
//!
//! When a wave has made the same pass through a polling loop three times, but for tickets, the middle pass is removed.
//! The first and the last stay as they were: the first has acquired least and holds the earliest release, the last
//! holds the latest accesses and the latest acquire, and the wave's tickets still only grow.

use std::collections::VecDeque;

use super::Waiting;
use super::reach::Reach;
use crate::kernel::Layout;
use crate::record::{RawRecord, TICKET_BYTES};
use crate::table::{Access, Operation, Poll, Step};

/// The most records in one pass.
const MAX_PASS: usize = 32;

/// Where a waiting record starts.
#[derive(Clone, Copy)]
pub struct Mark {
    addresses: usize,
    values: usize,
    value_count: u32,
    key_bytes: usize,
}

impl Mark {
    pub fn at_end(waiting: &Waiting) -> Self {
        let Waiting { streams, value_count } = waiting;
        Self {
            addresses: streams.addresses.len(),
            values: streams.values.len(),
            value_count: *value_count,
            key_bytes: 0,
        }
    }
}

#[derive(Default)]
pub struct Spin {
    /// The wave's latest records, from a poll on, as long as none has done more than read and poll.
    recent: VecDeque<Mark>,
}

impl Spin {
    /// Its records are no longer waiting.
    pub fn forget(&mut self) {
        self.recent.clear();
    }

    /// Looks at the record that was just packed at `start`.
    pub fn observe(&mut self, record: &RawRecord, layout: &Layout, start: Mark, waiting: &mut Waiting) {
        let polls = record.run.accesses().any(is_poll);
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
        self.recent.push_back(Mark { key_bytes, ..start });
        if polls && let Some(pass) = self.repeated_pass(&waiting.streams.addresses) {
            self.remove_middle(pass, waiting);
        }
    }

    fn repeated_pass(&self, addresses: &[u8]) -> Option<usize> {
        let key = |index: usize| &addresses[self.recent[index].addresses..][..self.recent[index].key_bytes];
        let count = self.recent.len();
        (1..=count / 3).find(|pass| (count - 2 * pass..count).rev().all(|index| key(index) == key(index - pass)))
    }

    fn remove_middle(&mut self, pass: usize, waiting: &mut Waiting) {
        let last = self.recent.len() - pass;
        let (from, to) = (self.recent[last - pass], self.recent[last]);
        waiting.streams.addresses.drain(from.addresses..to.addresses);
        waiting.streams.values.drain(from.values..to.values);
        waiting.value_count -= to.value_count - from.value_count;
        for mark in self.recent.range_mut(last..) {
            mark.addresses -= to.addresses - from.addresses;
            mark.values -= to.values - from.values;
            mark.value_count -= to.value_count - from.value_count;
        }
        self.recent.drain(last - pass..last);
    }
}

fn is_poll(access: &Access) -> bool {
    match access.operation {
        Operation::Read => access.poll != Poll::Never || access.is_coherent,
        Operation::Write => false,
        Operation::Atomic { is_compare_swap, .. } => access.poll != Poll::Never || is_compare_swap,
    }
}

fn only_looks(record: &RawRecord) -> bool {
    record.run.steps.iter().all(|step| match step {
        Step::Access(access) => {
            access.operation == Operation::Read || is_poll(access) || !Reach::of(access, record).is_shared()
        }
        Step::Issue(_) | Step::Wait { .. } => true,
        _ => false,
    })
}
