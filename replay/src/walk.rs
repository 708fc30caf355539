//! One wave's records as a sequence of events, with its barriers counted and its waits applied.

use std::slice;

use consan_trace::table::{Access, Counter, Fence, SiteId, Step, Use};
use consan_trace::{KeptRecord, Records, Tickets, Wave};

use crate::clock::{Class, Cutoff};
use crate::flight::InFlight;
use crate::plan::{Subject, may_reach, writes};
use crate::script::Line;
use crate::words::Memory;

#[derive(Clone, Copy)]
pub enum Event<'a> {
    Instruction(Instruction<'a>),
    /// The wave arrives at a barrier.
    Signal(SiteId),
    /// It goes on from the barrier that it last signalled. It always does before it signals again or ends.
    Pass,
    GridArrival,
    Use(&'a Use),
    WriteBack,
    Invalidate,
    End,
    /// Nothing more is known of the wave, from this site on if there is one.
    Cut(Option<SiteId>),
}

/// A memory instruction.
#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    /// How many came before it in its wave.
    pub time: u32,
    pub site: SiteId,
    steps: &'a [Step],
}

impl<'a> Instruction<'a> {
    pub fn accesses(self) -> impl Iterator<Item = &'a Access> {
        self.steps.iter().filter_map(as_access)
    }
}

fn as_access(step: &Step) -> Option<&Access> {
    match step {
        Step::Access(access) => Some(access),
        _ => None,
    }
}

pub struct Walker<'a> {
    subject: Subject<'a>,
    records: Records,
    /// In a trial, it stands in for the records.
    script: Option<slice::Iter<'a, Line<'a>>>,
    is_untimed: bool,
    record: Option<KeptRecord>,
    /// The rest of the record's run.
    steps: &'a [Step],
    flight: InFlight,
    now: u32,
    /// The time of its last global write, and the time before which all of them have finished.
    last_write: u32,
    finished: u32,
    passed: u32,
    is_signalled: bool,
    is_inside_barrier: bool,
}

impl<'a> Walker<'a> {
    pub fn new(subject: Subject<'a>, wave: &Wave) -> Self {
        let flight = InFlight::new(subject.table().counter_capacity);
        Self {
            subject,
            records: wave.records(),
            script: subject.script.map(|script| script.lines(wave).iter()),
            is_untimed: false,
            record: None,
            steps: &[],
            flight,
            now: 0,
            last_write: 0,
            finished: 0,
            passed: 0,
            is_signalled: false,
            is_inside_barrier: false,
        }
    }

    /// [`Event::End`] and [`Event::Cut`] are the last, and repeat.
    pub fn next_event(&mut self) -> Event<'a> {
        loop {
            let Some((step, rest)) = self.steps.split_first() else {
                match self.next_line() {
                    Some(steps) => {
                        self.steps = steps;
                        continue;
                    }
                    None if self.script.is_none() && !self.records.has_ended() => return Event::Cut(None),
                    None if self.is_signalled => return self.pass(),
                    None => return Event::End,
                }
            };
            let steps = std::mem::replace(&mut self.steps, rest);
            match *step {
                Step::Access(_) if self.now == u32::MAX - 1 => return self.cut(None, steps),
                Step::Access(ref access) => return self.instruction(access.site, steps),
                Step::Issue(counter) => self.flight.issue(counter),
                Step::Wait { counter, outstanding } => self.flight.wait(counter, outstanding),
                Step::Barrier(site) | Step::BarrierSignal(site) if Some(site) == self.subject.plan.dropped_barrier => {}
                Step::Barrier(site) | Step::BarrierSignal(site) => return self.barrier(site, steps),
                Step::BarrierWait(_) if self.is_signalled => return self.pass(),
                Step::BarrierWait(_) => {}
                Step::GridArrival(_) => return Event::GridArrival,
                Step::Unchecked(site) => return self.cut(Some(site), steps),
                Step::Use(ref used) => return Event::Use(used),
                Step::Fence(Fence::FinishWrites) => self.finished = self.now,
                Step::Fence(Fence::FinishEarlierWrites) => self.finished = self.finished.max(self.last_write),
                Step::Fence(Fence::WriteBack) => return Event::WriteBack,
                Step::Fence(Fence::Invalidate) => return Event::Invalidate,
                Step::Call => {}
            }
        }
    }

    /// Takes up the next record, and returns its steps.
    #[inline]
    fn next_line(&mut self) -> Option<&'a [Step]> {
        if let Some(script) = &mut self.script {
            let Line { record, steps, is_untimed } = script.next()?.clone();
            (self.record, self.is_untimed) = (Some(record), is_untimed);
            return Some(steps);
        }
        let run = self.records.next_into(&mut self.record)?;
        Some(&self.subject.table().runs[run.index()].steps)
    }

    fn instruction(&mut self, site: SiteId, steps: &'a [Step]) -> Event<'a> {
        let mut length = 0;
        for access in steps.iter().map_while(as_access).take_while(|access| access.site == site) {
            self.flight.begin(access.completion, self.now);
            if writes(access) && may_reach(access, Memory::Global) {
                self.last_write = self.now;
            }
            length += 1;
        }
        let (steps, rest) = steps.split_at(length);
        let instruction = Instruction { time: self.now, site, steps };
        (self.steps, self.now) = (rest, self.now + 1);
        Event::Instruction(instruction)
    }

    /// A whole barrier stays at the front of `steps` until it has been both signalled and passed.
    fn barrier(&mut self, site: SiteId, steps: &'a [Step]) -> Event<'a> {
        if self.is_signalled {
            if !std::mem::take(&mut self.is_inside_barrier) {
                self.steps = steps;
            }
            return self.pass();
        }
        if matches!(steps[0], Step::Barrier(_)) {
            (self.steps, self.is_inside_barrier) = (steps, true);
        }
        self.is_signalled = true;
        Event::Signal(site)
    }

    fn cut(&mut self, site: Option<SiteId>, steps: &'a [Step]) -> Event<'a> {
        self.steps = steps;
        Event::Cut(site)
    }

    fn pass(&mut self) -> Event<'a> {
        self.is_signalled = false;
        self.passed += 1;
        Event::Pass
    }

    /// That of the latest event.
    pub fn record(&self) -> &KeptRecord {
        self.record.as_ref().expect("an instruction comes from a record")
    }

    /// Those of the latest instruction.
    pub fn tickets(&self) -> Option<Tickets> {
        self.record().get().tickets().filter(|_| !self.is_untimed)
    }

    /// The time of its next instruction.
    pub fn now(&self) -> u32 {
        self.now
    }

    pub fn barriers_passed(&self) -> u32 {
        self.passed
    }

    /// Whether the wave is between a signal and its wait.
    pub fn is_signalled(&self) -> bool {
        self.is_signalled
    }

    pub fn issued(&self, counter: Counter) -> u64 {
        self.flight.issued(counter)
    }

    /// What a barrier would order now.
    pub fn completed(&self) -> Cutoff {
        self.flight.completed(self.now).with(Class::WrittenThrough, self.finished)
    }

    /// What an atomic would release now.
    pub fn released(&self) -> Cutoff {
        self.flight.released(self.now).with(Class::WrittenThrough, self.finished)
    }

    /// What the wave's end would order.
    pub fn everything(&self) -> Cutoff {
        Cutoff::at(self.now).with(Class::WrittenThrough, self.now)
    }
}
