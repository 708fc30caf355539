//! One memory during an exact replay: a workgroup's LDS, or global memory.

use std::cell::LazyCell;

use consan_trace::table::{Access, Operation};
use consan_trace::{Record, Resolved, Stored, active_lanes};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::history::{Content, CurrentAccess, Race, Role};
use super::lookahead::SyncBytes;
use super::own::OwnWrites;
use super::shadow::{LaneAccess, Shadow};
use crate::bytes::{ByteSet, PerMemory};
use crate::clock::{Clock, Clocks};
use crate::plan::{Subject, lanes_in, writes};
use crate::races::screen::Contested;
use crate::words::{Cause, Memory, Severity};

/// What rules 1, 5 and 7 need to know of one wave's own accesses.
#[derive(Default)]
pub struct OwnAccesses {
    writes: PerMemory<OwnWrites>,
    pub loads_before_swaps: FxHashSet<(u32, Memory, u64)>,
}

impl OwnAccesses {
    pub fn pass_barrier(&mut self) {
        self.writes.lds.clear();
        self.writes.global.clear();
    }
}

/// One access of a whole wave.
pub struct WaveAccess<'a> {
    pub subject: Subject<'a>,
    pub record: Record<'a>,
    pub access: &'a Access,
    pub resolved: &'a Resolved,
}

/// The gravest race with one site, and the lanes that race with that site.
#[derive(Clone, Copy)]
pub struct Hit {
    pub lanes: u64,
    pub lane: u8,
    pub cell: u64,
    pub other: Role,
    pub race: Race,
}

/// The hits of one access.
#[derive(Default)]
struct Hits(SmallVec<[Hit; 4]>);

impl Hits {
    #[inline]
    fn add(&mut self, lane: u8, cell: u64, other: Role, race: Race) {
        let new = Hit { lanes: 1 << lane, lane, cell, other, race };
        match self.0.iter_mut().find(|hit| hit.other.site == other.site) {
            Some(hit) if hit.race.rank() <= race.rank() => hit.lanes |= new.lanes,
            Some(hit) => *hit = Hit { lanes: hit.lanes | new.lanes, ..new },
            None => self.0.push(new),
        }
    }

    fn repeat(&mut self, lane: usize, previous: usize) {
        self.0.iter_mut().for_each(|hit| hit.lanes |= (hit.lanes >> previous & 1) << lane);
    }
}

pub struct MemoryState<'a> {
    memory: Memory,
    cell_bytes: usize,
    contested: &'a ByteSet,
    sync: &'a SyncBytes,
    /// Some polls may be missing from the trace, so any store that took a ticket may be atomic.
    may_lack_polls: bool,
    /// What has been released to each cell.
    releases: FxHashMap<u64, Clock>,
    pub shadow: Shadow,
}

impl<'a> MemoryState<'a> {
    pub fn new(memory: Memory, contested: &'a Contested, sync: &'a SyncBytes, may_lack_polls: bool) -> Self {
        let cell_bytes = contested.alignment.cell_bytes().min(sync.alignment.cell_bytes());
        Self {
            memory,
            cell_bytes,
            contested: &contested.bytes,
            sync,
            may_lack_polls,
            releases: FxHashMap::default(),
            shadow: Shadow::new(&contested.bytes, cell_bytes),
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
        current: &CurrentAccess,
        own: &mut OwnAccesses,
        clocks: &mut Clocks,
    ) -> impl Iterator<Item = Hit> + use<> {
        let WaveAccess { record, access, resolved, .. } = *wave_access;
        let (memory, stamp) = (self.memory, current.stamp);
        let (own_writes, is_atomic_throughout) = (&mut own.writes[memory], self.is_atomic_throughout(wave_access));
        // Values are decompressed only when a contested byte is written.
        let stored = LazyCell::new(|| record.stored(access));
        let mut hits = Hits::default();
        let mut last_checked = None;
        for index in active_lanes(lanes_in(resolved, memory)) {
            let (range, lane) = (resolved.range(index), index as u8);
            let is_repeat = |&previous: &usize| {
                resolved.range(previous) == range && (!writes(access) || stored[previous] == stored[index])
            };
            if let Some(previous) = last_checked.filter(is_repeat) {
                hits.repeat(index, previous);
                continue;
            }
            for cell in range.clone().step_by(self.cell_bytes) {
                let Some(id) = self.shadow.find(cell) else { continue };
                last_checked = Some(index);
                let is_atomic = is_atomic_throughout
                    || match access.operation {
                        Operation::Read => own.loads_before_swaps.contains(&(stamp.time, memory, cell)),
                        _ => self.sync.polled.contains(cell),
                    };
                let role = Role { site: access.site, writes: writes(access), is_atomic };
                let mut content = Content::UNKNOWN;
                if role.writes {
                    content = content_of(&stored[index], (cell - range.start) as usize, self.cell_bytes);
                    let disagreeing_lane = own_writes.write(id, self.shadow.cell(id), content, stamp.time, lane);
                    if let Some(disagreeing_lane) = disagreeing_lane.filter(|_| !is_atomic) {
                        let race = Race {
                            severity: Severity::Error,
                            cause: Cause::LaneCollision,
                            stamp,
                            lane: disagreeing_lane,
                        };
                        hits.add(lane, cell, role, race);
                    }
                } else if self.shadow.cell(id).may_have_writer(stamp) {
                    content = own_writes.content(id);
                }
                let access = LaneAccess { lane, role, content };
                self.shadow.check_and_add(id, access, current, clocks, |other, race| hits.add(lane, cell, other, race));
            }
        }
        hits.0.into_iter()
    }

    /// Whether any lane of the access is an atomic write.
    pub fn is_release(&self, wave_access: &WaveAccess) -> bool {
        let is_atomic_throughout = self.is_atomic_throughout(wave_access);
        writes(wave_access.access)
            && self.cells(wave_access.resolved).any(|cell| is_atomic_throughout || self.sync.polled.contains(cell))
    }

    /// Returns whether anybody can acquire it.
    pub fn release(&mut self, wave_access: &WaveAccess, clock: &Clock, clocks: &mut Clocks) -> bool {
        let sync = self.sync;
        let acquirable = if self.is_atomic_throughout(wave_access) { &sync.acquired } else { &sync.polled };
        let cells: SmallVec<[u64; 16]> =
            self.cells(wave_access.resolved).filter(|&cell| acquirable.contains(cell)).collect();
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
            let from_cell = u128::from_le_bytes(bytes).unbounded_shr(8 * offset as u32) as u32;
            Content::value(from_cell << (32 - 8 * cell_bytes))
        }
        Stored::Loaded { address, bytes } if offset < bytes.into() => Content::loaded_from(address + offset as u64),
        Stored::Loaded { .. } => Content::OUT_OF_RANGE,
    }
}
