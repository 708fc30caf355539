//! Puts the pieces of a dispatch's blocks together into workgroups.
//!
//! Most workgroups lie whole in one block, and any thread can read those from the block alone. Only the pieces of the
//! others have to be gathered in order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::dispatch::Dispatch;
use super::wave::{BlockSlot, Piece, Reloaded, Wave};
use crate::file::block::{Block, PieceHeader};

/// A dispatch with no more blocks than this keeps their lists of pieces, rather than decode them twice.
const FEW_BLOCKS: usize = 16;

/// A handle that any thread can read, any number of times.
#[derive(Clone)]
pub struct Workgroup {
    /// Flattened, with x fastest.
    pub index: u64,
    pub position: [u32; 3],
    /// All that it has, in order. One that is missing from the trace has no records and has not ended.
    pub waves: Vec<Wave>,
    _blocks: Option<Arc<KeptBlocks>>,
}

/// What stays decompressed while any workgroup of a batch is held. Each batch has its own, so that threads do not
/// contend for one count.
struct KeptBlocks {
    /// That in which they ended.
    _last: Option<Arc<Block>>,
    /// The earlier ones that workgroups have gone back to.
    _reloaded: Arc<Reloaded>,
}

impl Workgroup {
    pub fn has_ended(&self) -> bool {
        self.waves.iter().all(Wave::has_ended)
    }

    /// Sets `key` to the records of all waves but for stored values. Within a dispatch, workgroups with equal keys
    /// took equal steps on equal bytes with equal tickets. Returns false if the workgroup is cut, or if the key would
    /// be longer than `max_bytes`.
    pub fn key(&self, key: &mut Vec<u8>, max_bytes: usize) -> bool {
        key.clear();
        self.has_ended()
            && self.waves.iter().map(Wave::key_bytes).sum::<usize>() <= max_bytes
            && self.waves.iter().all(|wave| wave.push_key(key).is_some())
    }
}

/// A piece, and where it lies in its block.
#[derive(Clone)]
struct Listed {
    header: PieceHeader,
    addresses: Range<u32>,
    first_value: u32,
    /// How many its workgroup has.
    waves: usize,
}

impl Listed {
    fn piece(&self, slot: &Arc<BlockSlot>) -> Piece {
        Piece { slot: slot.clone(), addresses: self.addresses.clone(), first_value: self.first_value }
    }
}

/// Consecutive pieces of one workgroup.
fn by_workgroup(list: &[Listed]) -> impl Iterator<Item = &[Listed]> {
    list.chunk_by(|one, next| one.header.workgroup == next.header.workgroup)
}

fn is_whole(pieces: &[Listed]) -> bool {
    pieces.iter().enumerate().all(|(wave, &Listed { header, waves, .. })| {
        waves == pieces.len() && usize::from(header.wave) == wave && header.sequence == 0 && header.ends_wave
    })
}

/// What one block holds.
pub struct Directory {
    slot: Arc<BlockSlot>,
    list: Option<Vec<Listed>>,
    whole_workgroups: usize,
    /// The other pieces, each with the number of whole workgroups before it.
    loose: Vec<(usize, Listed)>,
}

/// The workgroups that end in one block, or else those that are cut.
struct Ending {
    slot: Option<Arc<BlockSlot>>,
    list: Option<Vec<Listed>>,
    has_whole_workgroups: bool,
    /// Those that are not whole, each with its place among all.
    gathered: Vec<(usize, Workgroup)>,
}

/// Consecutive workgroups. It takes little memory until they are asked for.
#[derive(Clone)]
pub struct Batch {
    ending: Arc<Ending>,
    places: Range<usize>,
}

impl Batch {
    pub fn workgroup_count(&self) -> usize {
        self.places.len()
    }

    /// Equal parts with at most this many workgroups, and none that is empty.
    pub fn split(self, most: usize) -> impl Iterator<Item = Self> {
        let length = self.places.len().div_ceil(self.places.len().div_ceil(most).max(1)).max(1);
        let (ending, end) = (self.ending, self.places.end);
        self.places
            .step_by(length)
            .map(move |start| Self { ending: ending.clone(), places: start..end.min(start + length) })
    }
}

/// Reads directories and batches, on any thread and in any order. Records are decompressed by whichever thread first
/// asks for them.
#[derive(Clone)]
pub struct WorkgroupReader<'a> {
    dispatch: &'a Dispatch,
    reloaded: Arc<Reloaded>,
}

impl<'a> WorkgroupReader<'a> {
    pub fn new(dispatch: &'a Dispatch) -> Self {
        Self { dispatch, reloaded: Arc::default() }
    }

    pub fn directory(&self, block: usize) -> Directory {
        let slot = Arc::new(BlockSlot::new(self.dispatch.block(block), &self.reloaded));
        let (list, mut whole_workgroups, mut loose) = (self.list(&slot), 0, Vec::new());
        for pieces in by_workgroup(&list) {
            if is_whole(pieces) {
                whole_workgroups += 1;
            } else {
                loose.extend(pieces.iter().map(|piece| (whole_workgroups, piece.clone())));
            }
        }
        Directory { slot, list: (self.dispatch.block_count() <= FEW_BLOCKS).then_some(list), whole_workgroups, loose }
    }

    /// Takes the directories of all blocks, in order.
    pub fn batches<I: Iterator<Item = Directory>>(
        &self,
        mut directories: I,
    ) -> impl Iterator<Item = Batch> + use<'a, I> {
        let (reader, mut open, mut ended) = (self.clone(), BTreeMap::new(), 0);
        let mut blocks_left = self.dispatch.block_count();
        std::iter::from_fn(move || {
            let Some(directory) = directories.next() else {
                let gathered = Vec::from_iter(std::mem::take(&mut open).into_values().enumerate());
                let places = Some(0..gathered.len()).filter(|places| !places.is_empty())?;
                let ending = Ending { slot: None, list: None, has_whole_workgroups: false, gathered };
                return Some(Batch { ending: Arc::new(ending), places });
            };
            let (slot, dispatch) = (directory.slot.clone(), reader.dispatch);
            let batch = reader.gather(directory, &mut open);
            (ended, blocks_left) = (ended + batch.workgroup_count() as u64, blocks_left - 1);
            if blocks_left == 0 && dispatch.is_complete() && ended != dispatch.launch.selected_workgroup_count() {
                slot.place.report_malformed();
            }
            Some(batch)
        })
    }

    pub fn workgroups(&self, Batch { ending, places }: &Batch) -> Vec<Workgroup> {
        let last = ending.slot.as_ref().map(|slot| slot.block());
        let blocks = Arc::new(KeptBlocks { _last: last, _reloaded: self.reloaded.clone() });
        let decoded;
        let list = match (&ending.list, &ending.slot) {
            (None, Some(slot)) if ending.has_whole_workgroups => {
                decoded = self.list(slot);
                &decoded
            }
            (list, _) => list.as_deref().unwrap_or_default(),
        };
        let skipped = ending.gathered.partition_point(|(place, _)| *place < places.start);
        let mut gathered = ending.gathered[skipped..].iter().peekable();
        let mut whole = by_workgroup(list).filter(|pieces| is_whole(pieces)).skip(places.start - skipped);
        let mut workgroups = Vec::with_capacity(places.len());
        workgroups.extend(places.clone().map_while(|place| {
            let workgroup = match gathered.next_if(|(own, _)| *own == place) {
                Some((_, workgroup)) => workgroup.clone(),
                None => {
                    let (pieces, slot) = (whole.next()?, ending.slot.as_ref()?);
                    let waves = pieces.iter().map(|listed| Wave::whole(&listed.header, listed.piece(slot)));
                    self.workgroup(pieces[0].header.workgroup, waves.collect())
                }
            };
            Some(Workgroup { _blocks: Some(blocks.clone()), ..workgroup })
        }));
        workgroups
    }

    fn workgroup(&self, index: u64, waves: Vec<Wave>) -> Workgroup {
        let position = self.dispatch.launch.workgroup_position(index);
        Workgroup { index, position, waves, _blocks: None }
    }

    fn gather(&self, directory: Directory, open: &mut BTreeMap<u64, Workgroup>) -> Batch {
        let Directory { slot, list, whole_workgroups, loose } = directory;
        let mut gathered = Vec::new();
        for (whole_before, listed) in loose {
            let (header, index) = (&listed.header, listed.header.workgroup);
            let workgroup =
                open.entry(index).or_insert_with(|| self.workgroup(index, vec![Wave::default(); listed.waves]));
            workgroup.waves[usize::from(header.wave)].add(header, listed.piece(&slot));
            if header.ends_wave && workgroup.has_ended() {
                let place = whole_before + gathered.len();
                gathered.extend(open.remove(&index).map(|workgroup| (place, workgroup)));
            }
        }
        let places = 0..whole_workgroups + gathered.len();
        let ending = Ending { slot: Some(slot), list, has_whole_workgroups: whole_workgroups > 0, gathered };
        Batch { ending: Arc::new(ending), places }
    }

    /// The block's pieces, up to the first that is malformed.
    fn list(&self, slot: &BlockSlot) -> Vec<Listed> {
        let (launch, wave_size) = (&self.dispatch.launch, self.dispatch.table().wave_size);
        let workgroups = launch.workgroup_count();
        let waves_in = |index| launch.waves_in_workgroup(launch.workgroup_position(index), wave_size);
        // The last workgroup is the smallest.
        let common_waves = Some(waves_in(0)).filter(|&waves| waves == waves_in(workgroups.saturating_sub(1)));
        let mut list = Vec::new();
        let mut read = || {
            let headers = slot.place.pieces()?;
            list.reserve_exact(headers.len());
            let (mut start, mut first_value) = (0u32, 0u32);
            for header in headers {
                let end = start.checked_add(header.address_bytes)?;
                let waves = common_waves.unwrap_or_else(|| waves_in(header.workgroup));
                (header.workgroup < workgroups && usize::from(header.wave) < waves).then_some(())?;
                list.push(Listed { header, addresses: start..end, first_value, waves });
                (start, first_value) = (end, first_value.checked_add(header.value_count)?);
            }
            Some(())
        };
        if read().is_none() {
            slot.place.report_malformed();
        }
        list
    }
}

impl Dispatch {
    /// Each workgroup that left any record, in the order in which they ended; then those that are cut.
    pub fn workgroups(&self) -> impl Iterator<Item = Workgroup> + Send + '_ {
        let reader = WorkgroupReader::new(self);
        let for_directories = reader.clone();
        let batches = reader.batches((0..self.block_count()).map(move |block| for_directories.directory(block)));
        batches.flat_map(move |batch| reader.workgroups(&batch))
    }
}
