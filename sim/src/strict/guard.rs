//! What strict mode does around each instruction.

use consan_isa::{Inst, Op, Target, WaveSize};

use super::host_memory;
use crate::handler::{Flow, Handler, Setup};
use crate::registers::register_name;
use crate::stop::Stop;
use crate::wave::{Conflict, Usage};

/// Adds strict mode's bookkeeping to an instruction's handler.
pub fn guard(inst: &Inst, setup: &Setup, address: u64, handler: Option<Handler>) -> Option<Handler> {
    let facts = inst.target.facts();
    if let Some(wait) = inst.wait() {
        return Some(Box::new(move |wave| {
            wave.scoreboard.wait(wait, facts);
            host_memory::after_wait(wave);
            Flow::Next
        }));
    }
    let usage = Usage::of(inst, setup, address);
    let invalidates = inst.op.name().contains("inv");
    let writes_back = matches!(inst.op, Op::BufferWbl2 | Op::GlobalWb | Op::GlobalWbinv)
        && inst.modifiers.cache.contains(facts.system_release.cache);
    if usage.is_empty() && !invalidates && !writes_back {
        return handler;
    }
    let (target, wave_size) = (inst.target, inst.wave_size);
    Some(Box::new(move |wave| {
        if let Some(conflict) = wave.scoreboard.conflict(&usage) {
            return wave.fail(used_too_early(&conflict, target, wave_size));
        }
        if invalidates {
            wave.host_view.invalidate();
        }
        if writes_back {
            host_memory::write_back(wave);
        }
        let flow = handler.as_ref().map_or(Flow::Next, |handler| handler(wave));
        if flow != Flow::Retry {
            wave.scoreboard.issue(&usage, &wave.registers);
        }
        flow
    }))
}

#[cold]
fn used_too_early(conflict: &Conflict, target: Target, wave_size: WaveSize) -> Stop {
    let wait = conflict.wait.instructions(target, wave_size).unwrap_or_default();
    let wait = Vec::from_iter(wait.iter().map(Inst::to_string)).join("; ");
    Stop::UsedBeforeWait { register: register_name(conflict.register), load: conflict.load, wait }
}
