//! A workgroup in progress.

use consan_trace::Workgroup;

use super::barrier::{Barrier, Round};
use super::decisions::{Decisions, decisions};
use super::fences::Invalidations;
use super::input::{GlobalInput, WorkgroupInput};
use super::lookahead::loads_before_swaps;
use super::memory::{Gaps, MemoryState, OwnAccesses};
use crate::clock::{Clock, Clocks, Cutoff};
use crate::plan::Subject;
use crate::races::screen::Suspicion;
use crate::usage::Usage;
use crate::walk::{Instruction, Walker};
use crate::words::Memory;

pub struct RunningWorkgroup<'a> {
    pub number: u32,
    /// Holding it keeps its records decompressed.
    pub workgroup: Workgroup,
    pub suspicion: &'a Suspicion,
    pub waves: Vec<WaveState<'a>>,
    pub runnable: usize,
    pub barrier: Barrier,
    pub lds: MemoryState<'a>,
    pub invalidations: Invalidations,
    pub is_cut: bool,
    /// Whether, by now, one of its waves may be running unseen.
    pub lacks_events: bool,
    pub has_released: bool,
}

pub struct WaveState<'a> {
    pub walker: Walker<'a>,
    /// What it knows of other waves.
    pub clock: Clock,
    pub next: Next<'a>,
    pub own: OwnAccesses,
    pub decisions: Decisions,
    pub grid_round: Option<Round>,
}

/// What a wave does at its next turn.
#[derive(Clone, Copy)]
pub enum Next<'a> {
    Walk,
    Issue(Instruction<'a>),
    Acquire(Instruction<'a>),
    /// It is blocked until the barrier completes.
    Wait,
    Pass,
    Nothing,
}

impl<'a> RunningWorkgroup<'a> {
    pub fn new(
        subject: Subject<'a>,
        input: WorkgroupInput<'a>,
        number: u32,
        shared: &GlobalInput,
        global: &MemoryState<'a>,
    ) -> Self {
        let WorkgroupInput { workgroup, suspicion, sync_lds, is_cut, .. } = input;
        let gaps = Gaps { polls: is_cut && subject.plan.may_poll_lds, arrivals: is_cut };
        let mut lds = MemoryState::new(Memory::Lds, &suspicion.contested.lds, sync_lds, gaps);
        if subject.table().has_intents && !is_cut {
            lds.demand_initialisation();
        }
        let checked_cells = |memory, barriers_passed| {
            let state = if memory == Memory::Lds { &lds } else { global };
            state.checked_cells().filter(|_| shared.suspects(suspicion, memory, barriers_passed))
        };
        let usages: Vec<_> = workgroup.waves.iter().map(|wave| Usage::new(subject, wave)).collect();
        let decisions = decisions(subject, &workgroup.waves, &usages);
        let wave_state = |((wave, usage), decisions)| WaveState {
            walker: Walker::new(subject, wave),
            clock: Clock::default(),
            next: Next::Walk,
            own: OwnAccesses::new(loads_before_swaps(subject, wave, checked_cells), usage),
            decisions,
            grid_round: None,
        };
        let waves: Vec<_> = workgroup.waves.iter().zip(usages).zip(decisions).map(wave_state).collect();
        Self {
            number,
            workgroup,
            suspicion,
            runnable: waves.len(),
            barrier: Barrier::new(number, waves.len()),
            invalidations: Invalidations::new(number, waves.len()),
            waves,
            lds,
            is_cut,
            lacks_events: false,
            has_released: false,
        }
    }

    /// What the wave knows, and this much of itself.
    pub fn knowledge(&self, wave: u8, cutoff: impl Fn(&Walker<'a>) -> Cutoff, clocks: &Clocks) -> Clock {
        let state = &self.waves[usize::from(wave)];
        clocks.raise(&state.clock, self.number, &[(wave, cutoff(&state.walker))])
    }
}
