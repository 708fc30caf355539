//! Vector ALU instructions: all those whose names start with `v_`.
//!
//! Most are lowered once to a [`program`] of whole-wave steps. Fetching sources, modifiers and the masked write are
//! shared steps, so an operation itself is only a function of one lane, in [`ops`].

mod builder;
mod cross_lane;
mod dpp;
pub mod float;
mod kernel;
mod lanewise;
mod matrix;
mod mode;
mod ops;
mod program;
mod result;
mod rows;
mod scaled;
mod source;
#[cfg(test)]
mod special_values;
#[cfg(test)]
mod tests;
mod value;

use consan_isa::{Inst, Op};

use self::builder::Builder;
use self::kernel::Host;
pub use self::mode::{Mode, reset_host_float_mode};
pub use self::value::Element;
use crate::handler::{Handler, Setup, Unsupported};

pub fn compile(inst: &Inst, setup: &Setup) -> Result<Handler, Unsupported> {
    compile_for(Host::detect(), inst, setup)
}

fn compile_for(host: Host, inst: &Inst, setup: &Setup) -> Result<Handler, Unsupported> {
    if let Some(handler) = cross_lane::compile(inst, setup)? {
        return Ok(handler);
    }
    if let Some(plain) = lanewise::plain_move(inst, setup) {
        return Ok(plain.into_handler(host, setup.lanes));
    }
    let mut builder = Builder::new(setup, host);
    let family = inst.op.name().trim_start_matches("v_").split_once('_');
    match (inst.halves(), inst.op, family) {
        (Some(halves), ..) => halves.iter().try_for_each(|half| lanewise::lower(&mut builder, half)),
        (_, Op::VPkMovB32, _) => lanewise::lower_packed_move(&mut builder, inst),
        (_, Op::VSwapB32 | Op::VSwapB16, _) => lanewise::lower_swap(&mut builder, inst),
        (.., Some((family @ ("mfma" | "smfmac" | "wmma" | "swmmac"), rest))) => {
            matrix::lower(&mut builder, inst, family, rest)
        }
        (.., Some(("cvt", rest))) if rest.starts_with("scalef32_") => scaled::lower(&mut builder, inst, rest),
        _ => lanewise::lower(&mut builder, inst),
    }?;
    Ok(builder.finish(inst, compile))
}
