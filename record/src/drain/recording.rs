//! One recorded dispatch in flight, and the way from its waves to the workers.

use std::collections::hash_map::Entry;
use std::mem;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use consan_trace::{OpenDispatch, Packer, WaveId};
use rustc_hash::FxHashMap;

use super::pool::Records;
use super::slots::Slot;
use super::task::{Ending, Returned, Task, Then};
use super::workers::Workers;
use crate::hsa::abi::AmdSignal;
use crate::support::InFlightGuard;

/// A task has about this much to pack, so that its chunks soon come back.
const TASK_WORDS: usize = 16 << 10;
const TASK_CHUNKS: usize = 64;

/// Completes the signal that the program's packet had, given the one that stood in for it.
pub type Completion = Box<dyn FnOnce(&AmdSignal) + Send>;

/// What the launching thread hands over.
pub struct Recording {
    pub dispatch: Arc<OpenDispatch>,
    pub slot: Slot,
    pub completion: Option<Completion>,
    pub waits_for_earlier: bool,
    /// Its code object, its queue and its process, none of which may go while it is in flight.
    pub counted_in: Vec<InFlightGuard>,
}

/// Deals a dispatch's workgroups to the workers.
pub struct Router {
    pub recording: Recording,
    token: u32,
    returns: Sender<Returned>,
    parts: Vec<Part>,
    /// By workgroup, until all of its waves have begun: its part, and how many waves have.
    beginning: FxHashMap<u64, (u16, u8)>,
    ended_waves: u64,
    is_ending: bool,
}

/// One worker's share.
struct Part {
    worker: usize,
    packer: Arc<Mutex<Packer>>,
    pending: Vec<(WaveId, Records)>,
    pending_words: usize,
}

#[derive(Clone, Copy)]
pub struct Route {
    wave: WaveId,
    part: u16,
}

impl Router {
    pub fn new(recording: Recording, token: u32, returns: Sender<Returned>) -> Self {
        let beginning = FxHashMap::default();
        Self { recording, token, returns, parts: Vec::new(), beginning, ended_waves: 0, is_ending: false }
    }

    /// Whether the workers have been told to end it.
    pub fn is_ending(&self) -> bool {
        self.is_ending
    }

    pub fn may_lack_waves(&self) -> bool {
        self.ended_waves != self.recording.dispatch.most_waves()
    }

    pub fn route(&mut self, wave: WaveId, is_long: bool, workers: &mut Workers) -> Route {
        if let Entry::Occupied(mut known) = self.beginning.entry(wave.workgroup) {
            let (part, begun) = *known.get();
            known.get_mut().1 += 1;
            if begun + 1 == wave.waves {
                known.remove();
            }
            return Route { wave, part };
        }
        let part = self.part_for(if is_long { workers.next_in_turn() } else { workers.current() }) as u16;
        if wave.waves > 1 {
            self.beginning.insert(wave.workgroup, (part, 1));
        }
        Route { wave, part }
    }

    /// [`Self::hand_over`] must follow.
    pub fn add(&mut self, route: Route, records: Records, workers: &mut Workers) {
        self.ended_waves += u64::from(records.ends_wave);
        let part = &mut self.parts[usize::from(route.part)];
        part.pending_words += records.words.len();
        part.pending.push((route.wave, records));
        if part.pending_words >= TASK_WORDS || part.pending.len() == TASK_CHUNKS {
            part.give(Then::Nothing, &self.returns, workers);
            part.pending.reserve(TASK_CHUNKS);
        }
    }

    pub fn hand_over(&mut self, workers: &mut Workers) {
        for part in self.parts.iter_mut().filter(|part| !part.pending.is_empty()) {
            part.give(Then::Nothing, &self.returns, workers);
        }
    }

    pub fn flush(&mut self, workers: &mut Workers) {
        self.parts.iter_mut().for_each(|part| part.give(Then::Flush, &self.returns, workers));
    }

    /// It is cut unless all of its waves have ended. [`Returned::Written`] follows.
    pub fn end(&mut self, workers: &mut Workers) {
        if mem::replace(&mut self.is_ending, true) {
            return;
        }
        if self.parts.is_empty() {
            self.part_for(workers.current());
        }
        let ending = Ending { dispatch: self.recording.dispatch.clone(), token: self.token, packed: Mutex::default() };
        // No share may stay here, or it could be the last.
        let shares = std::iter::repeat_n(Arc::new(ending), self.parts.len());
        for (mut part, ending) in mem::take(&mut self.parts).into_iter().zip(shares) {
            part.give(Then::End(ending), &self.returns, workers);
        }
    }

    fn part_for(&mut self, worker: usize) -> usize {
        self.parts.iter().position(|part| part.worker == worker).unwrap_or_else(|| {
            let packer = Arc::new(Mutex::new(Packer::new(self.recording.dispatch.clone())));
            self.parts.push(Part { worker, packer, pending: Vec::new(), pending_words: 0 });
            self.parts.len() - 1
        })
    }
}

impl Part {
    fn give(&mut self, then: Then, returns: &Sender<Returned>, workers: &mut Workers) {
        let (packer, records) = (self.packer.clone(), mem::take(&mut self.pending));
        self.pending_words = 0;
        workers.give(self.worker, Task { packer, records, then, returns: returns.clone() });
    }
}
