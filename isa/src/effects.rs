//! What an instruction does to registers and to the program counter.

use std::ops::Deref;

use crate::{Operand, Reg};

/// The unit that executes an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Branches, waits and everything else that is scalar but not memory.
    Salu,
    Smem,
    Valu,
    Transcendental,
    /// MFMA, SMFMAC, WMMA and SWMMAC.
    Matrix,
    Ds,
    /// Buffer, global and scratch instructions.
    Vmem,
    Flat,
}

impl Class {
    /// Every `v_` instruction.
    pub fn is_vector_alu(self) -> bool {
        matches!(self, Self::Valu | Self::Transcendental | Self::Matrix)
    }

    pub fn is_vector_memory(self) -> bool {
        matches!(self, Self::Ds | Self::Vmem | Self::Flat)
    }
}

/// Displacements are in bytes, from the start of the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Branch {
        displacement: i32,
    },
    ConditionalBranch {
        condition: Condition,
        displacement: i32,
    },
    /// `s_call_b64`.
    Call {
        link: Operand,
        displacement: i32,
    },
    /// `s_swappc_b64`.
    IndirectCall {
        link: Operand,
        target: Operand,
    },
    /// `s_setpc_b64`: a return, a long branch or a tail call.
    IndirectJump {
        target: Operand,
    },
    End,
    Trap {
        id: u8,
    },
    Barrier,
    /// The id of the workgroup's barrier is -1.
    BarrierSignal {
        id: Operand,
    },
    BarrierWait {
        id: i32,
    },
    /// `s_rfe_b64`, fork and join: jumps that no compute kernel makes.
    Unstructured,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    SccZero,
    SccOne,
    VccZero,
    VccNonZero,
    ExecZero,
    ExecNonZero,
    /// Taken only under a debugger.
    Debug,
}

/// Register ranges, which may repeat or overlap.
#[derive(Clone, Copy, Debug)]
pub struct RegList {
    regs: [Reg; 12],
    len: u8,
}

impl Deref for RegList {
    type Target = [Reg];

    fn deref(&self) -> &[Reg] {
        &self.regs[..usize::from(self.len)]
    }
}

impl IntoIterator for RegList {
    type Item = Reg;
    type IntoIter = std::iter::Take<std::array::IntoIter<Reg, 12>>;

    fn into_iter(self) -> Self::IntoIter {
        self.regs.into_iter().take(usize::from(self.len))
    }
}

impl RegList {
    pub fn overlaps(&self, reg: Reg) -> bool {
        self.iter().any(|own| own.overlaps(reg))
    }
}
