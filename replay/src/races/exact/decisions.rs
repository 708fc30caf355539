//! What each execution of a counter goes on to decide (rule 4).

use consan_trace::Wave;
use consan_trace::table::{AtomicCounter, CounterId, Guard, Spread};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::plan::Subject;
use crate::usage::Usage;
use crate::walk::{Event, Walker};

/// The tests of its result that an execution passed, and in which lanes.
#[derive(Clone, Default)]
pub struct Conditions(SmallVec<[(u32, u64); 2]>);

impl Conditions {
    fn add(&mut self, condition: u32, lanes: u64) {
        match self.0.iter_mut().find(|(known, _)| *known == condition) {
            Some((_, known)) => *known |= lanes,
            None => self.0.push((condition, lanes)),
        }
    }

    pub fn in_lane(&self, lane: usize) -> impl Iterator<Item = u32> {
        self.0.iter().filter(move |(_, lanes)| lanes >> lane & 1 == 1).map(|&(condition, _)| condition)
    }
}

/// One wave's conditions, by the time of the execution.
pub type Decisions = FxHashMap<u32, Conditions>;

/// One wave's executions of one counter.
#[derive(Default)]
struct Executions {
    /// The time of each whose result some lanes still hold, and those lanes.
    held: Vec<(u32, u64)>,
    is_by_lane: bool,
    /// If the whole workgroup acts on the results: after how many barriers each came, and its time.
    shared: Vec<(u32, u32)>,
}

impl Executions {
    fn add(&mut self, counter: AtomicCounter, time: u32, exec: u64, barriers_passed: u32) {
        self.is_by_lane = counter.spread == Spread::Lane;
        let lanes = if self.is_by_lane { exec } else { !0 };
        self.held.retain_mut(|(_, held)| {
            *held &= !lanes;
            *held != 0
        });
        self.held.push((time, lanes));
        self.shared.extend((counter.spread == Spread::Workgroup).then_some((barriers_passed, time)));
    }
}

#[derive(Default)]
struct WaveDecisions {
    decisions: Decisions,
    executions: FxHashMap<CounterId, Executions>,
    /// The tests that it passed of results that it did not draw itself, and after how many barriers.
    borrowed: Vec<(Guard, u32)>,
}

impl WaveDecisions {
    fn new(subject: Subject, wave: &Wave, usage: &Usage) -> Self {
        let (mut walker, mut found) = (Walker::new(subject, wave), Self::default());
        loop {
            let instruction = match walker.next_event() {
                Event::Instruction(instruction) => instruction,
                Event::End | Event::Cut(_) => return found,
                _ => continue,
            };
            let (record, time, barriers_passed) = (walker.record().get(), instruction.time, walker.barriers_passed());
            for access in instruction.accesses().filter(|access| !access.intent.guards.is_empty()) {
                let resolved = subject.resolve(record, access);
                let lanes = (resolved.lds | resolved.global) & !usage.unused(time, access).idle_lanes(access.bytes);
                let guards = access.intent.guards.iter().filter(|_| lanes != 0);
                guards.for_each(|&guard| found.pass(guard, lanes, barriers_passed));
            }
            // It comes last, since no instruction is decided by its own result.
            let counter = instruction.accesses().find_map(|access| access.intent.counter);
            if let Some(counter) = counter.filter(|_| record.exec() != 0) {
                found.executions.entry(counter.id).or_default().add(counter, time, record.exec(), barriers_passed);
            }
        }
    }

    fn pass(&mut self, guard: Guard, lanes: u64, barriers_passed: u32) {
        let Some(executions) = self.executions.get(&guard.counter) else {
            let is_new = self.borrowed.last() != Some(&(guard, barriers_passed));
            return self.borrowed.extend(is_new.then_some((guard, barriers_passed)));
        };
        for &(time, held) in &executions.held {
            let lanes = if executions.is_by_lane { lanes & held } else { held };
            self.decisions.entry(time).or_default().add(guard.condition, lanes);
        }
    }

    /// Another wave's test is of the last result that a barrier has handed on.
    fn lend(&mut self, guard: Guard, barriers_passed: u32) {
        let shared = self.executions.get(&guard.counter).map_or(&[][..], |executions| &executions.shared);
        let handed_on = shared.partition_point(|&(barriers, _)| barriers < barriers_passed);
        if let Some(&(_, time)) = shared.get(handed_on.saturating_sub(1)) {
            self.decisions.entry(time).or_default().add(guard.condition, !0);
        }
    }
}

/// For each of a workgroup's waves.
pub fn decisions(subject: Subject, waves: &[Wave], usages: &[Usage]) -> Vec<Decisions> {
    if !subject.plan.has_guards {
        return vec![Decisions::default(); waves.len()];
    }
    let mut found: Vec<_> =
        waves.iter().zip(usages).map(|(wave, usage)| WaveDecisions::new(subject, wave, usage)).collect();
    let borrowed: Vec<_> = found.iter_mut().flat_map(|wave| std::mem::take(&mut wave.borrowed)).collect();
    for wave in &mut found {
        borrowed.iter().for_each(|&(guard, barriers_passed)| wave.lend(guard, barriers_passed));
    }
    found.into_iter().map(|wave| wave.decisions).collect()
}
