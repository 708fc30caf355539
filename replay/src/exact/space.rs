//! One memory during an exact replay: a workgroup's LDS, or global memory.

use consan_trace::table::{Access, Operation};
use consan_trace::{MAX_LANES, Record, Resolved, Stored, active_lanes};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::shadow::{Content, Race, Role, Shadow, Touch, Visitor};
use super::survey::Watched;
use crate::bytes::ByteSet;
use crate::clock::{Clock, Clocks};
use crate::finding::{Cause, Memory, Severity};
use crate::plan::{Subject, lanes_in, writes};
use crate::screen::Contested;

/// A wave's latest write to a cell.
#[derive(Clone, Copy)]
struct OwnWrite {
    content: Content,
    time: u32,
    lane: u8,
    /// A lane of the same instruction that wrote something else.
    rival: Option<u8>,
}

/// What rules 1, 5 and 7 need to know of one wave's own accesses.
#[derive(Default)]
pub struct OwnAccesses {
    /// Since its last barrier.
    writes: FxHashMap<(Memory, u64), OwnWrite>,
    pub loads_before_swaps: FxHashSet<(u32, Memory, u64)>,
}

impl OwnAccesses {
    pub fn pass_barrier(&mut self) {
        self.writes.shrink_to(4 * self.writes.len());
        self.writes.clear();
    }

    /// Returns a lane of the same instruction that wrote something else to the cell.
    fn write(&mut self, cell: (Memory, u64), content: Content, time: u32, lane: u8) -> Option<u8> {
        let mut write = OwnWrite { content, time, lane, rival: None };
        let last = self.writes.entry(cell).or_insert(write);
        if last.time == time {
            write.rival = if last.content.disagrees_with(content) { Some(last.lane) } else { last.rival };
        }
        *last = write;
        write.rival
    }
}

/// One access of a whole wave.
pub struct WaveAccess<'a> {
    pub subject: Subject<'a>,
    pub record: Record<'a>,
    pub access: &'a Access,
    pub resolved: &'a Resolved,
}

/// The gravest race of one lane with one site.
pub struct Hit {
    pub lane: u8,
    pub cell: u64,
    pub other: Role,
    pub race: Race,
}

pub struct Space<'a> {
    memory: Memory,
    cell_bytes: usize,
    contested: &'a ByteSet,
    watched: &'a Watched,
    /// Some polls may be missing from the trace, so any store that took a ticket may be atomic.
    may_lack_polls: bool,
    /// What has been released to each cell.
    releases: FxHashMap<u64, Clock>,
    pub shadow: Shadow,
}

impl<'a> Space<'a> {
    pub fn new(memory: Memory, contested: &'a Contested, watched: &'a Watched, may_lack_polls: bool) -> Self {
        Self {
            memory,
            cell_bytes: contested.alignment.cell_bytes().min(watched.alignment.cell_bytes()),
            contested: &contested.bytes,
            watched,
            may_lack_polls,
            releases: FxHashMap::default(),
            shadow: Shadow::default(),
        }
    }

    /// The size of a cell and the bytes to check, if there are any.
    pub fn checked_cells(&self) -> Option<(usize, &'a ByteSet)> {
        (!self.contested.is_empty()).then_some((self.cell_bytes, self.contested))
    }

    /// The first bytes of all lanes' cells, but for immediate repeats.
    fn cells(&self, resolved: &Resolved) -> impl Iterator<Item = u64> {
        let (cell_bytes, mut last) = (self.cell_bytes, None);
        active_lanes(lanes_in(resolved, self.memory))
            .flat_map(move |lane| {
                let range = resolved.range(lane);
                (range.start - range.start % cell_bytes as u64..range.end).step_by(cell_bytes)
            })
            .filter(move |&cell| last.replace(cell) != Some(cell))
    }

    fn is_atomic_throughout(&self, &WaveAccess { subject, access, .. }: &WaveAccess) -> bool {
        subject.is_always_atomic(access, self.memory)
            || self.may_lack_polls && writes(access) && access.tickets.is_some()
    }

    /// Checks and records the contested part of an access.
    pub fn check(
        &mut self,
        wave_access: &WaveAccess,
        visitor: &Visitor,
        own: &mut OwnAccesses,
        clocks: &mut Clocks,
        mut report: impl FnMut(&Hit),
    ) {
        let WaveAccess { record, access, resolved, .. } = *wave_access;
        let (memory, time) = (self.memory, visitor.stamp.time);
        let is_atomic_throughout = self.is_atomic_throughout(wave_access);
        let mut stored: Option<[Stored; MAX_LANES]> = None;
        let mut hits: SmallVec<[Hit; 4]> = SmallVec::new();
        for index in active_lanes(lanes_in(resolved, memory)) {
            let (range, lane) = (resolved.range(index), index as u8);
            for cell in range.clone().step_by(self.cell_bytes).filter(|&cell| self.contested.contains(cell)) {
                let is_atomic = is_atomic_throughout
                    || match access.operation {
                        Operation::Read => own.loads_before_swaps.contains(&(time, memory, cell)),
                        _ => self.watched.polled.contains(cell),
                    };
                let role = Role { site: access.site, writes: writes(access), is_atomic };
                let mut note = |other: Role, race: Race| match hits.iter_mut().find(|hit| hit.other.site == other.site)
                {
                    Some(hit) if hit.race.rank() <= race.rank() => {}
                    Some(hit) => *hit = Hit { lane, cell, other, race },
                    None => hits.push(Hit { lane, cell, other, race }),
                };
                let content = if role.writes {
                    let stored = &stored.get_or_insert_with(|| record.stored(access))[index];
                    let content = content_of(stored, (cell - range.start) as usize, self.cell_bytes);
                    if let Some(lane) = own.write((memory, cell), content, time, lane).filter(|_| !is_atomic) {
                        note(
                            role,
                            Race { severity: Severity::Error, cause: Cause::LaneCollision, stamp: visitor.stamp, lane },
                        );
                    }
                    content
                } else {
                    own.writes.get(&(memory, cell)).map_or(Content::UNKNOWN, |write| write.content)
                };
                self.shadow.visit(Touch { cell, lane, role, content }, visitor, clocks, note);
            }
            hits.drain(..).for_each(|hit| report(&hit));
        }
    }

    /// Whether any lane of the access is an atomic write.
    pub fn is_release(&self, wave_access: &WaveAccess) -> bool {
        let is_atomic_throughout = self.is_atomic_throughout(wave_access);
        writes(wave_access.access)
            && self.cells(wave_access.resolved).any(|cell| is_atomic_throughout || self.watched.polled.contains(cell))
    }

    /// Returns whether anybody can acquire it.
    pub fn release(&mut self, wave_access: &WaveAccess, clock: &Clock, clocks: &mut Clocks) -> bool {
        let watched = self.watched;
        let heard = if self.is_atomic_throughout(wave_access) { &watched.acquired } else { &watched.polled };
        let cells: SmallVec<[u64; 16]> =
            self.cells(wave_access.resolved).filter(|&cell| heard.contains(cell)).collect();
        for &cell in &cells {
            clocks.join(self.releases.entry(cell).or_default(), clock);
        }
        !cells.is_empty()
    }

    pub fn acquire(&self, resolved: &Resolved, clock: &mut Clock, clocks: &mut Clocks) {
        for released in self.cells(resolved).filter_map(|cell| self.releases.get(&cell)) {
            clocks.join(clock, released);
        }
    }
}

/// What a lane stores in the cell that starts `offset` bytes into its access.
fn content_of(stored: &Stored, offset: usize, cell_bytes: usize) -> Content {
    match *stored {
        Stored::Unknown => Content::UNKNOWN,
        Stored::Bytes(bytes) => {
            let cell = bytes.iter().skip(offset).take(cell_bytes);
            Content::value(cell.fold(0, |value, &byte| value << 8 | u32::from(byte)))
        }
        Stored::Loaded { address, bytes } if offset < bytes.into() => Content::loaded_from(address + offset as u64),
        Stored::Loaded { .. } => Content::OUT_OF_RANGE,
    }
}
