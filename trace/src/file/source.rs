//! A trace's bytes, mapped or in memory.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use memmap2::{Mmap, UncheckedAdvice};

use super::damage::Damage;

/// After reading this much, mapped pages are given back, so that a long trace does not count as resident memory.
const RESIDENT_BYTES: usize = 16 << 20;

enum Bytes {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

/// Counts the bytes of received frames that are still in memory.
#[derive(Clone, Default)]
pub struct Residence(Arc<AtomicUsize>);

impl Residence {
    pub(crate) fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }
}

pub struct Source {
    bytes: Bytes,
    residence: Option<Residence>,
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

    pub fn resident(bytes: Vec<u8>, residence: &Residence) -> Self {
        residence.0.fetch_add(bytes.len(), Relaxed);
        let mut source = Self::owned(bytes);
        source.residence = Some(residence.clone());
        source
    }

    fn new(bytes: Bytes) -> Self {
        Self { bytes, residence: None, bytes_read: AtomicUsize::new(0), damage: OnceLock::new() }
    }

    /// What its [`Residence`] counts for it.
    pub fn resident_bytes(&self) -> usize {
        self.residence.as_ref().map_or(0, |_| self.all().len())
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

impl Drop for Source {
    fn drop(&mut self) {
        if let Some(residence) = &self.residence {
            residence.0.fetch_sub(self.all().len(), Relaxed);
        }
    }
}
