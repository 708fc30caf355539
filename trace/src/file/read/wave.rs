//! One wave's records, in order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use smallvec::SmallVec;

use crate::file::block::{Block, PieceHeader, StoredBlock};
use crate::file::record::{Record, RecordSpan};
use crate::model::address::Apertures;
use crate::model::table::RunId;

const RELOADED_BLOCKS: usize = 8;

/// The last few blocks that had to be read again. Workgroups that ran together began in the same earlier blocks, and
/// each would otherwise decompress those anew.
pub type Reloaded = Mutex<VecDeque<Arc<Block>>>;

/// A block that is in memory only while somebody reads it, or has just done so.
pub struct BlockSlot {
    pub place: StoredBlock,
    /// `None` until it is first asked for.
    loaded: Mutex<Option<Weak<Block>>>,
    reloaded: Weak<Reloaded>,
}

impl BlockSlot {
    pub fn new(place: StoredBlock, reloaded: &Arc<Reloaded>) -> Self {
        Self { place, loaded: Mutex::default(), reloaded: Arc::downgrade(reloaded) }
    }

    pub fn block(&self) -> Arc<Block> {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        loaded.as_ref().and_then(Weak::upgrade).unwrap_or_else(|| {
            let block = Arc::new(Block::new(self.place.clone()));
            if loaded.replace(Arc::downgrade(&block)).is_some()
                && let Some(reloaded) = self.reloaded.upgrade()
            {
                let mut reloaded = reloaded.lock().unwrap_or_else(PoisonError::into_inner);
                reloaded.truncate(RELOADED_BLOCKS - 1);
                reloaded.push_front(block.clone());
            }
            block
        })
    }
}

#[derive(Clone)]
pub struct Piece {
    pub slot: Arc<BlockSlot>,
    pub addresses: Range<u32>,
    pub first_value: u32,
}

#[derive(Clone, Default)]
pub struct Wave {
    pieces: Arc<SmallVec<[Piece; 1]>>,
    apertures: Apertures,
    has_ended: bool,
}

impl Wave {
    /// One that has only this piece.
    pub(super) fn whole(header: &PieceHeader, piece: Piece) -> Self {
        let [lds, private] = header.apertures;
        Self { pieces: Arc::new([piece].into()), apertures: Apertures { lds, private }, has_ended: true }
    }

    /// A piece that does not follow the last is ignored, so a loss cuts the wave and never leaves a gap.
    pub(super) fn add(&mut self, header: &PieceHeader, piece: Piece) {
        if !self.has_ended && header.sequence == self.pieces.len() as u64 {
            Arc::make_mut(&mut self.pieces).push(piece);
            let [lds, private] = header.apertures;
            self.apertures = Apertures { lds, private };
            self.has_ended = header.ends_wave;
        }
    }

    /// Whether the trace holds the wave's end. Otherwise it is cut after its last record.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The same for its clones, and for no other wave with records while it lives.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.pieces).addr()
    }

    pub fn records(&self) -> Records {
        Records { wave: self.clone(), next_piece: 0, block: None, unread: 0..0, next_value: 0 }
    }

    /// Those of its last two pieces, which spares reading a long wave to its end.
    pub fn last_records(&self) -> Records {
        Records { next_piece: self.pieces.len().saturating_sub(2), ..self.records() }
    }

    pub(super) fn key_bytes(&self) -> usize {
        self.pieces.iter().map(|piece| piece.addresses.len()).sum()
    }

    pub(super) fn push_key(&self, key: &mut Vec<u8>) -> Option<()> {
        key.extend_from_slice(&(self.key_bytes() as u64).to_le_bytes());
        for Piece { slot, addresses, .. } in self.pieces.iter() {
            key.extend_from_slice(slot.block().addresses().get(addresses.start as usize..addresses.end as usize)?);
        }
        Some(())
    }
}

/// A position in a wave. Clone it to come back. It holds one block in memory, however long the wave is.
#[derive(Clone)]
pub struct Records {
    wave: Wave,
    next_piece: usize,
    block: Option<Arc<Block>>,
    /// The rest of the current piece.
    unread: Range<u32>,
    next_value: u32,
}

impl Records {
    pub fn next_record(&mut self) -> Option<Record<'_>> {
        let span = self.advance()?;
        Some(Record { block: self.block.as_ref()?, apertures: self.wave.apertures, span })
    }

    /// Replaces `kept` with the next record, if there is one. That is cheaper than [`Iterator::next`], since it mostly
    /// holds the same block already.
    #[inline]
    pub fn next_into(&mut self, kept: &mut Option<KeptRecord>) -> Option<RunId> {
        let (span, block, apertures) = (self.advance()?, self.block.as_ref()?, self.wave.apertures);
        match kept {
            Some(kept) if Arc::ptr_eq(&kept.block, block) => (kept.apertures, kept.span) = (apertures, span),
            _ => *kept = Some(KeptRecord { block: block.clone(), apertures, span }),
        }
        kept.as_ref().map(|kept| kept.get().run_id())
    }

    /// Whether, once there is no next record, that is because the wave ended.
    pub fn has_ended(&self) -> bool {
        self.wave.has_ended
    }

    fn advance(&mut self) -> Option<RecordSpan> {
        while self.unread.is_empty() {
            let piece = self.wave.pieces.get(self.next_piece)?;
            self.next_piece += 1;
            (self.unread, self.next_value) = (piece.addresses.clone(), piece.first_value);
            self.block = Some(piece.slot.block());
        }
        let block = self.block.as_ref()?;
        let addresses = block.addresses().get(..self.unread.end as usize).unwrap_or_default();
        let Some((span, has_value)) = RecordSpan::parse(&block.kernel, addresses, self.unread.start, self.next_value)
        else {
            block.report_malformed();
            *self = Wave::default().records();
            return None;
        };
        self.unread.start = span.end;
        self.next_value = self.next_value.saturating_add(has_value.into());
        Some(span)
    }
}

/// The same records as [`Records::next_record`] gives, for a reader that keeps them.
impl Iterator for Records {
    type Item = KeptRecord;

    fn next(&mut self) -> Option<KeptRecord> {
        let span = self.advance()?;
        Some(KeptRecord { block: self.block.clone()?, apertures: self.wave.apertures, span })
    }
}

/// A record that keeps its block in memory.
#[derive(Clone)]
pub struct KeptRecord {
    block: Arc<Block>,
    apertures: Apertures,
    span: RecordSpan,
}

impl KeptRecord {
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.block, &other.block) && self.span.start == other.span.start
    }

    #[inline]
    pub fn get(&self) -> Record<'_> {
        Record { block: &self.block, apertures: self.apertures, span: self.span }
    }
}
