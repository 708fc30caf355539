//! The checker: reads a finished clone and confirms that it behaves as its original does.
//!
//! It shares no analysis with the rewriter. From it, it takes only the bytes and a map of where each instruction is
//! said to come from, and a wrong map makes the check fail like wrong code. `docs/checker.md` lists what is and is
//! not proved.

mod added_code;
mod allocation;
mod code;
mod entry;
mod fault;
mod hazards;
mod inputs;
mod liveness;
mod program;
mod symbolic;
#[cfg(test)]
mod tests;
mod vector_liveness;

use code::Code;
pub use fault::{Fault, FaultKind};
pub use inputs::{Candidate, Original};

pub fn check(original: &Original, candidate: &Candidate) -> Result<(), Fault> {
    let code = Code::read(candidate)?;
    program::check_instructions(original, &code)?;
    let usage = allocation::check(original, &code)?;
    added_code::check(original, &code, &usage)?;
    hazards::check(&code)
}
