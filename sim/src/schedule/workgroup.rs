//! A resident workgroup and its waves.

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
    pub(super) claimed: Range<u64>,
    pub(super) is_vacant: bool,
    id: [u32; 3],
    furthest_arrival: u64,
    pub(super) random: fastrand::Rng,
    /// For how many more instructions its waves take turns at every branch.
    pub(super) lockstep: i64,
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
            lockstep: 0,
            waited_after: None,
            watches: Vec::new(),
            is_asleep: false,
            retry_budget: 0,
            inquiry: 0,
            spin_signature: None,
        }
    }

    /// The workgroups that were to follow this one.
    pub fn give_up_claims(&mut self) -> Range<u64> {
        std::mem::take(&mut self.claimed)
    }

    pub(super) fn resume(&mut self) {
        if std::mem::take(&mut self.is_vacant)
            && let Some(number) = self.claimed.next()
        {
            self.start(number);
        }
        for member in &mut self.storage.members[..self.waves] {
            if member.wave.regions.refresh(&self.device.address_space) {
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
        // Dividing is slow, and most grids are one row.
        let (row, x) = if number < width { (0, number) } else { (number / width, number % width) };
        let (z, y) = if row < height { (0, row) } else { (row / height, row % height) };
        self.id = [x, y, z].map(|id| id as u32);
        self.random.seed(device.config.seed.rotate_left(32) ^ number);
        self.waves = storage.initial.enter_workgroup(dispatch, self.id);
        (self.furthest_arrival, self.lockstep) = (0, 0);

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

    #[inline(always)]
    pub(super) fn run_wave(&mut self, index: usize, budget: &mut i64, watch: impl FnMut(u64, &mut Wave)) -> Pause {
        let member = &mut self.storage.members[index];
        let wave = &mut *member.wave;
        wave.barrier.furthest = self.furthest_arrival;
        wave.polls.is_blocked = false;
        swap(&mut wave.lds, &mut self.storage.lds);
        let pause = self.dispatch.kernel.run(wave, &mut member.cursor, budget, watch);
        swap(&mut wave.lds, &mut self.storage.lds);
        self.furthest_arrival = self.furthest_arrival.max(wave.barrier.arrivals);
        match pause {
            Pause::Preempted | Pause::Sleep => {}
            Pause::Barrier => wave.polls.stop_suspecting(),
            Pause::End => member.status = Status::Ended,
            Pause::Stop => member.status = Status::Halted,
        }
        if self.device.config.is_strict || wave.observations.is_some() || pause == Pause::Stop {
            self.account_for(index, pause);
        }
        pause
    }

    /// What only strict mode, the logs and failures need after a wave has run.
    #[inline(never)]
    fn account_for(&mut self, index: usize, pause: Pause) {
        let (dispatch, wave) = (&*self.dispatch, &mut *self.storage.members[index].wave);
        if let Some(observations) = &mut wave.observations {
            let logged = LoggedWave { dispatch: dispatch.id, entry: dispatch.kernel.entry, workgroup: self.id, index };
            self.device.logs.note_accesses(&logged, observations, || dispatch.name());
            if pause == Pause::End {
                dispatch.totals.add_wave(wave.instructions, observations);
            }
        }
        match pause {
            Pause::Preempted | Pause::Sleep => {}
            Pause::Barrier => strict::at_barrier(wave),
            Pause::End => strict::at_end(wave),
            Pause::Stop => wave.stop.take().into_iter().for_each(|stop| self.halt(index, stop)),
        }
    }

    fn halt(&mut self, index: usize, stop: Stop) {
        if self.device.config.has_late_faults && matches!(stop, Stop::BadAddress(_)) {
            let member = &mut self.storage.members[index];
            swap(&mut member.wave.lds, &mut self.storage.lds);
            self.dispatch.kernel.run_past_fault(member.wave, member.cursor);
            swap(&mut member.wave.lds, &mut self.storage.lds);
        }
        self.fail(index, stop);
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
            let (name, kernel) = (self.dispatch.name(), &self.dispatch.kernel);
            let instruction = kernel.describe(self.device, &self.storage.members[index].cursor);
            let [x, y, z] = self.id;
            let sequel = match stop {
                Stop::UsedBeforeWait { load, .. } => {
                    format!("; the load is at {}", kernel.describe_address(self.device, load))
                }
                _ => String::new(),
            };
            let place = format!("kernel {name} at {instruction}, workgroup ({x}, {y}, {z}), wave {index}");
            Failure { stop, place, sequel }
        });
    }
}
