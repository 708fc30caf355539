//! The bytes that a wave's accesses really touch, for the checks that take one access at a time.

use std::cell::OnceCell;
use std::ops::Range;

use consan_trace::table::{Access, Operation};
use consan_trace::{Record, Resolved, Rows, Wave, Workgroup, active_lanes};

use crate::bytes::{for_each_span, runs};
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
    record: Record<'a>,
    rows: Option<Rows>,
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
                let rows = self.subject.rows(record, access);
                if rows.is_none_or(|rows| rows.is_lds == (self.memory == Memory::Lds)) {
                    visit(&Touched { of: self, time: instruction.time, access, record, rows });
                }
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
    fn resolve(&self) -> Resolved {
        match self.of.memory {
            Memory::Lds => self.record.resolve_unclipped(self.access),
            Memory::Global => self.of.subject.resolve(self.record, self.access),
        }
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
        if let Some(rows) = &self.rows {
            return rows.ranges().for_each(visit);
        }
        let resolved = self.resolve();
        for_each_span(&resolved, lanes_in(&resolved, self.of.memory), visit);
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
        let (resolved, unused) = (self.resolve(), self.unused());
        for lane in active_lanes(lanes_in(&resolved, self.of.memory)) {
            let used = !(unused.in_lane(lane) | ignored) & !u64::MAX.unbounded_shl(resolved.bytes[lane].into());
            runs(resolved.addresses[lane], used).for_each(|bytes| visit(lane, bytes));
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
