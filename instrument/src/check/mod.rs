//! The checker: reads a finished clone and confirms that it behaves as its original does.
//!
//! It shares no analysis with the rewriter. From it, it takes only the bytes and a map of where each instruction is
//! said to come from, and a wrong map makes the check fail like wrong code. `docs/checker.md` lists what is and is
//! not proved.

mod allocation;
mod code;
mod entry;
mod gaps;
mod hazards;
mod liveness;
mod machine;
mod program;
#[cfg(test)]
mod tests;

use consan_isa::{DecodeError, Descriptor, Reg};

use crate::Origin;
use crate::object::CodeObject;
use code::Code;

/// The kernel that was cloned.
pub struct Original<'a> {
    pub object: &'a CodeObject<'a>,
    pub descriptor: Descriptor,
    /// The ELF address that the descriptor points to.
    pub entry: u64,
    pub load_base: u64,
    /// The private memory that the program may use, a dynamic stack included.
    pub private_bytes: u32,
}

/// The clone, as it will be loaded.
#[derive(Clone)]
pub struct Candidate<'a> {
    pub descriptor: Descriptor,
    pub code: &'a [u8],
    pub origins: &'a [(u32, Origin)],
}

/// A clone's first fault.
#[derive(Clone, Debug, thiserror::Error)]
#[error("at offset {offset:#x} of the clone, `{instruction}`: {kind}")]
pub struct Fault {
    pub offset: u32,
    pub instruction: String,
    pub kind: FaultKind,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    #[error(transparent)]
    Decode(DecodeError),
    #[error("the map does not list the clone's instructions")]
    Map,
    #[error("it does not do what the original's instruction at {0:#x} does")]
    Changed(u64),
    #[error("control goes where it does not go in the original")]
    Flow,
    #[error("a probe may not use this instruction")]
    Forbidden,
    #[error("the descriptor's {0} does not suit the code")]
    Descriptor(&'static str),
    #[error("{0} is beyond the clone's allocation")]
    Unallocated(Reg),
    #[error("the probe before it does not restore {0}")]
    NotRestored(Reg),
    #[error("the probe before it does not restore a hardware register")]
    ModeNotRestored,
    #[error("the entry does not give {0} its initial value")]
    WrongInput(Reg),
    #[error("a load into {0} may be in flight")]
    InFlight(Reg),
    #[error("a probe writes memory that may be the program's")]
    StrayStore,
    #[error("it comes too soon after the instruction at offset {0:#x}")]
    TooSoon(u32),
    #[error("it reads {0} before the write to it has been waited for")]
    Unsettled(Reg),
}

pub fn check(original: &Original, candidate: &Candidate) -> Result<(), Fault> {
    let code = Code::read(candidate)?;
    program::check_instructions(original, &code)?;
    let usage = allocation::check(original, &code)?;
    gaps::check(original, &code, &usage)?;
    hazards::check(&code)
}
