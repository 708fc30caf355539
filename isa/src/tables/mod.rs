//! The generated opcode tables, and indexes into them.

mod ops;
mod rows;
mod shapes;

use std::sync::OnceLock;

use crate::instruction_set::InstructionSet;
use crate::layout::{self, Field, Layout};
use crate::{Format, Target, WaveSize};
pub use ops::Op;

macro_rules! define_ops {
    ($($variant:ident = $name:literal,)*) => {
        /// An operation, whatever its encoding. It is named after gfx942's mnemonic if CDNA has it, else after
        /// gfx1100's, else after gfx1201's.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[allow(non_camel_case_types, reason = "an underscore keeps numbers apart")]
        pub enum Op {
            $($variant,)*
        }

        impl Op {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The mnemonic that the variant is named after.
            pub fn name(self) -> &'static str {
                static NAMES: &[&str] = &[$($name,)*];
                NAMES[self as usize]
            }
        }
    };
}
use define_ops;

impl Op {
    pub fn exists_on(self, target: Target) -> bool {
        target.facts().wave_sizes.iter().any(|wave_size| Table::of(target, *wave_size).rows_of(self).next().is_some())
    }
}

/// One encoding of an operation.
pub(crate) struct Row {
    pub op: Op,
    pub format: Format,
    pub opcode: u16,
    /// A bit for each of [`VARIANTS`].
    variants: u8,
    shape: u16,
    /// Empty if it is the operation's own name.
    spelling: &'static str,
}

const fn row(op: Op, format: Format, opcode: u16, variants: u8, shape: u16, spelling: &'static str) -> Row {
    Row { op, format, opcode, variants, shape, spelling }
}

impl Row {
    pub fn shape(&self) -> &'static Shape {
        &shapes::SHAPES[usize::from(self.shape)]
    }

    pub fn mnemonic(&self) -> &'static str {
        if self.spelling.is_empty() { self.op.name() } else { self.spelling }
    }
}

pub(crate) struct Shape {
    /// In assembly order.
    pub slots: &'static [Slot],
    flags: u32,
}

const fn shape(slots: &'static [Slot], flags: u32) -> Shape {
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

const fn slot(field: Field, kind: Kind, words: u8, style: u8) -> Slot {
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

const VARIANTS: [(InstructionSet, WaveSize); 7] = [
    (InstructionSet::Cdna2, WaveSize::Wave64),
    (InstructionSet::Cdna3, WaveSize::Wave64),
    (InstructionSet::Cdna4, WaveSize::Wave64),
    (InstructionSet::Rdna3, WaveSize::Wave32),
    (InstructionSet::Rdna3, WaveSize::Wave64),
    (InstructionSet::Rdna4, WaveSize::Wave32),
    (InstructionSet::Rdna4, WaveSize::Wave64),
];

/// The rows of one instruction set at one wave size. It is empty if the set lacks that size.
pub(crate) struct Table {
    /// Each layout, with its rows by opcode.
    formats: Vec<(Layout, Vec<Option<&'static Row>>)>,
    /// In the order of their operations, and then shortest first.
    rows: Vec<&'static Row>,
    /// Where each operation's rows start.
    starts: Vec<u16>,
}

impl Table {
    pub fn of(target: Target, wave_size: WaveSize) -> &'static Self {
        static TABLES: [[OnceLock<Table>; 2]; InstructionSet::COUNT] = [const { [const { OnceLock::new() }; 2] }; _];
        let set = target.instruction_set();
        TABLES[set as usize][wave_size as usize].get_or_init(|| Self::new(set, wave_size))
    }

    fn new(set: InstructionSet, wave_size: WaveSize) -> Self {
        let variant = VARIANTS.iter().position(|variant| *variant == (set, wave_size)).map_or(0, |bit| 1 << bit);
        let mut rows: Vec<_> = rows::ROWS.iter().filter(|row| row.variants & variant != 0).collect();
        rows.sort_by_key(|row| (row.op, row.format));
        let starts = Op::ALL.iter().map(|op| rows.partition_point(|row| row.op < *op) as u16).collect();
        let formats = layout::layouts(set).into_iter().map(|layout| {
            let mut by_opcode = vec![None; 1 << layout.bits(Field::Opcode).width];
            for row in rows.iter().filter(|row| row.format == layout.format) {
                by_opcode[usize::from(row.opcode)] = Some(*row);
            }
            (layout, by_opcode)
        });
        Self { formats: formats.collect(), rows, starts }
    }

    /// For a dual-issue pair, this finds the Y half.
    pub fn identify(&self, words: &layout::Words) -> Option<(&Layout, &'static Row)> {
        self.formats.iter().find_map(|(layout, by_opcode)| {
            let row = layout.matches(words).then(|| by_opcode[layout.bits(Field::Opcode).get(words) as usize])??;
            Some((layout, row))
        })
    }

    pub fn layout(&self, format: Format) -> Option<&Layout> {
        self.formats.iter().map(|(layout, _)| layout).find(|layout| layout.format == format)
    }

    pub fn row_at(&self, format: Format, opcode: u32) -> Option<&'static Row> {
        *self.formats.iter().find(|(layout, _)| layout.format == format)?.1.get(opcode as usize)?
    }

    pub fn rows_of(&self, op: Op) -> impl Iterator<Item = &'static Row> {
        self.rows[usize::from(self.starts[op as usize])..].iter().copied().take_while(move |row| row.op == op)
    }

    pub fn row(&self, op: Op, format: Format) -> Option<&'static Row> {
        self.rows_of(op).find(|row| row.format == format)
    }
}
