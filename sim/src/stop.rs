//! The reasons for which the software GPU stops a dispatch.

use consan_isa::{DecodeError, DescriptorError};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Stop {
    #[error("the software GPU lacks this instruction")]
    Unsupported,
    #[error("{0}")]
    Undecodable(DecodeError),
    #[error("the software GPU lacks {0}")]
    UnsupportedPacket(String),
    #[error("address {0:#x} is outside every allocation")]
    BadAddress(u64),
    #[error("the atomic's address {0:#x} is misaligned")]
    MisalignedAtomic(u64),
    #[error("{register} is beyond the {allocated} {file} that the kernel's descriptor allocates")]
    BeyondAllocation { register: String, allocated: u16, file: &'static str },
    #[error("scratch offset {offset} is beyond the {bytes} bytes that the dispatch gives each thread")]
    BeyondScratch { offset: u32, bytes: usize },
    #[error("{register} is used before the wait for its load, which needs `{wait}`")]
    UsedBeforeWait { register: String, load: u64, wait: String },
    #[error("{0}")]
    BadDescriptor(DescriptorError),
    #[error("a workgroup of {threads} threads with {vgprs} VGPRs and {lds_bytes} bytes of LDS does not fit")]
    DoesNotFit { threads: u64, vgprs: u16, lds_bytes: u32 },
    #[error("the dispatch asks for {0} bytes of scratch for each thread, which is more than the hardware can give")]
    TooMuchScratch(u32),
    #[error("the wave trapped")]
    Trap,
    #[error("deadlock: every wave waits, and none can change what the others wait for")]
    Deadlock,
    #[error("deadlock: every resident wave waits, and {0} more workgroups cannot start until some end")]
    Starvation(u64),
}

impl Stop {
    /// Whether the software GPU is to blame, and not the program.
    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::Unsupported | Self::Undecodable(_) | Self::UnsupportedPacket(_))
    }
}

/// A stop, with words for where it happened.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {stop}{sequel}")]
pub struct Failure {
    pub stop: Stop,
    pub place: String,
    /// More that is known of it, with its own punctuation.
    pub sequel: String,
}

impl Failure {
    pub fn new(stop: Stop, place: String) -> Self {
        Self { stop, place, sequel: String::new() }
    }
}
