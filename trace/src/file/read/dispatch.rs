//! Puts the pieces of a dispatch's blocks together into workgroups.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::frames::{Frame, Key};
use super::wave::{BlockSlot, Piece, Reloaded, Wave};
use crate::file::block::{Block, PieceHeader, StoredBlock};
use crate::file::damage::Damage;
use crate::model::footprint::Footprint;
use crate::model::kernel::Kernel;
use crate::model::metadata::{CallStack, DispatchEnd, Launch, Process};
use crate::model::table::KernelTable;

#[derive(Clone)]
pub struct Dispatch {
    pub process: Arc<Process>,
    pub kernel: Arc<Kernel>,
    pub launch: Launch,
    pub launched_from: Option<Arc<CallStack>>,
    /// Present only if it stands in for the records.
    pub footprint: Option<Arc<Footprint>>,
    kernel_number: u64,
    begin: Frame,
    blocks: Arc<Vec<Frame>>,
    end: Option<Frame>,
    is_complete: bool,
}

impl Dispatch {
    pub(super) fn new(
        begin: Frame,
        process: Arc<Process>,
        kernel: Arc<Kernel>,
        kernel_number: u64,
        launch: Launch,
    ) -> Self {
        Self {
            process,
            kernel,
            launch,
            launched_from: None,
            footprint: None,
            kernel_number,
            begin,
            blocks: Arc::default(),
            end: None,
            is_complete: false,
        }
    }

    pub(super) fn add_block(&mut self, block: Frame) {
        Arc::make_mut(&mut self.blocks).push(block);
    }

    pub(super) fn ended(mut self, frame: Frame, end: &DispatchEnd) -> Self {
        self.end = Some(frame);
        self.is_complete = end.is_complete && end.blocks == self.blocks.len() as u64;
        self
    }

    pub(crate) fn frames(&self) -> impl Iterator<Item = &Frame> {
        [&self.begin].into_iter().chain(&*self.blocks).chain(&self.end)
    }

    /// Its process's random id, and its number there.
    pub fn key(&self) -> (u64, u64) {
        self.begin.key()
    }

    pub(crate) fn kernel_key(&self) -> Key {
        (self.begin.process(), self.kernel_number)
    }

    /// The memory that it holds, if it was received and not read from a file.
    pub fn resident_bytes(&self) -> usize {
        self.frames().map(|frame| frame.source.resident_bytes()).sum()
    }

    /// As [`crate::Trace::damage_in_records`], for one that was received.
    pub fn damage(&self) -> Option<Damage> {
        self.blocks.iter().find_map(|block| block.source.damage())
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// As if the trace had been cut after this many of its blocks.
    pub fn beginning(&self, blocks: usize) -> Self {
        let blocks = Arc::new(self.blocks.iter().take(blocks).cloned().collect());
        Self { blocks, end: None, is_complete: false, ..self.clone() }
    }

    pub fn table(&self) -> &KernelTable {
        self.kernel.table()
    }

    /// Whether the trace holds every wave of every selected workgroup, to its end.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Each workgroup that left any record, in the order in which they ended; then those that are cut.
    /// This reads only directories: records are decompressed by whichever thread first asks for them.
    pub fn workgroups(&self) -> Workgroups {
        Workgroups {
            dispatch: self.clone(),
            next_block: 0,
            open: BTreeMap::new(),
            ended: VecDeque::new(),
            ended_count: 0,
            reloaded: Arc::default(),
        }
    }
}

/// A handle that any thread can read, any number of times.
#[derive(Clone)]
pub struct Workgroup {
    /// Flattened, with x fastest.
    pub index: u64,
    pub position: [u32; 3],
    /// All that it has, in order. One that is missing from the trace has no records and has not ended.
    pub waves: Vec<Wave>,
    /// Keeps the block in which it ended decompressed for as long as any of that block's workgroups is held.
    last_block: Option<Arc<Block>>,
    /// Likewise for the earlier blocks that workgroups have gone back to.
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

pub struct Workgroups {
    dispatch: Dispatch,
    next_block: usize,
    open: BTreeMap<u64, Workgroup>,
    ended: VecDeque<Workgroup>,
    ended_count: u64,
    reloaded: Arc<Reloaded>,
}

impl Workgroups {
    fn place(&self, block: &Frame) -> StoredBlock {
        let (Dispatch { kernel, launch, .. }, source, payload) = (&self.dispatch, &block.source, block.payload());
        StoredBlock { source: source.clone(), payload, kernel: kernel.clone(), lds_bytes: launch.lds_bytes }
    }

    fn read_block(&mut self, place: StoredBlock) -> Option<()> {
        let headers = place.pieces()?;
        let slot = Arc::new(BlockSlot::new(place, &self.reloaded));
        let block = slot.block();
        let (mut start, mut first_value) = (0u32, 0u32);
        for header in headers {
            let end = start.checked_add(header.address_bytes)?;
            self.add(&header, Piece { slot: slot.clone(), addresses: start..end, first_value }, &block)?;
            (start, first_value) = (end, first_value.checked_add(header.value_count)?);
        }
        Some(())
    }

    fn add(&mut self, header: &PieceHeader, piece: Piece, block: &Arc<Block>) -> Option<()> {
        let (launch, index) = (&self.dispatch.launch, header.workgroup);
        if index >= launch.workgroup_count() {
            return None;
        }
        let workgroup = self.open.entry(index).or_insert_with(|| {
            let position = launch.workgroup_position(index);
            let waves = vec![Wave::default(); launch.waves_in_workgroup(position, self.dispatch.table().wave_size)];
            Workgroup { index, position, waves, last_block: None, _reloaded: self.reloaded.clone() }
        });
        workgroup.waves.get_mut(usize::from(header.wave))?.add(header, piece);
        if header.ends_wave && workgroup.has_ended() {
            workgroup.last_block = Some(block.clone());
            self.ended.extend(self.open.remove(&index));
            self.ended_count += 1;
        }
        Some(())
    }
}

impl Iterator for Workgroups {
    type Item = Workgroup;

    fn next(&mut self) -> Option<Workgroup> {
        while self.ended.is_empty()
            && let Some(place) = self.dispatch.blocks.get(self.next_block).map(|block| self.place(block))
        {
            self.next_block += 1;
            let is_intact = self.read_block(place.clone()).is_some();
            let breaks_promise = self.dispatch.is_complete
                && self.next_block == self.dispatch.blocks.len()
                && self.ended_count != self.dispatch.launch.selected_workgroup_count();
            if !is_intact || breaks_promise {
                place.report_malformed();
            }
        }
        self.ended.pop_front().or_else(|| self.open.pop_first().map(|(_, workgroup)| workgroup))
    }
}
