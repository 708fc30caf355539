//! Gives the waves their turns, in one fixed order that agrees with the recorded run.
//!
//! The next event is that of the runnable wave with the least `(ticket, workgroup, wave)`, where an event without a
//! ticket counts as zero, and a workgroup begins at its first ticket. So only the workgroups that were resident together
//! are in memory together.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::barrier::{Arrival, GridBarrier};
use super::checker::Checker;
use super::input::{GlobalInput, Inputs, Moment, Outcome};
use super::memory::OwnAccesses;
use super::workgroup::{Next, RunningWorkgroup};
use crate::bytes::MEMORIES;
use crate::clock::Clock;
use crate::plan::Subject;
use crate::walk::{Event, Instruction, Walker};

/// `None` if the shadow of global memory grows more than it may.
pub fn replay<'a>(subject: Subject<'a>, inputs: &mut dyn Inputs<'a>, global: GlobalInput<'a>) -> Option<Outcome> {
    let count = inputs.count() as usize;
    let start = |number| inputs.first_ticket(number).filter(|_| !subject.has_grid_barrier()).unwrap_or(0);
    let mut replay = Replay {
        queue: (0..inputs.count()).map(|number| Reverse((start(number), number, 0))).collect(),
        checker: Checker::new(subject, inputs, global),
        grid: GridBarrier::new(if subject.has_grid_barrier() { count } else { 0 }),
        grid_has_moved: false,
    };
    let mut has_begun = vec![false; count];
    let mut groups: Vec<Option<Box<RunningWorkgroup>>> = (0..count).map(|_| None).collect();
    while let Some(Reverse((ticket, number, wave))) = replay.queue.pop() {
        let slot = &mut groups[number as usize];
        if !std::mem::replace(&mut has_begun[number as usize], true) {
            *slot = replay.begin(number, ticket);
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
        if replay.checker.has_outgrown() {
            return None;
        }
    }
    Some(replay.checker.outcome)
}

struct Replay<'a, 'i> {
    checker: Checker<'a, 'i>,
    /// The runnable waves.
    queue: BinaryHeap<Reverse<(u64, u32, u8)>>,
    grid: GridBarrier,
    grid_has_moved: bool,
}

impl<'a> Replay<'a, '_> {
    fn schedule(&mut self, ticket: u64, workgroup: u32, wave: u8) {
        self.queue.push(Reverse((ticket, workgroup, wave)));
    }

    fn begin(&mut self, number: u32, ticket: u64) -> Option<Box<RunningWorkgroup<'a>>> {
        let checker = &mut self.checker;
        let Some(input) = checker.inputs.begin(number) else {
            if checker.subject.has_grid_barrier() {
                self.grid.depart(number, &Clock::default(), &mut checker.clocks);
                self.grid_has_moved |= self.grid.try_to_complete(&mut checker.clocks);
            }
            return None;
        };
        if let Some(place) = input.place {
            checker.now = Moment { place, ..Moment::default() };
        }
        let group = RunningWorkgroup::new(checker.subject, input, number, &checker.shared, &checker.global);
        (0..group.waves.len() as u8).for_each(|wave| self.schedule(ticket, number, wave));
        Some(Box::new(group))
    }

    /// Gives a wave its turn, which lasts until it is blocked, needs a ticket, or may have woken another.
    fn run(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8) {
        let index = usize::from(wave);
        let ticket = loop {
            let state = &mut group.waves[index];
            let ticket = match std::mem::replace(&mut state.next, Next::Walk) {
                Next::Walk if self.checker.has_outgrown() => return,
                Next::Walk => self.step(group, wave),
                Next::Issue(instruction) => self.issue(group, wave, instruction),
                Next::Acquire(instruction) => {
                    self.checker.acquire(group, wave, instruction);
                    None
                }
                Next::Pass => {
                    self.checker.clocks.join(&mut state.clock, &group.barrier.clock);
                    state.own.pass_barrier();
                    if group.barrier.follows_grid {
                        self.checker.invalidate(group, wave);
                    }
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
                return state.walker.tickets().map(|tickets| tickets.before);
            }
            event @ (Event::Signal(_) | Event::End) => {
                let has_ended = matches!(event, Event::End);
                let cutoff = if has_ended { state.walker.everything() } else { state.walker.completed() };
                let arrival =
                    Arrival { wave, clock: &state.clock, cutoff, grid_round: state.grid_round.take(), has_ended };
                group.barrier.arrive(arrival, &mut self.checker.clocks);
                if has_ended {
                    (state.next, state.own) = (Next::Nothing, OwnAccesses::default());
                }
                return (self.try_barrier(group) && !has_ended).then_some(0);
            }
            Event::GridArrival => return self.arrive_at_grid(group, wave),
            Event::Pass => {
                let is_open = group.barrier.completed >= state.walker.barriers_passed();
                state.next = if is_open { Next::Pass } else { Next::Wait };
            }
            Event::WriteBack => self.checker.write_back(group, wave),
            Event::Invalidate => self.checker.invalidate(group, wave),
            Event::Use(_) => {}
            Event::Cut(_) => {
                state.next = Next::Nothing;
                self.checker.mark_cut(group, wave);
            }
        }
        None
    }

    /// Checks an instruction's accesses, and then lets it release. Returns the ticket at which it goes on, if it must
    /// yield.
    fn issue(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8, instruction: Instruction<'a>) -> Option<u64> {
        let subject = self.checker.subject;
        let kept = group.waves[usize::from(wave)].walker.record().clone();
        let record = kept.get();
        self.checker.check(group, wave, instruction, record);
        if instruction.accesses().any(|access| subject.arrives_at_grid(record, access)) {
            return self.arrive_at_grid(group, wave);
        }
        let tickets = group.waves[usize::from(wave)].walker.tickets()?;
        self.checker.release(group, wave, instruction, record);
        let acquires = |access| MEMORIES.iter().any(|&memory| subject.acquires(access, memory));
        instruction.accesses().any(acquires).then(|| {
            group.waves[usize::from(wave)].next = Next::Acquire(instruction);
            tickets.after
        })
    }

    /// Completes the workgroup's barrier if it can, and wakes the waves that wait for it.
    fn try_barrier(&mut self, group: &mut RunningWorkgroup) -> bool {
        let previous = group.barrier.clock.clone();
        if !group.barrier.try_to_complete(&mut self.checker.clocks) {
            return false;
        }
        // Between its signal and its wait, a wave is only known to follow the barrier before.
        let is_split = self.checker.subject.plan.has_split_barrier;
        group.lds.shadow.forget(if is_split { &previous } else { &group.barrier.clock });
        for (wave, state) in (0..).zip(&mut group.waves).filter(|(_, state)| matches!(state.next, Next::Wait)) {
            state.next = Next::Pass;
            group.runnable += 1;
            self.schedule(0, group.number, wave);
        }
        true
    }

    fn arrive_at_grid(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8) -> Option<u64> {
        self.checker.write_back(group, wave);
        let clocks = &mut self.checker.clocks;
        let clock = group.knowledge(wave, Walker::completed, clocks);
        group.waves[usize::from(wave)].grid_round = Some(self.grid.arrive(group.number, &clock, clocks));
        self.grid_has_moved |= self.grid.try_to_complete(clocks);
        self.checker.outcome.has_acquired_globally = true;
        self.grid_has_moved.then_some(0)
    }

    /// No wave of the workgroup can go on: each has ended, is cut, or waits for one that is cut.
    fn finish(&mut self, group: &mut RunningWorkgroup<'a>) {
        let waves = 0..group.waves.len() as u8;
        for wave in waves.clone() {
            if matches!(group.waves[usize::from(wave)].next, Next::Wait) {
                self.checker.mark_cut(group, wave);
            }
        }
        if self.checker.subject.has_grid_barrier() {
            let mut all = Clock::default();
            for wave in waves {
                self.checker.write_back(group, wave);
                let clock = group.knowledge(wave, Walker::everything, &self.checker.clocks);
                self.checker.clocks.join(&mut all, &clock);
            }
            self.grid.depart(group.number, &all, &mut self.checker.clocks);
            self.grid_has_moved |= self.grid.try_to_complete(&mut self.checker.clocks);
        } else {
            self.checker.is_isolated[group.number as usize] = !group.has_released && !group.is_cut;
        }
    }
}
