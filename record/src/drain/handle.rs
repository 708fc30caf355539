//! How the program's threads start the drain thread, and wait for it.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{io, mem};

use consan_trace::Writer;

use super::memory::PoolMemory;
use super::output::Output;
use super::queue::{self, DrainedQueue, Feed, QueueState};
use super::shared::{Shared, pause_after};
use super::thread::DrainThread;
use super::workers::Workers;
use crate::status::StatusFile;
use crate::support::{InFlight, lock, spawn};

/// The drain thread may need a lock of the allocator that a dying thread holds.
const SALVAGE_PATIENCE: Duration = Duration::from_secs(5);
/// A GPU on which no wave ends for this long counts as hung when the program wants to finish.
const PATIENCE: Duration = Duration::from_secs(10);
/// Each dispatch in flight costs memory, here and in the launcher. So beyond this many, a launch waits for one to end,
const MOST_IN_FLIGHT: usize = 1024;
/// but only for so long.
const ROOM_PATIENCE: Duration = Duration::from_millis(20);

pub struct Drain {
    thread: Thread,
    shared: Arc<Shared>,
    new_queues: Sender<DrainedQueue>,
    /// The progress at which a wait last gave up.
    hung_at: AtomicU64,
    /// How many dispatches had been written when a launch last gave up waiting for room.
    full_at: AtomicU64,
    /// The dispatches that [`Self::wait_for_launched`] has waited for in vain.
    overdue: Mutex<Vec<InFlight>>,
    writer: Writer,
}

impl Drain {
    pub fn start(writer: Writer, status: StatusFile, workers: usize) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let (new_queues, receiver) = mpsc::channel();
        let workers = Workers::new(Output::new(writer.clone(), status.clone()), workers);
        let drain = DrainThread { shared: shared.clone(), new_queues: receiver, queues: Vec::new(), workers };
        let thread = spawn("consan-drain", move || status.exit_on_panic(|| drain.run()))?.thread().clone();
        let [hung_at, full_at] = [u64::MAX; 2].map(AtomicU64::new);
        Ok(Self { thread, shared, new_queues, hung_at, full_at, overdue: Mutex::default(), writer })
    }

    /// Posts the pool's first chunks, and drains it until a salvage finds the queue dead.
    pub fn attach(&self, memory: PoolMemory, state: Arc<QueueState>) -> Feed {
        let (feed, queue) = queue::connect(self.thread.clone(), self.shared.clone(), memory, state);
        // The thread never ends.
        let _ = self.new_queues.send(queue);
        feed
    }

    pub fn set_last_unrecorded(&self, kernel: Option<Arc<str>>) {
        *lock(&self.shared.last_unrecorded) = kernel;
    }

    /// Makes the next salvage name the last kernel, if that was not recorded. It is safe in a signal handler.
    pub fn mark_interrupted(&self) {
        self.shared.is_interrupted.store(true, SeqCst);
    }

    pub fn is_idle(&self) -> bool {
        self.shared.in_flight.is_empty()
    }

    pub fn wait_for_room(&self) {
        let written = || self.shared.written_dispatches.load(SeqCst);
        if self.shared.in_flight.len() >= MOST_IN_FLIGHT
            && let before = written()
            && self.full_at.load(SeqCst) != before
            && !self.sleep_until(ROOM_PATIENCE, || written() != before)
        {
            self.full_at.store(before, SeqCst);
        }
    }

    /// Waits until all that has been launched so far is written, however much other threads go on to launch.
    pub fn wait_for_launched(&self) {
        let mut awaited = lock(&self.overdue);
        awaited.push(mem::take(&mut *lock(&self.shared.recent)));
        self.wait_until(|| awaited.iter().all(InFlight::is_empty));
        awaited.retain(|dispatches| !dispatches.is_empty());
    }

    /// Returns false if the GPU hangs first.
    pub fn wait_until(&self, is_done: impl Fn() -> bool) -> bool {
        loop {
            let progress = self.shared.progress.load(SeqCst);
            let patience = if self.hung_at.load(SeqCst) == progress { Duration::ZERO } else { PATIENCE };
            if self.sleep_until(patience, &is_done) {
                return true;
            }
            if self.shared.progress.load(SeqCst) == progress {
                self.hung_at.store(progress, SeqCst);
                return false;
            }
        }
    }

    /// Gets everything that waves have recorded so far into the trace. It is safe in a signal handler.
    pub fn salvage(&self) -> bool {
        let request = self.shared.salvages_requested.fetch_add(1, SeqCst) + 1;
        self.thread.unpark();
        self.sleep_until(SALVAGE_PATIENCE, || self.shared.salvages_done.load(SeqCst) >= request)
    }

    /// Patience starts anew whenever the launcher may be what holds things up.
    fn sleep_until(&self, patience: Duration, is_done: impl Fn() -> bool) -> bool {
        let start = Instant::now();
        let mut last_excuse = start;
        while !is_done() {
            if self.writer.is_sending() {
                last_excuse = Instant::now();
            } else if last_excuse.elapsed() >= patience {
                return false;
            }
            thread::sleep(pause_after(start.elapsed()));
        }
        true
    }
}
