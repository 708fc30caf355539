//! Which workgroups are on the device, and whose turn is next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::deadlock::{Finding, Inquiries};
use super::workgroup::{Outcome, Storage, Workgroup};
use crate::config::Config;
use crate::dispatch::{Dispatch, PROCESSOR_ROOM};
use crate::stop::Stop;

/// In instructions. Queues go unread while all threads are busy, so a turn lasts about a millisecond.
const TURN: i64 = 100_000;
/// A dispatch that ends within this is not worth waking other threads for.
const FIRST_TURN: i64 = 4000;
const FINE_TURN: i64 = 4000;
/// Idle turns in a row, beyond one for each workgroup, after which a thread gives its core away.
const IDLE_TURNS: usize = 16;

pub struct Turn {
    workgroup: Box<Workgroup>,
    budget: i64,
    may_refill: bool,
    inquiry: Option<u64>,
    outcome: Outcome,
    finding: Finding,
}

impl Turn {
    pub fn run(&mut self) {
        if self.workgroup.dispatch.is_cancelled() {
            self.outcome = Outcome::Ended;
        } else if self.inquiry.is_some() {
            self.finding = self.workgroup.examine();
        } else {
            self.outcome = self.workgroup.take_turn(self.budget, self.may_refill);
        }
    }

    /// Whether its dispatch has lasted long enough to be shared.
    pub fn is_worth_help(&self) -> bool {
        self.workgroup.dispatch.turns.load(Ordering::Relaxed) != 0
    }
}

pub struct Residents {
    /// Dispatches with workgroups that have yet to start, oldest first.
    launching: VecDeque<Arc<Dispatch>>,
    /// Resident workgroups that no thread is running.
    parked: VecDeque<Box<Workgroup>>,
    count: usize,
    /// On each GPU.
    room: Vec<i64>,
    spare: Vec<Vec<Storage>>,
    /// Turns since a workgroup ended or the device was last opened to more.
    fruitless_turns: usize,
    /// How many more to admit although some are parked.
    admissions: usize,
    idle_turns: usize,
    inquiries: Inquiries,
    /// Present if workgroups take their turns at random.
    random: Option<fastrand::Rng>,
    seed: u64,
}

impl Residents {
    pub fn new(config: &Config) -> Self {
        Self {
            launching: VecDeque::new(),
            parked: VecDeque::new(),
            count: 0,
            room: vec![PROCESSOR_ROOM * i64::from(config.processors()); config.gpus],
            spare: (0..config.gpus).map(|_| Vec::new()).collect(),
            fruitless_turns: 0,
            admissions: 0,
            idle_turns: 0,
            inquiries: Inquiries::new(Instant::now()),
            random: config.interleaves_finely().then(|| fastrand::Rng::with_seed(config.seed)),
            seed: config.seed,
        }
    }

    pub fn launch(&mut self, dispatch: Arc<Dispatch>) {
        // A dispatch that runs alone gets the same schedule whatever came before it, and however long ago.
        if self.count == 0 {
            (self.fruitless_turns, self.admissions) = (0, 0);
            self.random.iter_mut().for_each(|random| random.seed(self.seed));
        }
        self.launching.push_back(dispatch);
    }

    /// The runtime copies with kernels here, where hardware has engines of its own, so a full device must not hold
    /// back another queue altogether.
    fn has_room_for(&self, dispatch: &Dispatch) -> bool {
        dispatch.unstarted() != 0
            && (dispatch.room <= self.room[dispatch.device.index] || dispatch.resident.load(Ordering::Relaxed) == 0)
    }

    /// Whether another thread would find something useful to do.
    pub fn has_work(&self) -> bool {
        self.idle_turns == 0 && !self.parked.is_empty() || self.launching.iter().any(|next| self.has_room_for(next))
    }

    pub fn next_turn(&mut self, now: Instant) -> Option<Turn> {
        self.launching.retain(|dispatch| dispatch.unstarted() != 0);
        let workgroup = self.wants_more().then(|| self.admit(now)).flatten().or_else(|| self.unpark())?;
        let budget = match &mut self.random {
            Some(random) => random.i64(1..=FINE_TURN),
            None if workgroup.dispatch.turns.load(Ordering::Relaxed) == 0 => FIRST_TURN,
            None => TURN,
        };
        let inquiry = self.inquiries.due(&workgroup, now);
        let may_refill = self.parked.is_empty();
        Some(Turn { workgroup, budget, may_refill, inquiry, outcome: Outcome::Paused, finding: Finding::Moving })
    }

    /// Few resident workgroups stay in the cache, but they may be waiting for others. So their number doubles whenever
    /// all have had two turns and none has ended.
    fn wants_more(&mut self) -> bool {
        if self.fruitless_turns > 2 * self.count {
            (self.fruitless_turns, self.admissions) = (0, self.count);
        }
        let is_due = self.admissions != 0 || self.random.as_mut().is_some_and(fastrand::Rng::bool);
        self.admissions = self.admissions.saturating_sub(1);
        let is_shut_out = |dispatch: &Arc<Dispatch>| dispatch.resident.load(Ordering::Relaxed) == 0;
        is_due || self.parked.is_empty() || self.launching.iter().any(is_shut_out)
    }

    fn unpark(&mut self) -> Option<Box<Workgroup>> {
        let choices = self.parked.len().min(4);
        self.parked.remove(self.random.as_mut().filter(|_| choices > 1).map_or(0, |random| random.usize(..choices)))
    }

    fn admit(&mut self, now: Instant) -> Option<Box<Workgroup>> {
        let eligible = self.launching.iter().filter(|dispatch| self.has_room_for(dispatch));
        let dispatch = Arc::clone(eligible.min_by_key(|dispatch| dispatch.resident.load(Ordering::Relaxed))?);
        let number = dispatch.claim()?;
        dispatch.resident.fetch_add(1, Ordering::Relaxed);
        self.room[dispatch.device.index] -= dispatch.room;
        self.count += 1;
        self.inquiries.note_progress(now);
        let storage = self.spare[dispatch.device.index].pop().unwrap_or_default();
        Some(Box::new(Workgroup::new(dispatch, number, storage)))
    }

    /// Returns whether all resident waves seem to be waiting, so that the thread should rest.
    pub fn end_turn(&mut self, turn: Turn, now: Instant) -> bool {
        let mut workgroup = turn.workgroup;
        workgroup.dispatch.count_turn();
        self.idle_turns = if turn.outcome == Outcome::Idle { self.idle_turns + 1 } else { 0 };
        self.fruitless_turns = if turn.outcome == Outcome::Ended { 0 } else { self.fruitless_turns + 1 };
        if turn.outcome == Outcome::Ended {
            workgroup.dispatch.resident.fetch_sub(1, Ordering::Relaxed);
            self.room[workgroup.device.index] += workgroup.dispatch.room;
            self.count -= 1;
            self.inquiries.note_progress(now);
            self.spare[workgroup.device.index].push(workgroup.storage);
            return false;
        }
        if let Some(inquiry) = turn.inquiry {
            workgroup.inquiry = inquiry;
            let waiting: u64 = self.launching.iter().map(|dispatch| dispatch.unstarted()).sum();
            if self.inquiries.note(inquiry, turn.finding, self.count, waiting != 0, now) {
                workgroup.fail_as_stuck(if waiting == 0 { Stop::Deadlock } else { Stop::Starvation(waiting) });
                workgroup.dispatch.cancel();
            }
        }
        self.parked.push_back(workgroup);
        let rests = self.idle_turns > IDLE_TURNS + self.count;
        if rests {
            self.idle_turns = 1;
        }
        rests
    }
}
