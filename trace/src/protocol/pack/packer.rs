//! Gathers each wave's packed records into pieces, and the pieces into blocks.

use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::raw::RawRecord;
use super::reach::Reach;
use super::refute::{Refuter, Watches};
use super::spin::{Mark, Spin};
use super::waiting::Waiting;
use crate::file::block::{BlockBuilder, PieceHeader, Streams};
use crate::file::frame::Kind;
use crate::file::stored::{Metadata, positional};
use crate::file::write::{WriteError, Writer, WrittenKernel};
use crate::model::address::Apertures;
use crate::model::kernel::Kernel;
use crate::model::metadata::{DispatchEnd, Launch, flatten};
use crate::model::table::{RunId, Step};
use crate::model::words::all_lanes;
use crate::protocol::wire::{self, EntryRecord};

/// A wave's records wait for the rest of its workgroup until they fill this, so that most workgroups lie in one block.
const PIECE_BYTES: usize = 32 << 10;
/// The most that waits in all waves together.
const WAITING_BYTES: usize = 32 << 20;
/// A block is written once it holds this.
const BLOCK_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum PackError {
    #[error("cannot write the trace: {0}")]
    Io(#[from] io::Error),
    /// The wave is cut where its records stopped making sense. Other waves can go on.
    #[error("a probe's records were overwritten: {0}")]
    Garbled(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WaveId {
    workgroup: u64,
    wave: u8,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Unborn,
    Running,
    Ended,
    /// Nothing more will be written: its end has been, or its records were garbled.
    Closed,
}

#[derive(Default)]
struct OpenWave {
    stage: Stage,
    apertures: Apertures,
    pieces_written: u64,
    waiting: Waiting,
    spin: Spin,
    watches: Watches,
}

struct OpenWorkgroup {
    waves: Vec<OpenWave>,
    ended_waves: usize,
}

/// Waves may take turns in any way, but each one's records must come in order.
pub struct Packer {
    kernel: Arc<Kernel>,
    launch: Launch,
    workgroups: FxHashMap<u64, OpenWorkgroup>,
    ended_workgroups: u64,
    waiting_bytes: usize,
    /// Emptied buffers of waves that have ended.
    spare: Vec<Waiting>,
    refuter: Refuter,
    output: Output,
}

struct Output {
    dispatch: u64,
    block: BlockBuilder,
    blocks_written: u64,
}

impl Packer {
    /// From here on, the trace is incomplete until the packer has ended the dispatch.
    pub fn begin(writer: &mut Writer, kernel: &WrittenKernel, launch: Launch) -> Result<Self, WriteError> {
        let dispatch = writer.begin(kernel, &launch)?;
        Ok(Self {
            refuter: Refuter::default(),
            kernel: kernel.kernel.clone(),
            launch,
            workgroups: FxHashMap::default(),
            ended_workgroups: 0,
            waiting_bytes: 0,
            spare: Vec::new(),
            output: Output { dispatch, block: BlockBuilder::default(), blocks_written: 0 },
        })
    }

    pub fn begin_wave(&mut self, entry: &EntryRecord) -> Result<WaveId, PackError> {
        let outside = || PackError::Garbled("a wave lies outside the grid");
        let wave_size = self.kernel.table().wave_size;
        let workgroup = self.launch.workgroup_index(entry.workgroup).ok_or_else(outside)?;
        let thread = [0, 10, 20].map(|shift| entry.first_thread >> shift & 0x3ff);
        let thread = flatten(thread, self.launch.size_of_workgroup(entry.workgroup)).ok_or_else(outside)?;
        let id = WaveId { workgroup, wave: (thread / u64::from(wave_size)) as u8 };
        let open = self.workgroups.entry(workgroup).or_insert_with(|| {
            let count = self.launch.waves_in_workgroup(entry.workgroup, wave_size);
            OpenWorkgroup { waves: std::iter::repeat_with(OpenWave::default).take(count).collect(), ended_waves: 0 }
        });
        let wave = &mut open.waves[usize::from(id.wave)];
        if wave.stage != Stage::Unborn {
            return Err(PackError::Garbled("a wave began twice"));
        }
        wave.stage = Stage::Running;
        wave.apertures = Apertures { lds: entry.lds_aperture, private: entry.private_aperture };
        wave.waiting = self.spare.pop().unwrap_or_default();
        Ok(id)
    }

    /// Packs the whole records at the start of `words`, up to a zero tag, and returns how many words they took.
    /// The entry record is not among them.
    pub fn pack(&mut self, writer: &mut Writer, id: WaveId, words: &[u32]) -> Result<usize, PackError> {
        let wave = running_wave(&mut self.workgroups, id)?;
        let table = self.kernel.table();
        self.waiting_bytes -= wave.waiting.streams.bytes();
        let mut rest = words;
        let outcome = loop {
            let &[tag @ 1..=u32::MAX, exec_low, exec_high, ..] = rest else { break Ok(words.len() - rest.len()) };
            let run_id = RunId(tag.wrapping_sub(wire::FIRST_RUN_TAG));
            let Some(run) = table.runs.get(run_id.index()) else { break Err(PackError::Garbled("an unknown tag")) };
            let length = wire::record_words(run.scalars, run.vectors, table.wave_size) as usize;
            let Some(words) = rest.split_off(..length) else { break Err(PackError::Garbled("a record is cut short")) };
            let exec = (u64::from(exec_high) << 32 | u64::from(exec_low)) & all_lanes(table.wave_size);
            let mut record =
                RawRecord { run_id, run, exec, wave_size: table.wave_size, apertures: wave.apertures, words };
            self.refuter.observe(table, &mut wave.watches, &record);
            wave.push(&self.kernel, &mut record);
            if wave.waiting.streams.bytes() >= PIECE_BYTES {
                self.output.take_piece(id, wave);
                if let Err(error) = self.output.write_if_full(writer) {
                    break Err(error.into());
                }
            }
        };
        if outcome.is_err() {
            self.output.take_piece(id, wave);
            wave.stage = Stage::Closed;
        }
        self.waiting_bytes += wave.waiting.streams.bytes();
        if self.waiting_bytes >= WAITING_BYTES {
            self.flush(writer)?;
        }
        outcome
    }

    pub fn end_wave(&mut self, writer: &mut Writer, id: WaveId) -> Result<(), PackError> {
        running_wave(&mut self.workgroups, id)?.stage = Stage::Ended;
        let Some(open) = self.workgroups.get_mut(&id.workgroup) else { return Ok(()) };
        open.ended_waves += 1;
        if open.ended_waves == open.waves.len() {
            self.waiting_bytes -= self.output.take_pieces(id.workgroup, open);
            self.spare.extend(open.waves.drain(..).map(|wave| wave.waiting));
            self.workgroups.remove(&id.workgroup);
            self.ended_workgroups += 1;
            self.output.write_if_full(writer)?;
        }
        Ok(())
    }

    /// Gives the writer everything packed so far, unfinished waves included. [`Writer::flush`] must follow.
    pub fn flush(&mut self, writer: &mut Writer) -> io::Result<()> {
        let mut workgroups: Vec<_> = self.workgroups.iter_mut().collect();
        workgroups.sort_unstable_by_key(|&(&index, _)| index);
        for (&index, open) in workgroups {
            self.waiting_bytes -= self.output.take_pieces(index, open);
            self.output.write_if_full(writer)?;
        }
        self.output.write(writer)
    }

    /// Whether every wave of every selected workgroup has ended.
    pub fn is_complete(&self) -> bool {
        self.workgroups.is_empty() && self.ended_workgroups == self.launch.selected_workgroup_count()
    }

    /// Ends the dispatch, as cut unless it [is complete](Self::is_complete). [`Writer::flush`] must follow.
    pub fn end(mut self, writer: &mut Writer) -> io::Result<()> {
        self.flush(writer)?;
        let (blocks, is_complete) = (self.output.blocks_written, self.is_complete());
        let end = DispatchEnd { blocks, is_complete, refuted_polls: self.refuter.into_refuted(self.kernel.table()) };
        writer.push(Kind::End, self.output.dispatch, &[&end.encode()])
    }
}

fn running_wave(workgroups: &mut FxHashMap<u64, OpenWorkgroup>, id: WaveId) -> Result<&mut OpenWave, PackError> {
    let wave = workgroups.get_mut(&id.workgroup).and_then(|open| open.waves.get_mut(usize::from(id.wave)));
    wave.filter(|wave| wave.stage == Stage::Running).ok_or(PackError::Garbled("a wave went on after its end"))
}

impl OpenWave {
    fn push(&mut self, kernel: &Kernel, record: &mut RawRecord) {
        let layout = &kernel.layouts[record.run_id.index()];
        let matters = |access| Reach::of(access, record).matters(access, kernel.table());
        let is_void = if layout.is_plain { record.exec == 0 } else { !record.run.accesses().any(matters) };
        if layout.has_accesses && is_void {
            if record.run.steps.iter().all(|step| matches!(step, Step::Access(_))) {
                return;
            }
            record.exec = 0;
        }
        let mark = Mark::at_end(&self.waiting);
        let Streams { addresses, values } = &mut self.waiting.streams;
        self.waiting.value_count += u32::from(record.pack(layout, addresses, values));
        self.spin.observe(record, layout, mark, &mut self.waiting);
    }
}

impl Output {
    /// Returns how many bytes were waiting.
    fn take_pieces(&mut self, workgroup: u64, open: &mut OpenWorkgroup) -> usize {
        let waves = (0..).zip(&mut open.waves);
        waves.map(|(index, wave)| self.take_piece(WaveId { workgroup, wave: index }, wave)).sum()
    }

    fn take_piece(&mut self, id: WaveId, wave: &mut OpenWave) -> usize {
        let Waiting { streams, value_count } = &mut wave.waiting;
        let (bytes, ends_wave) = (streams.bytes(), wave.stage == Stage::Ended);
        if bytes == 0 && !ends_wave {
            return 0;
        }
        let header = PieceHeader {
            workgroup: id.workgroup,
            wave: id.wave,
            sequence: wave.pieces_written,
            ends_wave,
            apertures: [wave.apertures.lds, wave.apertures.private],
            address_bytes: streams.addresses.len() as u32,
            value_count: std::mem::take(value_count),
        };
        self.block.push(header, streams);
        streams.clear();
        wave.spin.forget();
        wave.pieces_written += 1;
        if ends_wave {
            wave.stage = Stage::Closed;
        }
        bytes
    }

    fn write_if_full(&mut self, writer: &mut Writer) -> io::Result<()> {
        if self.block.bytes() >= BLOCK_BYTES { self.write(writer) } else { Ok(()) }
    }

    fn write(&mut self, writer: &mut Writer) -> io::Result<()> {
        if self.block.pieces.is_empty() {
            return Ok(());
        }
        let (directory, streams) = (positional::encode(&self.block.pieces), &self.block.streams);
        let written = writer.push(Kind::Block, self.dispatch, &[&directory, &streams.addresses, &streams.values]);
        self.block.clear();
        self.blocks_written += 1;
        written
    }
}
