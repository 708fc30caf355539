//! A whole file: opens it, and checks that this release can read it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::dispatch::Dispatch;
use super::entries::{Entries, Entry};
use super::frames::{Frames, intact_end};
use crate::file::damage::Damage;
use crate::file::frame::{self, FILE_HEADER_BYTES, Kind, MAGIC, MAX_SECTION_BYTES};
use crate::file::source::Source;
use crate::file::stored::{VERSION, Version, v2};
use crate::model::bytes::take_u32;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("not a consan trace")]
    NotATrace,
    #[error("the trace has format version {0}, which is newer than this consan's ({VERSION}); upgrade consan")]
    NewerVersion(u32),
    #[error("the trace needs `{0}`, which this consan does not know; upgrade consan")]
    UnknownFeature(String),
    #[error("the trace's header is cut or damaged")]
    DamagedHeader,
}

/// Clones share the file.
#[derive(Clone)]
pub struct Trace {
    source: Arc<Source>,
    version: Version,
    intact_end: Arc<OnceLock<usize>>,
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let mut file = File::open(path)?;
        let mut bytes = Vec::new();
        (&file).take(FILE_HEADER_BYTES as u64).read_to_end(&mut bytes)?;
        check_header(&bytes)?;
        if file.metadata()?.is_file() {
            return Self::new(Source::map(&file)?);
        }
        // A pipe cannot be mapped.
        file.read_to_end(&mut bytes)?;
        Self::from_bytes(bytes)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, OpenError> {
        Self::new(Source::owned(bytes))
    }

    fn new(source: Source) -> Result<Self, OpenError> {
        let (version, source) = (check_header(source.all())?, Arc::new(source));
        if version == Version::Two {
            check_features(&source)?;
        }
        Ok(Self { source, version, intact_end: Arc::default() })
    }

    /// Whether a file that starts with these bytes claims to be a trace.
    pub fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(&MAGIC)
    }

    pub fn file_bytes(&self) -> u64 {
        self.source.all().len() as u64
    }

    /// The file is checksummed only once: here, or else on one thread, when it is first read.
    pub fn checksum(&self, threads: usize) {
        self.intact_end.get_or_init(|| intact_end(&self.source, threads));
    }

    /// Everything in the file, in the same order each time. Each call reads it afresh.
    pub fn entries(&self) -> Entries {
        let intact_end = *self.intact_end.get_or_init(|| intact_end(&self.source, 1));
        Entries::new(self.source.clone(), intact_end, self.version)
    }

    /// The dispatches among [`Self::entries`].
    pub fn dispatches(&self) -> impl Iterator<Item = Arc<Dispatch>> + Send + use<> {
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

fn check_header(bytes: &[u8]) -> Result<Version, OpenError> {
    let mut rest = bytes.strip_prefix(&MAGIC).ok_or(OpenError::NotATrace)?;
    match take_u32(&mut rest).ok_or(OpenError::DamagedHeader)? {
        number if number > VERSION => Err(OpenError::NewerVersion(number)),
        number => Version::numbered(number)
            .filter(|_| bytes.starts_with(&frame::file_header(number)))
            .ok_or(OpenError::DamagedHeader),
    }
}

/// The first frame lists what a reader must know, lest it skip something that changes the verdict.
fn check_features(source: &Arc<Source>) -> Result<(), OpenError> {
    let features = || {
        let first =
            Frames::new(source.clone(), 0).next()?.ok().filter(|frame| frame.header.kind == Some(Kind::Features))?;
        v2::decode::<Vec<String>>(&frame::only_section(&source.all()[first.payload()], MAX_SECTION_BYTES)?)
    };
    let mut needed = features().ok_or(OpenError::DamagedHeader)?.into_iter();
    needed.find(|name| !v2::FEATURES.contains(&name.as_str())).map(OpenError::UnknownFeature).map_or(Ok(()), Err)
}
