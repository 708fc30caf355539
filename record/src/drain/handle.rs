//! How the program's threads start the drain thread, and wait for it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use consan_trace::Writer;

use super::memory::PoolMemory;
use super::output::Output;
use super::queue::{self, DrainedQueue, Feed, QueueState};
use super::shared::{Shared, pause_after};
use super::thread::DrainThread;
use super::workers::Workers;
use crate::status::StatusFile;
use crate::support::{lock, spawn};

/// The drain thread may need a lock of the allocator that a dying thread holds.
const SALVAGE_PATIENCE: Duration = Duration::from_secs(5);
/// A GPU on which no wave ends for this long counts as hung when the program wants to finish.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Drain {
    thread: Thread,
    shared: Arc<Shared>,
    new_queues: Sender<DrainedQueue>,
    /// The progress at which a wait last gave up.
    hung_at: AtomicU64,
}

impl Drain {
    pub fn start(writer: Writer, status: StatusFile, workers: usize) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let (new_queues, receiver) = mpsc::channel();
        let workers = Workers::new(Output::new(writer, status.clone()), workers);
        let drain = DrainThread { shared: shared.clone(), new_queues: receiver, queues: Vec::new(), workers };
        let thread = spawn("consan-drain", move || status.exit_on_panic(|| drain.run()))?.thread().clone();
        Ok(Self { thread, shared, new_queues, hung_at: AtomicU64::new(u64::MAX) })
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

    /// Returns false if the GPU hangs first.
    pub fn wait_until(&self, is_done: impl Fn() -> bool) -> bool {
        loop {
            let progress = self.shared.progress.load(SeqCst);
            let patience = if self.hung_at.load(SeqCst) == progress { Duration::ZERO } else { PATIENCE };
            if sleep_until(patience, &is_done) {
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
        sleep_until(SALVAGE_PATIENCE, || self.shared.salvages_done.load(SeqCst) >= request)
    }
}

fn sleep_until(patience: Duration, is_done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() {
        if start.elapsed() >= patience {
            return false;
        }
        thread::sleep(pause_after(start.elapsed()));
    }
    true
}
