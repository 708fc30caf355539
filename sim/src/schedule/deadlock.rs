//! Finds out whether the device has come to a standstill.
//!
//! A workgroup is stuck if its whole state repeats while it neither changes global memory nor reads the host's. When
//! no workgroup has started or ended for a while, an inquiry examines every resident one. The host can still free
//! them, with a copy or another kernel, so inquiries must keep finding them all stuck for some seconds.

use std::hash::{Hash, Hasher};
use std::time::{Duration, Instant};

use rustc_hash::FxHasher;

use super::workgroup::Workgroup;
use crate::code::Pause;
use crate::observe::Traffic;

const INQUIRY_INTERVAL: Duration = Duration::from_millis(200);
/// How long waves may poll VRAM in vain: with workgroups waiting for their room, and without.
const PATIENCE_WHEN_FULL: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(10);
const ROUNDS: u32 = 512;
const BLOCKS_IN_ROUND: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Finding {
    Moving,
    Stuck { polls_vram: bool },
}

pub struct Inquiries {
    /// Never zero. It changes when an inquiry ends.
    number: u64,
    next_start: Instant,
    stuck_workgroups: usize,
    polls_vram: bool,
    stuck_since: Option<Instant>,
}

impl Inquiries {
    pub fn new(now: Instant) -> Self {
        let next_start = now + INQUIRY_INTERVAL;
        Self { number: 1, next_start, stuck_workgroups: 0, polls_vram: false, stuck_since: None }
    }

    pub fn note_progress(&mut self, now: Instant) {
        *self = Self { number: self.number + 1, ..Self::new(now) };
    }

    /// The inquiry for which this workgroup is due.
    pub fn due(&self, workgroup: &Workgroup, now: Instant) -> Option<u64> {
        (now >= self.next_start && workgroup.inquiry != self.number).then_some(self.number)
    }

    /// Whether this finding establishes a deadlock.
    pub fn note(&mut self, inquiry: u64, finding: Finding, resident: usize, is_full: bool, now: Instant) -> bool {
        let Finding::Stuck { polls_vram } = finding else {
            self.note_progress(now);
            return false;
        };
        if inquiry != self.number {
            return false;
        }
        self.stuck_workgroups += 1;
        self.polls_vram |= polls_vram;
        if self.stuck_workgroups < resident {
            return false;
        }
        let since = self.stuck_since.unwrap_or(now);
        let patience = match (self.polls_vram, is_full) {
            (false, _) => Duration::ZERO,
            (true, true) => PATIENCE_WHEN_FULL,
            (true, false) => PATIENCE,
        };
        self.note_progress(now);
        self.stuck_since = Some(since);
        now - since > patience
    }
}

impl Workgroup {
    /// Runs the waves in a fixed order, and looks for a cycle by Brent's method.
    pub fn examine(&mut self) -> Finding {
        self.resume();
        for member in &mut self.storage.members[..self.waves] {
            member.wave.observations.get_or_insert_default().traffic = Traffic::default();
        }
        let finding = self.find_cycle();
        for member in &mut self.storage.members[..self.waves] {
            member.wave.observations.take_if(|_| !self.device.logs.are_kept());
        }
        finding
    }

    fn find_cycle(&mut self) -> Finding {
        let mut checkpoint = None;
        for round in 1..=ROUNDS {
            let Some(passed) = self.barriers_passed() else { break };
            (0..self.waves).for_each(|index| self.run_to_loop_head(index, passed));
            let members = &self.storage.members[..self.waves];
            let mut traffic = members.iter().filter_map(|member| Some(member.wave.observations.as_ref()?.traffic));
            if traffic.clone().any(|traffic| traffic.changed_global_memory || traffic.read_host_memory) {
                break;
            }
            let outline = self.outline();
            if checkpoint.is_some_and(|(earlier, contents)| earlier == outline && contents == self.contents()) {
                return Finding::Stuck { polls_vram: traffic.any(|traffic| traffic.read_vram) };
            }
            if round.is_power_of_two() {
                checkpoint = Some((outline, self.contents()));
            }
        }
        Finding::Moving
    }

    fn run_to_loop_head(&mut self, index: usize, barriers_passed: u64) {
        for _ in 0..BLOCKS_IN_ROUND {
            let before = self.storage.members[index].cursor.block_address();
            if !self.storage.members[index].can_run(barriers_passed)
                || !matches!(self.run_wave(index, &mut 1), Pause::Preempted | Pause::Sleep)
                || self.storage.members[index].cursor.block_address() <= before
            {
                break;
            }
        }
    }

    /// A hash of the part of the state that is small.
    fn outline(&self) -> u64 {
        let passed = self.barriers_passed().unwrap_or(0);
        let mut hasher = FxHasher::default();
        for member in &self.storage.members[..self.waves] {
            let barrier = member.wave.barrier;
            let barrier = [barrier.arrivals, barrier.awaited].map(|count| count.saturating_sub(passed));
            (member.cursor, barrier, &member.wave.registers.scalars, member.wave.global_barrier).hash(&mut hasher);
        }
        hasher.finish()
    }

    /// A hash of the rest.
    fn contents(&self) -> u64 {
        let rows = usize::from(self.dispatch.kernel.setup.rows);
        let mut hasher = FxHasher::default();
        self.storage.lds.hash(&mut hasher);
        for member in &self.storage.members[..self.waves] {
            (member.wave.registers.rows[..rows].as_flattened(), member.wave.scratch.as_flattened()).hash(&mut hasher);
        }
        hasher.finish()
    }
}
