//! How an instruction is prepared once and then run many times.
//!
//! Each family of instructions has a `compile` function, which turns an instruction into a [`Handler`]: a closure that
//! has captured its resolved operands. By then its registers are known to lie inside the kernel's allocation.

use consan_isa::{File, Operand, Reg, Target};

use crate::wave::Wave;

/// What the wave does after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// Lets others run first, because it waits for one of them or for the host.
    Sleep,
    /// Sleeps, and then runs the same instruction again.
    Retry,
    /// Waits until its workgroup has passed [`BarrierCounts::awaited`](crate::wave::BarrierCounts::awaited).
    Barrier,
    /// See [`Wave::fail`].
    Stop,
}

pub type Handler = Box<dyn Fn(&mut Wave) -> Flow + Send + Sync>;

/// What is fixed for all of a kernel's instructions.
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

/// The software GPU lacks an instruction, or this form of it. A wave that reaches it stops the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsupported;

/// Whether the host has the instructions that vectorised handlers use.
pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("f16c")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
}
