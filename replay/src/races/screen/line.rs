//! How the bytes of one line are used, and which of them are in conflict.

use std::hint::select_unpredictable;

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

/// Who accesses the bytes, and how. Accesses of one owner never conflict, as long as no other owner's come between them.
#[derive(Clone, Copy)]
pub struct Accessor {
    pub owner: u64,
    /// Lanes of one instruction conflict if it is a plain write.
    pub instruction: u64,
    pub mode: Mode,
}

#[derive(Clone, Copy, Default)]
pub struct Line {
    owner: u64,
    pub all: Masks,
    /// Before that owner's.
    others: Masks,
    instruction: u64,
    written: u64,
}

impl Line {
    /// Returns the bytes in conflict.
    #[inline]
    pub fn mark(&mut self, accessor: Accessor, mask: u64) -> u64 {
        let (masks, is_new_owner) = (Masks::new(accessor.mode, mask), self.owner != accessor.owner);
        self.others = select_unpredictable(is_new_owner, self.all, self.others);
        (self.all, self.owner) = (self.all.with(masks), accessor.owner);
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
