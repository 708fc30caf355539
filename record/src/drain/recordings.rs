//! One queue's recorded dispatches in flight, and the way from their waves' records to the trace.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;

use consan_trace::wire::{self, EntryRecord, FIRST_RUN_TAG};
use consan_trace::{Note, PackError, Packer, WaveId, Writer, WrittenKernel};

use super::Shared;
use super::pool::Sink;
use crate::catch_panic;
use crate::census::Member;
use crate::hsa::abi::SignalHandle;
use crate::journal::StatusFile;
use crate::slots::Slot;

pub struct Recording {
    /// `None` once it has ended, or if it failed.
    pub packer: Option<Packer>,
    pub kernel: WrittenKernel,
    pub slot: Slot,
    /// The completion signal that the packet had.
    pub programs_signal: Option<SignalHandle>,
    pub waits_for_earlier: bool,
    /// Its code object, its queue and its process, none of which may go while it is in flight.
    pub counted_in: Vec<Member>,
}

pub struct Wave {
    pub token: u32,
    /// `None` if its records are discarded.
    id: Option<WaveId>,
}

pub struct Recordings {
    new: Receiver<Recording>,
    /// By token, with holes where a later dispatch ended first.
    in_flight: VecDeque<Option<Box<Recording>>>,
    first_token: u32,
    awaited: usize,
    output: Output,
    shared: Arc<Shared>,
}

struct Output {
    writer: Writer,
    status: StatusFile,
    has_noted_loss: bool,
}

impl Output {
    /// Reports any failure. Chunks keep flowing whatever happens here, so the program still ends.
    fn attempt<T>(&mut self, write: impl FnOnce(&mut Writer) -> Result<T, PackError>) -> Option<T> {
        match catch_panic(|| write(&mut self.writer)) {
            Ok(Ok(result)) => return Some(result),
            Ok(Err(error @ PackError::Garbled(_))) => self.note_loss(&error),
            Ok(Err(error)) => self.status.fail(&error),
            Err(panic) => self.status.fail(&panic),
        }
        None
    }

    fn note_loss(&mut self, error: &PackError) {
        if !std::mem::replace(&mut self.has_noted_loss, true) {
            self.attempt(|writer| Ok(writer.note(&Note::EventsLost { reason: error.to_string() })?));
        }
    }

    fn flush(&mut self) {
        self.attempt(|writer| Ok(writer.flush()?));
    }
}

impl Recordings {
    pub fn new(new: Receiver<Recording>, writer: Writer, status: StatusFile, shared: Arc<Shared>) -> Self {
        let output = Output { writer, status, has_noted_loss: false };
        Self { new, in_flight: VecDeque::new(), first_token: 0, awaited: 0, output, shared }
    }

    /// Returns whether there were any.
    pub fn receive(&mut self) -> bool {
        let known = self.in_flight.len();
        for recording in self.new.try_iter() {
            self.awaited += usize::from(recording.programs_signal.is_some());
            self.in_flight.push_back(Some(Box::new(recording)));
        }
        self.in_flight.len() > known
    }

    pub fn is_empty(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Whether the program may be waiting for one of them.
    pub fn is_awaited(&self) -> bool {
        self.awaited > 0
    }

    pub fn has_ended_through(&self, token: u32) -> bool {
        (token.wrapping_sub(self.first_token) as i32) < 0
    }

    pub fn tokens(&self) -> impl Iterator<Item = u32> {
        self.by_token().map(|(token, _)| token)
    }

    pub fn done_on_gpu(&self) -> Vec<u32> {
        let (mut done, mut has_passed_running) = (Vec::new(), false);
        for (token, recording) in self.by_token() {
            if has_passed_running && recording.waits_for_earlier {
                break;
            }
            if recording.slot.event.has_fired() {
                done.push(token);
            } else {
                has_passed_running = true;
            }
        }
        done
    }

    pub fn is_complete(&self, token: u32) -> bool {
        self.get(token).and_then(|recording| recording.packer.as_ref()).is_some_and(Packer::is_complete)
    }

    /// Ends these dispatches in the file, and returns them.
    pub fn end(&mut self, tokens: &[u32]) -> Vec<Recording> {
        let mut ended = Vec::new();
        for &token in tokens {
            let index = self.index(token);
            let Some(mut recording) = self.in_flight.get_mut(index).and_then(Option::take) else { continue };
            if let Some(packer) = recording.packer.take() {
                self.output.attempt(|writer| Ok(packer.end(writer)?));
            }
            self.awaited -= usize::from(recording.programs_signal.is_some());
            ended.push(*recording);
        }
        while self.in_flight.pop_front_if(|recording| recording.is_none()).is_some() {
            self.first_token = self.first_token.wrapping_add(1);
        }
        if !ended.is_empty() {
            self.output.flush();
        }
        ended
    }

    /// Writes out everything that has been packed.
    pub fn flush(&mut self) {
        for packer in self.in_flight.iter_mut().flatten().filter_map(|recording| recording.packer.as_mut()) {
            self.output.attempt(|writer| Ok(packer.flush(writer)?));
        }
        self.output.flush();
    }

    fn by_token(&self) -> impl Iterator<Item = (u32, &Recording)> {
        let numbered = (0..).map(|index| self.first_token.wrapping_add(index)).zip(&self.in_flight);
        numbered.filter_map(|(token, recording)| Some((token, recording.as_deref()?)))
    }

    fn index(&self, token: u32) -> usize {
        token.wrapping_sub(self.first_token) as usize
    }

    fn get(&self, token: u32) -> Option<&Recording> {
        self.in_flight.get(self.index(token))?.as_deref()
    }

    fn with_packer<T>(
        &mut self,
        token: u32,
        pack: impl FnOnce(&mut Packer, &mut Writer) -> Result<T, PackError>,
    ) -> Option<T> {
        if self.output.writer.has_stopped() {
            return None;
        }
        let index = self.index(token);
        let packer = self.in_flight.get_mut(index)?.as_mut()?.packer.as_mut()?;
        self.output.attempt(|writer| pack(packer, writer))
    }
}

impl Sink for Recordings {
    type Wave = Wave;

    fn begin_wave(&mut self, entry: &EntryRecord) -> Wave {
        if self.get(entry.token).is_none() {
            self.receive();
        }
        Wave { token: entry.token, id: self.with_packer(entry.token, |packer, _| packer.begin_wave(entry)) }
    }

    fn record_words(&self, wave: &Wave, tag: u32) -> Option<usize> {
        let table = self.get(wave.token)?.kernel.table();
        let run = table.runs.get(tag.checked_sub(FIRST_RUN_TAG)? as usize)?;
        Some(wire::record_words(run.scalars, run.vectors, table.wave_size) as usize)
    }

    fn take_records(&mut self, wave: &mut Wave, words: &[u32]) -> usize {
        let packed =
            wave.id.and_then(|id| self.with_packer(wave.token, |packer, writer| packer.pack(writer, id, words)));
        if packed.is_none() {
            wave.id = None;
        }
        packed.unwrap_or(words.len())
    }

    fn end_wave(&mut self, wave: Wave) {
        self.shared.progress.fetch_add(1, Ordering::Relaxed);
        if let Some(id) = wave.id {
            self.with_packer(wave.token, |packer, writer| packer.end_wave(writer, id));
        }
    }
}
