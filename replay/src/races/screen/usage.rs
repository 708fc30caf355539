//! Bitmaps that show which bytes have conflicting users. They know nothing of order or of values.

use consan_trace::Resolved;
use rustc_hash::FxHashMap;

use crate::bytes::{Alignment, ByteSet, for_each_line, for_each_span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Read,
    Atomic,
    Write,
}

/// How one line's bytes are used. A plain write sets both masks, so that it conflicts with everything.
#[derive(Clone, Copy, Default)]
pub struct Masks {
    plain: u64,
    atomic: u64,
}

impl Masks {
    fn new(mode: Mode, mask: u64) -> Self {
        Self { plain: if mode == Mode::Atomic { 0 } else { mask }, atomic: if mode == Mode::Read { 0 } else { mask } }
    }

    pub fn conflicts(self, other: Self) -> u64 {
        self.plain & other.atomic | self.atomic & other.plain
    }

    pub fn with(self, other: Self) -> Self {
        Self { plain: self.plain | other.plain, atomic: self.atomic | other.atomic }
    }
}

/// Bytes that may race, and the alignment of the accesses that were looked at.
#[derive(Clone, Debug, Default)]
pub struct Contested {
    pub bytes: ByteSet,
    pub alignment: Alignment,
}

/// Who accesses the bytes, and how. Accesses of one owner never conflict, as long as no other owner's come between them.
#[derive(Clone, Copy)]
pub struct Accessor {
    pub owner: u64,
    /// Lanes of one instruction conflict if it is a plain write.
    pub instruction: u64,
    pub mode: Mode,
}

#[derive(Clone, Copy, Default)]
struct Line {
    owner: u64,
    own: Masks,
    others: Masks,
    instruction: u64,
    written: u64,
}

impl Line {
    /// Returns the bytes in conflict.
    #[inline]
    fn mark(&mut self, accessor: Accessor, mask: u64) -> u64 {
        if self.owner != accessor.owner {
            self.others = self.others.with(std::mem::take(&mut self.own));
            self.owner = accessor.owner;
        }
        let masks = Masks::new(accessor.mode, mask);
        self.own = self.own.with(masks);
        let mut conflicts = masks.conflicts(self.others);
        if accessor.mode == Mode::Write {
            if self.instruction != accessor.instruction {
                (self.instruction, self.written) = (accessor.instruction, 0);
            }
            conflicts |= self.written & mask;
            self.written |= mask;
        }
        conflicts
    }
}

/// Calls `visit` with the number and the mask of each line that the lanes touch, perhaps several times.
#[inline]
fn for_each_mask(resolved: &Resolved, lanes: u64, mut visit: impl FnMut(u64, u64)) {
    for_each_span(resolved, lanes, |span| for_each_line(span, &mut visit));
}

#[derive(Clone, Copy, Default)]
struct LdsLine {
    /// The epoch that `line` belongs to, which makes clearing free.
    generation: u64,
    line: Line,
    /// In any of the workgroup's epochs.
    conflicts: u64,
}

/// One epoch's use of LDS.
#[derive(Default)]
pub struct LdsUsage {
    lines: Vec<LdsLine>,
    generation: u64,
}

impl LdsUsage {
    pub fn clear(&mut self) {
        self.generation += 1;
    }

    /// Returns whether any byte is in conflict.
    pub fn mark(&mut self, resolved: &Resolved, accessor: Accessor) -> bool {
        let mut all_conflicts = 0;
        for_each_mask(resolved, resolved.lds, |number, mask| {
            if number as usize >= self.lines.len() {
                self.lines.resize(number as usize + 1, LdsLine::default());
            }
            let LdsLine { generation, line, conflicts } = &mut self.lines[number as usize];
            if *generation != self.generation {
                (*generation, *line) = (self.generation, Line::default());
            }
            let new = line.mark(accessor, mask);
            *conflicts |= new;
            all_conflicts |= new;
        });
        all_conflicts != 0
    }

    /// Moves there the bytes that have been in conflict since the last call.
    pub fn take_conflicts(&mut self, bytes: &mut ByteSet) {
        (0..)
            .zip(&mut self.lines)
            .for_each(|(number, line)| bytes.add_line(number, std::mem::take(&mut line.conflicts)));
    }
}

/// A workgroup's use of global memory.
#[derive(Default)]
pub struct GlobalUsage {
    epoch: FxHashMap<u64, Line>,
    earlier: FxHashMap<u64, Masks>,
}

impl GlobalUsage {
    /// Returns whether any byte is in conflict.
    pub fn mark(&mut self, resolved: &Resolved, accessor: Accessor, contested: &mut ByteSet) -> bool {
        let mut has_conflict = false;
        for_each_mask(resolved, resolved.global, |number, mask| {
            let conflicts = self.epoch.entry(number).or_default().mark(accessor, mask);
            contested.add_line(number, conflicts);
            has_conflict |= conflicts != 0;
        });
        has_conflict
    }

    pub fn close_epoch(&mut self) {
        for (number, line) in drain(&mut self.epoch) {
            let masks = self.earlier.entry(number).or_default();
            *masks = masks.with(line.own).with(line.others);
        }
    }

    /// Gives each line of the closed epochs once.
    pub fn close_workgroup(&mut self, mut visit: impl FnMut(u64, Masks)) {
        drain(&mut self.earlier).for_each(|(number, masks)| visit(number, masks));
    }
}

/// Draining takes time by capacity, so one large use must not leave a map large for many small ones.
fn drain<T>(map: &mut FxHashMap<u64, T>) -> impl Iterator<Item = (u64, T)> {
    map.shrink_to(16 * map.len().max(16));
    map.drain()
}
