//! A file to inspect, mapped so that its size costs no memory.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use consan_instrument::object::{self, Image, KpackReference, ObjectError};
use consan_trace::{OpenError, Trace};
use memmap2::{Mmap, UncheckedAdvice};

use crate::error::Error;

pub struct Input {
    pub path: PathBuf,
    content: Content,
    /// For a kpack archive that was found through a library: the library, and what it says.
    referrer: Option<(PathBuf, KpackReference)>,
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
            Ok(Self { path: path.to_owned(), content, referrer: None })
        };
        open().map_err(Error::file("read", path))
    }

    /// The file itself, or the archives that hold its GPU code.
    pub fn into_code(self) -> Result<Vec<Self>, Error> {
        let reference = object::kpack_reference(self.bytes()).map_err(|error| Error::content(&self.path, error))?;
        let Some(reference) = reference else { return Ok(vec![self]) };
        let folder = self.path.canonicalize().map_err(Error::file("read", &self.path))?.with_file_name("");
        let mut paths = BTreeSet::new();
        for path in reference.paths.iter().map(|path| folder.join(path)) {
            let pattern = glob::Pattern::escape(&path.to_string_lossy()).replace(KpackReference::ANY_TARGET, "?*");
            paths.extend(glob::glob(&pattern).into_iter().flatten().flatten().flat_map(|path| path.canonicalize()));
        }
        if paths.is_empty() {
            let wanted = reference.paths.join(" or ");
            return Err(Error::content(
                &self.path,
                format!("its GPU code is in kpack archives, and none is at {wanted}"),
            ));
        }
        let referrer = Some((self.path, reference));
        paths.iter().map(|path| Ok(Self { referrer: referrer.clone(), ..Self::open(path)? })).collect()
    }

    pub fn images(&self) -> Result<Vec<Image<'_>>, ObjectError> {
        match &self.referrer {
            Some((_, reference)) => reference.images(self.bytes()),
            None => object::images(self.bytes()),
        }
    }

    /// The file that the user named.
    pub fn named_path(&self) -> &Path {
        self.referrer.as_ref().map_or(&self.path, |(library, _)| library)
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
