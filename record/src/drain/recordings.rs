//! One queue's recorded dispatches in flight.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender};

use consan_trace::PackError;
use consan_trace::wire::EntryRecord;

use super::memory::RECORD_WORDS;
use super::pool::{Records, Sink};
use super::recording::{Recording, Route, Router};
use super::task::Returned;
use super::workers::Workers;

#[derive(Clone, Copy)]
pub struct Wave {
    pub token: u32,
    /// `None` if its records are discarded.
    route: Option<Route>,
}

pub struct Recordings {
    new: Receiver<Recording>,
    returns: Sender<Returned>,
    /// By token, with holes where a later dispatch ended first.
    in_flight: VecDeque<Option<Box<Router>>>,
    first_token: u32,
    awaited: usize,
    /// The tokens of those that may have records to hand over.
    touched: Vec<u32>,
    has_ended_wave: bool,
}

impl Recordings {
    pub fn new(new: Receiver<Recording>, returns: Sender<Returned>) -> Self {
        Self {
            new,
            returns,
            in_flight: VecDeque::new(),
            first_token: 0,
            awaited: 0,
            touched: Vec::new(),
            has_ended_wave: false,
        }
    }

    /// Returns whether there were any.
    pub fn receive(&mut self) -> bool {
        let known = self.in_flight.len();
        for recording in self.new.try_iter() {
            let token = self.first_token.wrapping_add(self.in_flight.len() as u32);
            self.awaited += usize::from(recording.completion.is_some());
            self.in_flight.push_back(Some(Box::new(Router::new(recording, token, self.returns.clone()))));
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

    /// Those that the GPU has completed, and that are not yet ending.
    pub fn done_on_gpu(&self) -> Vec<u32> {
        let (mut done, mut has_passed_running) = (Vec::new(), false);
        for (index, router) in self.in_flight.iter().enumerate() {
            let Some(router) = router.as_ref().filter(|router| !router.is_ending()) else { continue };
            if has_passed_running && router.recording.waits_for_earlier {
                break;
            }
            if router.recording.slot.event.has_fired() {
                done.push(self.first_token.wrapping_add(index as u32));
            } else {
                has_passed_running = true;
            }
        }
        done
    }

    pub fn get(&mut self, token: u32) -> Option<&mut Router> {
        self.in_flight.get_mut(token.wrapping_sub(self.first_token) as usize)?.as_deref_mut()
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Router> {
        self.in_flight.iter_mut().flatten().map(Box::as_mut)
    }

    pub fn remove(&mut self, token: u32) -> Option<Recording> {
        let router = self.in_flight.get_mut(token.wrapping_sub(self.first_token) as usize)?.take()?;
        self.awaited -= usize::from(router.recording.completion.is_some());
        while self.in_flight.pop_front_if(|router| router.is_none()).is_some() {
            self.first_token = self.first_token.wrapping_add(1);
        }
        Some(router.recording)
    }

    /// [`Self::hand_over`] must follow.
    pub fn sink<'a>(&'a mut self, workers: &'a mut Workers) -> impl Sink<Wave = Wave> {
        ToWorkers { recordings: self, workers }
    }

    /// Returns whether any wave has ended since the last call.
    pub fn hand_over(&mut self, workers: &mut Workers) -> bool {
        while let Some(token) = self.touched.pop() {
            self.get(token).into_iter().for_each(|router| router.hand_over(workers));
        }
        std::mem::take(&mut self.has_ended_wave)
    }
}

struct ToWorkers<'a> {
    recordings: &'a mut Recordings,
    workers: &'a mut Workers,
}

impl Sink for ToWorkers<'_> {
    type Wave = Wave;

    fn begin_wave(&mut self, entry: &EntryRecord, is_long: bool) -> Wave {
        if self.recordings.get(entry.token).is_none() {
            self.recordings.receive();
        }
        let route = match self.recordings.get(entry.token).filter(|router| !router.is_ending()) {
            Some(router) => router.recording.dispatch.wave(entry).map(|wave| router.route(wave, is_long, self.workers)),
            None => Err(PackError::Garbled("a wave belongs to no dispatch in flight")),
        };
        Wave { token: entry.token, route: route.inspect_err(|error| self.workers.output.note_loss(error)).ok() }
    }

    fn record_words(&self, wave: Wave, tag: u32) -> Option<usize> {
        let index = wave.token.wrapping_sub(self.recordings.first_token) as usize;
        self.recordings.in_flight.get(index)?.as_ref()?.recording.dispatch.record_words(tag)
    }

    fn take(&mut self, wave: Wave, records: Records) {
        self.recordings.has_ended_wave |= records.ends_wave;
        if self.recordings.touched.last() != Some(&wave.token) {
            self.recordings.touched.push(wave.token);
        }
        match self.recordings.get(wave.token).filter(|router| !router.is_ending()).zip(wave.route) {
            Some((router, route)) => router.add(route, records, self.workers),
            None if records.ends_chunk => {
                records.chunk.clear(RECORD_WORDS);
                // The receiver lives as long as this does.
                let _ = self.recordings.returns.send(Returned::Cleared(vec![records.chunk]));
            }
            None => {}
        }
    }
}
