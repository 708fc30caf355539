//! The bytes that a wave's accesses really touch, for the checks that take one access at a time.

use std::cell::OnceCell;
use std::ops::Range;

use consan_trace::table::{Access, Operation};
use consan_trace::{Resolved, Wave, Workgroup, active_lanes};

use crate::bytes::for_each_span;
use crate::plan::{Subject, is_checked, lanes_in, may_reach, writes};
use crate::tally::Occurrence;
use crate::usage::{Unused, Usage};
use crate::walk::{Event, Walker};
use crate::words::Memory;

/// Whether what the bytes held before matters to the access.
pub fn needs_old_value(access: &Access) -> bool {
    match access.operation {
        Operation::Read => {
            let idle = access.intent.unused_bytes | access.intent.copied_bytes;
            idle.trailing_ones() < access.bytes.into()
        }
        Operation::Write => false,
        Operation::Atomic { returns, is_compare_swap } => returns || is_compare_swap || access.intent.accumulates,
    }
}

/// One wave's accesses to one memory. Those to LDS may lie beyond its end.
pub struct Touches<'a> {
    subject: Subject<'a>,
    workgroup: &'a Workgroup,
    wave: u8,
    memory: Memory,
    walker: Walker<'a>,
    /// It takes a walk of its own, and few accesses need it.
    usage: OnceCell<Usage>,
}

/// One access of a whole wave.
pub struct Touched<'a> {
    of: &'a Touches<'a>,
    time: u32,
    pub access: &'a Access,
    pub resolved: &'a Resolved,
}

impl<'a> Touches<'a> {
    pub fn of_waves(subject: Subject<'a>, workgroup: &'a Workgroup, memory: Memory) -> impl Iterator<Item = Self> {
        let new = move |(wave, records): (u8, &Wave)| Self {
            subject,
            workgroup,
            wave,
            memory,
            walker: Walker::new(subject, records),
            usage: OnceCell::new(),
        };
        (0..).zip(&workgroup.waves).map(new)
    }

    /// Visits those up to the next barrier, and returns whether there is one.
    pub fn visit_epoch(&mut self, mut visit: impl FnMut(&Touched)) -> bool {
        loop {
            let instruction = match self.walker.next_event() {
                Event::Instruction(instruction) => instruction,
                Event::Pass => return true,
                Event::End | Event::Cut(_) => return false,
                _ => continue,
            };
            for access in instruction.accesses().filter(|access| is_checked(access) && may_reach(access, self.memory)) {
                let record = self.walker.record().get();
                let resolved = &match self.memory {
                    Memory::Lds => record.resolve_unclipped(access),
                    Memory::Global => self.subject.resolve(record, access),
                };
                visit(&Touched { of: self, time: instruction.time, access, resolved });
            }
        }
    }

    pub fn visit_all(mut self, mut visit: impl FnMut(&Touched)) {
        while self.visit_epoch(&mut visit) {}
    }

    fn records(&self) -> &Wave {
        &self.workgroup.waves[usize::from(self.wave)]
    }
}

impl Touched<'_> {
    fn lanes(&self) -> u64 {
        lanes_in(self.resolved, self.of.memory)
    }

    fn unused(&self) -> Unused {
        match self.access.intent.routes.is_empty() {
            true => Usage::default().unused(self.time, self.access),
            false => {
                let usage = self.of.usage.get_or_init(|| Usage::new(self.of.subject, self.of.records()));
                usage.unused(self.time, self.access)
            }
        }
    }

    /// The lanes' bytes, used or not, with neighbours joined.
    pub fn for_each_span(&self, visit: impl FnMut(Range<u64>)) {
        for_each_span(self.resolved, self.lanes(), visit);
    }

    pub fn any_span(&self, mut holds: impl FnMut(Range<u64>) -> bool) -> bool {
        let mut any = false;
        self.for_each_span(|span| any = any || holds(span));
        any
    }

    pub fn may_discard(&self) -> bool {
        self.access.intent.unused_bytes != 0 || !self.access.intent.routes.is_empty()
    }

    /// Each lane's bytes, less those that a load discards and those of `ignored`, which has a bit for each byte.
    pub fn for_each_used(&self, ignored: u64, mut visit: impl FnMut(usize, Range<u64>)) {
        let unused = self.unused();
        for lane in active_lanes(self.lanes()) {
            let Range { start, end } = self.resolved.range(lane);
            let mut used = !(unused.in_lane(lane) | ignored) & !u64::MAX.unbounded_shl((end - start) as u32);
            while used != 0 {
                let first = used.trailing_zeros();
                let last = first + (used >> first).trailing_ones();
                visit(lane, start + u64::from(first)..start + u64::from(last));
                used &= u64::MAX.unbounded_shl(last);
            }
        }
    }

    pub fn occurrence(&self, lane: usize) -> Occurrence {
        Occurrence {
            site: self.access.site,
            writes: writes(self.access),
            workgroup: self.of.workgroup.index,
            wave: self.of.wave,
            lane: lane as u8,
            time: self.time,
            records: self.of.records().clone(),
        }
    }
}
