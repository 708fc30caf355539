//! Workgroups whose waves wait for something outside them.
//!
//! One is woken when memory that it polls changes. But that it waits is only a [guess](crate::wave::Polls), so all are
//! also *retried*: for an eighth of the instructions that other workgroups run, and whenever nothing else is left.
//!
//! No retry starts merely because a thread is idle. The workgroup that the others wait for may be on a thread that the
//! system has paused, and they would keep it from a core.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::workgroup::Workgroup;
use crate::wave::Watch;

const SHARE: u32 = 8;
/// What any turn costs, in instructions.
const TURN_COST: i64 = 1024;
/// The system does not sleep for less. It is also how often an idle thread looks at the watched memory.
pub const SHORTEST_REST: Duration = Duration::from_micros(50);
const LONGEST_REST: Duration = Duration::from_millis(20);

pub type Line = VecDeque<Box<Workgroup>>;

pub struct Waiting {
    workgroups: Line,
    /// What retrying them all would cost, and what other workgroups have earned them, in instructions.
    retry_cost: i64,
    credit: i64,
    turns_since_look: usize,
    last_arrival: Instant,
    /// The time that retries have taken since the threads last rested.
    retry_time: Duration,
    threads: u32,
}

impl Waiting {
    pub fn new(threads: usize) -> Self {
        Self {
            workgroups: Line::new(),
            retry_cost: 0,
            credit: 0,
            turns_since_look: 0,
            last_arrival: Instant::now(),
            retry_time: Duration::ZERO,
            threads: threads as u32,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.workgroups.is_empty()
    }

    /// `retry_time` is what its turn took, if that was a retry.
    pub fn add(&mut self, workgroup: Box<Workgroup>, retry_time: Duration, now: Instant) {
        if self.is_empty() {
            (self.credit, self.turns_since_look) = (0, 0);
        }
        self.retry_cost += TURN_COST + workgroup.next_retry_budget();
        (self.retry_time, self.last_arrival) = (self.retry_time + retry_time, now);
        self.workgroups.push_back(workgroup);
    }

    /// Keeps workgroups that never wait from starving these. It does not go by time, so that a seed repeats.
    pub fn note_work(&mut self, instructions: i64, resident: usize, ready: &mut Line) {
        self.credit += instructions / i64::from(SHARE);
        self.turns_since_look += 1;
        if self.credit > self.retry_cost {
            self.retry_all(ready);
        } else if self.turns_since_look > resident {
            self.wake_changed(ready);
        }
    }

    pub fn wake_changed(&mut self, ready: &mut Line) {
        self.turns_since_look = 0;
        let mut position = 0;
        while let Some(workgroup) = self.workgroups.get(position) {
            if workgroup.watches.iter().any(Watch::has_changed) {
                self.release(position, false, ready);
            } else {
                position += 1;
            }
        }
    }

    pub fn retry_all(&mut self, ready: &mut Line) {
        self.credit = 0;
        while !self.is_empty() {
            self.release(0, true, ready);
        }
    }

    /// For when no other workgroup runs. Waves that sleep are surely waiting, and get an eighth of the time. Others
    /// may be working, and the threads rest for only an eighth.
    pub fn retry_if_rested(&mut self, now: Instant, ready: &mut Line) {
        let rest = if self.workgroups.iter().all(|workgroup| workgroup.is_asleep) {
            (self.retry_time * SHARE).max(SHORTEST_REST)
        } else {
            self.retry_time / (SHARE * self.threads)
        };
        if rest < SHORTEST_REST {
            self.retry_all(ready);
        } else if now >= self.last_arrival + rest.min(LONGEST_REST) {
            self.retry_time = Duration::ZERO;
            self.retry_all(ready);
        }
    }

    fn release(&mut self, position: usize, is_retry: bool, ready: &mut Line) {
        if let Some(mut workgroup) = self.workgroups.remove(position) {
            self.retry_cost -= TURN_COST + workgroup.next_retry_budget();
            workgroup.wake(is_retry);
            ready.push_back(workgroup);
        }
    }
}
