//! Where each field of each instruction format lies.

use crate::Format;
use crate::instruction_set::{Generation, InstructionSet};

/// The longest instruction is four words. The fifth keeps the word after any format in bounds.
pub(crate) type Words = [u32; 5];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Opcode,
    Dst,
    Carry,
    Src0,
    Src1,
    Src2,
    Scale0,
    Scale1,
    Imm,
    Address,
    Data0,
    Data1,
    Base,
    ScalarOffset,
    /// Operands that take no bits: VCC, and the constant that always follows some instructions.
    VccResult,
    VccSource,
    Constant,
    Neg,
    Abs,
    OpSel,
    OpSelHi,
    OpSelHi2,
    Clamp,
    Omod,
    Cbsz,
    Abid,
    Blgp,
    /// Data, or an MFMA's result and addend, are in AGPRs.
    Acc,
    AccSrc0,
    AccSrc1,
    Offset,
    Cache0,
    Cache1,
    Cache2,
    Cache3,
    Cache4,
    Offen,
    Idxen,
    Lds,
    Gds,
    BufferFormat,
    /// A scratch address has a VGPR.
    HasAddress,
    /// CDNA's scalar memory: `Offset` is a constant, not a register.
    HasOffset,
    HasScalarOffset,
}

use Field::*;

/// The fields that hold the bits of [`Cache`](crate::Cache), lowest first.
pub(crate) const CACHE_FIELDS: [Field; 5] = [Cache0, Cache1, Cache2, Cache3, Cache4];

impl Field {
    const COUNT: usize = HasScalarOffset as usize + 1;

    pub fn is_result(self) -> bool {
        matches!(self, Dst | Carry | VccResult)
    }

    /// Its bit in `neg`, `abs` and `op_sel`.
    pub fn modifier_bit(self) -> u8 {
        match self {
            Src0 => 1,
            Src1 => 2,
            Src2 => 4,
            Dst => 8,
            _ => 0,
        }
    }
}

/// A field that a format lacks has no bits, and reads as zero.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bits {
    pub word: u8,
    pub shift: u8,
    pub width: u8,
    /// The field holds its value shifted right by this much.
    pub scale: u8,
}

impl Bits {
    pub const fn new(position: u8, width: u8) -> Self {
        Self { word: position / 32, shift: position % 32, width, scale: 0 }
    }

    pub fn mask(self) -> u32 {
        (1 << self.width) - 1
    }

    pub fn get(self, words: &Words) -> u32 {
        words[usize::from(self.word)] >> self.shift & self.mask()
    }

    pub fn set(self, words: &mut Words, value: u32) {
        let word = &mut words[usize::from(self.word)];
        *word = *word & !(self.mask() << self.shift) | (value & self.mask()) << self.shift;
    }
}

#[derive(Clone)]
pub(crate) struct Layout {
    pub format: Format,
    /// Before any literal, DPP or SDWA word.
    pub words: u8,
    /// The bits that identify the format.
    pub signature: Words,
    pub signature_mask: Words,
    /// What assemblers leave in fields that an opcode does not use. These bits mean nothing there.
    pub filler: Words,
    fields: [Bits; Field::COUNT],
}

impl Layout {
    /// The format is known by the top `width` bits of its first word.
    fn new(format: Format, words: u8, signature: u32, width: u8) -> Self {
        let zero = Words::default();
        Self { format, words, signature: zero, signature_mask: zero, filler: zero, fields: [Bits::default(); _] }.fixed(
            32 - width,
            width,
            signature,
        )
    }

    fn fixed(mut self, position: u8, width: u8, value: u32) -> Self {
        Bits::new(position, width).set(&mut self.signature, value);
        Bits::new(position, width).set(&mut self.signature_mask, u32::MAX);
        self
    }

    /// Each field's position and width.
    fn with(mut self, fields: &[(Field, u8, u8)]) -> Self {
        for &(field, position, width) in fields {
            self.fields[field as usize] = Bits::new(position, width);
        }
        self
    }

    fn scaled(mut self, field: Field, scale: u8) -> Self {
        self.fields[field as usize].scale = scale;
        self
    }

    fn filled(mut self, field: Field, value: u32) -> Self {
        self.bits(field).set(&mut self.filler, value);
        self
    }

    fn named(&self, format: Format) -> Self {
        Self { format, ..self.clone() }
    }

    pub fn bits(&self, field: Field) -> Bits {
        self.fields[field as usize]
    }

    pub fn has(&self, field: Field) -> bool {
        self.bits(field).width != 0
    }

    pub fn matches(&self, words: &Words) -> bool {
        [0, 2].into_iter().all(|index| words[index] & self.signature_mask[index] == self.signature[index])
    }

    /// The X half of the dual-issue pair whose Y half this is.
    pub fn x_half(&self) -> Self {
        self.clone().with(&[(Opcode, 22, 4), (Dst, 56, 8), (Src0, 0, 9), (Src1, 9, 8)]).scaled(Dst, 0)
    }
}

const SOURCES: &[(Field, u8, u8)] = &[(Dst, 0, 8), (Src0, 32, 9), (Src1, 41, 9), (Src2, 50, 9)];
const DS_OPERANDS: &[(Field, u8, u8)] =
    &[(Offset, 0, 16), (Address, 32, 8), (Data0, 40, 8), (Data1, 48, 8), (Dst, 56, 8)];
const FLAT_OPERANDS: &[(Field, u8, u8)] =
    &[(Opcode, 18, 7), (Address, 32, 8), (Data0, 40, 8), (Base, 48, 7), (Dst, 56, 8)];
const BUFFER_OPERANDS: &[(Field, u8, u8)] =
    &[(Offset, 0, 12), (Address, 32, 8), (Dst, 40, 8), (Data0, 40, 8), (Base, 48, 5), (ScalarOffset, 56, 8)];
/// What RDNA puts in `Base` when an address has no scalar part, and CDNA.
const RDNA_NO_BASE: u32 = 0x7c;
const CDNA_NO_BASE: u32 = 0x7f;

pub(crate) fn no_base(set: InstructionSet) -> u32 {
    if set.generation() == Generation::Cdna { CDNA_NO_BASE } else { RDNA_NO_BASE }
}

/// The commonest come first, since decoding tries them in order.
pub(crate) fn layouts(set: InstructionSet) -> Vec<Layout> {
    let mut layouts = vec![
        Layout::new(Format::Vop2, 1, 0, 1).with(&[(Opcode, 25, 6), (Dst, 17, 8), (Src0, 0, 9), (Src1, 9, 8)]),
        Layout::new(Format::Vop1, 1, 0x3f, 7).with(&[(Opcode, 9, 8), (Dst, 17, 8), (Src0, 0, 9)]),
        Layout::new(Format::Sopp, 1, 0x17f, 9).with(&[(Opcode, 16, 7), (Imm, 0, 16)]),
        Layout::new(Format::Sop1, 1, 0x17d, 9).with(&[(Opcode, 8, 8), (Dst, 16, 7), (Src0, 0, 8)]),
        Layout::new(Format::Sop2, 1, 2, 2).with(&[(Opcode, 23, 7), (Dst, 16, 7), (Src0, 0, 8), (Src1, 8, 8)]),
        Layout::new(Format::Vopc, 1, 0x3e, 7).with(&[(Opcode, 17, 8), (Src0, 0, 9), (Src1, 9, 8)]),
        Layout::new(Format::Sopc, 1, 0x17e, 9).with(&[(Opcode, 16, 7), (Src0, 0, 8), (Src1, 8, 8)]),
        Layout::new(Format::Sopk, 1, 0xb, 4).with(&[(Opcode, 23, 5), (Dst, 16, 7), (Data0, 16, 7), (Imm, 0, 16)]),
    ];
    match set.generation() {
        Generation::Cdna => layouts.extend(cdna(set)),
        Generation::Rdna3 => layouts.extend(rdna().into_iter().chain(rdna3())),
        Generation::Rdna4 => layouts.extend(rdna().into_iter().chain(rdna4())),
    }
    layouts
}

fn vop3(signature: u32) -> Layout {
    Layout::new(Format::Vop3, 2, signature, 6).with(SOURCES).with(&[
        (Opcode, 16, 10),
        (Carry, 8, 7),
        (Abs, 8, 3),
        (OpSel, 11, 4),
        (Clamp, 15, 1),
        (Omod, 59, 2),
        (Neg, 61, 3),
    ])
}

fn vop3p(signature: u32) -> Layout {
    Layout::new(Format::Vop3p, 2, signature, 9)
        .with(SOURCES)
        .with(&[(Opcode, 16, 7), (Abs, 8, 3), (OpSel, 11, 3), (OpSelHi2, 14, 1), (Clamp, 15, 1)])
        .with(&[(OpSelHi, 59, 2), (Neg, 61, 3)])
        .filled(OpSelHi, 3)
        .filled(OpSelHi2, 1)
}

fn smem(signature: u32) -> Layout {
    Layout::new(Format::Smem, 2, signature, 6)
        .with(&[(Opcode, 18, 8), (Base, 0, 6), (Dst, 6, 7), (Data0, 6, 7), (Offset, 32, 21), (ScalarOffset, 57, 7)])
        .scaled(Base, 1)
}

/// `start` is the position of the MFMA's own two words.
fn with_mai(mut layout: Layout, start: u8) -> Layout {
    let own =
        [(Opcode, 16, 7), (Cbsz, 8, 3), (Abid, 11, 4), (Acc, 15, 1), (AccSrc0, 59, 1), (AccSrc1, 60, 1), (Blgp, 61, 3)];
    for &(field, position, width) in SOURCES.iter().chain(&own) {
        layout = layout.with(&[(field, start + position, width)]);
    }
    layout
}

fn cdna(set: InstructionSet) -> Vec<Layout> {
    let flat = Layout::new(Format::Flat, 2, 0x37, 6).with(FLAT_OPERANDS).with(&[
        (Offset, 0, 13),
        (Cache0, 16, 1),
        (Cache1, 17, 1),
        (Cache4, 25, 1),
        (Acc, 55, 1),
    ]);
    // gfx942 gave direct-to-LDS loads opcodes of their own, and the bit to scratch addressing.
    let (global_bit, scratch_bit) = if set == InstructionSet::Cdna2 { (1, Lds) } else { (0, HasAddress) };
    let buffer = |format, signature| {
        Layout::new(format, 2, signature, 6)
            .with(BUFFER_OPERANDS)
            .with(&[(Offen, 12, 1), (Idxen, 13, 1), (Cache0, 14, 1), (Acc, 55, 1)])
            .scaled(Base, 2)
    };
    let scale_prefix = Layout::new(Format::ScaledMai, 4, 0xd3ac, 16)
        .with(&[(Scale0, 32, 9), (Scale1, 41, 9), (OpSel, 11, 3), (OpSelHi2, 14, 1), (OpSelHi, 59, 2)])
        .fixed(64 + 23, 9, 0x1a7)
        .fixed(64 + 11, 4, 1);
    vec![
        vop3(0x34),
        vop3p(0x1a7),
        with_mai(Layout::new(Format::Mai, 2, 0x1a7, 9), 0),
        Layout::new(Format::Ds, 2, 0x36, 6).with(DS_OPERANDS).with(&[(Opcode, 17, 8), (Gds, 16, 1), (Acc, 25, 1)]),
        buffer(Format::Mubuf, 0x38).with(&[(Opcode, 18, 7), (Cache4, 15, 1), (Lds, 16, 1), (Cache1, 17, 1)]),
        flat.named(Format::Global).fixed(14, 2, 2).with(&[(Lds, 13, global_bit)]),
        flat.named(Format::Scratch).fixed(14, 2, 1).with(&[(scratch_bit, 13, 1)]),
        flat.fixed(14, 2, 0).with(&[(Offset, 0, 12)]),
        smem(0x30).with(&[(HasScalarOffset, 14, 1), (Cache0, 16, 1), (HasOffset, 17, 1)]),
        buffer(Format::Mtbuf, 0x3a).with(&[(Opcode, 15, 4), (BufferFormat, 19, 7), (Cache4, 53, 1), (Cache1, 54, 1)]),
        with_mai(scale_prefix, 64).with(&[(Abid, 0, 0)]),
    ]
}

fn rdna() -> [Layout; 4] {
    const EXEC: u32 = 0x7e;
    [
        vop3(0x35).filled(Dst, EXEC),
        Layout::new(Format::Vopd, 2, 0x32, 6)
            .with(&[(Opcode, 17, 5), (Dst, 49, 7), (Src0, 32, 9), (Src1, 41, 8)])
            .scaled(Dst, 1),
        vop3p(0x198),
        Layout::new(Format::Ds, 2, 0x36, 6).with(DS_OPERANDS).with(&[(Opcode, 18, 8), (Gds, 17, 1)]),
    ]
}

fn rdna3() -> [Layout; 6] {
    let flat = Layout::new(Format::Flat, 2, 0x37, 6).with(FLAT_OPERANDS).with(&[
        (Offset, 0, 13),
        (Cache2, 13, 1),
        (Cache0, 14, 1),
        (Cache1, 15, 1),
    ]);
    let buffer = |format, signature| {
        Layout::new(format, 2, signature, 6)
            .with(BUFFER_OPERANDS)
            .with(&[(Cache1, 12, 1), (Cache2, 13, 1), (Cache0, 14, 1), (Offen, 54, 1), (Idxen, 55, 1)])
            .scaled(Base, 2)
    };
    [
        flat.named(Format::Global).fixed(16, 2, 2),
        flat.named(Format::Scratch).fixed(16, 2, 1).with(&[(HasAddress, 55, 1)]),
        flat.fixed(16, 2, 0).with(&[(Offset, 0, 12)]).filled(Base, RDNA_NO_BASE),
        smem(0x3d).with(&[(Cache2, 13, 1), (Cache0, 14, 1)]),
        buffer(Format::Mubuf, 0x38).with(&[(Opcode, 18, 8)]),
        buffer(Format::Mtbuf, 0x3a).with(&[(Opcode, 15, 4), (BufferFormat, 19, 7)]),
    ]
}

fn rdna4() -> [Layout; 6] {
    let vector = |format, signature, width| {
        Layout::new(format, 3, signature, width)
            .with(&[(Opcode, 14, 8), (Dst, 32, 8), (Address, 64, 8), (Offset, 72, 24)])
            .with(&[(Cache3, 50, 1), (Cache4, 51, 1), (Cache0, 52, 1), (Cache1, 53, 1), (Cache2, 54, 1)])
    };
    let flat = |format, signature| {
        vector(format, signature, 8).with(&[(Base, 0, 7), (Data0, 55, 8)]).filled(Base, RDNA_NO_BASE)
    };
    let buffer = vector(Format::Mtbuf, 0x31, 6).with(&[
        (ScalarOffset, 0, 7),
        (Data0, 32, 8),
        (Base, 41, 7),
        (BufferFormat, 55, 7),
        (Offen, 62, 1),
        (Idxen, 63, 1),
    ]);
    [
        flat(Format::Global, 0xee),
        flat(Format::Scratch, 0xed).with(&[(HasAddress, 49, 1)]),
        flat(Format::Flat, 0xec),
        smem(0x3d).with(&[
            (Opcode, 13, 6),
            (Offset, 32, 24),
            (Cache3, 21, 1),
            (Cache4, 22, 1),
            (Cache0, 23, 1),
            (Cache1, 24, 1),
        ]),
        buffer.named(Format::Mubuf).filled(BufferFormat, 1).with(&[(BufferFormat, 0, 0)]),
        buffer,
    ]
}

/// The name and size of the graphics instruction that starts with this word.
pub(crate) fn graphics(set: InstructionSet, word: u32) -> Option<(&'static str, u8)> {
    Some(match (set.generation(), word >> 26, word >> 24 & 3) {
        (Generation::Cdna, 0x3c, _) => ("image_*", 8),
        (Generation::Rdna3, 0x3c, _) => ("image_*", 8 + 4 * (word & 1) as u8),
        (Generation::Rdna4, 0x34 | 0x39, _) => ("image_*", 12),
        (Generation::Rdna3 | Generation::Rdna4, 0x3e, _) => ("exp", 8),
        (Generation::Rdna3 | Generation::Rdna4, 0x33, 1) => ("v_interp_*", 8),
        (Generation::Rdna3 | Generation::Rdna4, 0x33, 2) => ("lds_param_load or lds_direct_load", 4),
        _ => return None,
    })
}
