//! One memory during an exact replay: a workgroup's LDS, or global memory.

use std::cell::LazyCell;
use std::ops::Range;

use consan_trace::table::{Operation, Stores};
use consan_trace::{Resolved, active_lanes};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::access::{Atomicity, Content, CurrentAccess, LaneAccess, Race, Role, WaveAccess};
use super::decisions::Conditions;
use super::fences::{LastWrites, Write};
use super::first_writes::FirstWrites;
use super::hits::Hits;
use super::lookahead::SyncBytes;
use super::own::{Collision, OwnWrites};
use super::releases::{Count, Releases};
use super::rounding;
use super::shadow::{Cell, Shadow};
use crate::bytes::{Alignment, ByteSet, LINE_BYTES, PerMemory};
use crate::clock::{Clock, Clocks, Stamp};
use crate::plan::{lanes_in, writes};
use crate::races::screen::Contested;
use crate::usage::Usage;
use crate::words::{Cause, Memory, Severity};

/// What the rules need to know of one wave's own accesses.
#[derive(Default)]
pub struct OwnAccesses {
    writes: PerMemory<OwnWrites>,
    loads_before_swaps: FxHashSet<(u32, Memory, u64)>,
    usage: Usage,
}

impl OwnAccesses {
    pub fn new(loads_before_swaps: FxHashSet<(u32, Memory, u64)>, usage: Usage) -> Self {
        Self { writes: PerMemory::default(), loads_before_swaps, usage }
    }

    pub fn pass_barrier(&mut self) {
        self.writes.lds.clear();
        self.writes.global.clear();
    }
}

/// What the trace may lack of the accesses to a memory.
#[derive(Clone, Copy)]
pub struct Gaps {
    /// Any store that took a ticket may be atomic.
    pub polls: bool,
    /// Any counter may be relied on.
    pub arrivals: bool,
}

/// About how much memory it takes to check these bytes of a line, before the shadow grows.
pub fn bytes_for_line(mask: u64, alignment: Alignment) -> usize {
    (mask.count_ones() as usize).div_ceil(alignment.cell_bytes()) * (size_of::<Cell>() + size_of::<Write>())
}

pub struct MemoryState<'a> {
    memory: Memory,
    cell_bytes: usize,
    contested: &'a ByteSet,
    /// The races of an access count if it starts in one of these.
    counted_lines: Range<u64>,
    sync: &'a SyncBytes,
    gaps: Gaps,
    releases: Releases,
    /// `None` where every polled store is atomic.
    first_writes: Option<FirstWrites>,
    /// `None` where no fence is demanded.
    last_writes: Option<LastWrites>,
    pub shadow: Shadow,
}

impl<'a> MemoryState<'a> {
    pub fn new(memory: Memory, contested: &'a Contested, sync: &'a SyncBytes, gaps: Gaps) -> Self {
        let cell_bytes = contested.alignment.cell_bytes().min(sync.alignment.cell_bytes());
        Self {
            memory,
            cell_bytes,
            contested: &contested.bytes,
            counted_lines: 0..u64::MAX,
            sync,
            gaps,
            releases: Releases::default(),
            first_writes: None,
            last_writes: None,
            shadow: Shadow::new(&contested.bytes, cell_bytes),
        }
    }

    pub fn count_only(&mut self, lines: Range<u64>) {
        self.counted_lines = lines;
    }

    pub fn demand_initialisation(&mut self) {
        self.first_writes = (!self.sync.polled.is_empty()).then(FirstWrites::default);
    }

    pub fn demand_fences(&mut self) {
        self.last_writes = Some(LastWrites::new(self.shadow.cell_count()));
    }

    pub fn demands_fences(&self) -> bool {
        self.last_writes.is_some()
    }

    /// The size of a cell and the bytes to check, if there are any.
    pub fn checked_cells(&self) -> Option<(usize, &'a ByteSet)> {
        (!self.contested.is_empty()).then_some((self.cell_bytes, self.contested))
    }

    /// Each lane, with the first byte of each of its cells.
    fn cells<'r>(&self, resolved: &'r Resolved) -> impl Iterator<Item = (usize, u64)> + use<'r> {
        let cell_bytes = self.cell_bytes;
        active_lanes(lanes_in(resolved, self.memory)).flat_map(move |lane| {
            let range = resolved.range(lane);
            let cells = (range.start - range.start % cell_bytes as u64..range.end).step_by(cell_bytes);
            cells.map(move |cell| (lane, cell))
        })
    }

    /// Its atomicity in all cells, unless that depends on the cell.
    fn atomicity_throughout(&self, &WaveAccess { subject, access, .. }: &WaveAccess) -> Option<Atomicity> {
        if subject.is_always_atomic(access, self.memory) {
            Some(if access.intent.accumulates { Atomicity::Accumulates } else { Atomicity::Atomic })
        } else {
            (self.gaps.polls && writes(access) && access.tickets.is_some()).then_some(Atomicity::PolledStore)
        }
    }

    fn atomicity_of_store(&self, cell: u64, current: &CurrentAccess) -> Atomicity {
        let is_initialised = |first: &FirstWrites| first.has_any_before(cell, current.stamp, current.clock);
        let is_atomic = self.sync.polled.contains(cell) && self.first_writes.as_ref().is_none_or(is_initialised);
        if is_atomic { Atomicity::PolledStore } else { Atomicity::Plain }
    }

    /// Checks and records the contested part of an access.
    pub fn check(
        &mut self,
        wave_access: &WaveAccess,
        current: &CurrentAccess,
        own: &mut OwnAccesses,
        clocks: &mut Clocks,
    ) -> Hits {
        let WaveAccess { subject, record, access, resolved } = *wave_access;
        let (memory, stamp, lanes) = (self.memory, current.stamp, lanes_in(resolved, self.memory));
        let (own_writes, throughout) = (&mut own.writes[memory], self.atomicity_throughout(wave_access));
        let unused = own.usage.unused(stamp.time, access);
        let may_be_stale = !writes(access) && !access.intent.bypasses_cache;
        // Values are decompressed only when a contested byte is written.
        let values = LazyCell::new(|| {
            let mut stored = record.stored(access);
            let rounded = rounding::unify(access, resolved, lanes, &mut stored);
            (stored, rounded)
        });
        let mut hits = Hits::default();
        let mut last_checked = None;
        for index in active_lanes(lanes) {
            let (range, lane, unused_bytes) = (resolved.range(index), index as u8, unused.in_lane(index));
            let is_repeat = |&previous: &usize| {
                resolved.range(previous) == range
                    && access.intent.stores == Stores::Anything
                    && if writes(access) {
                        values.0[previous] == values.0[index]
                    } else {
                        unused.in_lane(previous) == unused_bytes
                    }
            };
            if let Some(previous) = last_checked.filter(is_repeat) {
                hits.repeat(index, previous);
                continue;
            }
            last_checked = None;
            let counts = self.counted_lines.contains(&(range.start / LINE_BYTES));
            let mut report = |cell, other, race| counts.then(|| hits.add(lane, cell, other, race));
            for cell in range.clone().step_by(self.cell_bytes) {
                let offset = (cell - range.start) as usize;
                let Some(id) = self.shadow.find(cell).filter(|_| unused_bytes.unbounded_shr(offset as u32) & 1 == 0)
                else {
                    continue;
                };
                last_checked = Some(index);
                let atomicity = throughout.unwrap_or_else(|| match access.operation {
                    Operation::Read if own.loads_before_swaps.contains(&(stamp.time, memory, cell)) => {
                        Atomicity::Atomic
                    }
                    Operation::Read => Atomicity::Plain,
                    _ => self.atomicity_of_store(cell, current),
                });
                let role = Role { site: access.site, writes: writes(access), atomicity };
                let mut content = Content::UNKNOWN;
                if role.writes {
                    content = Content::of(&values.0[index], offset, self.cell_bytes);
                    let collision = own_writes.write(id, self.shadow.cell(id), content, stamp.time, lane);
                    let rounded_from = values.1.iter().find(|(each, _)| *each == lane).map(|&(_, lowest)| lowest);
                    if let Some(race) = race_within(collision, access.intent.stores, rounded_from, stamp)
                        && !role.is_atomic()
                    {
                        report(cell, role, race);
                    }
                } else if self.shadow.cell(id).may_have_writer(stamp) {
                    content = own_writes.content(id);
                }
                let lane_access = LaneAccess { lane, role, content };
                let mut report = |other, race| _ = report(cell, other, race);
                self.shadow.check_and_add(id, lane_access, current, clocks, &mut report);
                if let Some(last_writes) = &mut self.last_writes {
                    if let Some((other, race)) = last_writes.check(id, lane_access, may_be_stale, current) {
                        report(other, race);
                    }
                    if role.writes {
                        let is_acquired = self.sync.acquired.contains(cell);
                        last_writes.add(id, Write::new(subject.table(), access, stamp, lane_access, is_acquired));
                    }
                }
            }
        }
        self.last_writes.iter_mut().for_each(LastWrites::finish_instruction);
        hits
    }

    /// Whether it must be told of every write, contested or not.
    pub fn follows_writes(&self) -> bool {
        self.first_writes.is_some()
    }

    pub fn note_write(&mut self, resolved: &Resolved, stamp: Stamp) {
        let (sync, cells) = (self.sync, self.cells(resolved));
        if let Some(first_writes) = &mut self.first_writes {
            cells.filter(|&(_, cell)| sync.polled.contains(cell)).for_each(|(_, cell)| first_writes.add(cell, stamp));
        }
    }

    /// Whether any lane of the access is an atomic write.
    pub fn is_release(&self, wave_access: &WaveAccess) -> bool {
        let is_atomic_throughout = self.atomicity_throughout(wave_access).is_some();
        writes(wave_access.access)
            && self.cells(wave_access.resolved).any(|(_, cell)| is_atomic_throughout || self.sync.polled.contains(cell))
    }

    /// `None` if the access is no counter, or cannot be treated as one.
    fn count(&self, wave_access: &WaveAccess, conditions: Option<&Conditions>, lane: usize) -> Option<Count> {
        let counter = wave_access.access.intent.counter.filter(|_| !self.gaps.arrivals)?;
        Some(Count { kind: counter.kind, conditions: conditions.iter().flat_map(|all| all.in_lane(lane)).collect() })
    }

    /// Returns whether anybody can acquire it.
    pub fn release(
        &mut self,
        wave_access: &WaveAccess,
        conditions: Option<&Conditions>,
        clock: &Clock,
        clocks: &mut Clocks,
    ) -> bool {
        let sync = self.sync;
        let acquirable = if self.atomicity_throughout(wave_access).is_some() { &sync.acquired } else { &sync.polled };
        let mut cells: SmallVec<[_; 16]> =
            self.cells(wave_access.resolved).filter(|&(_, cell)| acquirable.contains(cell)).collect();
        // Of the lanes that share a cell, the lowest arrives first.
        cells.sort_unstable_by_key(|&(lane, cell)| (cell, lane));
        cells.dedup_by_key(|&mut (_, cell)| cell);
        for &(lane, cell) in &cells {
            match self.count(wave_access, conditions, lane) {
                Some(count) => self.releases.release_count(cell, &count, clock, clocks),
                None => self.releases.release(cell, clock, clocks),
            }
        }
        !cells.is_empty()
    }

    pub fn acquire(
        &mut self,
        wave_access: &WaveAccess,
        conditions: Option<&Conditions>,
        clock: &mut Clock,
        clocks: &mut Clocks,
    ) {
        let mut last = None;
        for (lane, cell) in self.cells(wave_access.resolved) {
            if last.replace(cell) != Some(cell) || conditions.is_some() {
                let count = self.count(wave_access, conditions, lane);
                self.releases.acquire(cell, count.as_ref(), clock, clocks);
            }
        }
    }
}

/// Rule 1, for a lane of a plain store. `rounded_from` is the lane whose value it has been given.
fn race_within(collision: Option<Collision>, stores: Stores, rounded_from: Option<u8>, stamp: Stamp) -> Option<Race> {
    let (severity, cause, lane) = match collision? {
        Collision::Different(lane) => (Severity::Error, Cause::LaneCollision, lane),
        Collision::Equal(lane) if stores == Stores::Update => (Severity::Error, Cause::LostUpdate, lane),
        Collision::Equal(_) => (Severity::Warning, Cause::LaneCollision, rounded_from?),
    };
    Some(Race::new(severity, cause, stamp, lane))
}
