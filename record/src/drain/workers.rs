//! The threads that pack, compress and write. Each runs its tasks in the order in which it got them.
//!
//! Work goes to the first worker that is not behind. So a few stay busy, and the rest are neither woken nor started.

use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};

use super::output::Output;
use super::task::{Receipt, Task};
use crate::support::{lock, spawn};

/// Less than this is quicker done by the drain thread than a worker is woken.
const WORTH_WAKING_BYTES: usize = 48 << 10;
/// With this much to do, a worker is behind. It is also about what it does in one go, so that waking it costs little.
const BEHIND_BYTES: usize = 256 << 10;

/// Aligned so that workers share no cache line.
#[repr(align(128))]
struct Worker {
    tasks: Mutex<Vec<Task>>,
    /// The bytes of records in its unfinished tasks.
    backlog: AtomicUsize,
    /// Held by whichever thread does the work.
    output: Mutex<Output>,
}

struct Seat {
    worker: Arc<Worker>,
    thread: Option<Thread>,
    /// It has tasks that nobody has been told of.
    has_news: bool,
}

/// The drain thread's side.
pub struct Workers {
    seats: Vec<Seat>,
    current: usize,
    last_in_turn: usize,
    pub output: Output,
}

impl Workers {
    pub fn new(output: Output, count: usize) -> Self {
        let seat = |_| {
            let worker = Worker { tasks: Mutex::default(), backlog: 0.into(), output: Mutex::new(output.clone()) };
            Seat { worker: Arc::new(worker), thread: None, has_news: false }
        };
        Self { seats: (0..count.max(1)).map(seat).collect(), current: 0, last_in_turn: 0, output }
    }

    /// For a workgroup that will soon have ended.
    pub fn current(&self) -> usize {
        self.current
    }

    /// For a workgroup that may keep its worker busy, however little it has recorded so far.
    pub fn next_in_turn(&mut self) -> usize {
        self.last_in_turn = (self.last_in_turn + 1) % self.seats.len();
        self.last_in_turn
    }

    /// [`Self::start`] must follow.
    pub fn give(&mut self, index: usize, task: Task) {
        let (seat, bytes) = (&mut self.seats[index], task.bytes());
        let backlog = seat.worker.backlog.fetch_add(bytes, Ordering::Relaxed) + bytes;
        lock(&seat.worker.tasks).push(task);
        seat.has_news = true;
        if backlog >= BEHIND_BYTES {
            self.wake(index);
            if index == self.current {
                self.choose();
            }
        }
    }

    /// Sees to it that all tasks will be run.
    pub fn start(&mut self) {
        for index in 0..self.seats.len() {
            let Seat { worker, has_news, .. } = &mut self.seats[index];
            if !mem::take(has_news) {
                continue;
            }
            let is_little = worker.backlog.load(Ordering::Relaxed) < WORTH_WAKING_BYTES;
            if is_little && let Ok(mut output) = worker.output.try_lock() {
                worker.run_tasks(&mut output);
                continue;
            }
            self.wake(index);
        }
        self.choose();
    }

    /// Returns once all tasks have been run.
    pub fn finish(&mut self) {
        self.start();
        for Seat { worker, .. } in &self.seats {
            worker.run_tasks(&mut lock(&worker.output));
        }
    }

    fn choose(&mut self) {
        let backlog = |index: &usize| self.seats[*index].worker.backlog.load(Ordering::Relaxed);
        let all = 0..self.seats.len();
        self.current = all.clone().find(|index| backlog(index) < BEHIND_BYTES).or(all.min_by_key(backlog)).unwrap_or(0);
    }

    fn wake(&mut self, index: usize) {
        let seat = &mut self.seats[index];
        seat.has_news = false;
        if let Some(thread) = &seat.thread {
            return thread.unpark();
        }
        let (worker, status, drain_thread) = (seat.worker.clone(), self.output.status.clone(), thread::current());
        let serve = move || {
            status.exit_on_panic(|| {
                loop {
                    while let Some(has_ended_dispatch) = worker.run_tasks(&mut lock(&worker.output)) {
                        if has_ended_dispatch {
                            drain_thread.unpark();
                        }
                    }
                    thread::park();
                }
            })
        };
        match spawn("consan-pack", serve) {
            Ok(handle) => seat.thread = Some(handle.thread().clone()),
            // The program may have as many threads as it is allowed.
            Err(_) => drop(seat.worker.run_tasks(&mut lock(&seat.worker.output))),
        }
    }
}

impl Worker {
    /// Runs the tasks that are there now. Returns whether they ended a dispatch, unless there were none.
    fn run_tasks(&self, output: &mut Output) -> Option<bool> {
        let tasks = Some(mem::take(&mut *lock(&self.tasks))).filter(|tasks| !tasks.is_empty())?;
        let mut receipts = Vec::new();
        for task in tasks {
            let bytes = task.bytes();
            receipts.extend(task.run(output));
            self.backlog.fetch_sub(bytes, Ordering::Relaxed);
        }
        output.flush();
        let has_ended_dispatch = !receipts.is_empty();
        receipts.into_iter().for_each(Receipt::send);
        Some(has_ended_dispatch)
    }
}
