//! Checks dispatches as they come, from a file or from a running program.
//!
//! Dispatches are checked in parallel, but their outcomes are *concluded* one at a time, in the order in which they were
//! submitted, which keeps each process's order. From there they go to the [`Timeline`](crate::Timeline).

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU32;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use consan_trace::{Checks, Dispatch};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::checks::{self, Findings};
use crate::finding::{DispatchRef, KernelAnalysis};
use crate::kernels::{Kernels, PlannedKernel};
use crate::options::{DEFAULT_GLOBAL_BYTES, Options, Progress, Shard};
use crate::plan::Subject;
use crate::results::{Outcome, Results};

/// There is no room for more while this many dispatches have yet to be concluded,
const MOST_DISPATCHES: u64 = 1024;
/// or while several hold this much memory for each thread.
const BYTES_PER_THREAD: usize = 8 << 20;
const MOST_BYTES: usize = 128 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start the threads for the analysis: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    #[error("a bug in consan stopped the analysis of a dispatch: {0}")]
    Panic(String),
}

pub struct Analysis {
    /// `None` for rayon's global one.
    pool: Option<ThreadPool>,
    threads: usize,
    drop_barrier: Option<NonZeroU32>,
    kernels: Mutex<Kernels>,
    shared: Arc<Shared>,
}

struct Shared {
    checks: Option<Checks>,
    shard: Shard,
    global_bytes: usize,
    checked_workgroups: AtomicU64,
    queue: Mutex<Queue>,
    has_concluded: Condvar,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Job>,
    /// A thread that waits for a part of one dispatch may start another, so this is bounded to bound its stack.
    running: usize,
    /// By number, with their bytes, until their turn.
    checked: BTreeMap<u64, (usize, Conclusion)>,
    is_concluding: bool,
    submitted: u64,
    submitted_workgroups: u64,
    concluded: u64,
    bytes: usize,
    panic: Option<String>,
}

type Conclusion = Box<dyn FnOnce() + Send>;

/// A dispatch to check.
pub struct Task {
    pub position: DispatchRef,
    /// Numbers it for sharding.
    pub unit: u64,
    pub dispatch: Arc<Dispatch>,
}

struct Job {
    number: u64,
    bytes: usize,
    work: Box<dyn FnOnce(&Shared) -> Conclusion + Send>,
}

impl Analysis {
    /// Selecting kernels and showing progress are left to the caller.
    pub fn new(options: &Options) -> Result<Self, Error> {
        let build = |jobs| ThreadPoolBuilder::new().num_threads(jobs).thread_name(|_| "consan-check".into()).build();
        let pool = options.jobs.map(|jobs| build(jobs.get())).transpose()?;
        let shared = Shared {
            checks: options.checks,
            shard: options.shard,
            global_bytes: options.global_bytes.unwrap_or(DEFAULT_GLOBAL_BYTES),
            checked_workgroups: AtomicU64::new(0),
            queue: Mutex::default(),
            has_concluded: Condvar::new(),
        };
        Ok(Self {
            threads: pool.as_ref().map_or_else(rayon::current_num_threads, ThreadPool::current_num_threads),
            pool,
            drop_barrier: options.drop_barrier,
            kernels: Mutex::default(),
            shared: Arc::new(shared),
        })
    }

    /// Never waits. `conclude` runs after that of every earlier dispatch.
    pub fn submit(&self, task: Task, conclude: impl FnOnce(Outcome) + Send + 'static) {
        let (kernel, bytes) = (self.kernel(&task), task.dispatch.resident_bytes());
        let workgroups = task.dispatch.launch.selected_workgroup_count();
        self.enqueue(bytes, workgroups, move |shared| {
            let outcome = shared.check(task, kernel);
            Box::new(|| conclude(outcome))
        });
    }

    /// Never waits. `conclude` runs in its turn among those of the dispatches.
    pub fn in_turn(&self, conclude: impl FnOnce() + Send + 'static) {
        self.enqueue(0, 0, |_| Box::new(conclude));
    }

    fn enqueue(&self, bytes: usize, workgroups: u64, work: impl FnOnce(&Shared) -> Conclusion + Send + 'static) {
        let queue = &mut *self.shared.queue();
        queue.waiting.push_back(Job { number: queue.submitted, bytes, work: Box::new(work) });
        queue.submitted += 1;
        queue.submitted_workgroups = queue.submitted_workgroups.saturating_add(workgroups);
        queue.bytes += bytes;
        if queue.running < self.threads {
            queue.running += 1;
            let shared = self.shared.clone();
            match &self.pool {
                Some(pool) => pool.spawn(|| shared.run_next()),
                None => rayon::spawn(|| shared.run_next()),
            }
        }
    }

    /// Call this between submissions, so that memory stays bounded. `keeps_waiting` is asked now and then.
    pub fn wait_for_room(&self, keeps_waiting: impl Fn(Progress) -> bool) {
        let most_bytes = MOST_BYTES.min(self.threads * BYTES_PER_THREAD);
        self.wait_while(keeps_waiting, |queue| match queue.submitted - queue.concluded {
            0 | 1 => false,
            open => open >= MOST_DISPATCHES || queue.bytes > most_bytes,
        });
    }

    /// Returns once all that has been submitted so far has been concluded.
    pub fn wait(&self, progress: impl Fn(Progress)) -> Result<(), Error> {
        let submitted = self.shared.queue().submitted;
        let keeps_waiting = |step| {
            progress(step);
            true
        };
        self.wait_while(keeps_waiting, |queue| queue.concluded < submitted);
        self.shared.queue().panic.clone().map_or(Ok(()), |panic| Err(Error::Panic(panic)))
    }

    /// Checks one dispatch at once, out of turn.
    pub fn check(&self, task: Task) -> Result<Outcome, Error> {
        let kernel = self.kernel(&task);
        catch_panic(|| self.in_pool(|| self.shared.check(task, kernel))).map_err(Error::Panic)
    }

    /// One result for each distinct kernel table, and for whether races were expected of it. Sorted by name.
    pub fn explain(&self, results: Results) -> Result<Vec<KernelAnalysis>, Error> {
        catch_panic(|| self.in_pool(|| results.explain())).map_err(Error::Panic)
    }

    fn kernel(&self, task: &Task) -> Arc<PlannedKernel> {
        self.kernels.lock().unwrap_or_else(PoisonError::into_inner).find(&task.dispatch.kernel, self.drop_barrier)
    }

    fn in_pool<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.pool {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    fn wait_while(&self, keeps_waiting: impl Fn(Progress) -> bool, must_wait: impl Fn(&mut Queue) -> bool) {
        loop {
            let waited =
                self.shared.has_concluded.wait_timeout_while(self.shared.queue(), PROGRESS_INTERVAL, &must_wait);
            let (queue, waited) = waited.unwrap_or_else(PoisonError::into_inner);
            let total = queue.submitted_workgroups;
            drop(queue);
            let done = self.shared.checked_workgroups.load(Relaxed).min(total);
            if !keeps_waiting(Progress { done, total }) || !waited.timed_out() {
                return;
            }
        }
    }
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn check(&self, Task { position, unit, dispatch }: Task, kernel: Arc<PlannedKernel>) -> Outcome {
        let advance = |workgroups| _ = self.checked_workgroups.fetch_add(workgroups, Relaxed);
        let subject = Subject { dispatch: &dispatch, plan: &kernel.plan, script: None };
        let scope = dispatch.process.scope.narrowed(self.checks);
        let Findings { tally, checked, footprint } =
            checks::check(subject, &kernel, scope, self.shard, unit, self.global_bytes, &advance);
        Outcome { position, dispatch, checked, footprint, kernel, tally }
    }

    fn run_next(self: Arc<Self>) {
        let mut queue = self.queue();
        let Some(Job { number, bytes, work }) = queue.waiting.pop_front() else {
            return queue.running -= 1;
        };
        drop(queue);
        let conclusion = self.attempt(|| work(&self));
        self.conclude_in_turn(number, bytes, conclusion.unwrap_or_else(|| Box::new(|| {})));
        rayon::spawn(|| self.run_next());
    }

    /// Whichever thread brings the outcome whose turn it is concludes it, and those that waited for it.
    fn conclude_in_turn(&self, number: u64, bytes: usize, conclude: Conclusion) {
        let mut queue = self.queue();
        queue.checked.insert(number, (bytes, conclude));
        if std::mem::replace(&mut queue.is_concluding, true) {
            return;
        }
        while let Some((bytes, conclude)) = queue.next_in_turn() {
            drop(queue);
            self.attempt(conclude);
            queue = self.queue();
            queue.concluded += 1;
            queue.bytes -= bytes;
            self.has_concluded.notify_all();
        }
        queue.is_concluding = false;
    }

    /// After a panic the other dispatches go on, since a running program may be waiting for room.
    fn attempt<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        catch_panic(work).map_err(|panic| _ = self.queue().panic.get_or_insert(panic)).ok()
    }
}

impl Queue {
    fn next_in_turn(&mut self) -> Option<(usize, Conclusion)> {
        self.checked.remove(&self.concluded)
    }
}

fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        message.unwrap_or("it panicked").to_owned()
    })
}
