//! The plain checker that replay must equal: a full vector clock for each wave, and a list of accesses for each byte.
//! It is meant to be read against `docs/model.md`, and shares nothing with replay but the trace's reader.

mod counters;
pub mod events;
mod order;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use consan_replay::{Cause, Finding, Kind, Memory, Severity};
use consan_trace::table::{Address, Fence, Operation, Origin, SiteId, Step, Stores};
use consan_trace::{Dispatch, Workgroup};

use self::events::{Byte, Event, Instruction, Value, events};
use self::order::{Clock, Count, Known, Released};

/// By pair of sites, the lesser first.
pub type Verdicts = BTreeMap<[SiteId; 2], Verdict>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub gravest: (Severity, Cause, Memory),
    pub kind: Kind,
    pub count: u64,
}

pub fn pair(finding: &Finding) -> [SiteId; 2] {
    let [a, b] = [0, 1].map(|side| finding.accesses[side].site);
    [a.min(b), a.max(b)]
}

/// Replay's findings, in the form that this checker gives.
pub fn verdicts(findings: &[Finding]) -> Verdicts {
    let verdict =
        |it: &Finding| Verdict { gravest: (it.severity, it.cause, it.memory), kind: it.kind, count: it.count };
    findings.iter().map(|finding| (pair(finding), verdict(finding))).collect()
}

/// Adds the dispatch's races to `verdicts`.
pub fn check(dispatch: &Dispatch, dropped_barrier: Option<SiteId>, verdicts: &mut Verdicts) {
    let table = dispatch.table();
    let has_grid_barrier = dispatch.launch.grid_sync_word.is_some()
        || table.runs.iter().flat_map(|run| &run.steps).any(|step| matches!(step, Step::GridArrival(_)));
    let mut replay = |workgroups: &[Workgroup]| {
        Checker::new(dispatch, workgroups, dropped_barrier, has_grid_barrier).run(verdicts);
    };
    if table.checks_global || table.has_tickets || has_grid_barrier {
        replay(&dispatch.workgroups().collect::<Vec<_>>());
    } else {
        dispatch.workgroups().for_each(|workgroup| replay(&[workgroup]));
    }
}

/// LDS bytes name their workgroup.
type Location = (Option<usize>, u64);

struct Wave {
    workgroup: usize,
    events: Vec<Event>,
    /// The next event.
    time: usize,
    is_stopped: bool,
    clock: Clock,
    /// Its clock at each signal, and how many of the grid's rounds it had arrived at by then.
    signals: Vec<(Clock, usize)>,
    grid_rounds: usize,
    /// What it brings to the grid's barriers once it has stopped.
    departure: Clock,
    last_global_write: usize,
    /// Its clock at each invalidation.
    invalidations: Vec<Clock>,
    /// What it has written since its last barrier, and when.
    written: HashMap<Location, Vec<(usize, Option<Value>)>>,
}

impl Wave {
    fn has_ended(&self) -> bool {
        self.is_stopped && matches!(self.events[self.time], Event::End)
    }

    fn is_at_barrier(&self) -> bool {
        matches!(self.events[self.time], Event::Pass)
    }

    /// What it brought to the nth barrier, if it has arrived. A wave that has ended has arrived at all (rule 2).
    fn arrival(&self, number: usize) -> Option<(&Clock, usize)> {
        let signal = self.signals.get(number).map(|(clock, rounds)| (clock, *rounds));
        signal.or(self.has_ended().then_some((&self.clock, self.grid_rounds)))
    }
}

struct Group {
    waves: Range<usize>,
    first_ticket: u64,
    is_cut: bool,
    is_blind: bool,
    grid_arrivals: Vec<Clock>,
}

/// An access to a byte.
#[derive(Clone, Copy)]
struct Seen {
    wave: usize,
    time: usize,
    done: usize,
    is_direct: bool,
    site: SiteId,
    byte: Byte,
    /// It is atomic only because its byte is polled.
    is_polled_store: bool,
    accumulates: bool,
    bypasses_cache: bool,
}

struct Checker {
    waves: Vec<Wave>,
    groups: Vec<Group>,
    checks_global: bool,
    may_poll_lds: bool,
    has_intents: bool,
    checks_fences: bool,
    has_write_back_cache: bool,
    polled: HashSet<Location>,
    acquired: HashSet<Location>,
    releases: HashMap<Location, Released>,
    seen: HashMap<Location, Vec<Seen>>,
    writes: HashMap<Location, Vec<Seen>>,
    /// Whether some waves are not wholly recorded, whether one of them may be running by now, and what they may know.
    is_partial: bool,
    is_blind: bool,
    unseen: Clock,
}

fn location(workgroup: usize, byte: &Byte) -> Location {
    ((byte.memory == Memory::Lds).then_some(workgroup), byte.address)
}

fn ticket(event: &Event) -> Option<u64> {
    match *event {
        Event::Instruction(Instruction { ticket, .. }) => ticket,
        Event::Acquire { ticket } | Event::GridArrival { ticket } => Some(ticket),
        _ => None,
    }
}

impl Checker {
    fn new(dispatch: &Dispatch, workgroups: &[Workgroup], dropped: Option<SiteId>, has_grid_barrier: bool) -> Self {
        let (mut waves, mut groups, mut polled) = (Vec::new(), Vec::new(), HashSet::new());
        let mut acquired = HashSet::new();
        let count = workgroups.iter().map(|workgroup| workgroup.waves.len()).sum();
        for (workgroup, recorded) in workgroups.iter().enumerate() {
            let start = waves.len();
            let mut each: Vec<_> = recorded.waves.iter().map(|wave| events(dispatch, wave, dropped)).collect();
            counters::mark_conditions(&mut each);
            waves.extend(each.into_iter().map(|events| Wave {
                workgroup,
                events,
                time: 0,
                is_stopped: false,
                clock: Clock(vec![Known::default(); count]),
                signals: Vec::new(),
                grid_rounds: 0,
                departure: Clock::default(),
                last_global_write: 0,
                invalidations: Vec::new(),
                written: HashMap::new(),
            }));
            let all = || waves[start..].iter().flat_map(|wave| &wave.events);
            for event in all() {
                if let Event::Instruction(Instruction { bytes, .. }) = event {
                    polled.extend(bytes.iter().filter(|byte| byte.polls).map(|byte| location(workgroup, byte)));
                    acquired.extend(bytes.iter().filter(|byte| byte.acquires).map(|byte| location(workgroup, byte)));
                }
            }
            let is_cut = all().any(|event| matches!(event, Event::Cut));
            let first_ticket = all().filter_map(ticket).min().filter(|_| !is_cut && !has_grid_barrier).unwrap_or(0);
            groups.push(Group {
                waves: start..waves.len(),
                first_ticket,
                is_cut,
                is_blind: false,
                grid_arrivals: vec![],
            });
        }
        let lacks_workgroups = (workgroups.len() as u64) < dispatch.launch.workgroup_count();
        let may_poll_lds = dispatch.table().runs.iter().flat_map(|run| run.accesses()).any(|access| {
            access.intent.is_poll
                && access.intent.origin == Origin::Program
                && matches!(access.address, Address::Lds { .. } | Address::LdsByLane { .. } | Address::Flat { .. })
        });
        let (table, is_partial) = (dispatch.table(), lacks_workgroups || groups.iter().any(|group| group.is_cut));
        Self {
            checks_global: table.checks_global,
            has_intents: table.has_intents,
            checks_fences: table.has_intents && table.has_tickets && !is_partial,
            has_write_back_cache: table.has_write_back_cache,
            acquired,
            writes: HashMap::new(),
            may_poll_lds,
            is_partial,
            is_blind: lacks_workgroups,
            waves,
            groups,
            polled,
            releases: HashMap::new(),
            seen: HashMap::new(),
            unseen: Clock::default(),
        }
    }

    fn run(mut self, verdicts: &mut Verdicts) {
        while let Some(wave) = self.next_wave() {
            self.step(wave, verdicts);
        }
    }

    /// The runnable wave whose next event has the least ticket. An event without one goes at once.
    fn next_wave(&self) -> Option<usize> {
        let is_runnable = |&wave: &usize| {
            let state = &self.waves[wave];
            !state.is_stopped && (!state.is_at_barrier() || self.barrier(wave).is_some() || self.is_stranded(wave))
        };
        let turn = |&wave: &usize| match &self.waves[wave] {
            Wave { time: 0, workgroup, .. } => self.groups[*workgroup].first_ticket,
            Wave { time, events, .. } => ticket(&events[*time]).unwrap_or(0),
        };
        let runnable = || (0..self.waves.len()).filter(is_runnable);
        runnable().find(|wave| turn(wave) == 0).or_else(|| runnable().min_by_key(turn))
    }

    fn siblings(&self, wave: usize) -> &[Wave] {
        &self.waves[self.groups[self.waves[wave].workgroup].waves.clone()]
    }

    /// The clocks that the wave's barrier joins, once it is complete (rules 2 and 6).
    fn barrier(&self, wave: usize) -> Option<Vec<&Clock>> {
        let number = self.waves[wave].signals.len() - 1;
        let arrivals: Vec<_> = self.siblings(wave).iter().map(|wave| wave.arrival(number)).collect::<Option<_>>()?;
        let rounds = arrivals.iter().map(|arrival| arrival.1).max()?;
        let mut clocks: Vec<_> = arrivals.iter().map(|arrival| arrival.0).collect();
        for group in self.groups.iter().filter(|_| rounds > 0) {
            clocks.extend(group.grid_arrivals.iter().take(rounds));
            if group.grid_arrivals.len() < rounds {
                for wave in &self.waves[group.waves.clone()] {
                    clocks.push(wave.is_stopped.then_some(&wave.departure)?);
                }
            }
        }
        Some(clocks)
    }

    /// Whether its workgroup can go no further, because a cut wave has not signalled the barrier.
    fn is_stranded(&self, wave: usize) -> bool {
        let number = self.waves[wave].signals.len() - 1;
        let is_stuck = |other: &Wave| other.is_stopped || other.is_at_barrier() && other.signals.len() - 1 == number;
        self.siblings(wave).iter().all(is_stuck)
            && self.siblings(wave).iter().any(|other| other.arrival(number).is_none())
    }

    /// How many of the grid's rounds the wave's nth barrier waits for.
    fn rounds(&self, wave: usize, number: usize) -> usize {
        self.siblings(wave).iter().filter_map(|wave| wave.arrival(number)).map(|arrival| arrival.1).max().unwrap_or(0)
    }

    fn step(&mut self, wave: usize, verdicts: &mut Verdicts) {
        let Wave { workgroup, time, .. } = self.waves[wave];
        let siblings = self.groups[workgroup].waves.clone();
        let own = &mut self.waves[wave].clock.0[wave];
        (own.lds, own.global) = (time, time);
        let (mut learned, mut invalidates) = (Clock::default(), false);
        let events = std::mem::take(&mut self.waves[wave].events);
        match (&events[time], &events[time.saturating_sub(1)]) {
            (Event::Instruction(instruction), _) => {
                self.access(wave, instruction, verdicts);
                self.release(wave, instruction);
            }
            (Event::Acquire { .. }, Event::Instruction(instruction)) => {
                invalidates = self.acquire(wave, instruction, &mut learned);
            }
            _ => {}
        }
        self.waves[wave].events = events;
        let is_stranded = self.waves[wave].is_at_barrier() && self.is_stranded(wave);
        let state = &mut self.waves[wave];
        match state.events[time] {
            Event::Instruction(Instruction { may_write_global: true, .. }) => state.last_global_write = time,
            Event::Begin | Event::Instruction(_) | Event::Acquire { .. } => {}
            Event::Signal => state.signals.push((state.clock.clone(), state.grid_rounds)),
            Event::Pass if !is_stranded => {
                state.written.clear();
                let number = state.signals.len() - 1;
                self.barrier(wave).into_iter().flatten().for_each(|clock| learned.join(clock));
                invalidates =
                    self.rounds(wave, number) > number.checked_sub(1).map_or(0, |last| self.rounds(wave, last));
            }
            Event::GridArrival { .. } => {
                state.clock.write_back(siblings);
                self.groups[workgroup].grid_arrivals.push(state.clock.clone());
                state.grid_rounds = self.groups[workgroup].grid_arrivals.len();
            }
            Event::Fence(Fence::FinishWrites) => state.clock.0[wave].through = time,
            Event::Fence(Fence::FinishEarlierWrites) => {
                state.clock.0[wave].through = state.clock.0[wave].through.max(state.last_global_write);
            }
            Event::Fence(Fence::WriteBack) => state.clock.write_back(siblings),
            Event::Fence(Fence::Invalidate) => invalidates = true,
            Event::End => {
                (state.is_stopped, state.clock.0[wave].through) = (true, time);
                state.departure = state.clock.clone();
                return state.departure.write_back(siblings);
            }
            Event::Pass | Event::Cut => {
                // Unseen, it may have waited for everything and passed it on.
                let all = Known { lds: usize::MAX, released: usize::MAX, global: usize::MAX, ..Known::default() };
                (state.is_stopped, state.clock.0[wave]) = (true, all);
                state.departure = state.clock.clone();
                self.unseen.join(&state.clock);
                (self.is_blind, self.groups[workgroup].is_blind) = (true, true);
                return;
            }
        }
        let state = &mut self.waves[wave];
        state.clock.join(&learned);
        if invalidates {
            let mut clock = state.clock.clone();
            clock.0[wave].global = time;
            state.invalidations.push(clock);
        }
        state.time += 1;
    }

    /// Whether the trace may lack accesses to the byte's memory.
    fn is_unsure(&self, wave: usize, byte: &Byte) -> bool {
        if byte.memory == Memory::Lds { self.groups[self.waves[wave].workgroup].is_cut } else { self.is_partial }
    }

    /// Rule 5: a store to polled bytes is atomic, and a cut may hide the poll.
    fn is_polled_store(&self, wave: usize, instruction: &Instruction, byte: &Byte) -> bool {
        let may_be_polled = self.is_unsure(wave, byte)
            && instruction.ticket.is_some()
            && (byte.memory == Memory::Global || self.may_poll_lds);
        let is_polled = self.polled.contains(&location(self.waves[wave].workgroup, byte));
        byte.writes && !byte.is_atomic && (is_polled || may_be_polled)
    }

    /// Rule 5: but not the one that initialises a word of LDS.
    fn initialises(&self, wave: usize, byte: &Byte) -> bool {
        let Wave { workgroup, clock, time, .. } = &self.waves[wave];
        let is_before = |old: &Seen| {
            old.time < if old.wave == wave { *time } else { clock.0[old.wave].lds.max(clock.0[old.wave].released) }
        };
        let follows_a_write = self.writes.get(&location(*workgroup, byte)).into_iter().flatten().any(is_before);
        self.has_intents && byte.memory == Memory::Lds && !self.is_unsure(wave, byte) && !follows_a_write
    }

    fn count(&self, wave: usize, instruction: &Instruction, byte: &Byte) -> Option<Count> {
        let counter = instruction.intents[byte.lane.0].counter.filter(|_| !self.is_unsure(wave, byte))?;
        let conditions = instruction.conditions.iter().filter(|(lane, _)| *lane == byte.lane.1);
        Some((counter.kind, conditions.map(|&(_, condition)| condition).collect()))
    }

    /// Rule 4: an atomic write releases.
    fn release(&mut self, wave: usize, instruction: &Instruction) {
        let Wave { workgroup, time, .. } = self.waves[wave];
        let siblings = self.groups[workgroup].waves.clone();
        let mut done = HashSet::new();
        let by_memory =
            [Memory::Lds, Memory::Global].map(|memory| instruction.bytes.iter().filter(move |it| it.memory == memory));
        for byte in by_memory.into_iter().flatten().filter(|byte| byte.writes && instruction.ticket.is_some()) {
            let (place, intent) = (location(workgroup, byte), &instruction.intents[byte.lane.0]);
            if !(byte.is_atomic || self.is_polled_store(wave, instruction, byte)) || !done.insert((place, byte.lane.0))
            {
                continue;
            }
            let is_global = byte.memory == Memory::Global;
            self.waves[wave].clock.0[wave].global = time + 1;
            if is_global && intent.is_fence {
                self.waves[wave].clock.write_back(siblings.clone());
            }
            let mut clock = self.waves[wave].clock.clone();
            clock.0[wave].released = time + 1;
            for sibling in siblings.clone().filter(|_| is_global) {
                let known = &mut clock.0[sibling];
                if !self.has_write_back_cache && sibling != wave {
                    known.through = known.through.max(known.global);
                }
                if intent.origin == Origin::Heap {
                    (known.lds, known.released) = (0, 0);
                }
            }
            let count = self.count(wave, instruction, byte);
            self.releases.entry(place).or_default().release(count, &clock);
            if self.is_unsure(wave, byte) {
                self.unseen.join(&clock);
            }
        }
    }

    /// Returns whether it also invalidates.
    fn acquire(&mut self, wave: usize, instruction: &Instruction, learned: &mut Clock) -> bool {
        let (workgroup, mut invalidates) = (self.waves[wave].workgroup, false);
        for byte in instruction.bytes.iter().filter(|byte| byte.acquires) {
            let count = self.count(wave, instruction, byte);
            self.releases.entry(location(workgroup, byte)).or_default().acquire(count, learned);
            if if byte.memory == Memory::Lds { self.groups[workgroup].is_blind } else { self.is_blind } {
                learned.join(&self.unseen);
            }
            invalidates |= byte.memory == Memory::Global && instruction.intents[byte.lane.0].is_fence;
        }
        invalidates
    }

    /// Rule 8.
    fn missing_fence(&self, new: &Seen) -> Option<(&Seen, Severity)> {
        let (Wave { workgroup, clock, .. }, place) = (&self.waves[new.wave], (None, new.byte.address));
        let writes = self.writes.get(&place).filter(|_| self.checks_fences && new.byte.memory == Memory::Global)?;
        let is_foreign = |old: &&Seen| self.waves[old.wave].workgroup != *workgroup;
        let old =
            writes.iter().rfind(|old| is_foreign(old) || old.byte.operation == Operation::Write).filter(is_foreign)?;
        let is_exempt = old.byte.is_atomic && (new.byte.is_atomic || self.acquired.contains(&place));
        let follows = |clock: &Clock| old.time < clock.0[old.wave].global;
        let is_published = |clock: &Clock| match old.byte.operation {
            Operation::Atomic { returns: true, .. } => follows(clock),
            _ if old.bypasses_cache || !self.has_write_back_cache => old.time < clock.0[old.wave].through,
            _ => old.time < clock.0[old.wave].back,
        };
        let sees = |has: &dyn Fn(&Clock) -> bool| {
            let siblings = self.groups[*workgroup].waves.clone();
            let mut invalidations = siblings.flat_map(|wave| {
                self.waves[wave].invalidations.iter().filter(move |then| then.0[wave].global < clock.0[wave].global)
            });
            if new.byte.writes || new.bypasses_cache { has(clock) } else { invalidations.any(has) }
        };
        let lacks_only_wait = self.has_write_back_cache
            && old.bypasses_cache
            && old.byte.operation == Operation::Write
            && !is_published(clock)
            && sees(&follows);
        let agrees = new.byte.writes && new.byte.value.is_some() && new.byte.value == old.byte.value;
        let severity = if lacks_only_wait || agrees { Severity::Warning } else { Severity::Error };
        (!is_exempt && follows(clock) && !sees(&is_published)).then_some((old, severity))
    }

    fn access(&mut self, wave: usize, instruction: &Instruction, verdicts: &mut Verdicts) {
        let Wave { workgroup, time, .. } = self.waves[wave];
        let Instruction { site, is_direct, .. } = *instruction;
        let (mut races, mut writes): (BTreeMap<_, Verdict>, _) = (BTreeMap::new(), Vec::new());
        for mut byte in instruction.bytes.iter().copied().filter(|byte| byte.is_checked) {
            let (place, is_lds) = (location(workgroup, &byte), byte.memory == Memory::Lds);
            if !is_lds && !self.checks_global {
                continue;
            }
            let intent = &instruction.intents[byte.lane.0];
            let is_polled_store = self.is_polled_store(wave, instruction, &byte) && !self.initialises(wave, &byte);
            byte.is_atomic |= is_polled_store;
            let mut race = |other: SiteId, other_writes: bool, severity, cause| {
                let kind = if byte.writes && other_writes { Kind::WriteWrite } else { Kind::ReadWrite };
                let verdict = Verdict { gravest: (severity, cause, byte.memory), kind, count: 1 };
                races.entry((byte.lane, other)).and_modify(|old| old.keep_graver(verdict)).or_insert(verdict);
            };
            let written = &mut self.waves[wave].written;
            let mut value = byte.value;
            if byte.writes {
                // Rule 1: lanes of one store must agree.
                let own = written.entry(place).or_default();
                own.retain(|&(when, _)| when == time);
                if byte.is_atomic || own.is_empty() {
                } else if own.iter().any(|(_, other)| other.is_some() && value.is_some() && *other != value) {
                    race(site, true, Severity::Error, Cause::LaneCollision);
                } else if intent.stores == Stores::Update {
                    race(site, true, Severity::Error, Cause::LostUpdate);
                } else if byte.was_rounded {
                    race(site, true, Severity::Warning, Cause::LaneCollision);
                }
                own.push((time, value));
            } else {
                value = written.get(&place).and_then(|own| own.last()?.1);
            }
            let new = Seen {
                wave,
                time,
                done: instruction.done,
                is_direct: is_direct && is_lds,
                site,
                byte: Byte { value, ..byte },
                is_polled_store,
                accumulates: intent.accumulates,
                bypasses_cache: intent.bypasses_cache,
            };
            if let Some((old, severity)) = self.missing_fence(&new) {
                race(old.site, true, severity, Cause::MissingFence);
            }
            let (seen, clock) = (self.seen.entry(place).or_default(), &self.waves[wave].clock);
            for old in seen.iter() {
                let is_lost = is_polled_store && old.accumulates || old.is_polled_store && new.accumulates;
                if !(byte.writes || old.byte.writes) || byte.is_atomic && old.byte.is_atomic && !is_lost {
                    continue;
                }
                // Rules 1 and 3: only what is done is ordered, but a release also covers all except direct loads.
                let (known, released) = match clock.0[old.wave] {
                    _ if old.wave == wave => (time, time + 1),
                    Known { lds, released, .. } if is_lds => (lds, released),
                    Known { global, .. } => (0, global),
                };
                let is_done = old.done <= known && old.time < known.max(released);
                if is_done || old.time < released && !old.is_direct || old.wave == wave && is_direct {
                    continue;
                }
                // Rule 7.
                let agrees = value.is_some() && value == old.byte.value && old.wave != wave;
                let severity = if agrees { Severity::Warning } else { Severity::Error };
                let cause = if old.time < known.max(released) { Cause::MissingWait } else { Cause::MissingBarrier };
                race(old.site, old.byte.writes, severity, cause);
            }
            // An access stands for its wave's earlier ones of the same kind.
            let kind = |it: &Seen| (it.wave, it.site, it.byte.value, it.byte.is_atomic, it.byte.writes);
            seen.retain(|old| kind(old) != kind(&new));
            seen.push(new);
            writes.extend(byte.writes.then_some((place, new)));
        }
        writes.into_iter().for_each(|(place, write)| self.writes.entry(place).or_default().push(write));
        for ((_, other), verdict) in races {
            let total = verdicts.entry([site.min(other), site.max(other)]).or_insert(Verdict { count: 0, ..verdict });
            total.keep_graver(verdict);
            total.count += 1;
        }
    }
}

impl Verdict {
    fn keep_graver(&mut self, other: Self) {
        if other.gravest < self.gravest {
            *self = Self { count: self.count, ..other };
        }
    }
}
