//! A resident workgroup, and the order in which its waves run.

use std::mem::swap;
use std::sync::Arc;

use super::initial::{InitialState, JUNK};
use crate::code::{Cursor, Pause};
use crate::device::Device;
use crate::dispatch::Dispatch;
use crate::observe::{LoggedWave, Observations};
use crate::stop::{Failure, Stop};
use crate::strict;
use crate::wave::{BarrierCounts, Wave};

/// How many instructions a wave runs before the next has its turn.
const QUANTUM: i64 = 2048;
const FINE_QUANTUM: i64 = 96;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Live,
    /// It has failed, and never arrives at another barrier.
    Halted,
    Ended,
}

pub(super) struct Member {
    pub wave: Box<Wave>,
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
    /// Its waves only woke and went back to sleep.
    Idle,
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
    /// A workgroup that has been claimed and has yet to start.
    next: Option<u64>,
    id: [u32; 3],
    furthest_arrival: u64,
    random: fastrand::Rng,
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
            next: Some(number),
            id: [0; 3],
            furthest_arrival: 0,
            random,
            inquiry: 0,
            spin_signature: None,
        }
    }

    /// Runs about `budget` instructions. If the workgroup ends early and `may_refill`, the dispatch's next follows.
    pub fn take_turn(&mut self, budget: i64, may_refill: bool) -> Outcome {
        let mut spent = 0;
        loop {
            self.resume();
            // Each has a whole budget, so that a short one is never left half done.
            let mut left = budget;
            let outcome = self.run(&mut left);
            spent += budget - left;
            if outcome != Outcome::Ended || spent >= budget || !may_refill {
                return outcome;
            }
            self.next = self.dispatch.claim();
            if self.next.is_none() {
                return Outcome::Ended;
            }
        }
    }

    pub(super) fn resume(&mut self) {
        let is_new_dispatch = self.waves == 0;
        if let Some(number) = self.next.take() {
            self.start(number);
        }
        for member in &mut self.storage.members[..self.waves] {
            member.wave.regions.refresh(&self.device.address_space, is_new_dispatch);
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

    fn run(&mut self, budget: &mut i64) -> Outcome {
        let is_fine = self.device.config.interleaves_finely();
        let mut has_worked = false;
        while let Some(passed) = self.barriers_passed() {
            if *budget <= 0 {
                return Outcome::Paused;
            }
            let (first, is_backward) =
                if is_fine { (self.random.usize(..self.waves), self.random.bool()) } else { (0, false) };
            let (mut has_slept, mut has_run) = (false, false);
            for place in (first..self.waves).chain(0..first) {
                let index = if is_backward { self.waves - 1 - place } else { place };
                if self.storage.members[index].can_run(passed) {
                    let quantum = if is_fine { self.random.i64(1..=FINE_QUANTUM) } else { QUANTUM };
                    let mut left = quantum;
                    let is_asleep = self.run_wave(index, &mut left, |_, _| {}) == Pause::Sleep;
                    *budget -= quantum - left;
                    has_slept |= is_asleep;
                    has_run |= !is_asleep;
                }
            }
            match (has_run, has_slept) {
                (true, _) => has_worked = true,
                (false, true) => return if has_worked { Outcome::Paused } else { Outcome::Idle },
                // If a halted wave is what holds the others up, its failure has come first.
                (false, false) => {
                    self.fail_as_stuck(Stop::Deadlock);
                    break;
                }
            }
        }
        Outcome::Ended
    }

    pub(super) fn run_wave(&mut self, index: usize, budget: &mut i64, watch: impl FnMut(u64, &mut Wave)) -> Pause {
        let kernel = &self.dispatch.kernel;
        let member = &mut self.storage.members[index];
        let wave = &mut *member.wave;
        wave.barrier.furthest = self.furthest_arrival;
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
