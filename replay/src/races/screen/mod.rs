//! The quick test that spares most workgroups an exact replay.
//!
//! An *epoch* is what a workgroup's waves do between passing one barrier and passing the next. An access that the
//! barrier does not order, since it is in flight or follows the signal, belongs to the next epoch as well. Two accesses
//! of a workgroup can only race if they share an epoch and a byte, so the screen marks each epoch on a bitmap and
//! notes the bytes in conflict. It ignores atomics' order, stored values and which loads are used, and so suspects too
//! much, never too little.

mod gather;
mod line;
mod usage;

use std::sync::Arc;

use consan_trace::table::{Access, Operation};
use consan_trace::{KeptRecord, Record, Workgroup};
use rustc_hash::FxHashSet;

pub use self::line::Masks;
use self::line::{Accessor, Mode};
pub use self::usage::Contested;
use self::usage::{GlobalLines, LdsLines, Usage};
use crate::bytes::{Alignment, PerMemory};
use crate::clock::{Class, Cutoff};
use crate::finding::Checked;
use crate::flight::class_of;
use crate::memo::{MAX_KEY_BYTES, Memo};
use crate::plan::{Subject, is_checked, may_reach};
use crate::walk::{Event, Walker};
use crate::words::Memory;

/// An epoch with more LDS accesses than this is marked as it goes, to keep memory flat.
const MAX_WAITING: usize = 4096;
/// A wave that carries more accesses than this across a barrier never waits. Screening it would take quadratic time.
const MAX_CARRIED: usize = 512;

/// Where a workgroup may race with itself.
#[derive(Debug, Default)]
pub struct Suspicion {
    pub contested: PerMemory<Contested>,
    /// By the number of barriers that a wave has passed when it issues an access.
    epochs: FxHashSet<u32>,
    suspects_every_epoch: bool,
}

impl Suspicion {
    pub fn is_empty(&self) -> bool {
        self.contested.lds.bytes.is_empty() && self.contested.global.bytes.is_empty()
    }

    pub fn has_epoch(&self, barriers_passed: u32) -> bool {
        self.suspects_every_epoch || self.epochs.contains(&barriers_passed)
    }
}

#[derive(Clone)]
pub struct Screened {
    pub suspicion: Arc<Suspicion>,
    pub checked: Checked,
}

/// One access of a whole wave.
#[derive(Clone, Copy)]
struct EpochAccess<'a> {
    access: &'a Access,
    wave: u8,
    time: u32,
    barriers_passed: u32,
}

impl EpochAccess<'_> {
    fn class(&self) -> Class {
        class_of(self.access.completion)
    }

    fn is_covered_by(&self, cutoff: Cutoff) -> bool {
        cutoff.covers(self.class(), self.time)
    }

    fn accessor(&self, subject: Subject, memory: Memory) -> Accessor {
        let instruction = (u64::from(self.time) + 1) << 8 | u64::from(self.wave);
        let mode = match self.access.operation {
            _ if subject.is_always_atomic(self.access, memory) => Mode::Atomic,
            Operation::Read => Mode::Read,
            _ => Mode::Write,
        };
        // A direct load can race with its own wave.
        let owner = if self.class() == Class::Direct { instruction } else { self.wave.into() };
        Accessor { owner, instruction, mode }
    }
}

struct WaveCursor<'a> {
    walker: Walker<'a>,
    wave: u8,
    /// The accesses that the next barrier may not order.
    carried: Vec<(EpochAccess<'a>, KeptRecord)>,
}

enum EpochEnd {
    Barrier,
    End,
    /// The wave is cut before the next barrier, or else just after it.
    Cut {
        has_signalled: bool,
    },
}

/// What is known of the epoch in hand.
#[derive(Default)]
struct Epoch<'a> {
    /// LDS accesses that are not marked yet, each with the place of its record in `records`.
    waiting: Vec<(EpochAccess<'a>, usize)>,
    records: Vec<KeptRecord>,
    is_partly_marked: bool,
    /// The least `barriers_passed` among its accesses.
    oldest: u32,
}

/// One thread's screen for one dispatch.
pub struct Screen<'a> {
    subject: Subject<'a>,
    lds: Usage<LdsLines>,
    global: Usage<GlobalLines>,
    epoch: Epoch<'a>,
    suspicion: Suspicion,
    checked: Checked,
    clean_epochs: Memo<()>,
    workgroups: Memo<Screened>,
    epoch_key: Vec<u8>,
    workgroup_key: Vec<u8>,
}

impl<'a> Screen<'a> {
    pub fn new(subject: Subject<'a>) -> Self {
        Self {
            subject,
            lds: Usage::default(),
            global: Usage::default(),
            epoch: Epoch::default(),
            suspicion: Suspicion::default(),
            checked: Checked::default(),
            clean_epochs: Memo::default(),
            workgroups: Memo::default(),
            epoch_key: Vec::new(),
            workgroup_key: Vec::new(),
        }
    }

    /// `visit` is given each line of global memory that it uses.
    pub fn workgroup(&mut self, workgroup: &Workgroup, visit: impl FnMut(u64, Masks)) -> Screened {
        let has_key = !self.subject.table().checks_global
            && self.workgroups.is_worth_asking()
            && workgroup.key(&mut self.workgroup_key, MAX_KEY_BYTES);
        if has_key && let Some(screened) = self.workgroups.get(&self.workgroup_key) {
            return screened.clone();
        }
        self.walk(workgroup);
        if self.subject.table().checks_global {
            self.suspicion.contested.global.bytes = self.global.flushed().close_workgroup(visit);
        }
        let suspicion = Arc::new(std::mem::take(&mut self.suspicion));
        let screened = Screened { suspicion, checked: std::mem::take(&mut self.checked) };
        if has_key {
            let held = size_of::<Suspicion>() + 32 * screened.suspicion.contested.lds.bytes.masks().len();
            self.workgroups.put(&self.workgroup_key, screened.clone(), held);
        }
        screened
    }

    fn walk(&mut self, workgroup: &Workgroup) {
        let cursor = |(wave, records)| WaveCursor { walker: Walker::new(self.subject, records), wave, carried: vec![] };
        let mut waves: Vec<_> = (0..).zip(&workgroup.waves).map(cursor).collect();
        self.checked.workgroups = 1;
        // No wave is known to pass a barrier that a cut wave has not signalled.
        let (mut number, mut last) = (0, u32::MAX);
        while !waves.is_empty() && number <= last {
            self.epoch.oldest = number;
            waves.retain_mut(|wave| match self.walk_epoch(wave) {
                EpochEnd::Barrier => true,
                EpochEnd::End => false,
                EpochEnd::Cut { has_signalled } => {
                    self.checked.cut_workgroups = 1;
                    last = last.min(number + u32::from(has_signalled));
                    has_signalled
                }
            });
            self.close_epoch(number, waves.is_empty());
            number += 1;
        }
        if self.suspicion.suspects_every_epoch || !self.suspicion.epochs.is_empty() {
            self.lds.flushed().take_conflicts(&mut self.suspicion.contested.lds.bytes);
        }
        if self.suspicion.suspects_every_epoch {
            let lds = &mut self.suspicion.contested.lds;
            lds.bytes.add_range(0..self.subject.dispatch.launch.lds_bytes.into());
            lds.alignment = Alignment::BYTE;
        }
    }

    fn walk_epoch(&mut self, cursor: &mut WaveCursor<'a>) -> EpochEnd {
        let WaveCursor { walker, wave, carried } = cursor;
        for (item, record) in carried.iter() {
            self.epoch.oldest = self.epoch.oldest.min(item.barriers_passed);
            self.add(*item, record);
        }
        loop {
            match walker.next_event() {
                Event::Instruction(instruction) => {
                    for access in instruction.accesses().filter(|access| is_checked(access)) {
                        let (record, barriers_passed) = (walker.record(), walker.barriers_passed());
                        let item = EpochAccess { access, wave: *wave, time: instruction.time, barriers_passed };
                        if walker.is_signalled() || item.class() != Class::Settled {
                            if carried.len() == carried.capacity() && !walker.is_signalled() {
                                carried.retain(|(item, _)| !item.is_covered_by(walker.completed()));
                                carried.reserve(carried.len());
                            }
                            carried.push((item, record.clone()));
                        }
                        let lanes = self.add(item, record);
                        self.checked.lds_accesses += u64::from(lanes.lds.count_ones());
                        self.checked.global_accesses += u64::from(lanes.global.count_ones());
                    }
                }
                Event::Signal(_) => {
                    carried.retain(|(item, _)| !item.is_covered_by(walker.completed()));
                    if carried.len() > MAX_CARRIED {
                        self.suspicion.suspects_every_epoch = true;
                        carried.clear();
                    }
                }
                Event::GridArrival | Event::Use(_) | Event::WriteBack | Event::Invalidate => {}
                Event::Pass => return EpochEnd::Barrier,
                Event::End => return EpochEnd::End,
                Event::Cut(site) => {
                    site.into_iter().for_each(|site| self.checked.add_unchecked(site));
                    return EpochEnd::Cut { has_signalled: walker.is_signalled() };
                }
            }
        }
    }

    /// Returns the lanes that are checked in each memory.
    fn add(&mut self, item: EpochAccess<'a>, kept: &KeptRecord) -> PerMemory<u64> {
        let record = kept.get();
        let lanes = match may_reach(item.access, Memory::Global) {
            false => PerMemory { lds: record.exec(), global: 0 },
            true if self.subject.table().checks_global => self.mark_global(item, record),
            true if may_reach(item.access, Memory::Lds) => {
                PerMemory { lds: self.subject.resolve(record, item.access).lds, global: 0 }
            }
            true => PerMemory::default(),
        };
        if lanes.lds != 0 {
            let Epoch { waiting, records, .. } = &mut self.epoch;
            if !records.last().is_some_and(|last| last.is(kept)) {
                records.push(kept.clone());
            }
            waiting.push((item, records.len() - 1));
            if self.epoch.waiting.len() == MAX_WAITING {
                self.mark_waiting();
                self.epoch.is_partly_marked = true;
            }
        }
        lanes
    }

    /// Returns the lanes in each memory.
    fn mark_global(&mut self, item: EpochAccess, record: Record) -> PerMemory<u64> {
        let (accessor, contested) = (item.accessor(self.subject, Memory::Global), &mut self.suspicion.contested.global);
        contested.alignment.add(Alignment::of_parts(&item.access.intent));
        match self.subject.rows(record, item.access) {
            Some(rows) if rows.is_lds => PerMemory { lds: record.exec(), global: 0 },
            Some(rows) => {
                contested.alignment.add(self.global.mark_rows(&rows, accessor));
                PerMemory { lds: 0, global: record.exec() }
            }
            None => {
                let resolved = self.subject.resolve(record, item.access);
                contested.alignment.add(self.global.mark(&resolved, resolved.global, accessor));
                PerMemory { lds: resolved.lds, global: resolved.global }
            }
        }
    }

    fn close_epoch(&mut self, number: u32, is_last: bool) {
        let mut has_conflict = self.subject.table().checks_global && self.global.flushed().close_epoch(is_last);
        let has_key = !self.epoch.is_partly_marked && self.may_conflict();
        if has_key {
            self.set_epoch_key();
        }
        if self.epoch.is_partly_marked || has_key && self.clean_epochs.get(&self.epoch_key).is_none() {
            self.mark_waiting();
            if self.lds.flushed().close_epoch() {
                has_conflict = true;
            } else if has_key {
                self.clean_epochs.put(&self.epoch_key, (), 0);
            }
        }
        if has_conflict && !self.suspicion.suspects_every_epoch {
            self.suspicion.epochs.extend(self.epoch.oldest..=number);
        }
        self.epoch.waiting.clear();
        self.epoch.records.clear();
        self.epoch.is_partly_marked = false;
    }

    /// An epoch of reads alone, or of atomics alone, is clean whatever its addresses.
    fn may_conflict(&self) -> bool {
        let mut modes = self.epoch.waiting.iter().map(|(item, _)| item.accessor(self.subject, Memory::Lds).mode);
        modes.next().is_some_and(|first| first == Mode::Write || modes.any(|mode| mode != first))
    }

    fn set_epoch_key(&mut self) {
        self.epoch_key.clear();
        let mut last_place = None;
        for &(item, place) in &self.epoch.waiting {
            let is_new_record = last_place.replace(place) != Some(place);
            // Where the access lies in the kernel's table says which of its record's it is.
            self.epoch_key.extend_from_slice(&std::ptr::from_ref(item.access).addr().to_le_bytes());
            self.epoch_key.extend_from_slice(&[item.wave, is_new_record.into()]);
            if is_new_record {
                self.epoch_key.extend_from_slice(self.epoch.records[place].get().key());
            }
        }
    }

    fn mark_waiting(&mut self) {
        for (item, place) in self.epoch.waiting.drain(..) {
            let (record, accessor) = (self.epoch.records[place].get(), item.accessor(self.subject, Memory::Lds));
            let contested = &mut self.suspicion.contested.lds;
            contested.alignment.add(Alignment::of_parts(&item.access.intent));
            contested.alignment.add(match record.rows(item.access) {
                Some(rows) => self.lds.mark_rows(&rows, accessor),
                None => {
                    let resolved = record.resolve(item.access);
                    self.lds.mark(&resolved, resolved.lds, accessor)
                }
            });
        }
        self.epoch.records.clear();
    }
}
