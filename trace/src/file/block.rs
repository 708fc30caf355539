//! A block is a frame of records. It holds *pieces*: consecutive records of one wave each.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::damage::{Damage, DamageKind};
use super::source::Source;
use super::stored::positional;
use crate::file::frame::{HEADER_BYTES, MAX_SECTION_BYTES, Section};
use crate::model::kernel::Kernel;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PieceHeader {
    /// In the file, the difference from the previous piece's.
    pub workgroup: u64,
    pub wave: u8,
    /// How many pieces of this wave came before.
    pub sequence: u64,
    pub ends_wave: bool,
    /// Of LDS, then of private memory.
    pub apertures: [u32; 2],
    pub address_bytes: u32,
    pub value_count: u32,
}

/// Packed records, in their two streams.
#[derive(Default)]
pub struct Streams {
    pub addresses: Vec<u8>,
    pub values: Vec<u8>,
}

impl Streams {
    pub fn bytes(&self) -> usize {
        self.addresses.len() + self.values.len()
    }

    pub fn clear(&mut self) {
        self.addresses.clear();
        self.values.clear();
    }
}

#[derive(Default)]
pub struct BlockBuilder {
    pub pieces: Vec<PieceHeader>,
    pub streams: Streams,
    last_workgroup: u64,
}

impl BlockBuilder {
    pub fn push(&mut self, header: PieceHeader, piece: &Streams) {
        self.pieces.push(PieceHeader { workgroup: header.workgroup.wrapping_sub(self.last_workgroup), ..header });
        self.last_workgroup = header.workgroup;
        self.streams.addresses.extend_from_slice(&piece.addresses);
        self.streams.values.extend_from_slice(&piece.values);
    }

    pub fn bytes(&self) -> usize {
        self.streams.bytes() + size_of_val(&self.pieces[..])
    }

    pub fn clear(&mut self) {
        self.pieces.clear();
        self.streams.clear();
        self.last_workgroup = 0;
    }
}

/// Where a block is, and what it takes to read it.
#[derive(Clone)]
pub struct StoredBlock {
    pub source: Arc<Source>,
    pub payload: Range<usize>,
    pub kernel: Arc<Kernel>,
    pub lds_bytes: u32,
}

impl StoredBlock {
    /// The directory, the addresses and the values.
    fn sections(&self) -> Option<[Section<'_>; 3]> {
        let mut payload = self.source.read(self.payload.clone())?;
        Some([Section::take(&mut payload)?, Section::take(&mut payload)?, Section::take(&mut payload)?])
    }

    pub fn pieces(&self) -> Option<Vec<PieceHeader>> {
        let directory = self.sections()?[0].expand(MAX_SECTION_BYTES)?;
        let mut pieces: Vec<PieceHeader> = positional::decode(&directory)?;
        let mut workgroup = 0u64;
        for piece in &mut pieces {
            workgroup = workgroup.wrapping_add(piece.workgroup);
            piece.workgroup = workgroup;
        }
        Some(pieces)
    }

    pub fn report_malformed(&self) {
        self.source.report(Damage { offset: (self.payload.start - HEADER_BYTES) as u64, kind: DamageKind::Malformed });
    }
}

/// A block whose streams are decompressed when they are first needed.
pub struct Block {
    place: StoredBlock,
    addresses: OnceLock<Vec<u8>>,
    values: OnceLock<Values>,
}

#[derive(Default)]
struct Values {
    bytes: Vec<u8>,
    entries: Vec<Range<u32>>,
}

impl std::ops::Deref for Block {
    type Target = StoredBlock;

    fn deref(&self) -> &StoredBlock {
        &self.place
    }
}

impl Block {
    pub fn new(place: StoredBlock) -> Self {
        Self { place, addresses: OnceLock::new(), values: OnceLock::new() }
    }

    /// Empty if it cannot be decompressed, which makes every record in it malformed.
    fn expand(&self, section: usize) -> Vec<u8> {
        let expanded = self.sections().and_then(|sections| sections[section].expand(MAX_SECTION_BYTES));
        expanded.unwrap_or_default().into_owned()
    }

    #[inline]
    pub fn addresses(&self) -> &[u8] {
        self.addresses.get_or_init(|| self.expand(1))
    }

    pub fn value(&self, index: u32) -> Option<&[u8]> {
        let values = self.values.get_or_init(|| {
            let mut values = Values { bytes: self.expand(2), entries: Vec::new() };
            let mut end = 0;
            while let Some(&[low, high, ..]) = values.bytes.get(end as usize..) {
                let start = end + 2;
                end = start + u32::from(u16::from_le_bytes([low, high]));
                values.entries.push(start..end);
            }
            values
        });
        let entry = values.entries.get(index as usize)?;
        values.bytes.get(entry.start as usize..entry.end as usize)
    }
}
