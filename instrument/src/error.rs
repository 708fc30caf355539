//! Why a kernel cannot be cloned.

use consan_isa::{DecodeError, DescriptorError, EncodeError};
use consan_trace::table::Coverage;

use crate::Fault;
use crate::object::ObjectError;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{obstacle}")]
pub struct RewriteError {
    pub obstacle: Obstacle,
    sites: Option<u32>,
}

impl RewriteError {
    pub(crate) fn new(obstacle: Obstacle, sites: Option<u32>) -> Self {
        Self { obstacle, sites }
    }

    /// Code that could not be read counts as one site, so that coverage never looks complete.
    pub fn coverage(&self) -> Coverage {
        Coverage { sites: self.sites.unwrap_or(1), instrumented: 0 }
    }
}

/// Addresses are the original's ELF addresses.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Obstacle {
    #[error(transparent)]
    Object(#[from] ObjectError),
    #[error(transparent)]
    Descriptor(#[from] DescriptorError),
    #[error("at {address:#x}: {source}")]
    Decode { address: u64, source: DecodeError },
    #[error("control flow reaches {0:#x}, which is not the start of an instruction")]
    NotCode(u64),
    #[error("at {address:#x}: {what} is not supported")]
    Unsupported { address: u64, what: &'static str },
    #[error("the kernel's private size, {0} bytes, leaves no room for the probes")]
    PrivateSize(u32),
    #[error("the clone has too many long branches")]
    TooManyLongBranches,
    #[error("a probe cannot be encoded: {0}")]
    Encode(#[from] EncodeError),
    #[error("the checker refused the clone: {0}")]
    Check(#[from] Fault),
}
