//! What the checker may object to.

use consan_isa::{DecodeError, Reg};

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
    #[error("it may turn on expert scheduling, in which the hardware no longer orders a probe's instructions")]
    ExpertScheduling,
    #[error("it comes too soon after the instruction at offset {0:#x}")]
    TooSoon(u32),
    #[error("it reads {0} before the write to it has been waited for")]
    Unsettled(Reg),
}
