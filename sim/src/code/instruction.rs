//! From one instruction to its handler.

use consan_isa::{Class, Descriptor, File, Inst, Operand, Special};

use crate::handler::{Handler, Setup, Unsupported};
use crate::registers::{EXEC, EXEC_IS_ZERO, VCC, VCC_IS_ZERO, register_name};
use crate::stop::Stop;
use crate::{memory, scalar, valu};

pub fn check_registers(inst: &Inst, descriptor: &Descriptor) -> Result<(), Stop> {
    for reg in inst.operands().iter().filter_map(|operand| operand.reg()) {
        let (allocated, file) = match reg.file {
            File::Scalar if reg.index >= inst.target.facts().sgprs => continue,
            File::Scalar => (descriptor.sgpr_limit(), "SGPRs"),
            File::Vector => (descriptor.vgprs, "VGPRs"),
            File::Accumulator => {
                (descriptor.vgprs.saturating_sub(descriptor.accum_offset.unwrap_or(u16::MAX)), "AGPRs")
            }
        };
        if reg.indices().end > allocated.into() {
            let register = register_name(reg.word(reg.count - 1));
            return Err(Stop::BeyondAllocation { register, allocated, file });
        }
    }
    Ok(())
}

/// `None` if the instruction has no effect here.
pub fn compile(inst: &Inst, setup: &Setup, address: u64) -> Result<Option<Handler>, Stop> {
    let handler = match inst.class() {
        Class::Salu => scalar::compile(inst, address),
        Class::Valu | Class::Transcendental | Class::Matrix => valu::compile(inst, setup).map(Some),
        Class::Smem | Class::Ds | Class::Vmem | Class::Flat => memory::compile(inst, setup, address),
    };
    let handler = handler.map_err(|Unsupported| Stop::Unsupported)?;
    let tests_mask = |operand: &Operand| matches!(operand, Operand::Special(Special::VccZero | Special::ExecZero));
    Ok(match handler {
        Some(handler) if inst.sources().iter().any(tests_mask) => Some(after_testing_masks(handler, setup.lanes)),
        handler => handler,
    })
}

fn after_testing_masks(handler: Handler, lanes: usize) -> Handler {
    Box::new(move |wave| {
        for (mask, is_zero) in [(VCC, VCC_IS_ZERO), (EXEC, EXEC_IS_ZERO)] {
            wave.registers.set_pair(is_zero, (wave.registers.mask(mask, lanes) == 0).into());
        }
        handler(wave)
    })
}
