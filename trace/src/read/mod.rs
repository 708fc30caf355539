//! Reading a trace: its entries, a dispatch's workgroups, and a wave's records. All three are streams.

mod dispatch;
mod entries;
mod frames;
mod source;
mod wave;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

pub use self::dispatch::{Dispatch, Workgroup, Workgroups};
pub use self::entries::{Entries, Entry};
pub(crate) use self::source::Source;
pub use self::wave::{KeptRecord, Records, Wave};
use crate::frame::{self, FILE_HEADER_BYTES, MAGIC, VERSION};
use crate::validate::Invalid;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("not a consan trace")]
    NotATrace,
    #[error("the trace has format version {0}, which is newer than this consan's ({VERSION}); upgrade consan")]
    NewerVersion(u32),
    #[error("the trace's header is cut or damaged")]
    DamagedHeader,
}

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

/// Clones share the file.
#[derive(Clone)]
pub struct Trace {
    source: Arc<Source>,
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let mut file = File::open(path)?;
        let mut bytes = Vec::new();
        (&file).take(FILE_HEADER_BYTES as u64).read_to_end(&mut bytes)?;
        check_header(&bytes)?;
        if file.metadata()?.is_file() {
            return Ok(Self { source: Arc::new(Source::map(&file)?) });
        }
        // A pipe cannot be mapped.
        file.read_to_end(&mut bytes)?;
        Self::from_bytes(bytes)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, OpenError> {
        check_header(&bytes)?;
        Ok(Self { source: Arc::new(Source::owned(bytes)) })
    }

    /// Whether a file that starts with these bytes claims to be a trace.
    pub fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(&MAGIC)
    }

    pub fn file_bytes(&self) -> u64 {
        self.source.all().len() as u64
    }

    /// Everything in the file, in the same order each time. Each call reads it afresh.
    pub fn entries(&self) -> Entries {
        Entries::new(self.source.clone())
    }

    /// The dispatches among [`Self::entries`].
    pub fn dispatches(&self) -> impl Iterator<Item = Dispatch> + Send + use<> {
        self.entries().filter_map(|entry| match entry {
            Entry::Dispatch(dispatch) => Some(dispatch),
            _ => None,
        })
    }

    /// Damage that only showed when records were read: a block that is malformed though its checksum is right.
    /// Ask after reading.
    pub fn damage_in_records(&self) -> Option<Damage> {
        self.source.damage()
    }
}

fn check_header(bytes: &[u8]) -> Result<(), OpenError> {
    let mut rest = bytes.strip_prefix(&MAGIC).ok_or(OpenError::NotATrace)?;
    match frame::take_u32(&mut rest) {
        Some(version) if version > VERSION => Err(OpenError::NewerVersion(version)),
        _ if bytes.starts_with(&frame::file_header()) => Ok(()),
        _ => Err(OpenError::DamagedHeader),
    }
}
