//! A dispatch's launch and its frames.

use std::sync::Arc;

use super::frames::{Frame, Key};
use crate::file::block::StoredBlock;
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

    pub(super) fn block(&self, number: usize) -> StoredBlock {
        let (frame, kernel) = (&self.blocks[number], self.kernel.clone());
        StoredBlock { source: frame.source.clone(), payload: frame.payload(), kernel, lds_bytes: self.launch.lds_bytes }
    }
}
