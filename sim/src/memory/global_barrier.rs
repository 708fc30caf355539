//! The instructions of the global wave sync unit, with which gfx90a synchronises a cooperative grid.

use consan_isa::{Inst, Op};

use crate::device::GlobalBarrier;
use crate::handler::{Flow, Handler, Setup, Unsupported};
use crate::registers::{EXEC, M0};
use crate::sync::Unpoisoned;

/// The operand is the number of waves less one: for the first round if it initialises, and otherwise for the next.
pub(super) fn compile(inst: &Inst, setup: &Setup) -> Result<Handler, Unsupported> {
    let row = inst.sources().first().and_then(|operand| setup.row(operand)).ok_or(Unsupported)?;
    let (initialises, offset, lanes) = (inst.op == Op::DsGwsInit, inst.modifiers.offset as usize, setup.lanes);
    Ok(Box::new(move |wave| {
        let registers = &wave.registers;
        let count = registers.row(row)[registers.mask(EXEC, lanes).trailing_zeros() as usize % 64];
        let barriers = &wave.device.global_barriers;
        let resource = ((registers.scalar(M0) >> 16) as usize + offset) % barriers.len();
        let mut barrier = barriers[resource].lock().unpoisoned();
        match wave.global_barrier {
            Some(generation) if generation == barrier.generation => return Flow::Retry,
            Some(_) => wave.global_barrier = None,
            None if initialises || barrier.awaited == 0 => {
                *barrier = GlobalBarrier { awaited: count, generation: barrier.generation + 1 };
            }
            None => {
                barrier.awaited -= 1;
                wave.global_barrier = Some(barrier.generation);
                return Flow::Retry;
            }
        }
        Flow::Next
    }))
}
