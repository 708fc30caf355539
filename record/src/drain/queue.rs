//! One queue as the drain thread sees it, and the way to it from the launching thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::memory::PoolMemory;
use super::pool::{Pass, Pool, Search};
use super::recording::Recording;
use super::recordings::{Recordings, Wave};
use super::shared::{LONGEST_PAUSE, SHORTEST_PAUSE, Shared, pause_after};
use super::slots::Slot;
use super::task::Returned;
use super::workers::Workers;
use crate::support::{InFlight, lock};

#[derive(Default)]
pub struct QueueState {
    /// The GPU will run nothing more from this queue.
    is_dead: AtomicBool,
    /// Its pool was overwritten, so nothing more can be recorded.
    is_damaged: AtomicBool,
    in_flight: InFlight,
}

impl QueueState {
    pub fn mark_dead(&self) {
        self.is_dead.store(true, SeqCst);
    }

    pub fn is_dead(&self) -> bool {
        self.is_dead.load(SeqCst)
    }

    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(SeqCst)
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
    state: Arc<QueueState>,
    recordings: Sender<Recording>,
    gates: Sender<Gate>,
    next_token: u32,
}

pub struct DrainedQueue {
    shared: Arc<Shared>,
    state: Arc<QueueState>,
    pool: Pool<Wave>,
    recordings: Recordings,
    returned: Receiver<Returned>,
    new_gates: Receiver<Gate>,
    gates: VecDeque<Gate>,
    /// When a dispatch last ended, or the program last launched or began to wait.
    last_news: Instant,
    last_pass: Instant,
    /// How soon waves may run out of chunks.
    time_to_refill: Duration,
}

/// `thread` is the drain thread.
pub fn connect(
    thread: Thread,
    shared: Arc<Shared>,
    memory: PoolMemory,
    state: Arc<QueueState>,
) -> (Feed, DrainedQueue) {
    let ((recordings, new_recordings), (gates, new_gates)) = (mpsc::channel(), mpsc::channel());
    let (returns, returned) = mpsc::channel();
    let queue = DrainedQueue {
        shared: shared.clone(),
        state: state.clone(),
        pool: Pool::new(memory),
        recordings: Recordings::new(new_recordings, returns),
        returned,
        new_gates,
        gates: VecDeque::new(),
        last_news: Instant::now(),
        last_pass: Instant::now(),
        time_to_refill: LONGEST_PAUSE,
    };
    (Feed { thread, shared, state, recordings, gates, next_token: 0 }, queue)
}

impl Feed {
    /// What the next recording will go by.
    pub fn next_token(&self) -> u32 {
        self.next_token
    }

    pub fn record(&mut self, mut recording: Recording) {
        let in_process = self.shared.in_flight.add();
        let is_urgent = in_process.is_first || recording.completion.is_some();
        recording.counted_in.extend([self.state.in_flight.add(), lock(&self.shared.recent).add(), in_process]);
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
    /// Gives the workers what the GPU has produced. [`Workers::start`] and [`Self::conclude`] must follow.
    pub fn poll(&mut self, search: Search, workers: &mut Workers) {
        // A gate is sent after its dispatch, so it must be received before it.
        let gates = self.gates.len();
        self.gates.extend(self.new_gates.try_iter());
        if self.recordings.receive() || self.gates.len() > gates {
            self.last_news = Instant::now();
        }
        self.collect();
        self.time_to_refill = LONGEST_PAUSE;
        if self.recordings.is_empty() {
            return;
        }
        let done = self.recordings.done_on_gpu();
        let pass = self.pool.drain(&mut self.recordings.sink(workers), search);
        self.pace(pass);
        self.end(&done, workers);
        if self.recordings.hand_over(workers) {
            self.shared.progress.fetch_add(1, SeqCst);
        }
        if let Some(damage) = self.pool.damage().filter(|_| !self.state.is_damaged.swap(true, SeqCst)) {
            workers.output.note_loss(&format!("{damage}, as by a kernel that writes outside its own memory"));
        }
    }

    /// Lets the program know of what is in the trace by now. Returns how long it can wait for the next poll.
    pub fn conclude(&mut self) -> Duration {
        self.collect();
        while let Some(gate) = self.gates.pop_front_if(|gate| self.recordings.has_ended_through(gate.token)) {
            gate.slot.event.fire();
        }
        let is_awaited = !self.gates.is_empty() || self.recordings.is_awaited();
        self.time_to_refill.min(if is_awaited { pause_after(self.last_news.elapsed()) } else { LONGEST_PAUSE })
    }

    /// Plans to be back when waves, at their present rate, have taken a third of the unused chunks.
    fn pace(&mut self, Pass { closed_chunks, unused_chunks }: Pass) {
        let now = Instant::now();
        let interval = now - std::mem::replace(&mut self.last_pass, now);
        let share = unused_chunks as f32 / (3 * closed_chunks + 1) as f32;
        self.time_to_refill = interval.min(LONGEST_PAUSE).mul_f32(share).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    }

    /// Ends dispatches that were done before the pool was last drained.
    fn end(&mut self, done: &[u32], workers: &mut Workers) {
        for &token in done {
            let may_lack_waves =
                |recordings: &mut Recordings| recordings.get(token).is_some_and(|it| it.may_lack_waves());
            if may_lack_waves(&mut self.recordings) {
                self.pool.drain(&mut self.recordings.sink(workers), Search::Full);
            }
            if may_lack_waves(&mut self.recordings) {
                self.pool.abandon(&mut self.recordings.sink(workers), token, |wave| wave.token == token);
            }
            self.recordings.get(token).into_iter().for_each(|router| router.end(workers));
        }
    }

    fn collect(&mut self) {
        for returned in self.returned.try_iter() {
            match returned {
                Returned::Cleared(chunks) => self.pool.take_back(&chunks),
                Returned::Written(token) => {
                    self.last_news = Instant::now();
                    let Some(recording) = self.recordings.remove(token) else { continue };
                    self.shared.written_dispatches.fetch_add(1, SeqCst);
                    let Recording { slot, completion, counted_in: _until_completed, .. } = recording;
                    // A dispatch that was cut off never completes.
                    if slot.event.has_fired() {
                        completion.into_iter().for_each(|complete| complete(&slot.event));
                        slot.released.fire();
                    }
                }
            }
        }
    }

    pub fn time_without_news(&self) -> Option<Duration> {
        (!self.recordings.is_empty()).then(|| self.last_news.elapsed())
    }

    /// Has the workers write out what unfinished waves have recorded.
    pub fn checkpoint(&mut self, workers: &mut Workers) {
        if !self.recordings.is_empty() {
            self.pool.read_open_chunks(&mut self.recordings.sink(workers));
            self.recordings.all().for_each(|router| router.flush(workers));
        }
    }

    /// Cuts off the dispatches of a dead queue, and lets go of its memory. Returns whether the queue lives.
    pub fn end_if_dead(&mut self, workers: &mut Workers) -> bool {
        let is_dead = self.state.is_dead();
        if is_dead {
            self.recordings.receive();
            self.recordings.all().for_each(|router| router.end(workers));
            workers.finish();
            self.collect();
            self.gates.drain(..).chain(self.new_gates.try_iter()).for_each(|gate| gate.slot.event.fire());
        }
        !is_dead
    }
}
