//! Finds out whether the device has come to a standstill.
//!
//! A workgroup is stuck if each of its waves waits at a barrier or [spins](super::spin), on the same values as when it
//! was last examined. When no workgroup has started or ended for a while, an inquiry examines every resident one. The
//! host can still free them, with a copy or another kernel, so inquiries must keep finding them all stuck for some seconds.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHasher;

use super::spin::{Spin, Stretch};
use super::workgroup::Workgroup;
use crate::observe::Traffic;

const INQUIRY_INTERVAL: Duration = Duration::from_millis(400);
/// Examining workgroups is slow, so an inquiry that finds movement puts the next off by this many times its own length.
const REST_FACTOR: u32 = 16;
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(3);
/// For waves that poll VRAM, unless other workgroups are waiting for their room.
const PATIENCE_WITH_HOST: Duration = Duration::from_secs(10);
const WATCHED_ROUNDS: usize = 4096;
const WATCHED_QUANTUM: i64 = 256;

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
            if inquiry == self.number {
                let rest = (now.saturating_duration_since(self.next_start) * REST_FACTOR).min(LONGEST_INTERVAL);
                self.note_progress(now);
                self.next_start = self.next_start.max(now + rest);
            }
            self.stuck_since = None;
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
        let patience = if self.polls_vram && !is_full { PATIENCE_WITH_HOST } else { PATIENCE };
        self.note_progress(now);
        self.stuck_since = Some(since);
        now - since > patience
    }
}

impl Workgroup {
    /// Runs the waves for a while, and watches what they do.
    pub fn examine(&mut self) -> Finding {
        self.resume();
        self.ignoring_polls(Self::watch_waves)
    }

    fn watch_waves(&mut self) -> Finding {
        let kernel = Arc::clone(&self.dispatch.kernel);
        let mut stretches: Vec<_> = (0..self.waves).map(|_| Stretch::new(self.device, &kernel)).collect();
        for _ in 0..WATCHED_ROUNDS {
            let Some(passed) = self.barriers_passed() else { break };
            (0..).zip(&mut stretches).for_each(|(index, stretch)| self.watch_wave(index, passed, stretch));
            if stretches.iter().all(|stretch| stretch.is_complete() || stretch.is_empty()) {
                break;
            }
        }
        let spin = self.spin(&stretches);
        let earlier = std::mem::replace(&mut self.spin_signature, spin.as_ref().map(|spin| spin.signature));
        match spin {
            Some(Spin { signature, polls_vram }) if earlier.is_none_or(|earlier| earlier == signature) => {
                Finding::Stuck { polls_vram }
            }
            _ => Finding::Moving,
        }
    }

    fn watch_wave(&mut self, index: usize, barriers_passed: u64, stretch: &mut Stretch) {
        let (member, mut budget) = (&mut self.storage.members[index], WATCHED_QUANTUM);
        if !member.can_run(barriers_passed) {
            return;
        }
        if stretch.is_complete() {
            self.run_wave(index, &mut budget, |_, _| {});
            return;
        }
        member.wave.observations.get_or_insert_default().traffic = Traffic::default();
        self.run_wave(index, &mut budget, |address, wave| stretch.note(address, wave));
        self.storage.members[index].wave.observations.take_if(|_| !self.device.logs.are_kept());
    }

    /// What steers all the waves, if each spins or has not been able to run.
    fn spin(&self, stretches: &[Stretch]) -> Option<Spin> {
        self.barriers_passed()?;
        let (mut hasher, mut polls_vram) = (FxHasher::default(), false);
        for (member, stretch) in self.storage.members.iter().zip(stretches) {
            if stretch.is_empty() {
                member.cursor.hash(&mut hasher);
            } else {
                let spin = stretch.spin()?;
                spin.signature.hash(&mut hasher);
                polls_vram |= spin.polls_vram;
            }
        }
        Some(Spin { signature: hasher.finish(), polls_vram })
    }
}
