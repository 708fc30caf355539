//! The exact replay: vector clocks and a shadow, for the bytes that the screen suspects.
//!
//! Waves take turns in one fixed order that agrees with the recorded run. The next event is that of the runnable wave
//! with the least `(ticket, workgroup, wave)`, where an event without a ticket counts as zero, and a workgroup begins
//! at its first ticket. So only the workgroups that were resident together are in memory together.
//!
//! What a cut wave or an unrecorded workgroup did is unknown, so it is taken to have passed on everything: from the
//! cut on, each acquire that it could have reached takes every release that it could have seen.

mod barrier;
mod history;
mod lookahead;
mod memory;
mod own;
mod shadow;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use consan_trace::{KeptRecord, Wave, Workgroup};

use self::barrier::{Arrival, Barrier, GridBarrier, Round};
use self::history::CurrentAccess;
pub use self::lookahead::{Lookahead, SyncBytes};
use self::memory::{MemoryState, OwnAccesses, WaveAccess};
use crate::bytes::MEMORIES;
use crate::clock::{Class, Clock, Clocks, Cutoff, Stamp};
use crate::flight::class_of;
use crate::plan::{Subject, lanes_in, may_reach, writes};
use crate::races::screen::{Contested, Suspicion};
use crate::tally::{Example, Occurrence, Rank, Tally};
use crate::walk::{Event, Instruction, Walker};
use crate::words::Memory;

/// A workgroup to replay.
pub struct WorkgroupInput<'a> {
    pub workgroup: Workgroup,
    pub suspicion: &'a Suspicion,
    pub sync_lds: &'a SyncBytes,
    pub first_ticket: Option<u64>,
    pub is_cut: bool,
}

/// Global memory, as the inputs share it.
pub struct GlobalInput<'a> {
    pub contested: &'a Contested,
    pub sync: &'a SyncBytes,
    /// Whether conflicts between workgroups are among the contested bytes, so that no epoch is free of suspicion.
    pub spans_workgroups: bool,
    /// Whether the dispatch has workgroups that were not recorded.
    pub lacks_workgroups: bool,
}

pub struct Outcome {
    pub tally: Tally,
    /// Whether a wave acquired through global memory, so that other workgroups could have ordered it.
    pub has_acquired_globally: bool,
}

/// `inputs` is not empty.
pub fn replay(subject: Subject, inputs: Vec<WorkgroupInput>, global: &GlobalInput) -> Outcome {
    let count = inputs.len();
    let waves = inputs.iter().map(|input| input.workgroup.waves.len()).max().unwrap_or(0);
    let is_partial = global.lacks_workgroups || inputs.iter().any(|input| input.is_cut);
    let mut replay = Replay {
        subject,
        queue: BinaryHeap::with_capacity(count),
        clocks: Clocks::new(count, waves),
        global: MemoryState::new(Memory::Global, global.contested, global.sync, is_partial),
        checks_every_epoch: global.spans_workgroups,
        grid: GridBarrier::new(count),
        grid_has_moved: false,
        is_partial,
        lacks_events: global.lacks_workgroups,
        unseen: Clock::default(),
        is_isolated: vec![false; count],
        records: inputs.iter().map(|input| (input.workgroup.index, input.workgroup.waves.clone())).collect(),
        outcome: Outcome { tally: Tally::default(), has_acquired_globally: false },
    };
    for (number, input) in (0..).zip(&inputs) {
        let begins_at_once = input.is_cut || subject.has_grid_barrier();
        replay.schedule(input.first_ticket.filter(|_| !begins_at_once).unwrap_or(0), number, 0);
    }

    let mut unbegun: Vec<_> = inputs.into_iter().map(Some).collect();
    let mut groups: Vec<Option<Box<RunningWorkgroup>>> = (0..count).map(|_| None).collect();
    while let Some(Reverse((ticket, number, wave))) = replay.queue.pop() {
        let slot = &mut groups[number as usize];
        if let Some(input) = unbegun[number as usize].take() {
            *slot = Some(Box::new(replay.begin(input, number, ticket)));
        } else if let Some(group) = slot {
            replay.run(group, wave);
            if group.runnable == 0 && !group.barrier.has_all_waves() {
                replay.finish(group);
                *slot = None;
            }
        }
        if std::mem::take(&mut replay.grid_has_moved) {
            groups.iter_mut().flatten().for_each(|group| _ = replay.try_barrier(group));
        }
    }
    replay.outcome
}

struct Replay<'a> {
    subject: Subject<'a>,
    /// The runnable waves.
    queue: BinaryHeap<Reverse<(u64, u32, u8)>>,
    clocks: Clocks,
    global: MemoryState<'a>,
    checks_every_epoch: bool,
    grid: GridBarrier,
    grid_has_moved: bool,
    /// Whether any wave's record is incomplete.
    is_partial: bool,
    /// Whether, by now, such a wave may be running unseen.
    lacks_events: bool,
    /// All that unseen waves may have learned.
    unseen: Clock,
    is_isolated: Vec<bool>,
    /// Each workgroup's index and waves, for the examples.
    records: Vec<(u64, Vec<Wave>)>,
    outcome: Outcome,
}

/// A workgroup in progress.
struct RunningWorkgroup<'a> {
    number: u32,
    /// Holding it keeps its records decompressed.
    workgroup: Workgroup,
    suspicion: &'a Suspicion,
    waves: Vec<WaveState<'a>>,
    runnable: usize,
    barrier: Barrier,
    lds: MemoryState<'a>,
    is_cut: bool,
    lacks_events: bool,
    has_released: bool,
}

struct WaveState<'a> {
    walker: Walker<'a>,
    /// What it knows of other waves.
    clock: Clock,
    next: Next<'a>,
    own: OwnAccesses,
    grid_round: Option<Round>,
}

/// What a wave does at its next turn.
#[derive(Clone, Copy)]
enum Next<'a> {
    Walk,
    Issue(Instruction<'a>),
    Acquire(Instruction<'a>),
    /// It is blocked until the barrier completes.
    Wait,
    Pass,
    Nothing,
}

impl<'a> Replay<'a> {
    fn schedule(&mut self, ticket: u64, workgroup: u32, wave: u8) {
        self.queue.push(Reverse((ticket, workgroup, wave)));
    }

    fn begin(&mut self, input: WorkgroupInput<'a>, number: u32, ticket: u64) -> RunningWorkgroup<'a> {
        let WorkgroupInput { workgroup, suspicion, sync_lds, is_cut, .. } = input;
        let may_lack_polls = is_cut && self.subject.plan.may_poll_lds;
        let mut group = RunningWorkgroup {
            number,
            suspicion,
            waves: Vec::new(),
            runnable: workgroup.waves.len(),
            barrier: Barrier::new(number, workgroup.waves.len()),
            lds: MemoryState::new(Memory::Lds, &suspicion.contested.lds, sync_lds, may_lack_polls),
            is_cut,
            lacks_events: false,
            has_released: false,
            workgroup,
        };
        for (wave, records) in (0..).zip(&group.workgroup.waves) {
            let mut own = OwnAccesses::default();
            own.loads_before_swaps = lookahead::loads_before_swaps(self.subject, records, |memory, barriers_passed| {
                let space = if memory == Memory::Lds { &group.lds } else { &self.global };
                space.checked_cells().filter(|_| self.suspects(suspicion, memory, barriers_passed))
            });
            let walker = Walker::new(self.subject, records);
            group.waves.push(WaveState { walker, clock: Clock::default(), next: Next::Walk, own, grid_round: None });
            self.schedule(ticket, number, wave);
        }
        group
    }

    fn suspects(&self, suspicion: &Suspicion, memory: Memory, barriers_passed: u32) -> bool {
        memory == Memory::Global && self.checks_every_epoch || suspicion.has_epoch(barriers_passed)
    }

    /// Gives a wave its turn, which lasts until it is blocked, needs a ticket, or may have woken another.
    fn run(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8) {
        let index = usize::from(wave);
        let ticket = loop {
            let state = &mut group.waves[index];
            let ticket = match std::mem::replace(&mut state.next, Next::Walk) {
                Next::Walk => self.step(group, wave),
                Next::Issue(instruction) => self.issue(group, wave, instruction),
                Next::Acquire(instruction) => {
                    self.acquire(group, wave, instruction);
                    None
                }
                Next::Pass => {
                    self.clocks.join(&mut state.clock, &group.barrier.clock);
                    state.own.pass_barrier();
                    None
                }
                stopped @ (Next::Wait | Next::Nothing) => {
                    state.next = stopped;
                    group.runnable -= 1;
                    return;
                }
            };
            if let Some(ticket) = ticket {
                break ticket;
            }
        };
        self.schedule(ticket, group.number, wave);
    }

    /// Takes the wave's next event. Returns the ticket at which it goes on, if it must yield.
    fn step(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8) -> Option<u64> {
        let state = &mut group.waves[usize::from(wave)];
        match state.walker.next_event() {
            Event::Instruction(instruction) => {
                state.next = Next::Issue(instruction);
                state.walker.tickets().map(|tickets| tickets.before)
            }
            event @ (Event::Signal(_) | Event::End) => {
                let has_ended = matches!(event, Event::End);
                let cutoff = if has_ended { state.walker.everything() } else { state.walker.completed() };
                let arrival =
                    Arrival { wave, clock: &state.clock, cutoff, grid_round: state.grid_round.take(), has_ended };
                group.barrier.arrive(arrival, &mut self.clocks);
                if has_ended {
                    (state.next, state.own) = (Next::Nothing, OwnAccesses::default());
                }
                (self.try_barrier(group) && !has_ended).then_some(0)
            }
            Event::Pass => {
                let is_open = group.barrier.completed >= state.walker.barriers_passed();
                state.next = if is_open { Next::Pass } else { Next::Wait };
                None
            }
            Event::GridArrival => self.arrive_at_grid(group, wave),
            Event::Cut(_) => {
                state.next = Next::Nothing;
                self.mark_cut(group, wave);
                None
            }
        }
    }

    /// Completes the workgroup's barrier if it can, and wakes the waves that wait for it.
    fn try_barrier(&mut self, group: &mut RunningWorkgroup) -> bool {
        let previous = group.barrier.clock.clone();
        if !group.barrier.try_to_complete(&mut self.clocks) {
            return false;
        }
        // Between its signal and its wait, a wave is only known to follow the barrier before.
        group.lds.shadow.forget(if self.subject.plan.has_split_barrier { &previous } else { &group.barrier.clock });
        for (wave, state) in (0..).zip(&mut group.waves).filter(|(_, state)| matches!(state.next, Next::Wait)) {
            state.next = Next::Pass;
            group.runnable += 1;
            self.schedule(0, group.number, wave);
        }
        true
    }

    /// What the wave knows, and this much of itself.
    fn knowledge(&self, group: &RunningWorkgroup<'a>, wave: u8, cutoff: impl Fn(&Walker<'a>) -> Cutoff) -> Clock {
        let state = &group.waves[usize::from(wave)];
        self.clocks.raise(&state.clock, group.number, &[(wave, cutoff(&state.walker))])
    }

    fn arrive_at_grid(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8) -> Option<u64> {
        let clock = self.knowledge(group, wave, Walker::completed);
        group.waves[usize::from(wave)].grid_round = Some(self.grid.arrive(group.number, &clock, &mut self.clocks));
        self.outcome.has_acquired_globally = true;
        self.grid_has_moved |= self.grid.try_to_complete(&mut self.clocks);
        self.grid_has_moved.then_some(0)
    }

    fn mark_cut(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8) {
        let clock = self.knowledge(group, wave, Walker::everything);
        self.clocks.join(&mut self.unseen, &clock);
        (self.lacks_events, group.lacks_events) = (true, true);
    }

    /// No wave of the workgroup can go on: each has ended, is cut, or waits for one that is cut.
    fn finish(&mut self, group: &mut RunningWorkgroup<'a>) {
        for wave in 0..group.waves.len() as u8 {
            if matches!(group.waves[usize::from(wave)].next, Next::Wait) {
                self.mark_cut(group, wave);
            }
        }
        if self.subject.has_grid_barrier() {
            let mut all = Clock::default();
            for wave in 0..group.waves.len() as u8 {
                let clock = self.knowledge(group, wave, Walker::everything);
                self.clocks.join(&mut all, &clock);
            }
            self.grid.depart(group.number, &all, &mut self.clocks);
            self.grid_has_moved |= self.grid.try_to_complete(&mut self.clocks);
        } else {
            self.is_isolated[group.number as usize] = !group.has_released && !group.is_cut;
        }
    }

    /// Checks an instruction's accesses, and then lets it release. Returns the ticket at which it goes on, if it must
    /// yield.
    fn issue(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8, instruction: Instruction<'a>) -> Option<u64> {
        let subject = self.subject;
        let kept = group.waves[usize::from(wave)].walker.record().clone();
        self.check(group, wave, instruction, &kept);
        let record = kept.get();
        if instruction.accesses().any(|access| subject.arrives_at_grid(record, access)) {
            return self.arrive_at_grid(group, wave);
        }
        let tickets = group.waves[usize::from(wave)].walker.tickets()?;
        for access in instruction.accesses().filter(|access| writes(access)) {
            let wave_access = WaveAccess { subject, record, access, resolved: &subject.resolve(record, access) };
            let (in_lds, in_global) = (group.lds.is_release(&wave_access), self.global.is_release(&wave_access));
            if !in_lds && !in_global {
                continue;
            }
            let clock = self.knowledge(group, wave, Walker::released);
            group.lds.release(&wave_access, &clock, &mut self.clocks);
            group.has_released |= self.global.release(&wave_access, &clock, &mut self.clocks);
            if in_lds && group.is_cut || in_global && self.is_partial {
                self.clocks.join(&mut self.unseen, &clock);
                group.has_released = true;
            }
        }
        let acquires = |access| MEMORIES.iter().any(|&memory| subject.acquires(access, memory));
        instruction.accesses().any(acquires).then(|| {
            group.waves[usize::from(wave)].next = Next::Acquire(instruction);
            tickets.after
        })
    }

    fn acquire(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8, instruction: Instruction<'a>) {
        let WaveState { walker, clock, .. } = &mut group.waves[usize::from(wave)];
        for access in instruction.accesses() {
            let resolved = self.subject.resolve(walker.record().get(), access);
            let spaces = [(&group.lds, group.lacks_events), (&self.global, self.lacks_events)];
            for (memory, (space, lacks_events)) in MEMORIES.into_iter().zip(spaces) {
                if lanes_in(&resolved, memory) != 0 && self.subject.acquires(access, memory) {
                    space.acquire(&resolved, clock, &mut self.clocks);
                    if lacks_events {
                        self.clocks.join(clock, &self.unseen);
                    }
                    self.outcome.has_acquired_globally |= memory == Memory::Global;
                }
            }
        }
    }

    fn check(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8, instruction: Instruction<'a>, record: &KeptRecord) {
        let (subject, record) = (self.subject, record.get());
        let WaveState { walker, clock, own, .. } = &mut group.waves[usize::from(wave)];
        for (access, memory) in instruction.accesses().flat_map(|access| MEMORIES.map(|memory| (access, memory))) {
            if !may_reach(access, memory) || !self.suspects(group.suspicion, memory, walker.barriers_passed()) {
                continue;
            }
            let (space, class) = match memory {
                Memory::Lds => (&mut group.lds, class_of(access.completion)),
                Memory::Global => (&mut self.global, Class::Settled),
            };
            if space.checked_cells().is_none() {
                continue;
            }
            let stamp = Stamp { workgroup: group.number, time: instruction.time, wave, class };
            let current = CurrentAccess { stamp, clock, own: walker.released(), is_isolated: &self.is_isolated };
            let wave_access = WaveAccess { subject, record, access, resolved: &subject.resolve(record, access) };
            let occurrence = |site, writes, stamp: Stamp, lane| {
                let (workgroup, waves) = &self.records[stamp.workgroup as usize];
                let records = waves[usize::from(stamp.wave)].clone();
                Occurrence { site, writes, workgroup: *workgroup, wave: stamp.wave, lane, time: stamp.time, records }
            };
            for hit in space.check(&wave_access, &current, own, &mut self.clocks) {
                let rank = Rank { severity: hit.race.severity, cause: hit.race.cause, memory };
                let example = || {
                    let earlier = occurrence(hit.other.site, hit.other.writes, hit.race.stamp, hit.race.lane);
                    let later = occurrence(access.site, writes(access), stamp, hit.lane);
                    Example { occurrences: vec![earlier, later], byte: hit.cell }
                };
                self.outcome.tally.count(&[hit.other.site, access.site], hit.lanes.count_ones().into(), rank, example);
            }
        }
    }
}
