//! Bitmaps that show which bytes have conflicting users. They know nothing of order or of values.

use consan_trace::{Resolved, Rows, with_wide_vectors};
use rustc_hash::FxHashMap;

use super::gather::{Gather, Lines};
use super::line::{Accessor, Line, Masks};
use crate::bytes::{Alignment, ByteSet};

/// Bytes that may race, and the alignment of the accesses that were looked at.
#[derive(Clone, Debug, Default)]
pub struct Contested {
    pub bytes: ByteSet,
    pub alignment: Alignment,
}

/// A workgroup's use of one memory.
#[derive(Default)]
pub struct Usage<L> {
    gather: Gather,
    lines: L,
}

impl<L: Lines> Usage<L> {
    /// Returns the alignment of the lanes' bytes, as does the next.
    pub fn mark(&mut self, resolved: &Resolved, lanes: u64, accessor: Accessor) -> Alignment {
        with_wide_vectors(
            #[inline(always)]
            || {
                self.gather.add(resolved, lanes, accessor, &mut self.lines);
                Alignment::of(resolved, lanes)
            },
        )
    }

    pub fn mark_rows(&mut self, rows: &Rows, accessor: Accessor) -> Alignment {
        self.gather.add_rows(rows, accessor, &mut self.lines);
        Alignment::of_rows(rows)
    }

    /// With all marks made.
    pub fn flushed(&mut self) -> &mut L {
        self.gather.flush(&mut self.lines);
        &mut self.lines
    }
}

#[derive(Clone, Copy, Default)]
struct LdsLine {
    /// The epoch that `line` belongs to, which makes clearing free.
    generation: u64,
    line: Line,
    /// In any of the workgroup's epochs.
    conflicts: u64,
}

#[derive(Default)]
pub struct LdsLines {
    lines: Vec<LdsLine>,
    generation: u64,
    has_conflict: bool,
}

impl Lines for LdsLines {
    #[inline]
    fn mark(&mut self, accessor: Accessor, number: u64, mask: u64) {
        if number as usize >= self.lines.len() {
            self.lines.resize(number as usize + 1, LdsLine::default());
        }
        let LdsLine { generation, line, conflicts } = &mut self.lines[number as usize];
        if *generation != self.generation {
            (*generation, *line) = (self.generation, Line::default());
        }
        let new = line.mark(accessor, mask);
        *conflicts |= new;
        self.has_conflict |= new != 0;
    }
}

impl LdsLines {
    /// Returns whether any byte was in conflict in it.
    pub fn close_epoch(&mut self) -> bool {
        self.generation += 1;
        std::mem::take(&mut self.has_conflict)
    }

    /// Moves there the bytes that have been in conflict since the last call.
    pub fn take_conflicts(&mut self, bytes: &mut ByteSet) {
        for (number, line) in (0..).zip(&mut self.lines) {
            bytes.add_line(number, std::mem::take(&mut line.conflicts));
        }
    }
}

#[derive(Default)]
pub struct GlobalLines {
    epoch: FxHashMap<u64, Line>,
    /// Of the closed epochs.
    earlier: FxHashMap<u64, Masks>,
    has_conflict: bool,
    conflicts: ByteSet,
}

impl Lines for GlobalLines {
    #[inline]
    fn mark(&mut self, accessor: Accessor, number: u64, mask: u64) {
        let conflicts = self.epoch.entry(number).or_default().mark(accessor, mask);
        self.conflicts.add_line(number, conflicts);
        self.has_conflict |= conflicts != 0;
    }
}

impl GlobalLines {
    /// Returns whether any byte was in conflict in it. The lines of the last epoch mostly need no second map.
    pub fn close_epoch(&mut self, is_last: bool) -> bool {
        let is_only_epoch = is_last && self.earlier.is_empty();
        if !is_only_epoch {
            for (number, line) in drain(&mut self.epoch) {
                let masks = self.earlier.entry(number).or_default();
                *masks = masks.with(line.all);
            }
        }
        std::mem::take(&mut self.has_conflict)
    }

    /// Gives `visit` each line once, and returns the bytes in conflict.
    pub fn close_workgroup(&mut self, mut visit: impl FnMut(u64, Masks)) -> ByteSet {
        drain(&mut self.epoch).for_each(|(number, line)| visit(number, line.all));
        drain(&mut self.earlier).for_each(|(number, masks)| visit(number, masks));
        std::mem::take(&mut self.conflicts)
    }
}

/// Draining takes time by capacity, so one large use must not leave a map large for many small ones.
fn drain<T>(map: &mut FxHashMap<u64, T>) -> impl Iterator<Item = (u64, T)> {
    map.shrink_to(16 * map.len().max(16));
    map.drain()
}
