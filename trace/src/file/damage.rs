//! The ways in which a file can differ from what was written.

use crate::model::validate::Invalid;

/// A reason why the file is not what its writers left. Whatever else was read from it is still true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind} at byte {offset}")]
pub struct Damage {
    pub offset: u64,
    pub kind: DamageKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DamageKind {
    #[error("the trace is damaged")]
    Corrupt,
    #[error("the trace is cut, or its run never finished,")]
    Unfinished,
    #[error("frames were added or lost before the trace's finish mark")]
    Moved,
    #[error("the trace goes on after its finish mark")]
    Continued,
    #[error("the trace lacks the beginning of a frame's process, kernel or dispatch")]
    Orphaned,
    #[error("the trace has a malformed frame")]
    Malformed,
    #[error("the trace has an impossible frame ({0})")]
    Invalid(Invalid),
}
