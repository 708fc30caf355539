//! Bitmaps that show which bytes have conflicting users. They know nothing of order or of values.

use consan_trace::Resolved;
use rustc_hash::FxHashMap;

use crate::bytes::{Alignment, ByteSet, LINE_BYTES, for_each_line, for_each_span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Read,
    Atomic,
    Write,
}

/// How one line's bytes are used. A plain write sets both masks, so that it conflicts with everything.
#[derive(Clone, Copy, Default)]
struct Masks {
    plain: u64,
    atomic: u64,
}

impl Masks {
    fn new(mode: Mode, mask: u64) -> Self {
        Self { plain: if mode == Mode::Atomic { 0 } else { mask }, atomic: if mode == Mode::Read { 0 } else { mask } }
    }

    fn conflicts(self, other: Self) -> u64 {
        self.plain & other.atomic | self.atomic & other.plain
    }

    fn with(self, other: Self) -> Self {
        Self { plain: self.plain | other.plain, atomic: self.atomic | other.atomic }
    }
}

/// Bytes that may race, and the alignment of the accesses that were looked at.
#[derive(Clone, Debug, Default)]
pub struct Contested {
    pub bytes: ByteSet,
    pub alignment: Alignment,
}

impl Contested {
    pub fn add_all(&mut self, other: &Self) {
        self.bytes.add_all(&other.bytes);
        self.alignment.add(other.alignment);
    }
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

/// Returns whether any byte is in conflict.
#[inline]
fn mark(resolved: &Resolved, lanes: u64, contested: &mut Contested, mut line: impl FnMut(u64, u64) -> u64) -> bool {
    let mut has_conflict = false;
    contested.alignment.add(Alignment::of(resolved, lanes));
    for_each_span(resolved, lanes, |span| {
        for_each_line(span, |number, mask| {
            let conflicts = line(number, mask);
            contested.bytes.add_line(number, conflicts);
            has_conflict |= conflicts != 0;
        });
    });
    has_conflict
}

/// One epoch's use of LDS.
#[derive(Default)]
pub struct LdsUsage {
    /// Each with the generation that it belongs to, which makes clearing free.
    lines: Vec<(u64, Line)>,
    generation: u64,
}

impl LdsUsage {
    pub fn clear(&mut self) {
        self.generation += 1;
    }

    /// Returns whether any byte is in conflict.
    pub fn mark(&mut self, resolved: &Resolved, accessor: Accessor, contested: &mut Contested) -> bool {
        mark(resolved, resolved.lds, contested, |number, mask| {
            if number as usize >= self.lines.len() {
                self.lines.resize(number as usize + LINE_BYTES as usize, Default::default());
            }
            let (generation, line) = &mut self.lines[number as usize];
            if *generation != self.generation {
                (*generation, *line) = (self.generation, Line::default());
            }
            line.mark(accessor, mask)
        })
    }
}

/// One epoch's use of global memory.
#[derive(Default)]
pub struct GlobalUsage {
    lines: FxHashMap<u64, Line>,
}

impl GlobalUsage {
    /// Returns whether any byte is in conflict.
    pub fn mark(&mut self, resolved: &Resolved, accessor: Accessor, contested: &mut Contested) -> bool {
        mark(resolved, resolved.global, contested, |number, mask| {
            self.lines.entry(number).or_default().mark(accessor, mask)
        })
    }

    /// Moves what it shows to its workgroup's footprint.
    pub fn clear_into(&mut self, workgroup: &mut Footprint) {
        for (number, line) in drain(&mut self.lines) {
            let masks = workgroup.lines.entry(number).or_default();
            *masks = masks.with(line.own).with(line.others);
        }
    }
}

/// The global bytes that some workgroups use.
#[derive(Default)]
pub struct Footprint {
    lines: FxHashMap<u64, Masks>,
}

impl Footprint {
    /// Takes over the footprint of other workgroups, and notes where the two conflict.
    pub fn absorb(&mut self, other: &mut Self, conflicts: &mut ByteSet) {
        if self.lines.is_empty() {
            return std::mem::swap(self, other);
        }
        for (number, masks) in drain(&mut other.lines) {
            let known = self.lines.entry(number).or_default();
            conflicts.add_line(number, known.conflicts(masks));
            *known = known.with(masks);
        }
    }
}

/// Draining takes time by capacity, so one large use must not leave a map large for many small ones.
fn drain<T>(map: &mut FxHashMap<u64, T>) -> impl Iterator<Item = (u64, T)> {
    map.shrink_to(16 * map.len().max(16));
    map.drain()
}
