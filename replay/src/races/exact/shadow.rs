//! The earlier accesses that a new one may race with, for the contested bytes of one memory.
//!
//! A *cell* is one, two or four bytes that every checked access covers wholly or not at all.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::access::{CurrentAccess, LaneAccess, Race, Role};
use super::history::History;
use crate::bytes::{ByteSet, LINE_BYTES};
use crate::clock::{Clock, Clocks, Stamp};

/// The contested cells are numbered without gaps.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CellId(pub usize);

#[derive(Default)]
pub struct Cell {
    histories: SmallVec<[History; 2]>,
    /// Where the wave that last wrote it has logged that.
    pub last_write: u32,
    /// A bit for each wave that may have written it. Waves share bits.
    writers: u32,
}

fn wave_bit(stamp: Stamp) -> u32 {
    1 << (stamp.workgroup.wrapping_mul(5).wrapping_add(stamp.wave.into()) % u32::BITS)
}

impl Cell {
    pub fn may_have_writer(&self, stamp: Stamp) -> bool {
        self.writers & wave_bit(stamp) != 0
    }
}

#[derive(Clone, Copy, Default)]
struct Line {
    /// A bit for the first byte of each contested cell.
    starts: u64,
    first_cell: usize,
}

pub struct Shadow {
    lines: FxHashMap<u64, Line>,
    /// From the first of them to the last.
    span: Range<u64>,
    /// Neighbouring lanes mostly share a line.
    last_line: (u64, Line),
    cells: Vec<Cell>,
    /// The cells that have histories.
    in_use: Vec<CellId>,
    /// About how many bytes the cells have allocated.
    pub growth: usize,
}

impl Shadow {
    pub fn new(contested: &ByteSet, cell_bytes: usize) -> Self {
        let starts = u64::MAX / ((1 << cell_bytes) - 1);
        let mut masks: Vec<_> = contested.masks().collect();
        masks.sort_unstable();
        let span = masks.first().zip(masks.last()).map_or(0..0, |(first, last)| first.0..last.0 + 1);
        let mut cells = Vec::with_capacity(masks.iter().map(|(_, mask)| (mask & starts).count_ones() as usize).sum());
        let lines = masks.into_iter().map(|(number, mask)| {
            let line = Line { starts: mask & starts, first_cell: cells.len() };
            cells.resize_with(cells.len() + line.starts.count_ones() as usize, Cell::default);
            (number, line)
        });
        Self {
            lines: lines.collect(),
            span,
            last_line: (u64::MAX, Line::default()),
            cells,
            in_use: Vec::new(),
            growth: 0,
        }
    }

    /// The cell that starts at this address, if it is contested.
    #[inline]
    pub fn find(&mut self, address: u64) -> Option<CellId> {
        let (number, bit) = (address / LINE_BYTES, 1 << (address % LINE_BYTES));
        if self.last_line.0 != number {
            if !self.span.contains(&number) {
                return None;
            }
            self.last_line = (number, self.lines.get(&number).copied().unwrap_or_default());
        }
        let Line { starts, first_cell } = self.last_line.1;
        (starts & bit != 0).then(|| CellId(first_cell + (starts & (bit - 1)).count_ones() as usize))
    }

    pub fn cell_count(&self) -> usize {
        self.cells.len()
    }

    pub fn cell(&mut self, id: CellId) -> &mut Cell {
        &mut self.cells[id.0]
    }

    /// Reports the gravest race with each history of the cell, and then records the access.
    #[inline]
    pub fn check_and_add(
        &mut self,
        id: CellId,
        access: LaneAccess,
        current: &CurrentAccess,
        clocks: &mut Clocks,
        mut report: impl FnMut(Role, Race),
    ) {
        let LaneAccess { lane, role, content } = access;
        let Cell { histories, writers, .. } = &mut self.cells[id.0];
        if role.writes {
            *writers |= wave_bit(current.stamp);
        }
        if histories.is_empty() {
            self.in_use.push(id);
        }
        let mut own = None;
        for (index, history) in histories.iter_mut().enumerate() {
            if history.role == role {
                own = Some(index);
            }
            if history.role.conflicts_with(role)
                && let Some(race) = history.gravest_race(current, content, clocks)
            {
                report(history.role, race);
            }
        }
        let own = own.unwrap_or_else(|| {
            let capacity = histories.capacity();
            histories.push(History::new(role));
            self.growth += if histories.capacity() > capacity { capacity * 2 * size_of::<History>() } else { 0 };
            histories.len() - 1
        });
        self.growth += histories[own].add(current, lane, content);
    }

    /// Forgets the accesses that every wave is now ordered after. For LDS only.
    pub fn forget(&mut self, floor: &Clock) {
        self.in_use.retain(|id| {
            let histories = &mut self.cells[id.0].histories;
            histories.retain(|history| history.forget(floor));
            !histories.is_empty()
        });
    }
}
