//! The operands and modifiers that an opcode takes.

use crate::layout::Field;

pub(crate) struct Shape {
    /// In assembly order.
    pub slots: &'static [Slot],
    flags: u32,
}

pub(super) const fn shape(slots: &'static [Slot], flags: u32) -> Shape {
    Shape { slots, flags }
}

impl Shape {
    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    /// The `count` flags that start at `first`, as a mask.
    pub fn mask(&self, first: u32, count: u32) -> u8 {
        (self.flags >> first.trailing_zeros() & ((1 << count) - 1)) as u8
    }

    pub fn slot(&self, field: Field) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.field == field)
    }
}

/// The modifiers that an opcode accepts, and how LLVM prints them.
pub(crate) mod flag {
    macro_rules! flags {
        ($($name:ident)*) => { flags!(0; $($name)*); };
        ($bit:expr; $name:ident $($rest:ident)*) => { pub const $name: u32 = 1 << $bit; flags!($bit + 1; $($rest)*); };
        ($bit:expr;) => {};
    }
    // `LISTS` are the bits of `op_sel` that its printed list shows.
    flags!(
        NEG0 NEG1 NEG2 ABS0 ABS1 ABS2 SEL0 SEL1 SEL2 SEL3 SEL_HI0 SEL_HI1 SEL_HI2 LISTS0 LISTS1 LISTS2 LISTS3
        NEG_IS_SEXT0 NEG_IS_SEXT1 CLAMP OMOD DPP DPP8 SDWA SDWA_DST SDWA_SEXT0 SDWA_SEXT1 SDWA_FLOAT0
        SDWA_FLOAT1 LDS GDS
    );
}

pub(crate) struct Slot {
    pub field: Field,
    pub kind: Kind,
    pub words: u8,
    style: u8,
}

pub(super) const fn slot(field: Field, kind: Kind, words: u8, style: u8) -> Slot {
    Slot { field, kind, words, style }
}

impl Slot {
    pub fn is(&self, style: u8) -> bool {
        self.style & style != 0
    }
}

/// What an operand may be. Where the format has a bit for it, a VGPR may be an AGPR instead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Vector,
    Accumulator,
    Scalar,
    /// A scalar register or a constant.
    ScalarSource,
    VectorOrConstant,
    Any,
    Immediate,
}

pub(crate) mod style {
    /// Half of a VGPR.
    pub const HALF: u8 = 1;
    /// It may be a literal.
    pub const LITERAL: u8 = 2;
    /// Only 16 bits of a literal count.
    pub const NARROW: u8 = 4;
    /// An inline float prints as its 16-bit pattern.
    pub const HEX_FLOAT: u8 = 8;
    pub const HEX: u8 = 16;
    pub const DECIMAL: u8 = 32;
}
