//! Runs the checks that span dispatches, in the order of each process's calls to HIP.
//!
//! Dispatches come in the order in which they end. So a call waits here for the dispatches that it launched, and a
//! dispatch for the calls before it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use consan_trace::host::{self, Action, Effect, MemoryKind, Region, Stream};
use consan_trace::table::SiteId;
use consan_trace::{Checks, Dispatch, Footprint, LoggedCall, Scope, Touch, TouchedBytes};
use rangemap::RangeSet;

use crate::allocations::Allocations;
use crate::bounds;
use crate::options::{Options, Shard};
use crate::plan::Subject;
use crate::results::{Concluded, Outcome};
use crate::stream_race::Actor;
use crate::streams::{Order, Place, Shadow, Work};
use crate::uninit::Unwritten;
use crate::words::Check;

/// A kernel that outlasts this many later ones, or this much of their records, loses its turn.
const MOST_WAITING: usize = 8192;
const MOST_WAITING_BYTES: usize = 2 << 30;

/// What reaches the timeline, in the order of the trace.
pub enum Arrival {
    Call {
        trace: usize,
        call: Arc<LoggedCall>,
    },
    Checked(Outcome),
    /// A filter has left it out.
    Skipped {
        trace: usize,
        dispatch: Arc<Dispatch>,
    },
}

pub struct Timeline {
    checks: Option<Checks>,
    shard: Shard,
    /// By trace and process.
    processes: BTreeMap<(usize, u64), Process>,
}

struct Process {
    scope: Scope,
    steps: VecDeque<Step>,
    /// By their numbers. `None` stands for one that was skipped.
    waiting: BTreeMap<u64, Option<Outcome>>,
    waiting_bytes: usize,
    /// Those that have lost their turn.
    late: Vec<u64>,
    /// Once a launch has gone unseen, so may anything else, and every finding would be a guess.
    is_blind: bool,
    allocations: Allocations,
    faulted: RangeSet<u64>,
    unwritten: Unwritten,
    order: Order,
    shadow: Shadow,
}

enum Step {
    Effect(Arc<LoggedCall>, usize),
    Work(Action, Turn),
}

struct Turn {
    call: Arc<LoggedCall>,
    stream: Stream,
    place: Place,
}

impl Timeline {
    pub fn new(options: &Options) -> Self {
        Self { checks: options.checks, shard: options.shard, processes: BTreeMap::new() }
    }

    /// Returns what is now final. Every outcome comes back once, from here or from [`Self::finish`].
    pub fn add(&mut self, arrival: Arrival) -> Vec<Concluded> {
        let (key, scope) = match &arrival {
            Arrival::Call { trace, call } => ((*trace, call.process_id), call.process.scope),
            Arrival::Checked(it) => ((it.position.trace, it.dispatch.key().0), it.dispatch.process.scope),
            Arrival::Skipped { trace, dispatch } => ((*trace, dispatch.key().0), dispatch.process.scope),
        };
        let (scope, mut concluded) = (scope.narrowed(self.checks), Vec::new());
        if self.shard.spans_dispatches(scope) {
            let process = self.processes.entry(key).or_insert_with(|| Process::new(scope));
            process.add(arrival, &mut concluded);
            process.advance(false, &mut concluded);
        } else if let Arrival::Checked(outcome) = arrival {
            concluded.push(Concluded::Dispatch(outcome));
        }
        concluded
    }

    /// Call this once nothing more will arrive.
    pub fn finish(&mut self) -> Vec<Concluded> {
        let mut concluded = Vec::new();
        for mut process in std::mem::take(&mut self.processes).into_values() {
            process.advance(true, &mut concluded);
            // The process died inside the call that launched these.
            concluded.extend(process.waiting.into_values().flatten().map(out_of_turn));
        }
        concluded
    }
}

fn out_of_turn(mut outcome: Outcome) -> Concluded {
    outcome.checked.dispatches_out_of_turn += 1;
    Concluded::Dispatch(outcome)
}

impl Process {
    fn new(scope: Scope) -> Self {
        let (steps, waiting, late, allocations, faulted, unwritten, order, shadow) = Default::default();
        Self {
            scope,
            steps,
            waiting,
            waiting_bytes: 0,
            late,
            is_blind: false,
            allocations,
            faulted,
            unwritten,
            order,
            shadow,
        }
    }

    fn add(&mut self, arrival: Arrival, concluded: &mut Vec<Concluded>) {
        let (dispatch, outcome) = match arrival {
            Arrival::Call { call, .. } => return self.add_call(&call),
            Arrival::Checked(outcome) => (outcome.dispatch.clone(), Some(outcome)),
            Arrival::Skipped { dispatch, .. } => (dispatch, None),
        };
        let number = dispatch.key().1;
        if !dispatch.launch.is_watched {
            self.is_blind = true;
            concluded.extend(outcome.map(Concluded::Dispatch));
        } else if self.late.extract_if(.., |late| *late == number).count() > 0 || self.waiting.contains_key(&number) {
            concluded.extend(outcome.map(out_of_turn));
        } else {
            self.waiting_bytes += outcome.as_ref().map_or(0, |it| it.dispatch.resident_bytes());
            self.waiting.insert(number, outcome);
        }
    }

    fn add_call(&mut self, call: &Arc<LoggedCall>) {
        for (index, effect) in call.call.effects.iter().enumerate() {
            match *effect {
                // The dispatch that faulted was launched earlier, and has yet to be checked.
                Effect::Fault { address } => self.faulted.insert(bounds::faulted_page(address)),
                _ => self.steps.push_back(Step::Effect(call.clone(), index)),
            }
        }
    }

    fn advance(&mut self, is_last: bool, concluded: &mut Vec<Concluded>) {
        while let Some(step) = self.steps.pop_front() {
            match step {
                Step::Effect(call, index) => self.apply(&call, &call.call.effects[index]),
                Step::Work(Action::Dispatch(number), turn) => match self.waiting.remove(&number) {
                    Some(Some(outcome)) => self.check_dispatch(outcome, turn, concluded),
                    Some(None) => self.unwritten.clear(),
                    None if is_last || self.waiting.len() > MOST_WAITING || self.waiting_bytes > MOST_WAITING_BYTES => {
                        self.late.push(number);
                        self.unwritten.clear();
                    }
                    None => return self.steps.push_front(Step::Work(Action::Dispatch(number), turn)),
                },
                Step::Work(Action::Transfer { reads, writes }, turn) => {
                    let footprint = self.footprint_of_transfer(reads, writes);
                    self.add_work(turn, None, Arc::new(footprint), concluded);
                }
                Step::Work(Action::Unknown, _) => self.unwritten.clear(),
            }
        }
    }

    fn apply(&mut self, call: &Arc<LoggedCall>, effect: &Effect) {
        match *effect {
            Effect::Allocate { allocation, stream } if !allocation.range().is_empty() => {
                self.allocations.add(allocation, call).into_iter().for_each(|it| self.unwritten.remove(it));
                self.order.allocate(stream, allocation.range());
                match allocation.kind {
                    MemoryKind::Device => self.unwritten.add(allocation.range()),
                    MemoryKind::Host | MemoryKind::Other => self.unwritten.remove(allocation.range()),
                }
            }
            Effect::Free { start, stream } => {
                let Some(bytes) = self.allocations.free(start, call) else { return };
                self.unwritten.remove(bytes.clone());
                if let Some(stream) = stream {
                    // The pool may lend the bytes to anyone, which is as good as writing them.
                    let writes = Some(Region::linear(start, bytes.end - start));
                    let work = host::Work { action: Action::Transfer { reads: None, writes }, after: Vec::new() };
                    self.submit(call, stream, &[work]);
                    self.order.free(stream, bytes);
                }
            }
            Effect::Release { start } => {
                self.allocations.release(start).into_iter().for_each(|it| self.unwritten.remove(it))
            }
            Effect::Export { address } => {
                self.allocations.holding(address).iter().for_each(|it| self.unwritten.remove(it.allocation.range()));
            }
            Effect::Submit { stream, ref work } => self.submit(call, stream, work),
            Effect::RecordEvent { event, stream } => self.order.record_event(event, stream),
            Effect::DestroyEvent { event } => self.order.destroy_event(event),
            Effect::DestroyStream { stream } => {
                self.order.destroy_stream(stream);
                self.shadow.forget(&self.order.host);
            }
            Effect::Wait { stream, awaited } => {
                self.order.wait(stream, awaited);
                self.shadow.forget(&self.order.host);
            }
            Effect::Allocate { .. } | Effect::Fault { .. } => {}
        }
    }

    fn submit(&mut self, call: &Arc<LoggedCall>, stream: Stream, work: &[host::Work]) {
        for (work, place) in work.iter().zip(self.order.submit(stream, work)).rev() {
            self.steps.push_front(Step::Work(work.action.clone(), Turn { call: call.clone(), stream, place }));
        }
    }

    fn check_dispatch(&mut self, mut outcome: Outcome, turn: Turn, concluded: &mut Vec<Concluded>) {
        self.waiting_bytes -= outcome.dispatch.resident_bytes();
        let footprint = outcome.footprint.clone().unwrap_or_default();
        let subject = Subject { dispatch: &outcome.dispatch, plan: &outcome.kernel.plan, script: None };
        if self.has(Check::Bounds) {
            outcome.tally.add(bounds::check_global(subject, &footprint, &self.allocations, &self.faulted));
        }
        if self.has(Check::Uninit) {
            outcome.tally.add(self.unwritten.check(subject, &footprint, &self.allocations));
        }
        self.add_work(turn, Some(&outcome), footprint, concluded);
        concluded.push(Concluded::Dispatch(outcome));
    }

    fn add_work(
        &mut self,
        turn: Turn,
        launch: Option<&Outcome>,
        footprint: Arc<Footprint>,
        concluded: &mut Vec<Concluded>,
    ) {
        if self.has(Check::Uninit) {
            self.unwritten.remove_written(&footprint);
        }
        if self.has(Check::Streams) {
            let actor = Arc::new(Actor { stream: turn.stream, call: turn.call, dispatch: launch.map(Outcome::info) });
            let meetings = self.shadow.add(&turn.place, Work { actor, footprint });
            meetings.partners.into_iter().for_each(|partner| self.order.tie(turn.stream, partner));
            for mut race in meetings.races {
                race.block = self.allocations.holding(race.overlap.start).cloned();
                concluded.push(Concluded::StreamRace(race));
            }
        }
    }

    fn has(&self, check: Check) -> bool {
        self.scope.has_global(check) && !self.is_blind
    }

    /// Pageable memory is left out: no kernel can reach it, and its addresses are used again without notice.
    fn footprint_of_transfer(&self, reads: Option<Region>, writes: Option<Region>) -> Footprint {
        let part = |(region, writes): (Option<Region>, bool)| {
            let region = region.filter(|region| self.allocations.holding(region.start).is_some())?;
            let spans = RangeSet::from_iter(region.rows()).into_iter().map(|Range { start, end }| (start, end));
            let touch = Touch { site: SiteId(0), reads: false, writes, is_atomic: false, acquires: false };
            Some(TouchedBytes { touch, spans: spans.collect() })
        };
        Footprint { parts: [(reads, false), (writes, true)].into_iter().filter_map(part).collect(), is_partial: false }
    }
}
