//! What is fixed for all of a kernel's instructions.

use consan_isa::{File, Operand, Reg, Target};

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub target: Target,
    /// 32 or 64.
    pub lanes: usize,
    /// The row of AGPR 0.
    pub accum_offset: u16,
    /// How many rows the kernel has.
    pub rows: u16,
    /// The value of MODE when a wave starts.
    pub initial_mode: u32,
}

impl Setup {
    /// The first row of a VGPR or AGPR operand.
    pub fn row(&self, operand: &Operand) -> Option<u16> {
        operand.reg().filter(|reg| !reg.is_scalar()).map(|reg| self.row_of(reg))
    }

    pub fn row_of(&self, reg: Reg) -> u16 {
        if reg.file == File::Accumulator { self.accum_offset + reg.index } else { reg.index }
    }
}
