//! The numbers that stand for operands, DPP controls and SDWA selections, in both directions.

use crate::instruction_set::Generation;
use crate::layout::Bits;
use crate::{DppControl, File, InlineFloat, Operand, Reg, SdwaSelect, SdwaUnused, Special, Target};

pub(crate) const DPP8: u32 = 0xe9;
pub(crate) const DPP8_FETCH_INACTIVE: u32 = 0xea;
pub(crate) const SDWA: u32 = 0xf9;
pub(crate) const DPP: u32 = 0xfa;
pub(crate) const LITERAL: u32 = 0xff;
/// The source codes after which an instruction has one more word.
pub(crate) const ANNOUNCE_A_WORD: [u32; 5] = [DPP8, DPP8_FETCH_INACTIVE, SDWA, DPP, LITERAL];
pub(crate) const FIRST_VGPR: u32 = 0x100;
/// In the short formats, this bit of a 16-bit operand's VGPR number selects the high half.
pub(crate) const HIGH_HALF: u32 = 0x80;
const FIRST_FLOAT: u32 = 240;
const RDNA_NULL: u32 = 124;
const RDNA_M0: u32 = 125;

const SPECIALS: [(u32, Special); 8] = [
    (235, Special::SharedBase),
    (236, Special::SharedLimit),
    (237, Special::PrivateBase),
    (238, Special::PrivateLimit),
    (239, Special::PopsExitingWaveId),
    (251, Special::VccZero),
    (252, Special::ExecZero),
    (253, Special::Scc),
];

/// A scalar register, an inline constant or a special value.
pub(crate) fn scalar_operand(target: Target, code: u32, words: u8) -> Option<Operand> {
    let is_rdna = target.generation() != Generation::Cdna;
    Some(match code {
        RDNA_NULL if is_rdna => Operand::Null,
        RDNA_M0 if is_rdna => scalar_register(target, Reg::M0.index, words)?,
        0..=127 => scalar_register(target, code as u16, words)?,
        128..=192 => Operand::Int((code - 128) as i8),
        193..=208 => Operand::Int((192 - code as i32) as i8),
        FIRST_FLOAT..=248 => Operand::Float(InlineFloat::ALL[(code - FIRST_FLOAT) as usize]),
        _ => Operand::Special(SPECIALS.iter().find(|(own, _)| *own == code)?.1),
    })
}

fn scalar_register(target: Target, index: u16, count: u8) -> Option<Operand> {
    let end = match index {
        _ if index < target.facts().sgprs => target.facts().sgprs,
        108..=123 => 124,
        124 | 125 => 125,
        _ => (index | 1) + 1,
    };
    let alignment = count.next_power_of_two().min(4);
    let is_valid = index & u16::from(alignment - 1) == 0 && index + u16::from(count) <= end;
    is_valid.then_some(Operand::Reg(Reg::scalar(index, count)))
}

/// The nine-bit number of an operand, as a source.
pub(crate) fn operand_code(target: Target, operand: Operand) -> u32 {
    match operand {
        Operand::Off => 0,
        Operand::Null => RDNA_NULL,
        Operand::Reg(Reg::M0) if target.generation() != Generation::Cdna => RDNA_M0,
        Operand::Reg(Reg { file: File::Scalar, index, .. }) => index.into(),
        Operand::Reg(reg) => FIRST_VGPR + u32::from(reg.index),
        Operand::Int(value @ 0..) => 128 + value as u32,
        Operand::Int(value) => (192 - i32::from(value)) as u32,
        Operand::Float(value) => FIRST_FLOAT + value as u32,
        Operand::Literal(_) => LITERAL,
        Operand::Special(special) => SPECIALS[special as usize].0,
        Operand::Imm(value) => value as u32,
    }
}

impl DppControl {
    pub(crate) fn from_code(target: Target, code: u32) -> Option<Self> {
        let amount = (code & 15) as u8;
        let is_cdna = target.generation() == Generation::Cdna;
        Some(match code {
            0..=0xff => Self::QuadPerm(code as u8),
            0x101..=0x10f => Self::RowShl(amount),
            0x111..=0x11f => Self::RowShr(amount),
            0x121..=0x12f => Self::RowRor(amount),
            0x130 if is_cdna => Self::WaveShl,
            0x134 if is_cdna => Self::WaveRol,
            0x138 if is_cdna => Self::WaveShr,
            0x13c if is_cdna => Self::WaveRor,
            0x140 => Self::RowMirror,
            0x141 => Self::RowHalfMirror,
            0x142 if is_cdna => Self::RowBcast15,
            0x143 if is_cdna => Self::RowBcast31,
            0x150..=0x15f => Self::RowShare(amount),
            0x160..=0x16f if !is_cdna => Self::RowXmask(amount),
            _ => return None,
        })
    }

    pub(crate) fn code(self) -> u32 {
        let (base, amount) = match self {
            Self::QuadPerm(lanes) => (0, lanes),
            Self::RowShl(amount) => (0x100, amount),
            Self::RowShr(amount) => (0x110, amount),
            Self::RowRor(amount) => (0x120, amount),
            Self::WaveShl => (0x130, 0),
            Self::WaveRol => (0x134, 0),
            Self::WaveShr => (0x138, 0),
            Self::WaveRor => (0x13c, 0),
            Self::RowMirror => (0x140, 0),
            Self::RowHalfMirror => (0x141, 0),
            Self::RowBcast15 => (0x142, 0),
            Self::RowBcast31 => (0x143, 0),
            Self::RowShare(lane) => (0x150, lane),
            Self::RowXmask(mask) => (0x160, mask),
        };
        base + u32::from(amount)
    }
}

impl SdwaSelect {
    pub(crate) fn from_code(code: u32) -> Option<Self> {
        match code {
            0..=3 => Some(Self::Byte(code as u8)),
            4 | 5 => Some(Self::Word(code as u8 - 4)),
            6 => Some(Self::Dword),
            _ => None,
        }
    }

    pub(crate) fn code(self) -> u32 {
        match self {
            Self::Byte(byte) => byte.into(),
            Self::Word(word) => 4 + u32::from(word),
            Self::Dword => 6,
        }
    }
}

impl SdwaUnused {
    pub(crate) fn from_code(code: u32) -> Option<Self> {
        [Self::Pad, Self::SignExtend, Self::Preserve].get(code as usize).copied()
    }
}

/// The fields of a DPP, DPP8 or SDWA word.
pub(crate) mod extension {
    use super::Bits;

    pub const SRC0: Bits = Bits::new(0, 8);
    pub const LANES: Bits = Bits::new(8, 24);
    pub const CONTROL: Bits = Bits::new(8, 9);
    pub const FETCH_INACTIVE: Bits = Bits::new(18, 1);
    pub const BOUND_CTRL: Bits = Bits::new(19, 1);
    pub const DPP_NEG: [Bits; 2] = [Bits::new(20, 1), Bits::new(22, 1)];
    pub const DPP_ABS: [Bits; 2] = [Bits::new(21, 1), Bits::new(23, 1)];
    pub const BANK_MASK: Bits = Bits::new(24, 4);
    pub const ROW_MASK: Bits = Bits::new(28, 4);
    pub const DST_SELECT: Bits = Bits::new(8, 3);
    pub const DST_UNUSED: Bits = Bits::new(11, 2);
    pub const CLAMP: Bits = Bits::new(13, 1);
    pub const OMOD: Bits = Bits::new(14, 2);
    /// A comparison has these two in place of the four above.
    pub const MASK: Bits = Bits::new(8, 7);
    pub const HAS_MASK: Bits = Bits::new(15, 1);
    pub const SELECT: [Bits; 2] = [Bits::new(16, 3), Bits::new(24, 3)];
    pub const SEXT: [Bits; 2] = [Bits::new(19, 1), Bits::new(27, 1)];
    pub const SDWA_NEG: [Bits; 2] = [Bits::new(20, 1), Bits::new(28, 1)];
    pub const SDWA_ABS: [Bits; 2] = [Bits::new(21, 1), Bits::new(29, 1)];
    pub const IS_SCALAR: [Bits; 2] = [Bits::new(23, 1), Bits::new(31, 1)];
}
