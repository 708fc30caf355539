//! The barriers of the global wave sync unit, with which gfx90a synchronises a cooperative grid.

use std::sync::Mutex;

use consan_isa::{Inst, Op};

use crate::handler::{Flow, Handler, Setup, Unsupported};
use crate::registers::{EXEC, M0};
use crate::sync::Unpoisoned;

const RESOURCES: usize = 64;

#[derive(Default)]
struct Barrier {
    /// How many more waves must arrive before the last one.
    awaited: u32,
    generation: u64,
}

pub struct GlobalBarriers([Mutex<Barrier>; RESOURCES]);

impl Default for GlobalBarriers {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }
}

/// The operand is the number of waves less one: for the first round if it initialises, and otherwise for the next.
pub(super) fn compile(inst: &Inst, setup: &Setup) -> Result<Handler, Unsupported> {
    let row = inst.sources().first().and_then(|operand| setup.row(operand)).ok_or(Unsupported)?;
    let (initialises, offset, lanes) = (inst.op == Op::DsGwsInit, inst.modifiers.offset as usize, setup.lanes);
    Ok(Box::new(move |wave| {
        let registers = &wave.registers;
        let count = registers.row(row)[registers.mask(EXEC, lanes).trailing_zeros() as usize % 64];
        let resource = ((registers.scalar(M0) >> 16) as usize + offset) % RESOURCES;
        let mut barrier = wave.device.global_barriers.0[resource].lock().unpoisoned();
        match wave.global_barrier {
            Some(generation) if generation == barrier.generation => return Flow::Retry,
            Some(_) => wave.global_barrier = None,
            None if initialises || barrier.awaited == 0 => {
                *barrier = Barrier { awaited: count, generation: barrier.generation + 1 };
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
