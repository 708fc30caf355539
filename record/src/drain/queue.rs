//! One queue as the drain thread sees it, and the way to it from the launching thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::pool::{Pool, Search};
use super::recordings::{Recording, Recordings, Wave};
use super::{Drain, LONGEST_PAUSE, PoolMemory, Shared, pause_after};
use crate::census::Census;
use crate::hsa::Hsa;
use crate::slots::Slot;

#[derive(Default)]
pub struct Health {
    /// The GPU will run nothing more from this queue.
    is_dead: AtomicBool,
    in_flight: Census,
}

impl Health {
    pub fn mark_dead(&self) {
        self.is_dead.store(true, SeqCst);
    }

    pub fn is_dead(&self) -> bool {
        self.is_dead.load(SeqCst)
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }
}

/// A barrier packet that is to pass once this dispatch and all before it are in the trace.
struct Gate {
    token: u32,
    slot: Slot,
}

/// The launching thread's end. Everything must be sent before its packet is submitted.
pub struct Feed {
    thread: Thread,
    shared: Arc<Shared>,
    health: Arc<Health>,
    recordings: Sender<Recording>,
    gates: Sender<Gate>,
    next_token: u32,
}

pub struct DrainedQueue {
    hsa: &'static Hsa,
    health: Arc<Health>,
    pool: Pool<Wave>,
    recordings: Recordings,
    new_gates: Receiver<Gate>,
    gates: VecDeque<Gate>,
    /// When a dispatch last ended, or the program last launched or began to wait.
    last_news: Instant,
}

pub fn connect(drain: &Drain, hsa: &'static Hsa, memory: PoolMemory, health: Arc<Health>) -> (Feed, DrainedQueue) {
    let ((recordings, new_recordings), (gates, new_gates)) = (mpsc::channel(), mpsc::channel());
    let queue = DrainedQueue {
        hsa,
        health: health.clone(),
        pool: Pool::new(memory),
        recordings: Recordings::new(new_recordings, drain.writer.clone(), drain.status.clone(), drain.shared.clone()),
        new_gates,
        gates: VecDeque::new(),
        last_news: Instant::now(),
    };
    (
        Feed { thread: drain.thread.clone(), shared: drain.shared.clone(), health, recordings, gates, next_token: 0 },
        queue,
    )
}

impl Feed {
    /// What the next recording will go by.
    pub fn next_token(&self) -> u32 {
        self.next_token
    }

    pub fn record(&mut self, mut recording: Recording) {
        let in_process = self.shared.in_flight.join();
        let is_urgent = in_process.is_first || recording.programs_signal.is_some();
        recording.counted_in.extend([self.health.in_flight.join(), in_process]);
        self.next_token = self.next_token.wrapping_add(1);
        self.shared.progress.fetch_add(1, SeqCst);
        // Only a dead queue has no receiver.
        let _ = self.recordings.send(recording);
        if is_urgent {
            self.thread.unpark();
        }
    }

    pub fn open_after(&self, token: u32, slot: Slot) {
        // Only a dead queue has no receiver.
        let _ = self.gates.send(Gate { token, slot });
        self.thread.unpark();
    }
}

impl DrainedQueue {
    /// Returns how long it can wait for the next poll.
    pub fn poll(&mut self, search: Search) -> Duration {
        // A gate is sent after its dispatch, so it must be received before it.
        let gates = self.gates.len();
        self.gates.extend(self.new_gates.try_iter());
        let mut has_news = self.recordings.receive() || self.gates.len() > gates;
        let mut is_short = false;
        if !self.recordings.is_empty() {
            let done = self.recordings.done_on_gpu();
            is_short = self.pool.drain(&mut self.recordings, search);
            has_news |= !done.is_empty();
            self.retire(&done);
        }
        while let Some(gate) = self.gates.pop_front_if(|gate| self.recordings.has_ended_through(gate.token)) {
            gate.slot.event.fire();
        }
        if has_news {
            self.last_news = Instant::now();
        }
        match (is_short, !self.gates.is_empty() || self.recordings.is_awaited()) {
            (true, _) => Duration::ZERO,
            (false, true) => pause_after(self.last_news.elapsed()),
            (false, false) => LONGEST_PAUSE,
        }
    }

    /// Writes out dispatches that were done before the pool was last drained, and only then lets the program know.
    fn retire(&mut self, done: &[u32]) {
        if done.iter().any(|&token| !self.recordings.is_complete(token)) {
            self.pool.drain(&mut self.recordings, Search::Full);
        }
        for &token in done {
            if !self.recordings.is_complete(token) {
                self.pool.abandon(&mut self.recordings, token, |wave| wave.token == token);
            }
        }
        for ended in self.recordings.end(done) {
            if let Some(signal) = ended.programs_signal {
                // SAFETY: the signal was taken out of the dispatch's packet, so nothing has completed it.
                unsafe { self.hsa.complete(signal, &ended.slot.event) };
            }
            ended.slot.released.fire();
        }
    }

    pub fn time_without_news(&self) -> Option<Duration> {
        (!self.recordings.is_empty()).then(|| self.last_news.elapsed())
    }

    /// Writes out what unfinished waves have recorded.
    pub fn checkpoint(&mut self) {
        if !self.recordings.is_empty() {
            self.pool.read_open_chunks(&mut self.recordings);
            self.recordings.flush();
        }
    }

    /// Cuts off the dispatches of a dead queue. Returns whether the queue lives.
    pub fn end_if_dead(&mut self) -> bool {
        let is_dead = self.health.is_dead();
        if is_dead {
            self.recordings.receive();
            let tokens: Vec<u32> = self.recordings.tokens().collect();
            self.recordings.end(&tokens);
            self.gates.drain(..).chain(self.new_gates.try_iter()).for_each(|gate| gate.slot.event.fire());
        }
        !is_dead
    }
}
