//! A resident workgroup, and the order in which its waves run.

use std::mem::swap;
use std::ops::Range;
use std::sync::Arc;

use super::initial::{InitialState, JUNK};
use crate::code::{Cursor, Pause};
use crate::device::Device;
use crate::dispatch::Dispatch;
use crate::observe::{LoggedWave, Observations};
use crate::stop::{Failure, Stop};
use crate::strict;
use crate::wave::{BarrierCounts, Watch, Wave};

/// How many instructions a wave runs before the next has its turn.
const QUANTUM: i64 = 2048;
const FINE_QUANTUM: i64 = 96;
/// A thread claims short workgroups for about this many instructions at a time, which spares their shared counter.
const CLAIMED_WORK: i64 = 16 << 10;
/// How many instructions the first retry of a waiting workgroup runs for, and the longest. Each doubles the last.
const FIRST_RETRY: i64 = 64;
const LONGEST_RETRY: i64 = 16 << 10;
const SLEEP_COST: i64 = 256;
/// A loop that sleeps needs this many passes to show what it polls.
const STALLED_ROUNDS: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Live,
    /// It has failed, and never arrives at another barrier.
    Halted,
    Ended,
}

pub(super) struct Member {
    pub wave: &'static mut Wave,
    pub cursor: Cursor,
    status: Status,
}

impl Member {
    pub fn can_run(&self, barriers_passed: u64) -> bool {
        self.status == Status::Live && self.wave.barrier.awaited <= barriers_passed
    }
}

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

/// Memory that outlives the workgroups that use it.
#[derive(Default)]
pub struct Storage {
    pub(super) members: Vec<Member>,
    pub(super) lds: Vec<u8>,
    initial: InitialState,
}

/// A place on the device, which workgroups of one dispatch take one after another.
pub struct Workgroup {
    pub(super) device: &'static Device,
    pub dispatch: Arc<Dispatch>,
    pub storage: Storage,
    pub(super) waves: usize,
    /// The workgroups that have been claimed for it and have yet to start.
    claimed: Range<u64>,
    is_vacant: bool,
    id: [u32; 3],
    furthest_arrival: u64,
    random: fastrand::Rng,
    /// Its last turn ended in a wait, after this many instructions.
    pub waited_after: Option<i64>,
    /// While it waits, the memory that its waves poll, and whether they also sleep, which leaves no doubt that they wait.
    pub watches: Vec<Watch>,
    pub is_asleep: bool,
    /// For how many instructions its next turn ignores all signs of waiting.
    pub retry_budget: i64,
    /// The last inquiry into deadlock that examined it.
    pub inquiry: u64,
    /// What it was spinning on then, if it was.
    pub(super) spin_signature: Option<u64>,
}

impl Workgroup {
    pub fn new(dispatch: Arc<Dispatch>, number: u64, storage: Storage) -> Self {
        let random = fastrand::Rng::with_seed(0);
        Self {
            device: dispatch.device,
            dispatch,
            storage,
            waves: 0,
            claimed: number..number + 1,
            is_vacant: true,
            id: [0; 3],
            furthest_arrival: 0,
            random,
            waited_after: None,
            watches: Vec::new(),
            is_asleep: false,
            retry_budget: 0,
            inquiry: 0,
            spin_signature: None,
        }
    }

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

    /// The workgroups that were to follow this one.
    pub fn give_up_claims(&mut self) -> Range<u64> {
        std::mem::take(&mut self.claimed)
    }

    pub(super) fn resume(&mut self) {
        let is_new_dispatch = self.waves == 0;
        if std::mem::take(&mut self.is_vacant)
            && let Some(number) = self.claimed.next()
        {
            self.start(number);
        }
        for member in &mut self.storage.members[..self.waves] {
            if member.wave.regions.refresh(&self.device.address_space, is_new_dispatch) {
                member.wave.polls.forget();
            }
        }
    }

    fn start(&mut self, number: u64) {
        let (device, dispatch, storage) = (self.device, &*self.dispatch, &mut self.storage);
        if self.waves == 0 {
            storage.initial.prepare(dispatch, &device.address_space);
        }
        let [width, height, _] = dispatch.workgroups.map(u64::from);
        self.id = [number % width, number / width % height, number / width / height].map(|id| id as u32);
        self.random.seed(device.config.seed.rotate_left(32) ^ number);
        self.waves = storage.initial.enter_workgroup(dispatch, self.id);
        self.furthest_arrival = 0;

        let lds_bytes = dispatch.packet.lds_bytes.next_multiple_of(device.config.target.facts().lds_block);
        storage.lds.clear();
        storage.lds.resize(lds_bytes as usize, JUNK as u8);
        let cursor = dispatch.kernel.start(device);
        while storage.members.len() < self.waves {
            storage.members.push(Member { wave: Wave::new(device), cursor, status: Status::Ended });
        }
        for (index, member) in storage.members[..self.waves].iter_mut().enumerate() {
            (member.cursor, member.status) = (cursor, Status::Live);
            let wave = &mut *member.wave;
            storage.initial.apply(dispatch, self.id, index, &mut wave.registers);
            wave.scratch.resize(dispatch.packet.private_bytes.div_ceil(4) as usize, [JUNK; 64]);
            wave.barrier = BarrierCounts::default();
            wave.global_barrier = None;
            wave.polls.forget();
            wave.instructions = 0;
            wave.observations = device.logs.are_kept().then(Observations::default);
            wave.scoreboard.reset();
            wave.host_view.reset();
        }
    }

    /// `None` once all waves have ended.
    pub(super) fn barriers_passed(&self) -> Option<u64> {
        self.remaining().map(|(_, member)| member.wave.barrier.arrivals).min()
    }

    fn remaining(&self) -> impl Iterator<Item = (usize, &Member)> {
        self.storage.members[..self.waves].iter().enumerate().filter(|(_, member)| member.status != Status::Ended)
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
                self.dispatch.claim_singly();
                return Outcome::Waiting;
            }
        }
        Outcome::Ended
    }

    fn run_round(&mut self, barriers_passed: u64, budget: &mut i64) -> Round {
        let is_fine = self.device.config.interleaves_finely();
        let (first, is_backward) =
            if is_fine { (self.random.usize(..self.waves), self.random.bool()) } else { (0, false) };
        let mut round = Round::default();
        for place in (first..self.waves).chain(0..first) {
            let index = if is_backward { self.waves - 1 - place } else { place };
            if !self.storage.members[index].can_run(barriers_passed) {
                continue;
            }
            let quantum =
                if is_fine { self.random.i64(1..=FINE_QUANTUM) } else { QUANTUM.min(*budget).max(FIRST_RETRY) };
            let mut left = quantum;
            match self.run_wave(index, &mut left, |_, _| {}) {
                Pause::Preempted => round.has_preempted = true,
                Pause::Sleep if self.storage.members[index].wave.polls.is_blocked => round.has_blocked = true,
                Pause::Sleep => (round.has_slept, left) = (true, left - SLEEP_COST),
                Pause::Barrier | Pause::End | Pause::Stop => round.has_moved = true,
            }
            *budget -= quantum - left;
        }
        round
    }

    pub(super) fn run_wave(&mut self, index: usize, budget: &mut i64, watch: impl FnMut(u64, &mut Wave)) -> Pause {
        let kernel = &self.dispatch.kernel;
        let member = &mut self.storage.members[index];
        let wave = &mut *member.wave;
        wave.barrier.furthest = self.furthest_arrival;
        wave.polls.is_blocked = false;
        swap(&mut wave.lds, &mut self.storage.lds);
        let pause = kernel.run(wave, &mut member.cursor, budget, watch);
        swap(&mut wave.lds, &mut self.storage.lds);
        self.furthest_arrival = self.furthest_arrival.max(wave.barrier.arrivals);

        if let Some(observations) = &mut wave.observations {
            let kernel_name = || self.dispatch.name();
            let logged = LoggedWave { dispatch: self.dispatch.id, entry: kernel.entry, workgroup: self.id, index };
            self.device.logs.note_accesses(&logged, observations, kernel_name);
            if pause == Pause::End {
                self.dispatch.totals.add_wave(wave.instructions, observations);
            }
        }
        match pause {
            Pause::Preempted | Pause::Sleep => {}
            Pause::Barrier => strict::at_barrier(wave),
            Pause::End => {
                strict::at_end(wave);
                member.status = Status::Ended;
            }
            Pause::Stop => {
                member.status = Status::Halted;
                if let Some(stop) = wave.stop.take() {
                    self.fail(index, stop);
                }
            }
        }
        pause
    }

    /// Blames a wave that spins, if there is one, and otherwise one that waits at a barrier.
    pub fn fail_as_stuck(&self, stop: Stop) {
        let passed = self.barriers_passed().unwrap_or(0);
        if let Some((index, _)) = self.remaining().min_by_key(|(_, member)| !member.can_run(passed)) {
            self.fail(index, stop);
        }
    }

    fn fail(&self, index: usize, stop: Stop) {
        self.dispatch.fail(|| {
            let name = self.dispatch.name();
            let instruction = self.dispatch.kernel.describe(self.device, &self.storage.members[index].cursor);
            let [x, y, z] = self.id;
            Failure { stop, place: format!("kernel {name} at {instruction}, workgroup ({x}, {y}, {z}), wave {index}") }
        });
    }
}
