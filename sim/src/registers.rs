//! A wave's registers.

use consan_isa::{File, Reg};

/// One vector register. A wave32 uses the first 32 lanes, and the rest hold junk.
pub type Row = [u32; 64];

/// VGPRs and AGPRs share one file: AGPR n is row `accum_offset + n`.
pub const ROWS: usize = 512;
/// Rows after the registers, which hold values within one vector instruction.
pub const STAGING_ROWS: usize = 192;

// Places in the scalar file. They are the same on every target, and SGPR n is at n.
pub const VCC: u8 = 106;
pub const M0: u8 = 124;
pub const EXEC: u8 = 126;
/// Sixteen words that are always zero: `null` as a source.
pub const ZERO: u8 = 128;
/// Sixteen words that nothing reads: `null` as a destination.
pub const DISCARD: u8 = 144;
/// SCC, as 0 or 1. The word after it is always zero.
pub const SCC: u8 = 160;
/// The base and the limit of the LDS aperture, then those of the private one: four pairs.
pub const APERTURES: u8 = 162;
/// Whether VCC and EXEC are zero, each as a pair. They are refreshed only before an instruction that names them.
pub const VCC_IS_ZERO: u8 = 170;
pub const EXEC_IS_ZERO: u8 = 172;
/// Where a call is about to go: a pair.
pub const JUMP_TARGET: u8 = 174;

// Bits of MODE that change what vector instructions do.
pub const INDEXES_VGPRS: u32 = 1 << 27;
pub const SKIPS_VECTORS: u32 = 1 << 28;

#[repr(C, align(64))]
pub struct Registers {
    /// Any `u8` is a valid index, also as the start of a pair.
    pub scalars: [u32; 272],
    pub rows: [Row; ROWS + STAGING_ROWS],
    /// The MODE hardware register: rounding in bits 0-3, denormals in 4-7, DX10 clamp in 8, IEEE in 9, FP16
    /// overflow in 23.
    pub mode: u32,
}

impl Registers {
    #[inline(always)]
    pub fn scalar(&self, index: u8) -> u32 {
        self.scalars[usize::from(index)]
    }

    #[inline(always)]
    pub fn set_scalar(&mut self, index: u8, value: u32) {
        self.scalars[usize::from(index)] = value;
    }

    #[inline(always)]
    pub fn pair(&self, index: u8) -> u64 {
        let index = usize::from(index);
        u64::from(self.scalars[index]) | u64::from(self.scalars[index + 1]) << 32
    }

    #[inline(always)]
    pub fn set_pair(&mut self, index: u8, value: u64) {
        let index = usize::from(index);
        self.scalars[index..index + 2].copy_from_slice(&[value as u32, (value >> 32) as u32]);
    }

    /// Reads a lane mask such as EXEC or VCC: one word in a wave of 32 `lanes`, and two in one of 64.
    #[inline(always)]
    pub fn mask(&self, index: u8, lanes: usize) -> u64 {
        if lanes == 32 { self.scalar(index).into() } else { self.pair(index) }
    }

    #[inline(always)]
    pub fn set_mask(&mut self, index: u8, lanes: usize, value: u64) {
        if lanes == 32 { self.set_scalar(index, value as u32) } else { self.set_pair(index, value) }
    }

    #[inline(always)]
    pub fn row(&self, index: u16) -> &Row {
        &self.rows[usize::from(index) % ROWS]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, index: u16) -> &mut Row {
        &mut self.rows[usize::from(index) % ROWS]
    }
}

pub fn register_name(reg: Reg) -> String {
    match reg.file {
        File::Scalar if reg.overlaps(Reg::VCC) => "vcc".to_owned(),
        File::Scalar => format!("s{}", reg.index),
        File::Vector => format!("v{}", reg.index),
        File::Accumulator => format!("a{}", reg.index),
    }
}
