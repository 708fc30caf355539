//! A trace's bytes, mapped or in memory.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::{Mmap, UncheckedAdvice};

use super::damage::Damage;

/// After reading this much, mapped pages are given back, so that a long trace does not count as resident memory.
const RESIDENT_BYTES: usize = 2 << 20;

enum Bytes {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

pub struct Source {
    bytes: Bytes,
    bytes_read: AtomicUsize,
    /// The first that was found inside a block.
    damage: OnceLock<Damage>,
}

impl Source {
    pub fn map(file: &File) -> io::Result<Self> {
        // SAFETY: a trace is only ever appended to, so the mapped bytes do not change.
        Ok(Self::new(Bytes::Mapped(unsafe { Mmap::map(file) }?)))
    }

    pub fn owned(bytes: Vec<u8>) -> Self {
        Self::new(Bytes::Owned(bytes))
    }

    fn new(bytes: Bytes) -> Self {
        Self { bytes, bytes_read: AtomicUsize::new(0), damage: OnceLock::new() }
    }

    pub fn all(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Mapped(map) => map,
            Bytes::Owned(bytes) => bytes,
        }
    }

    pub fn read(&self, range: Range<usize>) -> Option<&[u8]> {
        let bytes = self.all().get(range)?;
        if let Bytes::Mapped(map) = &self.bytes
            && self.bytes_read.fetch_add(bytes.len(), Relaxed) >= RESIDENT_BYTES
        {
            self.bytes_read.store(0, Relaxed);
            // SAFETY: the mapping is shared and read-only, so a page that is touched again comes back the same.
            let _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
        Some(bytes)
    }

    pub fn report(&self, damage: Damage) {
        self.damage.get_or_init(|| damage);
    }

    pub fn damage(&self) -> Option<Damage> {
        self.damage.get().copied()
    }
}
