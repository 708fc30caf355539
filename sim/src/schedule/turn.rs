//! The order in which a workgroup's waves run during its turn, and the signs by which it gives the turn up.

use super::workgroup::Workgroup;
use crate::code::Pause;
use crate::stop::Stop;

/// How many instructions a wave runs before the next has its turn.
const QUANTUM: i64 = 2048;
/// One that uses all of that may be spinning, and gets this many more in which to show it.
const SUSPECTED_QUANTUM: i64 = 512;
const FINE_QUANTUM: i64 = 96;
/// A thread claims short workgroups for about this many instructions at a time, which spares their shared counter.
const CLAIMED_WORK: i64 = 16 << 10;
/// How many instructions the first retry of a waiting workgroup runs for, and the longest. Each doubles the last.
const FIRST_RETRY: i64 = 64;
const LONGEST_RETRY: i64 = 16 << 10;
const SLEEP_COST: i64 = 256;
/// A loop that sleeps needs this many passes to show what it polls.
const STALLED_ROUNDS: u32 = 4;
/// Waves that wait for each other run in step for this long. If one ran on past the point where it frees another, its
/// later atomics would order accesses that race on hardware.
const LOCKSTEP: i64 = 16 << 10;

/// How a workgroup's turn ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Ended,
    Paused,
    /// It seems to need something from outside.
    Waiting,
}

/// How the waves paused, in one round of them all.
#[derive(Default)]
struct Round {
    /// One reached a barrier or its end.
    has_moved: bool,
    has_preempted: bool,
    has_slept: bool,
    has_blocked: bool,
}

impl Workgroup {
    /// Runs about `budget` instructions. If the workgroup ends early and `may_refill`, the dispatch's next follows.
    /// Also gives how many it ran, but for those of a retry.
    pub fn take_turn(&mut self, budget: i64, may_refill: bool) -> (Outcome, i64) {
        let mut spent = 0;
        self.is_asleep = false;
        loop {
            self.resume();
            // Each has a whole budget, so that a short one is never left half done.
            let mut left = budget;
            let outcome = self.retry().unwrap_or_else(|| self.run(&mut left, true));
            if outcome != Outcome::Waiting {
                self.retry_budget = 0;
            }
            spent += budget - left;
            self.is_vacant = outcome == Outcome::Ended;
            if self.is_vacant && self.claimed.is_empty() && may_refill && spent < budget {
                self.claimed = self.dispatch.claim((CLAIMED_WORK / (budget - left + 1)) as u64);
            }
            if !self.is_vacant || self.claimed.is_empty() {
                return (outcome, spent);
            }
        }
    }

    /// Gives an outcome only if the workgroup ends.
    fn retry(&mut self) -> Option<Outcome> {
        let mut budget = Some(self.retry_budget).filter(|budget| *budget != 0)?;
        Some(self.ignoring_polls(|workgroup| workgroup.run(&mut budget, false)))
            .filter(|outcome| *outcome == Outcome::Ended)
    }

    pub(super) fn ignoring_polls<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let set = |workgroup: &mut Self, are_ignored| {
            workgroup.storage.members.iter_mut().for_each(|member| member.wave.polls.are_ignored = are_ignored);
        };
        set(self, true);
        let result = body(self);
        set(self, false);
        result
    }

    /// Ends a wait, because memory has changed or else as a retry.
    pub fn wake(&mut self, is_retry: bool) {
        self.watches.clear();
        self.retry_budget = if is_retry { self.next_retry_budget() } else { 0 };
    }

    pub fn next_retry_budget(&self) -> i64 {
        (2 * self.retry_budget).clamp(FIRST_RETRY, LONGEST_RETRY)
    }

    fn run(&mut self, budget: &mut i64, may_wait: bool) -> Outcome {
        let mut stalled_rounds = 0;
        while let Some(passed) = self.barriers_passed() {
            if *budget <= 0 {
                return Outcome::Paused;
            }
            let Round { has_moved, has_preempted, has_slept, has_blocked } = self.run_round(passed, budget);
            if !(has_moved || has_preempted || has_slept || has_blocked) {
                // If a halted wave is what holds the others up, its failure has come first.
                self.fail_as_stuck(Stop::Deadlock);
                break;
            }
            self.is_asleep |= has_slept;
            // Waves that run on beside a blocked one may be spinning on LDS for it.
            stalled_rounds = if has_moved || has_preempted && !has_blocked { 0 } else { stalled_rounds + 1 };
            if may_wait && (stalled_rounds >= STALLED_ROUNDS || !(has_moved || has_preempted || has_slept)) {
                self.is_asleep &= has_blocked && !has_preempted;
                let members = &self.storage.members[..self.waves];
                self.watches.extend(members.iter().flat_map(|member| member.wave.polls.watches()));
                self.dispatch.note_wait();
                return Outcome::Waiting;
            }
        }
        Outcome::Ended
    }

    #[inline]
    fn run_round(&mut self, barriers_passed: u64, budget: &mut i64) -> Round {
        let shuffle = self.dispatch.interleaves_finely().then(|| (self.random.usize(..self.waves), self.random.bool()));
        let mut round = Round::default();
        for place in 0..self.waves {
            let index = match shuffle {
                None => place,
                Some((first, true)) => (first + self.waves - place) % self.waves,
                Some((first, false)) => (first + place) % self.waves,
            };
            let member = &mut self.storage.members[index];
            if !member.can_run(barriers_passed) {
                continue;
            }
            let quantum = if self.lockstep > 0 {
                1
            } else if shuffle.is_some() {
                // No slice is long enough to be a sign of anything.
                member.wave.polls.suspect();
                self.random.i64(1..=FINE_QUANTUM)
            } else {
                (*budget).clamp(FIRST_RETRY, QUANTUM)
            };
            let mut left = quantum;
            match self.run_wave(index, &mut left, |_, _| {}) {
                Pause::Barrier | Pause::End => round.has_moved = true,
                pause => left -= self.follow_up(index, pause, quantum == QUANTUM, &mut round),
            }
            *budget -= quantum - left;
            self.lockstep -= quantum - left;
        }
        round
    }

    /// Deals with a wave that has stopped short of a barrier and of its end. Gives the instructions that this costs.
    #[inline(never)]
    fn follow_up(&mut self, index: usize, mut pause: Pause, had_whole_quantum: bool, round: &mut Round) -> i64 {
        let mut left = SUSPECTED_QUANTUM;
        if pause == Pause::Preempted && had_whole_quantum {
            self.storage.members[index].wave.polls.suspect();
            pause = self.run_wave(index, &mut left, |_, _| {});
        }
        let polls = &mut self.storage.members[index].wave.polls;
        match pause {
            Pause::Preempted => round.has_preempted = true,
            Pause::Sleep if polls.watches().next().is_some() => {
                round.has_blocked = true;
                // So its sleep was not for the other waves.
                if self.is_asleep {
                    self.lockstep = 0;
                }
            }
            // Only its own workgroup can end a spin on LDS.
            Pause::Sleep if polls.is_blocked => {
                polls.forget();
                (round.has_preempted, self.lockstep) = (true, LOCKSTEP);
            }
            Pause::Sleep => (round.has_slept, self.lockstep, left) = (true, LOCKSTEP, left - SLEEP_COST),
            Pause::Barrier | Pause::End | Pause::Stop => round.has_moved = true,
        }
        SUSPECTED_QUANTUM - left
    }
}
