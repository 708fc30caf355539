//! Counts a workgroup's races in LDS, a whole wave at a time, where nothing but barriers orders its accesses.
//!
//! The exact replay would then run each epoch's waves one after another, and an access would race with every
//! conflicting one of an earlier wave in its epoch. So no clock is needed: for each site and cell it is enough to know
//! whether earlier waves have been there, and whether they all had one value. That gives the same counts and ranks as the
//! exact replay, but no examples.

use std::hint::select_unpredictable;
use std::ops::Range;

use consan_trace::table::{Access, Operation, SiteId, Stores};
use consan_trace::{MAX_LANES, Record, Workgroup, active_lanes};
use rustc_hash::FxHashMap;

use crate::bytes::LINE_BYTES;
use crate::clock::Class;
use crate::flight::class_of;
use crate::plan::{Subject, is_checked, may_reach, writes};
use crate::races::screen::{Contested, Suspicion};
use crate::tally::{Count, Rank};
use crate::usage::{Unused, Usage};
use crate::walk::{Event, Walker};
use crate::words::{Cause, Memory, Severity};

/// An epoch that needs more, with many sites and many cells, is left to the exact replay.
const MOST_SLOTS: usize = 1 << 20;

/// A cell's value, or one of the two constants.
type Content = u64;
/// Also for several values, since it agrees with none.
const UNKNOWN: Content = 1 << 32;
const UNTOUCHED: Content = 1 << 33;

const UNCONTESTED: u32 = u32::MAX;

/// Numbers the cells of the contested lines from zero.
#[derive(Default)]
struct Cells {
    /// By line, the number of its first.
    firsts: Vec<u32>,
    count: usize,
    bytes: usize,
}

impl Cells {
    fn reset(&mut self, contested: &Contested) {
        (self.count, self.bytes) = (0, contested.alignment.cell_bytes());
        self.firsts.clear();
        for (line, _) in contested.bytes.masks() {
            self.firsts.resize(self.firsts.len().max(line as usize + 1), UNCONTESTED);
            self.firsts[line as usize] = 0;
        }
        for first in self.firsts.iter_mut().filter(|first| **first != UNCONTESTED) {
            *first = self.count as u32;
            self.count += LINE_BYTES as usize / self.bytes;
        }
    }
}

/// One lane's access to one contested cell.
#[derive(Clone, Copy, Default)]
struct Touch {
    cell: u32,
    lane: u8,
    offset: u8,
    content: Content,
}

/// What one site has done to one cell. A *turn* is one wave's part of an epoch. Turns are numbered through all
/// workgroups, so nothing has to be cleared.
#[derive(Clone, Copy, Default)]
struct Slot {
    turn: u64,
    /// Of the epoch's waves before that turn's, and of those up to it.
    before: Content,
    through: Content,
}

#[derive(Clone, Copy, Default)]
struct Turn {
    number: u64,
    first_of_epoch: u64,
}

impl Slot {
    #[inline]
    fn content_before(&self, turn: Turn) -> Content {
        let content = select_unpredictable(self.turn == turn.number, self.before, self.through);
        select_unpredictable(self.turn < turn.first_of_epoch, UNTOUCHED, content)
    }

    #[inline]
    fn add(&mut self, turn: Turn, content: Content) {
        let before = self.content_before(turn);
        let known = select_unpredictable(self.turn < turn.first_of_epoch, UNTOUCHED, self.through);
        let through = select_unpredictable((known == UNTOUCHED) | (known == content), content, UNKNOWN);
        *self = Self { turn: turn.number, before, through };
    }
}

/// The last write to a cell (rules 1 and 7).
#[derive(Clone, Copy, Default)]
struct LastWrite {
    instruction: u64,
    content: Content,
    /// Whether lanes of that instruction have written different values.
    is_disputed: bool,
}

/// A site that the epoch has used. The nth has the nth row of slots.
struct UsedSite {
    site: SiteId,
    writes: bool,
    is_atomic: bool,
    first_turn: u64,
    /// It has touched none outside these.
    cells: Range<u32>,
}

/// Some lanes of an access that race with one site.
#[derive(Clone, Copy)]
struct Races {
    lanes: u64,
    gravest: (Severity, Cause),
}

impl Races {
    const NONE: Self = Self { lanes: 0, gravest: (Severity::Warning, Cause::MissingFence) };

    fn with(self, lanes: u64, severity: Severity, cause: Cause) -> Self {
        if lanes == 0 { self } else { Self { lanes: self.lanes | lanes, gravest: self.gravest.min((severity, cause)) } }
    }
}

/// One thread's, for one dispatch.
pub struct RaceCounts<'a> {
    subject: Subject<'a>,
    cells: Cells,
    sites: Vec<UsedSite>,
    slots: Vec<Slot>,
    last_writes: Vec<LastWrite>,
    turn: Turn,
    /// Of its epoch, so that no wave will look at what it does.
    is_last_turn: bool,
    /// Numbered like turns.
    instruction: u64,
    first_instruction_of_turn: u64,
    touches: Vec<Touch>,
    counts: FxHashMap<[SiteId; 2], Count>,
}

impl<'a> RaceCounts<'a> {
    pub fn new(subject: Subject<'a>) -> Self {
        let (cells, sites, slots, last_writes, turn, touches, counts) = Default::default();
        Self {
            subject,
            cells,
            sites,
            slots,
            last_writes,
            turn,
            is_last_turn: false,
            instruction: 0,
            first_instruction_of_turn: 0,
            touches,
            counts,
        }
    }

    /// `None` if only the exact replay can tell.
    pub fn workgroup(&mut self, workgroup: &Workgroup, suspicion: &Suspicion) -> Option<Vec<Count>> {
        let subject = self.subject;
        if !subject.has_only_barriers() || subject.plan.has_compare_swap || !suspicion.contested.global.bytes.is_empty()
        {
            return None;
        }
        self.counts.clear();
        self.cells.reset(&suspicion.contested.lds);
        self.last_writes.resize(self.cells.count.max(self.last_writes.len()), LastWrite::default());
        let begin = |wave| Some((Walker::new(subject, wave), Usage::new(subject, wave)));
        let mut waves = Vec::from_iter(workgroup.waves.iter().map(begin));
        while waves.iter().any(Option::is_some) {
            self.sites.clear();
            self.turn.first_of_epoch = self.turn.number + 1;
            for (later_waves, wave) in (0..waves.len()).rev().zip(&mut waves) {
                self.is_last_turn = later_waves == 0;
                if let Some((walker, usage)) = wave
                    && self.take_turn(walker, usage, suspicion)?
                {
                    *wave = None;
                }
            }
        }
        Some(self.counts.values().copied().collect())
    }

    /// Returns whether the wave has ended.
    fn take_turn(&mut self, walker: &mut Walker<'a>, usage: &Usage, suspicion: &Suspicion) -> Option<bool> {
        self.turn.number += 1;
        self.first_instruction_of_turn = self.instruction + 1;
        let epoch = walker.barriers_passed();
        let is_suspect = suspicion.has_epoch(epoch);
        loop {
            match walker.next_event() {
                Event::Instruction(instruction) if is_suspect => {
                    self.instruction += 1;
                    for access in instruction.accesses().filter(|it| is_checked(it) && may_reach(it, Memory::Lds)) {
                        if walker.is_signalled() || class_of(access.completion) == Class::Direct {
                            return None;
                        }
                        self.access(walker.record().get(), access, &usage.unused(instruction.time, access))?;
                    }
                }
                Event::Signal(_) if is_suspect && suspicion.has_epoch(epoch + 1) => {
                    let (completed, now) = (walker.completed(), walker.now());
                    if completed.get(Class::Counted) < now || completed.get(Class::Flat) < now {
                        return None;
                    }
                }
                Event::Pass => return Some(false),
                Event::End => return Some(true),
                Event::Cut(_) => return None,
                _ => {}
            }
        }
    }

    fn access(&mut self, record: Record, access: &Access, unused: &Unused) -> Option<()> {
        let mut all = std::mem::take(&mut self.touches);
        let touches = self.touch(record, access, unused, &mut all);
        let outcome = if touches.is_empty() { Some(()) } else { self.check(record, access, touches) };
        self.touches = all;
        outcome
    }

    /// In the order of the lanes, with no contents yet.
    fn touch<'t>(&self, record: Record, access: &Access, unused: &Unused, room: &'t mut Vec<Touch>) -> &'t mut [Touch] {
        let (resolved, Cells { firsts, bytes, .. }) = (record.resolve(access), &self.cells);
        room.resize(room.len().max(MAX_LANES * usize::from(access.bytes).div_ceil(*bytes)), Touch::default());
        let (shift, mut length, room, firsts) = (bytes.ilog2(), 0, &mut room[..], &firsts[..]);
        let mut add = |lane: usize, offset: u8| {
            let address = resolved.addresses[lane] + u64::from(offset);
            let first = firsts.get((address / LINE_BYTES) as usize).copied().unwrap_or(UNCONTESTED);
            let cell = first | (address % LINE_BYTES) as u32 >> shift;
            room[length] = Touch { cell, lane: lane as u8, offset, content: UNKNOWN };
            length += usize::from(first != UNCONTESTED);
        };
        if usize::from(access.bytes) <= *bytes && unused.is_nothing() {
            active_lanes(resolved.lds).for_each(|lane| add(lane, 0));
        } else {
            for lane in active_lanes(resolved.lds) {
                let (offsets, unused) = ((0..resolved.bytes[lane]).step_by(*bytes), unused.in_lane(lane));
                offsets.filter(|offset| unused >> offset & 1 == 0).for_each(|offset| add(lane, offset));
            }
        }
        &mut room[..length]
    }

    /// Inlined, its loops would run short of registers.
    #[inline(never)]
    fn check(&mut self, record: Record, access: &Access, touches: &mut [Touch]) -> Option<()> {
        let is_atomic = self.subject.is_always_atomic(access, Memory::Lds);
        let mut within = Races::NONE;
        if access.operation == Operation::Read {
            for touch in touches.iter_mut() {
                let last = &self.last_writes[touch.cell as usize];
                touch.content =
                    select_unpredictable(last.instruction >= self.first_instruction_of_turn, last.content, UNKNOWN);
            }
        } else {
            self.fill_in_values(record, access, touches);
            within = Some(self.write(access, touches)?).filter(|_| !is_atomic).unwrap_or(Races::NONE);
        }
        let (least, most) =
            touches.iter().fold((u32::MAX, 0), |(least, most), it| (least.min(it.cell), most.max(it.cell)));
        let own = self.row_of(access, is_atomic, least..most + 1)?;
        let (turn, width) = (self.turn, self.cells.count);
        for (row, (other, slots)) in self.sites.iter().zip(self.slots.chunks_exact(width)).enumerate() {
            let mut races = if row == own { within } else { Races::NONE };
            let conflicts = (other.writes || writes(access)) && !(other.is_atomic && is_atomic);
            if conflicts && other.first_turn < turn.number && other.cells.start <= most && least < other.cells.end {
                let (mut lanes, mut differing) = (0, 0);
                for &Touch { cell, lane, content, .. } in touches.iter() {
                    let earlier = slots[cell as usize].content_before(turn);
                    let lane = u64::from(earlier != UNTOUCHED) << lane;
                    lanes |= lane;
                    differing |= select_unpredictable((earlier == content) & (content != UNKNOWN), 0, lane);
                }
                races = races.with(lanes, Severity::Warning, Cause::MissingBarrier);
                races = races.with(differing, Severity::Error, Cause::MissingBarrier);
            }
            if races.lanes != 0 {
                let sites = [other.site.min(access.site), other.site.max(access.site)];
                let rank = Rank { severity: races.gravest.0, cause: races.gravest.1, memory: Memory::Lds };
                let known = self.counts.entry(sites).or_insert(Count { sites, rank, count: 0 });
                (known.rank, known.count) = (known.rank.min(rank), known.count + u64::from(races.lanes.count_ones()));
            }
        }
        if !self.is_last_turn {
            let slots = &mut self.slots[own * width..];
            touches.iter().for_each(|touch| slots[touch.cell as usize].add(turn, touch.content));
        }
        Some(())
    }

    fn fill_in_values(&self, record: Record, access: &Access, touches: &mut [Touch]) {
        let mask = u32::MAX >> (32 - 8 * self.cells.bytes);
        for word in 0..access.bytes.div_ceil(4) {
            let Some(words) = record.stored_word(access, word.into()) else { return };
            for touch in touches.iter_mut().filter(|touch| touch.offset / 4 == word) {
                touch.content = (words[usize::from(touch.lane)] >> (8 * (touch.offset % 4)) & mask).into();
            }
        }
    }

    /// Returns the lanes that race with earlier ones of their instruction (rule 1).
    #[inline(never)]
    fn write(&mut self, access: &Access, touches: &[Touch]) -> Option<Races> {
        let (instruction, mut repeating, mut disputing) = (self.instruction, 0, 0);
        for &Touch { cell, lane, content, .. } in touches {
            let last = &mut self.last_writes[cell as usize];
            let repeats = last.instruction == instruction;
            let differs = (last.content != content) & (last.content != UNKNOWN) & (content != UNKNOWN);
            *last = LastWrite { instruction, content, is_disputed: repeats & (last.is_disputed | differs) };
            repeating |= u64::from(repeats) << lane;
            disputing |= u64::from(last.is_disputed) << lane;
        }
        let collisions = Races::NONE.with(disputing, Severity::Error, Cause::LaneCollision);
        match access.intent.stores {
            Stores::Update => Some(collisions.with(repeating, Severity::Error, Cause::LostUpdate)),
            // They may differ only by rounding.
            Stores::Reduction { .. } if disputing != 0 => None,
            _ => Some(collisions),
        }
    }

    /// Notes that the access touches these cells, and returns its site's row.
    fn row_of(&mut self, access: &Access, is_atomic: bool, cells: Range<u32>) -> Option<usize> {
        let (site, writes) = (access.site, writes(access));
        if let Some((row, used)) = self.sites.iter_mut().enumerate().find(|(_, used)| used.site == site) {
            used.cells = used.cells.start.min(cells.start)..used.cells.end.max(cells.end);
            return ((used.writes, used.is_atomic) == (writes, is_atomic)).then_some(row);
        }
        self.sites.push(UsedSite { site, writes, is_atomic, first_turn: self.turn.number, cells });
        let slots = Some(self.sites.len() * self.cells.count).filter(|&slots| slots <= MOST_SLOTS)?;
        self.slots.resize(slots.max(self.slots.len()), Slot::default());
        Some(self.sites.len() - 1)
    }
}
