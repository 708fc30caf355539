//! A file to inspect, mapped so that its size costs no memory.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use consan_trace::{OpenError, Trace};
use memmap2::{Mmap, UncheckedAdvice};

use crate::error::Error;

pub struct Input {
    pub path: PathBuf,
    content: Content,
}

enum Content {
    Mapped(Mmap),
    Piped(Vec<u8>),
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            let mut file = File::open(path)?;
            let metadata = file.metadata()?;
            let content = if metadata.is_file() {
                // SAFETY: as for any mapped file, nothing may change it while it is read.
                Content::Mapped(unsafe { Mmap::map(&file) }?)
            } else if metadata.file_type().is_fifo() {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes)?;
                Content::Piped(bytes)
            } else {
                return Err(io::Error::other(if metadata.is_dir() { "it is a folder" } else { "it is not a file" }));
            };
            Ok(Self { path: path.to_owned(), content })
        };
        open().map_err(Error::file("read", path))
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.content {
            Content::Mapped(map) => map,
            Content::Piped(bytes) => bytes,
        }
    }

    pub fn trace(&self) -> Result<Trace, OpenError> {
        match &self.content {
            Content::Mapped(_) => Trace::open(&self.path),
            Content::Piped(bytes) => Trace::from_bytes(bytes.clone()),
        }
    }

    /// Stops the pages read so far from counting against this process.
    pub fn release_pages(&self) {
        if let Content::Mapped(map) = &self.content {
            // SAFETY: the mapping is a read-only view of a file, so a page that is touched again has the same bytes.
            let _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}
