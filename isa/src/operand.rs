//! Registers and the other things that an instruction can name.

use std::ops::Range;

use crate::WaveSize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum File {
    /// Numbered alike on all targets: SGPRs from 0, VCC at 106, TTMPs from 108, M0 at 124, EXEC at 126 and SCC at
    /// 128. On CDNA, FLAT_SCRATCH is 102 and XNACK_MASK is 104.
    Scalar,
    Vector,
    Accumulator,
}

/// `count` consecutive 32-bit registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg {
    pub file: File,
    pub index: u16,
    pub count: u8,
}

impl Reg {
    /// On CDNA only.
    pub const FLAT_SCRATCH: Self = Self::scalar(102, 2);
    pub const VCC: Self = Self::scalar(106, 2);
    pub const VCC_LO: Self = Self::scalar(106, 1);
    pub const VCC_HI: Self = Self::scalar(107, 1);
    pub const M0: Self = Self::scalar(124, 1);
    pub const EXEC: Self = Self::scalar(126, 2);
    pub const EXEC_LO: Self = Self::scalar(126, 1);
    pub const EXEC_HI: Self = Self::scalar(127, 1);
    /// On gfx12: the workgroup's x index.
    pub const WORKGROUP_X: Self = Self::ttmp(9);
    /// On gfx12: its y index, with z in the high half if the descriptor asks for z.
    pub const WORKGROUP_Y_AND_Z: Self = Self::ttmp(7);
    /// Appears only in lists of reads and writes. As an operand it is [`Special::Scc`].
    pub const SCC: Self = Self::scalar(128, 1);
    /// One more than the highest index in [`File::Scalar`].
    pub const SCALAR_FILE_SIZE: usize = 129;

    pub const fn scalar(index: u16, count: u8) -> Self {
        Self { file: File::Scalar, index, count }
    }

    pub const fn vector(index: u16, count: u8) -> Self {
        Self { file: File::Vector, index, count }
    }

    pub const fn accumulator(index: u16, count: u8) -> Self {
        Self { file: File::Accumulator, index, count }
    }

    pub const fn ttmp(number: u16) -> Self {
        Self::scalar(108 + number, 1)
    }

    /// The part of VCC that a wave of this size uses.
    pub const fn vcc(wave_size: WaveSize) -> Self {
        Self::scalar(Self::VCC.index, wave_size.mask_words())
    }

    /// The part of EXEC that a wave of this size uses.
    pub const fn exec(wave_size: WaveSize) -> Self {
        Self::scalar(Self::EXEC.index, wave_size.mask_words())
    }

    /// `count` of these registers, after the first `skip`.
    pub const fn part(self, skip: u8, count: u8) -> Self {
        Self { file: self.file, index: self.index + skip as u16, count }
    }

    pub const fn word(self, number: u8) -> Self {
        self.part(number, 1)
    }

    pub fn words(self) -> impl Iterator<Item = Self> {
        (0..self.count).map(move |number| self.word(number))
    }

    pub const fn indices(self) -> Range<usize> {
        self.index as usize..self.index as usize + self.count as usize
    }

    pub fn is_scalar(self) -> bool {
        self.file == File::Scalar
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.file == other.file
            && self.index < other.index + u16::from(other.count)
            && other.index < self.index + u16::from(self.count)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// An absent part of an address.
    Off,
    /// Which half a 16-bit operand uses is in [`Modifiers::op_sel`](crate::Modifiers::op_sel).
    Reg(Reg),
    /// Reads as zero and discards writes.
    Null,
    /// An inline integer from -16 to 64, sign-extended to the operand's width. It is never converted to a float.
    Int(i8),
    Float(InlineFloat),
    /// The word after the instruction. In a 64-bit float operand it is the high half.
    Literal(u32),
    Special(Special),
    /// A field of the instruction itself, such as `simm16`. Sign-extended where the hardware does so: branch
    /// offsets and the `_i32` forms of SOPK.
    Imm(i32),
}

impl Operand {
    /// The shortest operand that gives these bits to a 32-bit source.
    pub fn constant(bits: u32) -> Self {
        match bits as i32 {
            small @ -16..=64 => Self::Int(small as i8),
            _ => InlineFloat::ALL.into_iter().find(|x| x.f32_bits() == bits).map_or(Self::Literal(bits), Self::Float),
        }
    }

    pub fn reg(self) -> Option<Reg> {
        match self {
            Self::Reg(reg) => Some(reg),
            _ => None,
        }
    }

    /// What a 32-bit source reads, if that is a constant.
    pub fn bits32(self) -> Option<u32> {
        match self {
            Self::Null => Some(0),
            Self::Int(value) => Some(value as u32),
            Self::Float(value) => Some(value.f32_bits()),
            Self::Literal(bits) => Some(bits),
            Self::Imm(value) => Some(value as u32),
            Self::Off | Self::Reg(_) | Self::Special(_) => None,
        }
    }
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

/// A constant that takes the float format of the operand that it stands in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InlineFloat {
    Half,
    MinusHalf,
    One,
    MinusOne,
    Two,
    MinusTwo,
    Four,
    MinusFour,
    InverseTwoPi,
}

impl InlineFloat {
    /// In the order of their encodings.
    pub const ALL: [Self; 9] = [
        Self::Half,
        Self::MinusHalf,
        Self::One,
        Self::MinusOne,
        Self::Two,
        Self::MinusTwo,
        Self::Four,
        Self::MinusFour,
        Self::InverseTwoPi,
    ];

    fn value(self) -> f64 {
        [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f64::from_bits(0x3fc4_5f30_6dc9_c882)][self as usize]
    }

    pub fn f64_bits(self) -> u64 {
        self.value().to_bits()
    }

    pub fn f32_bits(self) -> u32 {
        (self.value() as f32).to_bits()
    }

    pub fn f16_bits(self) -> u16 {
        [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118][self as usize]
    }

    pub fn bf16_bits(self) -> u16 {
        (self.f32_bits() >> 16) as u16
    }
}

/// A value that only the hardware writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    PopsExitingWaveId,
    VccZero,
    ExecZero,
    Scc,
}
