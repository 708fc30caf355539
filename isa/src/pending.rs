//! Signatures whose implementations land with the opcode tables.
#![allow(unused_variables)]

use crate::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Op {
    SNop,
}

impl Op {
    /// The canonical mnemonic, from which the variant is named.
    pub fn name(self) -> &'static str {
        todo!()
    }
    pub fn exists_on(self, target: Target) -> bool {
        todo!()
    }
}

/// Decodes the instruction at the start of `bytes`.
pub fn decode(target: Target, wave_size: WaveSize, bytes: &[u8]) -> Result<Inst, DecodeError> {
    todo!()
}
/// Appends the instruction's bytes. They are certain to decode to the same operation, operands and modifiers.
pub fn encode(inst: &Inst, code: &mut Vec<u8>) -> Result<(), EncodeError> {
    todo!()
}

impl Inst {
    /// Chooses the shortest format that holds the operands, and sets `size`. An atomic given a result returns.
    pub fn new(target: Target, wave_size: WaveSize, op: Op, operands: &[Operand]) -> Result<Self, EncodeError> {
        todo!()
    }
    /// The two halves of a dual-issue pair, as ordinary instructions. Both read before either writes.
    pub fn halves(&self) -> Option<[Self; 2]> {
        todo!()
    }
    pub fn class(&self) -> Class {
        todo!()
    }
    pub fn flow(&self) -> Flow {
        todo!()
    }
    /// Implicit ones too: EXEC, VCC, SCC, M0, accumulators, and any result that is only partly or conditionally
    /// written for a reason other than EXEC (16-bit halves, DPP, `v_writelane_b32`, `s_cmov_b32`).
    pub fn reads(&self) -> RegList {
        todo!()
    }
    pub fn writes(&self) -> RegList {
        todo!()
    }
    /// `*_movrel*` and `s_set_gpr_idx_on`: M0 decides which registers are read or written.
    pub fn indexes_registers(&self) -> bool {
        todo!()
    }
    /// `None` for what touches no memory: permutes, swizzles, `ds_gws_*`, cache control and prefetches too.
    pub fn memory(&self) -> Option<Memory> {
        todo!()
    }
    /// The counters that this instruction increments.
    pub fn counters(&self) -> Counters {
        todo!()
    }
    pub fn wait(&self) -> Option<Wait> {
        todo!()
    }
    pub fn alu_wait(&self) -> Option<AluWait> {
        todo!()
    }
}

impl Wait {
    /// Counters that the target lacks are mapped to those that stand in for them.
    pub fn instructions(self, target: Target, wave_size: WaveSize) -> Result<Vec<Inst>, EncodeError> {
        todo!()
    }
}

impl AluWait {
    pub fn instruction(self, target: Target, wave_size: WaveSize) -> Result<Inst, EncodeError> {
        todo!()
    }
}

impl std::fmt::Display for Inst {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        todo!()
    }
}
