//! Puts the pieces of a dispatch's blocks together into workgroups.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::wave::{BlockSlot, Piece, Reloaded, Wave};
use crate::file::block::{Block, PieceHeader, StoredBlock};
use crate::file::source::Source;
use crate::model::kernel::Kernel;
use crate::model::metadata::{CallStack, DispatchEnd, Launch, Process};
use crate::model::table::{Access, KernelTable, Poll, SiteId};

#[derive(Clone)]
pub struct Dispatch {
    pub process: Arc<Process>,
    pub kernel: Arc<Kernel>,
    pub launch: Launch,
    pub launched_from: Option<Arc<CallStack>>,
    source: Arc<Source>,
    blocks: Vec<Range<usize>>,
    is_complete: bool,
    refuted_polls: Vec<SiteId>,
}

impl Dispatch {
    pub(super) fn new(source: Arc<Source>, process: Arc<Process>, kernel: Arc<Kernel>, launch: Launch) -> Self {
        Self {
            process,
            kernel,
            launch,
            launched_from: None,
            source,
            blocks: Vec::new(),
            is_complete: false,
            refuted_polls: Vec::new(),
        }
    }

    pub(super) fn add_block(&mut self, payload: Range<usize>) {
        self.blocks.push(payload);
    }

    pub(super) fn ended(mut self, end: DispatchEnd) -> Self {
        self.is_complete = end.is_complete && end.blocks == self.blocks.len() as u64;
        self.refuted_polls = end.refuted_polls;
        self.refuted_polls.sort_unstable();
        self
    }

    pub fn table(&self) -> &KernelTable {
        self.kernel.table()
    }

    /// Whether the trace holds every wave of every selected workgroup, to its end.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Whether the access spins on its bytes. If the dispatch's end is lost, every candidate does.
    pub fn is_poll(&self, access: &Access) -> bool {
        match access.poll {
            Poll::Never => false,
            Poll::Always => true,
            Poll::UnlessRefuted(_) => self.refuted_polls.binary_search(&access.site).is_err(),
        }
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
    fn place(&self, payload: Range<usize>) -> StoredBlock {
        let Dispatch { source, kernel, launch, .. } = &self.dispatch;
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
            && let Some(payload) = self.dispatch.blocks.get(self.next_block).cloned()
        {
            self.next_block += 1;
            let is_intact = self.read_block(self.place(payload.clone())).is_some();
            let breaks_promise = self.dispatch.is_complete
                && self.next_block == self.dispatch.blocks.len()
                && self.ended_count != self.dispatch.launch.selected_workgroup_count();
            if !is_intact || breaks_promise {
                self.place(payload).report_malformed();
            }
        }
        self.ended.pop_front().or_else(|| self.open.pop_first().map(|(_, workgroup)| workgroup))
    }
}
