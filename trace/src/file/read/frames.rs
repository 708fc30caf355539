//! Finds the intact frames of a file.

use std::ops::Range;

use crate::file::damage::{Damage, DamageKind};
use crate::file::frame::{FILE_HEADER_BYTES, HEADER_BYTES, Header, SYNC};
use crate::file::source::Source;

/// Frames can be torn and overlap, so a byte may be checksummed again. Past this many times over, reading stops.
const MAX_FAILED_PASSES: usize = 4;

pub struct Frame {
    pub offset: usize,
    pub header: Header,
    pub payload: Range<usize>,
}

pub struct Frames {
    position: usize,
    /// The bytes that were checksummed in vain.
    wasted_bytes: usize,
}

impl Frames {
    pub fn new() -> Self {
        Self { position: FILE_HEADER_BYTES, wasted_bytes: 0 }
    }

    /// The next frame, or the damage that lies before it.
    pub fn next(&mut self, source: &Source) -> Option<Result<Frame, Damage>> {
        let (bytes, start) = (source.all(), self.position);
        if start >= bytes.len() {
            return None;
        }
        if let Some(frame) = self.frame_at(source, start) {
            self.position = frame.payload.end;
            return Some(Ok(frame));
        }
        let mut candidates = (start + 1..bytes.len()).filter(|&offset| bytes[offset..].starts_with(&SYNC));
        self.position = candidates.find(|&offset| self.frame_at(source, offset).is_some()).unwrap_or(bytes.len());
        Some(Err(Damage { offset: start as u64, kind: DamageKind::Corrupt }))
    }

    fn frame_at(&mut self, source: &Source, offset: usize) -> Option<Frame> {
        if self.wasted_bytes / MAX_FAILED_PASSES > source.all().len() {
            return None;
        }
        let header = Header::parse(source.read(offset..offset + HEADER_BYTES)?)?;
        let payload = offset + HEADER_BYTES..offset + HEADER_BYTES + header.payload_bytes;
        if crc32fast::hash(source.read(payload.clone())?) != header.payload_checksum {
            self.wasted_bytes += payload.len();
            return None;
        }
        Some(Frame { offset, header, payload })
    }
}
