//! Where scalar operands lie in a wave's scalar file.

use consan_isa::{Operand, Special};

use crate::registers::{APERTURES, DISCARD, EXEC_IS_ZERO, SCC, VCC_IS_ZERO, ZERO};

/// `None` for constants and vector registers.
pub fn scalar_source(operand: &Operand) -> Option<u8> {
    match operand {
        Operand::Reg(reg) if reg.is_scalar() => Some(reg.index as u8),
        Operand::Null | Operand::Off => Some(ZERO),
        Operand::Special(special) => Some(match special {
            Special::SharedBase => APERTURES,
            Special::SharedLimit => APERTURES + 2,
            Special::PrivateBase => APERTURES + 4,
            Special::PrivateLimit => APERTURES + 6,
            Special::PopsExitingWaveId => ZERO,
            Special::VccZero => VCC_IS_ZERO,
            Special::ExecZero => EXEC_IS_ZERO,
            Special::Scc => SCC,
        }),
        _ => None,
    }
}

pub fn scalar_destination(operand: &Operand) -> Option<u8> {
    match operand {
        Operand::Reg(reg) if reg.is_scalar() => Some(reg.index as u8),
        Operand::Null => Some(DISCARD),
        _ => None,
    }
}
