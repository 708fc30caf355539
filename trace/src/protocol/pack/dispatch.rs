//! What all packers of one dispatch share, and how the dispatch begins and ends in the trace.

use std::io;
use std::ops::AddAssign;
use std::sync::Arc;

use crate::file::frame::Kind;
use crate::file::stored::Metadata;
use crate::file::write::{WriteError, Writer, WrittenKernel};
use crate::model::kernel::Kernel;
use crate::model::metadata::{DispatchEnd, Launch, flatten};
use crate::protocol::wire::{self, EntryRecord};

#[derive(Debug, thiserror::Error)]
pub enum PackError {
    #[error("cannot write the trace: {0}")]
    Io(#[from] io::Error),
    /// The wave is cut before these records. Other waves can go on.
    #[error("a wave's records were overwritten, or did not reach the host: {0}")]
    Garbled(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WaveId {
    /// Flattened, with x fastest.
    pub workgroup: u64,
    pub(super) wave: u8,
    /// How many its workgroup has.
    pub waves: u8,
}

/// The trace is incomplete until it has ended.
pub struct OpenDispatch {
    /// In its process.
    pub number: u64,
    pub(super) kernel: Arc<Kernel>,
    launch: Launch,
    grid: [u32; 3],
}

/// What one or more packers have made of their workgroups.
#[derive(Default)]
pub struct Packed {
    pub(super) blocks: u64,
    pub(super) ended_workgroups: u64,
    pub(super) cut_workgroups: u64,
}

impl AddAssign for Packed {
    fn add_assign(&mut self, other: Self) {
        self.blocks += other.blocks;
        self.ended_workgroups += other.ended_workgroups;
        self.cut_workgroups += other.cut_workgroups;
    }
}

impl OpenDispatch {
    pub fn begin(writer: &mut Writer, kernel: &WrittenKernel, launch: Launch) -> Result<Arc<Self>, WriteError> {
        let number = writer.begin(kernel, &launch)?;
        Ok(Arc::new(Self { number, kernel: kernel.kernel.clone(), grid: launch.grid(), launch }))
    }

    pub fn wave(&self, entry: &EntryRecord) -> Result<WaveId, PackError> {
        let outside = || PackError::Garbled("a wave lies outside the grid");
        let wave_bits = self.kernel.table().wave_size.trailing_zeros();
        let workgroup = flatten(entry.workgroup, self.grid).ok_or_else(outside)?;
        let size = self.launch.size_of_workgroup(entry.workgroup);
        let thread = flatten([0, 10, 20].map(|shift| entry.first_thread >> shift & 0x3ff), size).ok_or_else(outside)?;
        let last_thread = size.into_iter().product::<u32>() - 1;
        Ok(WaveId { workgroup, wave: (thread >> wave_bits) as u8, waves: (last_thread >> wave_bits) as u8 + 1 })
    }

    /// How many waves it records. If its last workgroups are partial, there may be fewer.
    pub fn most_waves(&self) -> u64 {
        let waves = self.launch.waves_in_workgroup([0; 3], self.kernel.table().wave_size);
        self.launch.selected_workgroup_count().saturating_mul(waves as u64)
    }

    /// `None` if no record has this tag.
    pub fn record_words(&self, tag: u32) -> Option<usize> {
        let table = self.kernel.table();
        let run = table.runs.get(tag.checked_sub(wire::FIRST_RUN_TAG)? as usize)?;
        Some(wire::record_words(run.scalars, run.vectors, table.wave_size) as usize)
    }

    /// It is cut unless every wave of every selected workgroup has ended. All of its blocks must be in the trace or
    /// with this writer, and [`Writer::flush`] must follow.
    pub fn end(&self, writer: &mut Writer, packed: Packed) -> io::Result<()> {
        let end = DispatchEnd {
            blocks: packed.blocks,
            is_complete: packed.cut_workgroups == 0
                && packed.ended_workgroups == self.launch.selected_workgroup_count(),
            refuted_polls: Vec::new(),
        };
        writer.push(Kind::End, self.number, &[&end.encode()])
    }
}
