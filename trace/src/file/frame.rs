//! The file's outer layers: its header, checksummed frames, and the compressed sections inside them.

use std::borrow::Cow;
use std::cell::RefCell;

use zstd::zstd_safe::{CCtx, DCtx};

use crate::model::bytes::{take, take_u32, take_u64};

pub const MAGIC: [u8; 8] = *b"\x89CONSAN\n";
pub const FILE_HEADER_BYTES: usize = 16;
pub const SYNC: [u8; 4] = *b"\xc5FRM";
pub const HEADER_BYTES: usize = 36;

/// Kernel tables can be large: C++ templates give names of kilobytes, inlined dozens deep.
pub const MAX_TABLE_BYTES: usize = 1 << 30;
/// The limit for every other section.
pub const MAX_SECTION_BYTES: usize = 16 << 20;

const STORED: u8 = 0;
const ZSTD: u8 = 1;
const METADATA_LEVEL: i32 = 1;
/// Blocks set the recorder's pace. What repeats in them repeats at length, so a coarse search finds it, and the rest
/// is data that would hardly shrink.
const BLOCK_LEVEL: i32 = -7;
/// Below this, compression costs more time than it saves bytes.
const MIN_COMPRESSED_BYTES: usize = 256;
/// After a section of at least this size has lost less than a quarter, that section of the next few blocks is stored.
const TELLING_BYTES: usize = 16 << 10;
const STORED_BLOCKS: u8 = 15;

pub fn file_header(version: u32) -> [u8; FILE_HEADER_BYTES] {
    let mut header = [0; FILE_HEADER_BYTES];
    header[..8].copy_from_slice(&MAGIC);
    header[8..12].copy_from_slice(&version.to_le_bytes());
    let checksum = crc32fast::hash(&header[..12]);
    header[12..].copy_from_slice(&checksum.to_le_bytes());
    header
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Process = 1,
    Kernel,
    Begin,
    Block,
    End,
    Note,
    Finish,
    Features,
    Stack,
    Omitted,
    HostCall,
    Footprint,
}

impl Kind {
    const ALL: [Self; 12] = [
        Self::Process,
        Self::Kernel,
        Self::Begin,
        Self::Block,
        Self::End,
        Self::Note,
        Self::Finish,
        Self::Features,
        Self::Stack,
        Self::Omitted,
        Self::HostCall,
        Self::Footprint,
    ];
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// `None` if a later release added it.
    pub kind: Option<Kind>,
    /// Random, since process ids are reused.
    pub process: u64,
    /// The number of the kernel or the dispatch in its process. In a finish mark, the mark's own offset.
    pub subject: u64,
    pub payload_bytes: usize,
    pub payload_checksum: u32,
}

impl Header {
    /// `None` unless `bytes` start with an intact header.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (mut fields, checksum) = bytes.get(..HEADER_BYTES)?.split_last_chunk()?;
        if take(&mut fields)? != SYNC || crc32fast::hash(&bytes[..HEADER_BYTES - 4]) != u32::from_le_bytes(*checksum) {
            return None;
        }
        let kind = take_u32(&mut fields)?;
        Some(Self {
            kind: Kind::ALL.into_iter().find(|&known| known as u32 == kind),
            process: take_u64(&mut fields)?,
            subject: take_u64(&mut fields)?,
            payload_bytes: take_u32(&mut fields)? as usize,
            payload_checksum: take_u32(&mut fields)?,
        })
    }
}

/// Appends a frame that holds these sections, none larger than [`MAX_TABLE_BYTES`].
pub fn push_frame(out: &mut Vec<u8>, kind: Kind, process: u64, subject: u64, sections: &[&[u8]]) {
    frame_payload(out, kind, process, subject, |out| {
        sections.iter().for_each(|bytes| push_section(out, bytes, compress(bytes, METADATA_LEVEL)));
    });
}

/// Appends one dispatch's blocks, and spares itself compressing what has not been shrinking.
#[derive(Default)]
pub struct BlockCompression {
    /// For each section, how many more times it is stored as it is.
    pauses: [u8; 3],
}

impl BlockCompression {
    pub fn push_frame(&mut self, out: &mut Vec<u8>, process: u64, dispatch: u64, sections: [&[u8]; 3]) {
        frame_payload(out, Kind::Block, process, dispatch, |out| {
            for (bytes, pause) in sections.into_iter().zip(&mut self.pauses) {
                let compressed = if *pause == 0 { compress(bytes, BLOCK_LEVEL) } else { None };
                let has_shrunk = compressed.as_ref().is_some_and(|it| it.len() <= bytes.len() / 4 * 3);
                let is_futile = !has_shrunk && bytes.len() >= TELLING_BYTES;
                *pause = pause.checked_sub(1).unwrap_or(if is_futile { STORED_BLOCKS } else { 0 });
                push_section(out, bytes, compressed);
            }
        });
    }
}

fn frame_payload(out: &mut Vec<u8>, kind: Kind, process: u64, subject: u64, push_payload: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.resize(start + HEADER_BYTES, 0);
    push_payload(out);
    let (header, payload) = out[start..].split_at_mut(HEADER_BYTES);
    header[..4].copy_from_slice(&SYNC);
    header[4..8].copy_from_slice(&(kind as u32).to_le_bytes());
    header[8..16].copy_from_slice(&process.to_le_bytes());
    header[16..24].copy_from_slice(&subject.to_le_bytes());
    header[24..28].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    header[28..32].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
    let checksum = crc32fast::hash(&header[..32]);
    header[32..].copy_from_slice(&checksum.to_le_bytes());
}

thread_local! {
    static COMPRESSOR: RefCell<Option<CCtx<'static>>> = RefCell::new(CCtx::try_create());
    static DECOMPRESSOR: RefCell<Option<DCtx<'static>>> = RefCell::new(DCtx::try_create());
}

fn push_section(out: &mut Vec<u8>, bytes: &[u8], compressed: Option<Vec<u8>>) {
    let (codec, stored) = compressed.as_deref().map_or((STORED, bytes), |compressed| (ZSTD, compressed));
    out.push(codec);
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend((stored.len() as u32).to_le_bytes());
    out.extend_from_slice(stored);
}

/// `None` if the bytes do not shrink, or if the thread is exiting and has lost its compressor.
fn compress(bytes: &[u8], level: i32) -> Option<Vec<u8>> {
    if bytes.len() < MIN_COMPRESSED_BYTES {
        return None;
    }
    let mut compressed = Vec::with_capacity(bytes.len());
    COMPRESSOR.try_with(|zstd| zstd.borrow_mut().as_mut()?.compress(&mut compressed, bytes, level).ok()).ok()??;
    Some(compressed)
}

pub struct Section<'a> {
    codec: u8,
    bytes: usize,
    stored: &'a [u8],
}

impl<'a> Section<'a> {
    pub fn take(payload: &mut &'a [u8]) -> Option<Self> {
        let [codec] = take(payload)?;
        let bytes = take_u32(payload)? as usize;
        let stored_bytes = take_u32(payload)? as usize;
        Some(Self { codec, bytes, stored: payload.split_off(..stored_bytes)? })
    }

    pub fn expand(&self, limit: usize) -> Option<Cow<'a, [u8]>> {
        let expanded = match self.codec {
            _ if self.bytes > limit => return None,
            STORED => Cow::Borrowed(self.stored),
            ZSTD => {
                let mut out = Vec::new();
                out.try_reserve_exact(self.bytes).ok()?;
                DECOMPRESSOR.with_borrow_mut(|zstd| zstd.as_mut()?.decompress(&mut out, self.stored).ok())?;
                Cow::Owned(out)
            }
            _ => return None,
        };
        (expanded.len() == self.bytes).then_some(expanded)
    }
}

/// Expands a payload that is one section.
pub fn only_section(mut payload: &[u8], limit: usize) -> Option<Cow<'_, [u8]>> {
    Section::take(&mut payload)?.expand(limit).filter(|_| payload.is_empty())
}
