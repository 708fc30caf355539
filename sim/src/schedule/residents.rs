//! Which workgroups are on the GPUs, and whose turn is next.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::deadlock::{Finding, Inquiries};
use super::turn::Outcome;
use super::waiting::{Line, Waiting};
use super::workgroup::{Storage, Workgroup};
use crate::config::Config;
use crate::dispatch::{Dispatch, PROCESSOR_ROOM};
use crate::stop::Stop;

/// In instructions. Queues go unread while all threads are busy, so a turn lasts about a millisecond.
const TURN: i64 = 100_000;
/// A dispatch that ends within this is not worth waking other threads for.
const FIRST_TURN: i64 = 4000;
const FINE_TURN: i64 = 4000;
/// Workgroups that are all resident and wait for each other first run in step, for the same reason as the waves of one.
const LOCKSTEP_TURN: i64 = 1;
const LOCKSTEP_TURNS: u32 = 1024;
const SHORT_TURN: i64 = 1000;
/// Workgroups that wake each other are mostly getting on without more, so this many such turns count as one fruitless.
const WOKEN_TURNS: u32 = 256;
/// While this many of a dispatch's workgroups wait for each thread, more would most likely only join them.
const WAITING_PER_THREAD: usize = 2;

pub struct Turn {
    workgroup: Box<Workgroup>,
    budget: i64,
    may_refill: bool,
    is_retry: bool,
    start: Instant,
    inquiry: Option<u64>,
    outcome: Outcome,
    spent: i64,
    finding: Finding,
}

impl Turn {
    pub fn run(&mut self) {
        if self.workgroup.dispatch.is_cancelled() {
            self.outcome = Outcome::Ended;
        } else if self.inquiry.is_some() {
            self.finding = self.workgroup.examine();
        } else {
            (self.outcome, self.spent) = self.workgroup.take_turn(self.budget, self.may_refill);
        }
    }

    /// Whether its dispatch has lasted long enough to be shared, and it will probably outlast waking a thread.
    pub fn is_worth_help(&self) -> bool {
        self.workgroup.dispatch.turns.load(Ordering::Relaxed) != 0
            && self.budget != LOCKSTEP_TURN
            && self.workgroup.waited_after.is_none_or(|instructions| instructions > SHORT_TURN)
    }
}

/// A dispatch with workgroups that have yet to start.
struct Launch {
    dispatch: Arc<Dispatch>,
    /// Its turns since one of its workgroups ended, or more were let in, in units of a woken turn.
    fruitless_turns: u32,
    /// How many more to let in whatever the others are doing.
    admissions: u32,
}

impl Launch {
    fn resident(&self) -> u32 {
        self.dispatch.resident.load(Ordering::Relaxed)
    }

    /// Few resident workgroups stay in the cache, but they may be waiting for others. So their number doubles whenever
    /// all have had two turns and none has ended.
    fn note_turn(&mut self, outcome: Outcome, is_retry: bool) {
        self.fruitless_turns += if is_retry || outcome == Outcome::Paused { WOKEN_TURNS } else { 1 };
        if outcome == Outcome::Ended {
            (self.fruitless_turns, self.admissions) = (0, 0);
        } else if self.fruitless_turns > 2 * WOKEN_TURNS * self.resident() {
            (self.fruitless_turns, self.admissions) = (0, self.resident());
        }
    }
}

/// One GPU's share.
struct Capacity {
    room: i64,
    spare: Vec<Storage>,
}

pub struct Residents {
    /// The oldest first.
    launching: Vec<Launch>,
    /// The resident workgroups that no thread is running are in one of these two.
    ready: Line,
    waiting: Waiting,
    count: usize,
    running: usize,
    gpus: Vec<Capacity>,
    waiting_limit: u32,
    inquiries: Inquiries,
    /// Present if workgroups take their turns at random.
    random: Option<fastrand::Rng>,
    seed: u64,
}

impl Residents {
    pub fn new(config: &Config) -> Self {
        let empty = |_| Capacity { room: PROCESSOR_ROOM * i64::from(config.processors()), spare: Vec::new() };
        Self {
            launching: Vec::new(),
            ready: Line::new(),
            waiting: Waiting::new(config.jobs),
            count: 0,
            running: 0,
            gpus: (0..config.gpus).map(empty).collect(),
            waiting_limit: (WAITING_PER_THREAD * config.jobs) as u32,
            inquiries: Inquiries::new(Instant::now()),
            random: config.interleaves_finely().then(|| fastrand::Rng::with_seed(config.seed)),
            seed: config.seed,
        }
    }

    pub fn launch(&mut self, dispatch: Arc<Dispatch>) {
        // A dispatch that runs alone gets the same schedule whatever came before it, and however long ago.
        if self.count == 0 {
            self.random.iter_mut().for_each(|random| random.seed(self.seed));
        }
        self.launching.push(Launch { dispatch, fruitless_turns: 0, admissions: 0 });
    }

    /// The runtime copies with kernels here, where hardware has engines of its own, so a full GPU must not hold back
    /// another queue altogether.
    fn has_room_for(&self, launch: &Launch) -> bool {
        let dispatch = &launch.dispatch;
        dispatch.unstarted() != 0 && (dispatch.room <= self.gpus[dispatch.device.index].room || launch.resident() == 0)
    }

    fn has_use_for(&self, launch: &Launch) -> bool {
        self.has_room_for(launch) && launch.dispatch.waiting.load(Ordering::Relaxed) < self.waiting_limit
    }

    fn is_owed_to(&self, launch: &Launch) -> bool {
        self.has_room_for(launch) && (launch.admissions != 0 || launch.resident() == 0)
    }

    /// Whether another thread would find something useful to do.
    pub fn has_work(&self) -> bool {
        !self.ready.is_empty() || self.launching.iter().any(|launch| self.has_use_for(launch))
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// From now on no memory is watched, until some wave has run again.
    pub fn stop_watching(&mut self) {
        self.waiting.retry_all(&mut self.ready);
    }

    pub fn next_turn(&mut self, now: Instant) -> Option<Turn> {
        let workgroup = self.next_workgroup(now)?;
        let dispatch = &workgroup.dispatch;
        let is_in_step = dispatch.has_waited()
            && dispatch.unstarted() == 0
            && dispatch.lockstep_turns.load(Ordering::Relaxed) < LOCKSTEP_TURNS;
        dispatch.lockstep_turns.fetch_add(is_in_step.into(), Ordering::Relaxed);
        let budget = match &mut self.random {
            _ if is_in_step => LOCKSTEP_TURN,
            Some(random) if dispatch.interleaves_finely() => random.i64(1..=FINE_TURN),
            _ if dispatch.turns.load(Ordering::Relaxed) == 0 => FIRST_TURN,
            _ => TURN,
        };
        let inquiry = self.inquiries.due(&workgroup, now);
        let may_refill = self.ready.is_empty() && dispatch.waiting.load(Ordering::Relaxed) == 0;
        let is_retry = workgroup.retry_budget != 0;
        self.running += 1;
        let (outcome, finding) = (Outcome::Paused, Finding::Moving);
        Some(Turn { workgroup, budget, may_refill, is_retry, start: now, inquiry, outcome, spent: 0, finding })
    }

    /// Resident workgroups come before new ones, and those that wait on unchanged memory last.
    fn next_workgroup(&mut self, now: Instant) -> Option<Box<Workgroup>> {
        self.launching.retain(|launch| launch.dispatch.unstarted() != 0);
        // A thread that only looks for work must not use up random numbers.
        let is_lucky = !self.ready.is_empty() && self.random.as_mut().is_some_and(fastrand::Rng::bool);
        if let Some(workgroup) = self.admit(if is_lucky { Self::has_room_for } else { Self::is_owed_to }, now) {
            return Some(workgroup);
        }
        if self.ready.is_empty() {
            self.waiting.wake_changed(&mut self.ready);
        }
        let workgroup = self.take_ready().or_else(|| self.admit(Self::has_use_for, now));
        if workgroup.is_some() || self.running != 0 || self.waiting.is_empty() {
            return workgroup;
        }
        self.waiting.retry_if_rested(now, &mut self.ready);
        self.take_ready()
    }

    fn take_ready(&mut self) -> Option<Box<Workgroup>> {
        let choices = self.ready.len().min(4);
        self.ready.remove(self.random.as_mut().filter(|_| choices > 1).map_or(0, |random| random.usize(..choices)))
    }

    fn admit(&mut self, is_eligible: fn(&Self, &Launch) -> bool, now: Instant) -> Option<Box<Workgroup>> {
        let eligible = self.launching.iter().enumerate().filter(|(_, launch)| is_eligible(self, launch));
        let (position, _) = eligible.min_by_key(|(_, launch)| launch.resident())?;
        let launch = &mut self.launching[position];
        launch.admissions = launch.admissions.saturating_sub(1);
        let dispatch = Arc::clone(&launch.dispatch);
        let number = dispatch.claim(1).next()?;
        self.inquiries.note_progress(now);
        Some(self.make_resident(dispatch, number))
    }

    fn make_resident(&mut self, dispatch: Arc<Dispatch>, number: u64) -> Box<Workgroup> {
        let gpu = &mut self.gpus[dispatch.device.index];
        dispatch.resident.fetch_add(1, Ordering::Relaxed);
        gpu.room -= dispatch.room;
        self.count += 1;
        Box::new(Workgroup::new(dispatch, number, gpu.spare.pop().unwrap_or_default()))
    }

    pub fn end_turn(&mut self, turn: Turn, now: Instant) {
        let mut workgroup = turn.workgroup;
        workgroup.dispatch.count_turn();
        self.running -= 1;
        self.waiting.note_work(turn.spent, self.count, &mut self.ready);
        let mut launches = self.launching.iter_mut();
        if let Some(launch) = launches.find(|launch| Arc::ptr_eq(&launch.dispatch, &workgroup.dispatch)) {
            launch.note_turn(turn.outcome, turn.is_retry);
        }
        let had_waited = workgroup.waited_after.is_some();
        workgroup.waited_after = (turn.outcome == Outcome::Waiting).then_some(turn.spent + workgroup.retry_budget);
        match (had_waited, workgroup.waited_after.is_some()) {
            (false, true) => drop(workgroup.dispatch.waiting.fetch_add(1, Ordering::Relaxed)),
            (true, false) => drop(workgroup.dispatch.waiting.fetch_sub(1, Ordering::Relaxed)),
            _ => {}
        }
        if turn.outcome == Outcome::Ended {
            let gpu = &mut self.gpus[workgroup.device.index];
            workgroup.dispatch.resident.fetch_sub(1, Ordering::Relaxed);
            gpu.room += workgroup.dispatch.room;
            gpu.spare.push(workgroup.storage);
            self.count -= 1;
            return self.inquiries.note_progress(now);
        }
        // It may be waiting for one of those that were to follow it.
        for number in workgroup.give_up_claims() {
            let follower = self.make_resident(Arc::clone(&workgroup.dispatch), number);
            self.ready.push_back(follower);
        }
        if let Some(inquiry) = turn.inquiry {
            workgroup.inquiry = inquiry;
            let unstarted: u64 = self.launching.iter().map(|launch| launch.dispatch.unstarted()).sum();
            if self.inquiries.note(inquiry, turn.finding, self.count, unstarted != 0, now) {
                workgroup.fail_as_stuck(if unstarted == 0 { Stop::Deadlock } else { Stop::Starvation(unstarted) });
                workgroup.dispatch.cancel();
            }
        }
        if turn.budget == LOCKSTEP_TURN {
            self.waiting.wake_changed(&mut self.ready);
        }
        if turn.outcome == Outcome::Waiting {
            self.waiting.add(workgroup, if turn.is_retry { now - turn.start } else { Duration::ZERO }, now);
        } else {
            self.ready.push_back(workgroup);
        }
    }
}
