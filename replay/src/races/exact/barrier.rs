//! Barriers of a workgroup (rule 2) and of the grid (rule 6). Both pair by count.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::rc::Rc;

use crate::clock::{Clock, Clocks, Cutoff};

/// A workgroup's barriers. A wave passes one before it signals the next, so only one is ever open.
pub struct Barrier {
    workgroup: u32,
    /// The waves that have not ended. One that is cut stays among them, and so holds the barrier for ever.
    expected: usize,
    signalled: usize,
    gathered: Clock,
    cutoffs: Vec<(u8, Cutoff)>,
    grid_round: Option<Round>,
    /// How many have completed.
    pub completed: u32,
    /// What a wave knows once it has passed the last of them.
    pub clock: Clock,
    /// Whether that one waited for the grid's barrier.
    pub follows_grid: bool,
}

/// What a wave brings to a barrier.
pub struct Arrival<'a> {
    pub wave: u8,
    pub clock: &'a Clock,
    pub cutoff: Cutoff,
    /// The round of the grid's barrier at which it has arrived since its last signal.
    pub grid_round: Option<Round>,
    pub has_ended: bool,
}

impl Barrier {
    pub fn new(workgroup: u32, waves: usize) -> Self {
        Self {
            workgroup,
            expected: waves,
            signalled: 0,
            gathered: Clock::default(),
            cutoffs: Vec::new(),
            grid_round: None,
            completed: 0,
            clock: Clock::default(),
            follows_grid: false,
        }
    }

    pub fn arrive(&mut self, arrival: Arrival, clocks: &mut Clocks) {
        clocks.join(&mut self.gathered, arrival.clock);
        self.cutoffs.push((arrival.wave, arrival.cutoff));
        self.grid_round = self.grid_round.take().into_iter().chain(arrival.grid_round).max_by_key(|round| round.number);
        if arrival.has_ended {
            self.expected -= 1;
        } else {
            self.signalled += 1;
        }
    }

    /// Whether only the grid's barrier can still be holding it up.
    pub fn has_all_waves(&self) -> bool {
        self.signalled > 0 && self.signalled == self.expected
    }

    pub fn try_to_complete(&mut self, clocks: &mut Clocks) -> bool {
        if !self.has_all_waves() {
            return false;
        }
        if let Some(round) = &self.grid_round {
            let Some(clock) = round.clock.get() else { return false };
            clocks.join(&mut self.gathered, clock);
        }
        self.clock = clocks.raise(&self.gathered, self.workgroup, &self.cutoffs);
        self.gathered = self.clock.clone();
        self.cutoffs.clear();
        self.follows_grid = self.grid_round.take().is_some();
        self.signalled = 0;
        self.completed += 1;
        true
    }
}

/// One use of the grid's barrier.
#[derive(Clone)]
pub struct Round {
    number: usize,
    /// Set when every workgroup has arrived.
    clock: Rc<OnceCell<Clock>>,
}

struct OpenRound {
    round: Round,
    gathered: Clock,
    missing: usize,
}

pub struct GridBarrier {
    /// For each workgroup.
    arrivals: Vec<usize>,
    open: VecDeque<OpenRound>,
    completed: usize,
    /// Of the last round that completed.
    clock: Clock,
    running: usize,
    /// What the workgroups that no longer run bring to every later round.
    departed: Clock,
}

impl GridBarrier {
    pub fn new(workgroups: usize) -> Self {
        Self {
            arrivals: vec![0; workgroups],
            open: VecDeque::new(),
            completed: 0,
            clock: Clock::default(),
            running: workgroups,
            departed: Clock::default(),
        }
    }

    pub fn arrive(&mut self, workgroup: u32, clock: &Clock, clocks: &mut Clocks) -> Round {
        let number = self.arrivals[workgroup as usize];
        self.arrivals[workgroup as usize] += 1;
        if number == self.completed + self.open.len() {
            let round = Round { number, clock: Rc::default() };
            self.open.push_back(OpenRound { round, gathered: self.departed.clone(), missing: self.running });
        }
        let open = &mut self.open[number - self.completed];
        clocks.join(&mut open.gathered, clock);
        open.missing -= 1;
        open.round.clone()
    }

    /// A workgroup that has ended, or whose record has, counts as having arrived at all later rounds.
    pub fn depart(&mut self, workgroup: u32, clock: &Clock, clocks: &mut Clocks) {
        self.running -= 1;
        clocks.join(&mut self.departed, clock);
        for open in self.open.iter_mut().skip(self.arrivals[workgroup as usize] - self.completed) {
            clocks.join(&mut open.gathered, clock);
            open.missing -= 1;
        }
    }

    /// Whether any round has completed since the last call.
    pub fn try_to_complete(&mut self, clocks: &mut Clocks) -> bool {
        let before = self.completed;
        while let Some(open) = self.open.pop_front_if(|open| open.missing == 0) {
            clocks.join(&mut self.clock, &open.gathered);
            open.round.clock.get_or_init(|| self.clock.clone());
            self.completed += 1;
        }
        self.completed > before
    }
}
