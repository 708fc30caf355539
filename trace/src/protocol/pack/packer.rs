//! Gathers each wave's packed records into pieces, and the pieces into blocks.

use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::calls::Calls;
use super::dispatch::{OpenDispatch, PackError, Packed, WaveId};
use super::raw::RawRecord;
use super::reach::Reach;
use super::spin::{Mark, Spin};
use super::waiting::Waiting;
use crate::file::block::{BlockBuilder, PieceHeader, Streams};
use crate::file::frame::BlockCompression;
use crate::file::stored::positional;
use crate::file::write::Writer;
use crate::model::address::Apertures;
use crate::model::kernel::Kernel;
use crate::model::table::RunId;
use crate::model::words::all_lanes;
use crate::protocol::wire::{self, EntryRecord};

/// A wave's records wait for the rest of its workgroup until they fill this, so that most workgroups lie in one block.
const PIECE_BYTES: usize = 32 << 10;
/// The most that waits in all waves together.
const WAITING_BYTES: usize = 32 << 20;
/// A block is written once it holds this.
const BLOCK_BYTES: usize = 256 << 10;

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
    calls: Calls,
}

struct OpenWorkgroup {
    waves: Vec<OpenWave>,
    ended_waves: usize,
}

/// Packs some workgroups of a dispatch. Waves may take turns in any way, but each one's records must come in order.
pub struct Packer {
    dispatch: Arc<OpenDispatch>,
    workgroups: FxHashMap<u64, OpenWorkgroup>,
    ended_workgroups: u64,
    waiting_bytes: usize,
    /// Emptied buffers of waves that have ended.
    spare: Vec<Waiting>,
    output: Output,
}

#[derive(Default)]
struct Output {
    dispatch: u64,
    block: BlockBuilder,
    compression: BlockCompression,
    blocks_written: u64,
}

impl Packer {
    pub fn new(dispatch: Arc<OpenDispatch>) -> Self {
        Self {
            workgroups: FxHashMap::default(),
            ended_workgroups: 0,
            waiting_bytes: 0,
            spare: Vec::new(),
            output: Output { dispatch: dispatch.number, ..Output::default() },
            dispatch,
        }
    }

    pub fn begin_wave(&mut self, id: WaveId, entry: &EntryRecord) -> Result<(), PackError> {
        let open = self.workgroups.entry(id.workgroup).or_insert_with(|| {
            let waves = std::iter::repeat_with(OpenWave::default).take(id.waves.into()).collect();
            OpenWorkgroup { waves, ended_waves: 0 }
        });
        let wave = &mut open.waves[usize::from(id.wave)];
        if wave.stage != Stage::Unborn {
            return Err(PackError::Garbled("a wave began twice"));
        }
        wave.stage = Stage::Running;
        wave.apertures = Apertures { lds: entry.lds_aperture, private: entry.private_aperture };
        wave.waiting = self.spare.pop().unwrap_or_default();
        Ok(())
    }

    /// `words` must be whole records, and nothing else. The entry record is not among them.
    pub fn pack(&mut self, writer: &mut Writer, id: WaveId, mut words: &[u32]) -> Result<(), PackError> {
        let wave = running_wave(&mut self.workgroups, id)?;
        let kernel = &*self.dispatch.kernel;
        let table = kernel.table();
        let bytes_before = wave.waiting.streams.bytes();
        let flaw = loop {
            let &[tag, exec_low, exec_high, ..] = words else {
                break (!words.is_empty()).then_some("a record is cut short");
            };
            let run_id = RunId(tag.wrapping_sub(wire::FIRST_RUN_TAG));
            let Some(run) = table.runs.get(run_id.index()) else {
                break Some(if tag == 0 { "there are fewer than the wave wrote" } else { "an unknown tag" });
            };
            let length = wire::record_words(run.scalars, run.vectors, table.wave_size) as usize;
            let Some(words) = words.split_off(..length) else { break Some("a record is cut short") };
            let exec = (u64::from(exec_high) << 32 | u64::from(exec_low)) & all_lanes(table.wave_size);
            let run_id = wave.calls.follow(table, run_id);
            let run = &table.runs[run_id.index()];
            let mut record =
                RawRecord { run_id, run, exec, wave_size: table.wave_size, apertures: wave.apertures, words };
            wave.push(kernel, &mut record);
        };
        self.waiting_bytes = self.waiting_bytes - bytes_before + wave.waiting.streams.bytes();
        if let Some(flaw) = flaw {
            return Err(self.cut(id, flaw));
        }
        if wave.waiting.streams.bytes() >= PIECE_BYTES {
            self.waiting_bytes -= self.output.take_piece(id.workgroup, id.wave, wave);
        }
        Ok(if self.waiting_bytes >= WAITING_BYTES { self.flush(writer) } else { self.output.write_if_full(writer) }?)
    }

    /// Drops the wave's latest records too. They may be damaged, and could then show a race that never was.
    pub fn cut(&mut self, id: WaveId, flaw: &'static str) -> PackError {
        if let Ok(wave) = running_wave(&mut self.workgroups, id) {
            self.waiting_bytes -= std::mem::take(&mut wave.waiting).streams.bytes();
            wave.stage = Stage::Closed;
        }
        PackError::Garbled(flaw)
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

    /// Waves that have not ended are cut. [`Writer::flush`] or [`OpenDispatch::end`] must follow.
    pub fn finish(&mut self, writer: &mut Writer) -> io::Result<Packed> {
        self.flush(writer)?;
        Ok(Packed {
            blocks: self.output.blocks_written,
            ended_workgroups: self.ended_workgroups,
            cut_workgroups: self.workgroups.len() as u64,
        })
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
        if is_void && !layout.has_events {
            return;
        }
        if is_void && !layout.has_uses {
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
        waves.map(|(index, wave)| self.take_piece(workgroup, index, wave)).sum()
    }

    fn take_piece(&mut self, workgroup: u64, index: u8, wave: &mut OpenWave) -> usize {
        let Waiting { streams, value_count } = &mut wave.waiting;
        let (bytes, ends_wave) = (streams.bytes(), wave.stage == Stage::Ended);
        if bytes == 0 && !ends_wave {
            return 0;
        }
        let header = PieceHeader {
            workgroup,
            wave: index,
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
        let sections = [&directory[..], &streams.addresses, &streams.values];
        let written = writer.push_block(self.dispatch, sections, &mut self.compression);
        self.block.clear();
        self.blocks_written += 1;
        written
    }
}
