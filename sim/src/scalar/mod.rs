//! Scalar instructions that neither reach memory nor jump.

mod control;
mod float;
mod integer;
mod operands;

use consan_isa::Inst;
use operands::Operands;
pub use operands::Source;

use crate::handler::{Handler, Unsupported};

/// `None` if the instruction has no effect here.
pub fn compile(inst: &Inst, address: u64) -> Result<Option<Handler>, Unsupported> {
    if control::has_no_effect(inst) {
        return Ok(None);
    }
    let operands = Operands::of(inst);
    let handler = integer::compile(inst, operands)
        .or_else(|| float::compile(operands, inst.target))
        .or_else(|| control::compile(inst, operands, address));
    handler.map(Some).ok_or(Unsupported)
}
