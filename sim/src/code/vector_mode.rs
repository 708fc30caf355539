//! The modes that change what vector instructions mean.

use consan_isa::{Inst, Op, Operand, Reg};

use crate::registers::{INDEXES_VGPRS, M0, Registers, SKIPS_VECTORS};

/// Code is compiled afresh for each value that it meets, which keeps such checks out of all other code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct VectorMode {
    pub skips_vectors: bool,
    /// The low half of M0, while `s_set_gpr_idx_on` is in force.
    pub indexing: Option<u16>,
}

impl VectorMode {
    pub const PLAIN: Self = Self { skips_vectors: false, indexing: None };

    pub fn of(registers: &Registers) -> Self {
        Self {
            skips_vectors: registers.mode & SKIPS_VECTORS != 0,
            indexing: (registers.mode & INDEXES_VGPRS != 0).then(|| registers.scalar(M0) as u16),
        }
    }

    pub fn hash(self) -> usize {
        usize::from(self.skips_vectors) + usize::from(self.indexing.unwrap_or(0))
    }

    pub fn may_change_at(self, inst: &Inst) -> bool {
        matches!(inst.op, Op::SSetvskip | Op::SSetGprIdxOn | Op::SSetGprIdxOff | Op::SSetregB32 | Op::SSetregImm32B32)
            || self.indexing.is_some() && inst.writes().overlaps(Reg::M0)
    }

    /// What the instruction amounts to, or `None` if it is skipped.
    pub fn apply(self, mut inst: Inst) -> Option<Inst> {
        let class = inst.class();
        if self.skips_vectors && (class.is_vector_alu() || class.is_vector_memory()) {
            return None;
        }
        if let Some(m0) = self.indexing.filter(|_| class.is_vector_alu()) {
            // Bits 12 to 14 choose sources, and bit 15 the result.
            let results = inst.results().len();
            for (position, operand) in inst.operands_mut().iter_mut().enumerate() {
                let bit = position.checked_sub(results).map_or(15, |source| 12 + source);
                match operand {
                    Operand::Reg(reg) if !reg.is_scalar() && u32::from(m0) >> bit & 1 != 0 => reg.index += m0 & 0xff,
                    _ => {}
                }
            }
        }
        Some(inst)
    }
}
