//! Finds the intact frames of a file or a socket.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{iter, thread};

use crate::file::damage::{Damage, DamageKind};
use crate::file::frame::{FILE_HEADER_BYTES, HEADER_BYTES, Header, SYNC};
use crate::file::source::{Residence, Source};

/// Frames can be torn and overlap, so a byte may be checksummed again. Past this many times over, reading stops.
const MAX_FAILED_PASSES: usize = 4;
/// A thread checksums about this much at a time.
const STRETCH_BYTES: usize = 2 << 20;

/// A process's id, and a number in it.
pub type Key = (u64, u64);

/// It keeps its bytes.
#[derive(Clone)]
pub struct Frame {
    pub(crate) source: Arc<Source>,
    pub(crate) offset: usize,
    pub(crate) header: Header,
}

impl Frame {
    /// Only its header is checked.
    pub(crate) fn at(source: &Arc<Source>, offset: usize) -> Option<Self> {
        let frame = Self { source: source.clone(), offset, header: Header::parse(source.all().get(offset..)?)? };
        source.read(offset..frame.payload().end).and(Some(frame))
    }

    /// The next from a recorder, or `None` if that has gone, perhaps in the middle of a frame.
    pub fn read(from: &mut impl Read, residence: &Residence) -> io::Result<Option<Self>> {
        let mut bytes = Vec::new();
        if from.take(HEADER_BYTES as u64).read_to_end(&mut bytes)? < HEADER_BYTES {
            return Ok(None);
        }
        let header = Header::parse(&bytes).ok_or_else(|| io::Error::other("something else was written among them"))?;
        bytes.reserve_exact(header.payload_bytes);
        let is_whole = from.take(header.payload_bytes as u64).read_to_end(&mut bytes)? == header.payload_bytes;
        Ok(is_whole.then(|| Self { source: Arc::new(Source::resident(bytes, residence)), offset: 0, header }))
    }

    /// The random id of the process that wrote it.
    pub fn process(&self) -> u64 {
        self.header.process
    }

    pub fn bytes(&self) -> &[u8] {
        self.source.read(self.offset..self.payload().end).unwrap_or_default()
    }

    pub(crate) fn key(&self) -> Key {
        (self.header.process, self.header.subject)
    }

    pub(crate) fn payload(&self) -> Range<usize> {
        self.offset + HEADER_BYTES..self.offset + HEADER_BYTES + self.header.payload_bytes
    }

    fn is_intact(&self) -> bool {
        crc32fast::hash(&self.bytes()[HEADER_BYTES..]) == self.header.payload_checksum
    }
}

pub struct Frames {
    source: Arc<Source>,
    position: usize,
    /// The frames that follow each other from the file's header to here are known to be intact.
    intact_end: usize,
    /// The bytes that were checksummed in vain.
    wasted_bytes: usize,
}

impl Frames {
    pub fn new(source: Arc<Source>, intact_end: usize) -> Self {
        Self { source, position: FILE_HEADER_BYTES, intact_end, wasted_bytes: 0 }
    }

    fn frame_at(&mut self, offset: usize) -> Option<Frame> {
        if self.wasted_bytes / MAX_FAILED_PASSES > self.source.all().len() {
            return None;
        }
        let frame = Frame::at(&self.source, offset)?;
        if offset >= self.intact_end && !frame.is_intact() {
            self.wasted_bytes += frame.header.payload_bytes;
            return None;
        }
        Some(frame)
    }
}

impl Iterator for Frames {
    /// A frame, or the damage that lies before the next.
    type Item = Result<Frame, Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        let start = self.position;
        if start >= self.source.all().len() {
            return None;
        }
        if let Some(frame) = self.frame_at(start) {
            self.position = frame.payload().end;
            return Some(Ok(frame));
        }
        let source = self.source.clone();
        let bytes = source.all();
        let mut candidates = (start + 1..bytes.len()).filter(|&offset| bytes[offset..].starts_with(&SYNC));
        self.position = candidates.find(|&offset| self.frame_at(offset).is_some()).unwrap_or(bytes.len());
        Some(Err(Damage { offset: start as u64, kind: DamageKind::Corrupt }))
    }
}

/// Checksums frames on this many threads, and returns the offset of the first that is not intact, or of the file's end.
pub fn intact_end(source: &Arc<Source>, threads: usize) -> usize {
    let from = |offset| iter::successors(Frame::at(source, offset), |frame| Frame::at(source, frame.payload().end));
    let (mut starts, mut end) = (vec![FILE_HEADER_BYTES], FILE_HEADER_BYTES);
    for frame in from(FILE_HEADER_BYTES) {
        if starts.last().is_some_and(|start| end - start >= STRETCH_BYTES) {
            starts.push(end);
        }
        end = frame.payload().end;
    }
    starts.push(end);
    let (next, intact_end) = (AtomicUsize::new(0), AtomicUsize::new(end));
    let work = || {
        while let Some(&[start, end, ..]) = starts.get(next.fetch_add(1, Relaxed)..) {
            let flawed = from(start).take_while(|frame| frame.offset < end).find(|frame| !frame.is_intact());
            intact_end.fetch_min(flawed.map_or(usize::MAX, |frame| frame.offset), Relaxed);
        }
    };
    thread::scope(|scope| {
        // A thread that cannot start leaves more to the others.
        (1..threads.min(starts.len() - 1)).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
    intact_end.into_inner()
}
