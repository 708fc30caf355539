//! The thread that moves records from every queue's pool into the trace.
//!
//! Waves that wait for chunks can fill the GPU, and a launching thread can wait for the GPU while it loads a clone.
//! So this thread takes no lock that another holds, and makes no HSA call that can block.

mod memory;
mod pool;
mod queue;
mod recordings;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use consan_trace::Writer;

pub use self::memory::PoolMemory;
use self::pool::Search;
use self::queue::DrainedQueue;
pub use self::queue::{Feed, Health};
pub use self::recordings::Recording;
use crate::census::Census;
use crate::hsa::Hsa;
use crate::journal::StatusFile;
use crate::signals;

/// Waves cannot interrupt the host, so it polls while a dispatch is in flight: at first this often if the program
/// is waiting, and then less and less often.
const SHORTEST_PAUSE: Duration = Duration::from_micros(30);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);
const POLLS_PER_FULL_SEARCH: u32 = 16;

/// How often a slow dispatch is saved in case of SIGKILL or `_exit`. Each time splits its records, so it slows down.
const FIRST_CHECKPOINT: Duration = Duration::from_millis(50);
const LONGEST_CHECKPOINT: Duration = Duration::from_millis(500);

/// All of a record has reached the host this long after any part of it.
const SETTLING: Duration = Duration::from_millis(5);
/// The drain thread may need a lock of the allocator that a dying thread holds.
const SALVAGE_PATIENCE: Duration = Duration::from_secs(5);
/// A GPU on which no wave ends for this long counts as hung when the program wants to finish.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Shared {
    in_flight: Census,
    /// Grows whenever a dispatch is launched or a wave ends.
    progress: AtomicU64,
    salvages_requested: AtomicU64,
    salvages_done: AtomicU64,
}

pub struct Drain {
    thread: Thread,
    shared: Arc<Shared>,
    new_queues: Sender<DrainedQueue>,
    writer: Writer,
    status: StatusFile,
    /// The progress at which a wait last gave up.
    hung_at: AtomicU64,
}

impl Drain {
    pub fn start(writer: Writer, status: StatusFile) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let (new_queues, receiver) = mpsc::channel();
        let worker = Worker { shared: shared.clone(), new_queues: receiver, queues: Vec::new() };
        let spawn = || thread::Builder::new().name("consan-drain".to_owned()).spawn(|| worker.run());
        let thread = signals::with_all_blocked(spawn)?.thread().clone();
        Ok(Self { thread, shared, new_queues, writer, status, hung_at: AtomicU64::new(u64::MAX) })
    }

    /// Posts the pool's first chunks, and drains it until a salvage finds the queue dead.
    pub fn attach(&self, hsa: &'static Hsa, memory: PoolMemory, health: Arc<Health>) -> Feed {
        let (feed, queue) = queue::connect(self, hsa, memory, health);
        // The thread never ends.
        let _ = self.new_queues.send(queue);
        feed
    }

    fn wake(&self) {
        self.thread.unpark();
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
        self.wake();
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

/// Adds at most a quarter to a wait that has lasted this long.
fn pause_after(waited: Duration) -> Duration {
    (waited / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

struct Worker {
    shared: Arc<Shared>,
    new_queues: Receiver<DrainedQueue>,
    queues: Vec<DrainedQueue>,
}

impl Worker {
    fn run(mut self) {
        // SAFETY: this sets only the thread's own timer slack, which would otherwise exceed the shortest pause.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000_u64) };
        loop {
            self.work_until_idle();
            thread::park();
        }
    }

    fn work_until_idle(&mut self) {
        let mut last_checkpoint = Instant::now();
        for poll in (1..=POLLS_PER_FULL_SEARCH).cycle() {
            let salvages = self.shared.salvages_requested.load(SeqCst);
            self.queues.extend(self.new_queues.try_iter());
            if salvages != self.shared.salvages_done.load(SeqCst) {
                self.salvage();
                self.shared.salvages_done.store(salvages, SeqCst);
                last_checkpoint = Instant::now();
            }
            let search = if poll == POLLS_PER_FULL_SEARCH { Search::Full } else { Search::Quick };
            let pause = self.queues.iter_mut().map(|queue| queue.poll(search)).min();
            if self.shared.in_flight.is_empty() {
                return;
            }
            let quiet = self.queues.iter().filter_map(DrainedQueue::time_without_news).min().unwrap_or_default();
            if last_checkpoint.elapsed() >= (quiet / 2).clamp(FIRST_CHECKPOINT, LONGEST_CHECKPOINT) {
                self.queues.iter_mut().for_each(DrainedQueue::checkpoint);
                last_checkpoint = Instant::now();
            }
            thread::park_timeout(pause.unwrap_or(LONGEST_PAUSE));
        }
    }

    /// A new wave takes three looks: at its entry record, at its other records, and at those once settled.
    fn salvage(&mut self) {
        for _ in 0..3 {
            if !self.shared.in_flight.is_empty() {
                thread::sleep(SETTLING);
            }
            for queue in &mut self.queues {
                queue.poll(Search::Full);
                queue.checkpoint();
            }
        }
        self.queues.retain_mut(DrainedQueue::end_if_dead);
    }
}
