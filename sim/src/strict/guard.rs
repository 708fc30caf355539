//! What strict mode does around each instruction.

use consan_isa::{Inst, Op};

use super::host_memory;
use crate::handler::{Flow, Handler, Setup};
use crate::registers::register_name;
use crate::stop::Stop;
use crate::wave::Usage;

/// Adds strict mode's bookkeeping to an instruction's handler.
pub fn guard(inst: &Inst, setup: &Setup, handler: Option<Handler>) -> Option<Handler> {
    let facts = inst.target.facts();
    if let Some(wait) = inst.wait() {
        return Some(Box::new(move |wave| {
            wave.scoreboard.wait(wait, facts);
            host_memory::after_wait(wave);
            Flow::Next
        }));
    }
    let usage = Usage::of(inst, setup);
    let invalidates = inst.op.name().contains("inv");
    let writes_back = matches!(inst.op, Op::BufferWbl2 | Op::GlobalWb | Op::GlobalWbinv)
        && inst.modifiers.cache.contains(facts.system_release.cache);
    if usage.is_empty() && !invalidates && !writes_back {
        return handler;
    }
    Some(Box::new(move |wave| {
        if let Some(register) = wave.scoreboard.conflict(&usage) {
            return wave.fail(Stop::UsedBeforeWait(register_name(register)));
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
