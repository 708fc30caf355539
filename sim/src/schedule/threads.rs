//! The threads that read queues and run workgroups.
//!
//! All threads are alike, so a small dispatch is read, run and completed by one of them with no hand-over. With
//! nothing to run, one watches the queues, ever more lazily, and the others sleep until it wakes them. A thread takes the
//! lock once for each turn, which lasts about a millisecond unless its waves have to wait.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, RwLock};
use std::time::{Duration, Instant};

use super::residents::Residents;
use super::waiting::SHORTEST_REST;
use crate::code::KernelCache;
use crate::config::Config;
use crate::device::Device;
use crate::launcher;
use crate::queue::Queue;
use crate::sync::Unpoisoned;

/// The doorbell page has room for this many.
const MAX_QUEUES: u32 = 1024;
/// How long the watcher stays awake after the last sign of work.
const SPIN_TIME: Duration = Duration::from_micros(100);
/// After that it sleeps for this fraction of the time that it has been idle.
const SLEEP_DIVISOR: u32 = 8;
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

struct State {
    queues: BTreeMap<u32, Queue>,
    kernels: KernelCache,
    residents: Residents,
    has_dispatched: bool,
    last_activity: Instant,
    threads: usize,
    sleepers: usize,
    /// When the watcher will next look, if there is one.
    next_look: Option<Instant>,
}

pub struct Scheduler {
    gpus: &'static [Device],
    jobs: usize,
    state: Mutex<State>,
    wake: Condvar,
    /// Held for reading while waves run, so that nothing is unmapped beneath them.
    execution: RwLock<()>,
}

impl Scheduler {
    pub fn new(config: &Config, gpus: &'static [Device]) -> Self {
        let state = State {
            queues: BTreeMap::new(),
            kernels: KernelCache::default(),
            residents: Residents::new(config),
            has_dispatched: false,
            last_activity: Instant::now(),
            threads: 0,
            sleepers: 0,
            next_look: None,
        };
        Self { gpus, jobs: config.jobs, state: Mutex::new(state), wake: Condvar::new(), execution: RwLock::default() }
    }

    pub fn add_queue(&'static self, queue: Queue) -> Option<u32> {
        let mut state = self.state.lock().unpoisoned();
        let id = (0..MAX_QUEUES).find(|id| !state.queues.contains_key(id))?;
        if state.threads == 0 {
            spawn(self).ok()?;
            state.threads = 1;
        }
        state.queues.insert(id, queue);
        state.last_activity = Instant::now();
        self.wake.notify_one();
        Some(id)
    }

    pub fn remove_queue(&self, id: u32) {
        if let Some(queue) = self.state.lock().unpoisoned().queues.remove(&id) {
            queue.cancel();
        }
    }

    /// Calls `change` while no wave runs.
    pub fn while_paused<T>(&self, change: impl FnOnce() -> T) -> T {
        let _alone = self.execution.write();
        self.state.lock().unpoisoned().residents.stop_watching();
        change()
    }

    /// Makes sure that the queues are read soon.
    pub fn nudge(&self) {
        let state = self.state.lock().unpoisoned();
        if state.sleepers == state.threads {
            self.wake.notify_one();
        }
    }

    fn work(&'static self) -> ! {
        let mut state = self.state.lock().unpoisoned();
        let mut now = Instant::now();
        loop {
            self.gpus.iter().for_each(|gpu| gpu.held_stores.land_overdue(now));
            if state.advance_queues() {
                state.last_activity = now;
            }
            let Some(mut turn) = state.residents.next_turn(now) else {
                state = self.idle(state, now);
                now = Instant::now();
                continue;
            };
            if turn.is_worth_help() && state.residents.has_work() {
                if state.sleepers != 0 {
                    self.wake.notify_one();
                } else if state.threads < self.jobs && spawn(self).is_ok() {
                    state.threads += 1;
                }
            }
            drop(state);
            let running = self.execution.read();
            turn.run();
            now = Instant::now();
            state = self.state.lock().unpoisoned();
            state.residents.end_turn(turn, now);
            drop(running);
        }
    }

    fn idle<'a>(&'a self, mut state: MutexGuard<'a, State>, now: Instant) -> MutexGuard<'a, State> {
        let idle_time = now.saturating_duration_since(state.last_activity);
        let longest = if state.residents.has_waiting() { SHORTEST_REST } else { LONGEST_SLEEP };
        let pause = if idle_time < SPIN_TIME { Duration::ZERO } else { (idle_time / SLEEP_DIVISOR).min(longest) };
        let look = now + pause;
        let has_nothing_to_watch = state.queues.is_empty() && !state.residents.has_waiting();
        if has_nothing_to_watch || state.next_look.is_some_and(|other| other <= look) {
            return self.sleep(state, None);
        }
        state.next_look = Some(look);
        if pause.is_zero() {
            drop(state);
            std::thread::yield_now();
            state = self.state.lock().unpoisoned();
        } else {
            state = self.sleep(state, Some(pause));
        }
        state.next_look.take_if(|other| *other == look);
        state
    }

    fn sleep<'a>(&'a self, mut state: MutexGuard<'a, State>, limit: Option<Duration>) -> MutexGuard<'a, State> {
        state.sleepers += 1;
        state = match limit {
            Some(limit) => self.wake.wait_timeout(state, limit).unpoisoned().0,
            None => self.wake.wait(state).unpoisoned(),
        };
        state.sleepers -= 1;
        state
    }
}

impl State {
    fn advance_queues(&mut self) -> bool {
        let mut launch = |dispatch| {
            if !std::mem::replace(&mut self.has_dispatched, true) {
                launcher::note_first_dispatch();
            }
            self.residents.launch(dispatch);
        };
        let mut has_advanced = false;
        for queue in self.queues.values_mut() {
            has_advanced |= queue.advance(&mut self.kernels, &mut launch);
        }
        has_advanced
    }
}

/// Starts a thread that takes none of the program's signals.
fn spawn(scheduler: &'static Scheduler) -> std::io::Result<()> {
    let body = move || {
        crate::valu::reset_host_float_mode();
        let Err(panic) = catch_unwind(AssertUnwindSafe(|| scheduler.work()));
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        launcher::note_unsupported(&format!("internal error: {}", text.unwrap_or("a thread panicked")));
        std::process::abort();
    };
    let mut blocked = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: each set is written before it is read. The new thread inherits the mask, and this one gets its own back.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, blocked.as_ptr(), before.as_mut_ptr());
        let thread = std::thread::Builder::new().name("consan-gpu".to_owned()).spawn::<_, ()>(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        thread.map(drop)
    }
}
