//! What an instruction does to registers and to the program counter.

use std::ops::Deref;

use crate::instruction_set::Generation;
use crate::layout::Field;
use crate::op::{Unit, property};
use crate::tables::{flag, style};
use crate::{Cache, Extension, Format, Inst, MemoryKind, Op, Operand, Reg, SdwaUnused, Special};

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

    fn new() -> Self {
        Self { regs: [Reg::SCC; _], len: 0 }
    }

    fn push(&mut self, reg: Reg) {
        self.regs[usize::from(self.len)] = reg;
        self.len += 1;
    }

    fn push_if(&mut self, condition: bool, reg: Reg) {
        if condition {
            self.push(reg);
        }
    }

    fn push_registers(&mut self, operands: &[Operand]) {
        operands.iter().filter_map(|operand| operand.reg()).for_each(|reg| self.push(reg));
    }
}

impl Inst {
    pub fn class(&self) -> Class {
        match (self.op.traits().unit, self.format) {
            (Unit::Scalar, _) => Class::Salu,
            (Unit::Vector, _) => Class::Valu,
            (Unit::Transcendental, _) => Class::Transcendental,
            (Unit::Matrix, _) => Class::Matrix,
            (Unit::Memory, Format::Smem) => Class::Smem,
            (Unit::Memory, Format::Ds) => Class::Ds,
            (Unit::Memory, Format::Flat) => Class::Flat,
            (Unit::Memory, _) => Class::Vmem,
        }
    }

    pub fn is_dot_product(&self) -> bool {
        self.op.has(property::IS_DOT_PRODUCT)
    }

    pub fn flow(&self) -> Flow {
        if !matches!(self.format, Format::Sopp | Format::Sop1 | Format::Sop2 | Format::Sopk) {
            return Flow::Next;
        }
        let [first, second, ..] = self.operands;
        let displacement = || self.immediate().wrapping_mul(4).wrapping_add(4);
        let branch = |condition| Flow::ConditionalBranch { condition, displacement: displacement() };
        match self.op {
            Op::SBranch => Flow::Branch { displacement: displacement() },
            Op::SCbranchScc0 => branch(Condition::SccZero),
            Op::SCbranchScc1 => branch(Condition::SccOne),
            Op::SCbranchVccz => branch(Condition::VccZero),
            Op::SCbranchVccnz => branch(Condition::VccNonZero),
            Op::SCbranchExecz => branch(Condition::ExecZero),
            Op::SCbranchExecnz => branch(Condition::ExecNonZero),
            Op::SCbranchCdbgsys | Op::SCbranchCdbguser | Op::SCbranchCdbgsysOrUser | Op::SCbranchCdbgsysAndUser => {
                branch(Condition::Debug)
            }
            Op::SCallB64 => Flow::Call { link: first, displacement: displacement() },
            Op::SSwappcB64 => Flow::IndirectCall { link: first, target: second },
            Op::SSetpcB64 => Flow::IndirectJump { target: first },
            Op::SEndpgm | Op::SEndpgmSaved | Op::SEndpgmOrderedPsDone => Flow::End,
            Op::STrap => Flow::Trap { id: self.immediate() as u8 },
            Op::SBarrier => Flow::Barrier,
            Op::SBarrierSignal | Op::SBarrierSignalIsfirst => Flow::BarrierSignal { id: first },
            Op::SBarrierWait => Flow::BarrierWait { id: self.immediate() },
            Op::SRfeB64
            | Op::SRfeRestoreB64
            | Op::SCbranchGFork
            | Op::SCbranchIFork
            | Op::SCbranchJoin
            | Op::SSubvectorLoopBegin
            | Op::SSubvectorLoopEnd => Flow::Unstructured,
            _ => Flow::Next,
        }
    }

    /// Implicit ones too: EXEC, VCC, SCC, M0, and each result for which [`Inst::reads_result`] holds.
    pub fn reads(&self) -> RegList {
        let traits = self.op.traits();
        let (vcc, exec) = (Reg::vcc(self.wave_size), Reg::exec(self.wave_size));
        let mut list = RegList::new();
        for operand in self.sources() {
            match *operand {
                Operand::Reg(reg) => list.push(reg),
                Operand::Special(Special::VccZero) => list.push(vcc),
                Operand::Special(Special::ExecZero) => list.push(exec),
                Operand::Special(Special::Scc) => list.push(Reg::SCC),
                _ => {}
            }
        }
        if let Some(second) = self.second {
            for (op, result) in [self.op, second].into_iter().zip(self.operands.chunks(1)) {
                list.push_registers(if op.has(property::READS_RESULT) { result } else { &[] });
            }
        } else if self.reads_result() {
            list.push_registers(&self.results()[..1]);
        }
        let may_reach_scratch = matches!(self.format, Format::Flat | Format::Scratch);
        let is_vector = !matches!(self.class(), Class::Salu | Class::Smem);
        list.push_if(
            if is_vector { !traits.has(property::IGNORES_EXEC) } else { traits.has(property::READS_EXEC) },
            self.implicit_exec(),
        );
        list.push_if(traits.has(property::READS_VCC), vcc);
        list.push_if(traits.has(property::READS_SCC), Reg::SCC);
        list.push_if(traits.has(property::READS_M0) || self.modifiers.lds || self.modifiers.gds, Reg::M0);
        list.push_if(may_reach_scratch && !self.target.facts().has_architected_scratch, Reg::FLAT_SCRATCH);
        list
    }

    /// Whether the first result's old value matters for a reason other than EXEC: it is an accumulator, or it may be
    /// written only in part (a 16-bit half, DPP, `v_writelane_b32`, `s_cmov_b32`).
    pub fn reads_result(&self) -> bool {
        if self.result_count == 0 {
            return false;
        }
        let keeps_some = match self.modifiers.extension {
            Extension::Dpp(dpp) => !(dpp.bound_ctrl && dpp.row_mask == 15 && dpp.bank_mask == 15),
            Extension::Sdwa(sdwa) => sdwa.unused == SdwaUnused::Preserve,
            _ => false,
        };
        let is_vector = self.operands[0].reg().is_some_and(|reg| !reg.is_scalar());
        self.op.has(property::READS_RESULT) || is_vector && (keeps_some || self.writes_half())
    }

    /// Whether it may read lanes of its VGPRs that EXEC leaves out.
    pub fn reads_other_lanes(&self) -> bool {
        let traits = self.op.traits();
        match traits.unit {
            Unit::Scalar => false,
            Unit::Matrix => true,
            Unit::Vector | Unit::Transcendental => {
                traits.has(property::READS_OTHER_LANES)
                    || matches!(self.modifiers.extension, Extension::Dpp(_) | Extension::Dpp8 { .. })
            }
            // Those with no access include the permutations.
            Unit::Memory => {
                traits.access.is_none_or(|access| matches!(access.kind, MemoryKind::TransposingLoad { .. }))
            }
        }
    }

    fn writes_half(&self) -> bool {
        matches!(self.format, Format::Vop1 | Format::Vop2 | Format::Vop3)
            && self.row().map(|row| row.shape()).is_some_and(|shape| {
                shape.has(flag::SEL3) || shape.slot(Field::Dst).is_some_and(|slot| slot.is(style::HALF))
            })
    }

    pub fn writes(&self) -> RegList {
        let traits = self.op.traits();
        let mut list = RegList::new();
        list.push_registers(self.results());
        if traits.has(property::WRITES_SOURCE) {
            list.push_registers(&self.operands[1..2]);
        }
        if let Some(reg) = self.returned_in_data() {
            list.push(reg);
        }
        list.push_if(traits.has(property::WRITES_EXEC), self.implicit_exec());
        list.push_if(traits.has(property::WRITES_SCC), Reg::SCC);
        list.push_if(traits.has(property::WRITES_M0), Reg::M0);
        list
    }

    /// `s_*_saveexec_*` use as much of EXEC as their operands are wide, whatever the wave's size.
    fn implicit_exec(&self) -> Reg {
        match (self.format, self.operands[0]) {
            (Format::Sop1, Operand::Reg(result)) => Reg::EXEC.part(0, result.count),
            _ => Reg::exec(self.wave_size),
        }
    }

    /// Where a buffer or scalar atomic returns the old value.
    pub(crate) fn returned_in_data(&self) -> Option<Reg> {
        if !matches!(self.format, Format::Mubuf | Format::Smem) || !self.modifiers.cache.contains(Cache::RETURN) {
            return None;
        }
        let access = self.op.traits().access.filter(|_| self.op.traits().is_atomic())?;
        Some(self.operands[0].reg()?.part(0, access.bytes / 4))
    }

    /// RDNA's message that gives the wave's VGPRs back, just before it ends.
    pub fn frees_vgprs(&self) -> bool {
        const DEALLOC_VGPRS: i32 = 3;
        self.op == Op::SSendmsg && self.immediate() == DEALLOC_VGPRS && self.target.generation() != Generation::Cdna
    }

    /// A write to the register that turns expert scheduling on and off.
    pub fn sets_scheduling_mode(&self) -> bool {
        const SCHED_MODE: i32 = 26;
        matches!(self.op, Op::SSetregB32 | Op::SSetregImm32B32)
            && self.immediate() & 63 == SCHED_MODE
            && self.target.facts().hazards.expert_scheduling
    }

    /// `*_movrel*`, `v_swaprel_b32` and `s_set_gpr_idx_on`: M0 decides which registers are read or written.
    pub fn indexes_registers(&self) -> bool {
        self.op.has(property::INDEXES_REGISTERS)
    }
}
