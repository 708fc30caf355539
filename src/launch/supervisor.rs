//! Waits for the program and its descendants, and passes signals on to them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::processes;
use super::system::{self, Children, HeldSignals};
use crate::status::Status;
use crate::terminal;

const POLL: Duration = Duration::from_millis(100);
/// How long a process may outlive the program without loading ROCm before it is taken for a daemon, and how long
/// one has to end after a signal.
const GRACE: Duration = Duration::from_secs(5);

/// Whether a signal or the timeout has told the program to end. Clones share it.
#[derive(Clone, Default)]
pub struct Interruption(Arc<AtomicBool>);

impl Interruption {
    pub fn has_come(&self) -> bool {
        self.0.load(Relaxed)
    }

    fn come_if(&self, condition: bool) {
        self.0.fetch_or(condition, Relaxed);
    }
}

pub struct Supervisor<'a> {
    signals: &'a HeldSignals,
    watches_hardware: bool,
    deadline: Option<Instant>,
    has_timed_out: bool,
    interruption: Interruption,
    hardware_users: BTreeSet<u32>,
    last_look: Instant,
}

pub struct Ending {
    pub status: Status,
    pub has_timed_out: bool,
    /// Processes seen with a queue on a real GPU. One that lives for less than [`POLL`] can be missed.
    pub hardware_users: BTreeSet<u32>,
    /// How many daemons still run.
    pub left_running: usize,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        signals: &'a HeldSignals,
        watches_hardware: bool,
        timeout: Option<Duration>,
        interruption: Interruption,
    ) -> Self {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let (hardware_users, last_look) = (BTreeSet::new(), Instant::now());
        Self { signals, watches_hardware, deadline, has_timed_out: false, interruption, hardware_users, last_look }
    }

    pub fn wait(mut self, program: u32) -> Ending {
        let status = self.wait_for_program(program);
        let left_running = self.wait_for_orphans();
        self.interruption.come_if(system::TERMINATING.map(Status::of_signal).contains(&status));
        let status = if self.has_timed_out { Status::TIMED_OUT } else { status };
        Ending { status, has_timed_out: self.has_timed_out, hardware_users: self.hardware_users, left_running }
    }

    fn wait_for_program(&mut self, program: u32) -> Status {
        loop {
            match system::reap() {
                Children::Ended { pid, status } if pid == program => return status.into(),
                Children::Ended { .. } => {}
                Children::Running => self.pause(&[program]),
                Children::None => return Status::FAILED,
            }
        }
    }

    /// Background processes may still launch kernels. Returns how many were given up on.
    fn wait_for_orphans(&mut self) -> usize {
        let mut deadline = Instant::now() + GRACE;
        let mut told_to_end = BTreeSet::new();
        let mut has_explained = false;
        loop {
            match system::reap() {
                Children::Ended { .. } => continue,
                Children::None => return 0,
                Children::Running => {}
            }
            let orphans = processes::descendants();
            let is_late = Instant::now() >= deadline;
            if self.interruption.has_come() {
                // A shell that dies of a signal does not pass it on.
                for &pid in orphans.iter().filter(|&&pid| told_to_end.insert(pid) || is_late) {
                    system::send_signal(pid, if is_late { libc::SIGKILL } else { libc::SIGTERM });
                }
                if Instant::now() >= deadline + GRACE {
                    return orphans.len();
                }
            } else if let Some(pid) = orphans.iter().find(|&&pid| processes::has_runtime(pid)) {
                deadline = Instant::now() + GRACE;
                if !std::mem::replace(&mut has_explained, true) {
                    terminal::say(format_args!("the program has ended; waiting for process {pid}, which uses ROCm"));
                }
            } else if is_late {
                return orphans.len();
            }
            self.pause(&[]);
        }
    }

    fn pause(&mut self, forward_to: &[u32]) {
        if let Some(signal) = self.signals.wait(POLL) {
            log::info!("received {signal:?}");
            self.interruption.come_if(signal.terminates());
            if !signal.is_from_keyboard {
                forward_to.iter().for_each(|&pid| system::send_signal(pid, signal.number));
            }
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            // SIGTERM lets the recorder save what it has.
            let signal = if self.has_timed_out { libc::SIGKILL } else { libc::SIGTERM };
            log::info!("the time is up: sending signal {signal}");
            forward_to.iter().for_each(|&pid| system::send_signal(pid, signal));
            (self.has_timed_out, self.deadline) = (true, Some(Instant::now() + GRACE));
            self.interruption.come_if(true);
        }
        if self.watches_hardware && self.last_look.elapsed() >= POLL {
            for pid in processes::descendants() {
                if !self.hardware_users.contains(&pid) && processes::has_hardware_queue(pid) {
                    self.hardware_users.insert(pid);
                }
            }
            self.last_look = Instant::now();
        }
    }
}
