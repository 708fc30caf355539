//! The plain checker that replay must equal: a full vector clock for each wave, and a list of accesses for each byte.
//! It is meant to be read against `docs/model.md`, and shares nothing with replay but the trace's reader.

mod events;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use consan_replay::{Cause, Finding, Kind, Memory, Severity};
use consan_trace::table::{Address, Poll, SiteId, Step};
use consan_trace::{Dispatch, Workgroup};

use self::events::{Byte, Event, Instruction, Value, events};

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

/// For each wave, the time up to which it is known by any means, and the time up to which it has released.
#[derive(Clone, Default)]
struct Clock(Vec<(usize, usize)>);

impl Clock {
    fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), (0, 0));
        self.0.iter_mut().zip(&other.0).for_each(|(a, b)| *a = (a.0.max(b.0), a.1.max(b.1)));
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

/// An earlier access to a byte.
struct Seen {
    wave: usize,
    time: usize,
    done: usize,
    is_direct: bool,
    site: SiteId,
    byte: Byte,
}

struct Checker {
    waves: Vec<Wave>,
    groups: Vec<Group>,
    checks_global: bool,
    may_poll_lds: bool,
    polled: HashSet<Location>,
    releases: HashMap<Location, Clock>,
    seen: HashMap<Location, Vec<Seen>>,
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
        let count = workgroups.iter().map(|workgroup| workgroup.waves.len()).sum();
        for (workgroup, recorded) in workgroups.iter().enumerate() {
            let start = waves.len();
            waves.extend(recorded.waves.iter().map(|wave| Wave {
                workgroup,
                events: events(dispatch, wave, dropped),
                time: 0,
                is_stopped: false,
                clock: Clock(vec![(0, 0); count]),
                signals: Vec::new(),
                grid_rounds: 0,
                written: HashMap::new(),
            }));
            let all = || waves[start..].iter().flat_map(|wave| &wave.events);
            for event in all() {
                if let Event::Instruction(Instruction { bytes, .. }) = event {
                    polled.extend(bytes.iter().filter(|byte| byte.polls).map(|byte| location(workgroup, byte)));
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
            access.poll != Poll::Never
                && matches!(access.address, Address::Lds { .. } | Address::LdsByLane { .. } | Address::Flat { .. })
        });
        Self {
            checks_global: dispatch.table().checks_global,
            may_poll_lds,
            is_partial: lacks_workgroups || groups.iter().any(|group| group.is_cut),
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
                    clocks.push(wave.is_stopped.then_some(&wave.clock)?);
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

    fn step(&mut self, wave: usize, verdicts: &mut Verdicts) {
        let Wave { workgroup, time, .. } = self.waves[wave];
        self.waves[wave].clock.0[wave].0 = time;
        let mut learned = Clock::default();
        let events = std::mem::take(&mut self.waves[wave].events);
        if let Event::Instruction(instruction) = &events[time] {
            self.access(wave, instruction, verdicts);
        }
        self.waves[wave].events = events;
        let state = &self.waves[wave];
        match state.events[time] {
            Event::Begin | Event::Instruction(_) => {}
            // Rule 4.
            Event::Acquire { .. } => {
                let Event::Instruction(instruction) = &state.events[time - 1] else { unreachable!() };
                for byte in instruction.bytes.iter().filter(|byte| byte.acquires) {
                    self.releases.get(&location(workgroup, byte)).into_iter().for_each(|clock| learned.join(clock));
                    if if byte.memory == Memory::Lds { self.groups[workgroup].is_blind } else { self.is_blind } {
                        learned.join(&self.unseen);
                    }
                }
            }
            Event::Signal => {
                let signal = (state.clock.clone(), state.grid_rounds);
                self.waves[wave].signals.push(signal);
            }
            Event::Pass if !self.is_stranded(wave) => {
                self.barrier(wave).into_iter().flatten().for_each(|clock| learned.join(clock));
                self.waves[wave].written.clear();
            }
            Event::GridArrival { .. } => {
                self.groups[workgroup].grid_arrivals.push(state.clock.clone());
                self.waves[wave].grid_rounds = self.groups[workgroup].grid_arrivals.len();
            }
            Event::End => return self.waves[wave].is_stopped = true,
            Event::Pass | Event::Cut => {
                // Unseen, it may have waited for everything and passed it on.
                let state = &mut self.waves[wave];
                (state.is_stopped, state.clock.0[wave]) = (true, (usize::MAX, usize::MAX));
                self.unseen.join(&state.clock);
                (self.is_blind, self.groups[workgroup].is_blind) = (true, true);
                return;
            }
        }
        self.waves[wave].clock.join(&learned);
        self.waves[wave].time += 1;
    }

    fn access(&mut self, wave: usize, instruction: &Instruction, verdicts: &mut Verdicts) {
        let Wave { workgroup, time, .. } = self.waves[wave];
        let Instruction { site, is_direct, .. } = *instruction;
        let mut races: BTreeMap<_, Verdict> = BTreeMap::new();
        for mut byte in instruction.bytes.iter().copied() {
            let (place, is_lds) = (location(workgroup, &byte), byte.memory == Memory::Lds);
            let is_unsure = if is_lds { self.groups[workgroup].is_cut } else { self.is_partial };
            // Rule 5: a store to polled bytes is atomic, and a cut may hide the poll.
            let may_be_polled = is_unsure && instruction.ticket.is_some() && (!is_lds || self.may_poll_lds);
            byte.is_atomic |= byte.writes && (self.polled.contains(&place) || may_be_polled);
            // Rule 4: an atomic write releases.
            if byte.writes && byte.is_atomic && instruction.ticket.is_some() {
                let mut clock = self.waves[wave].clock.clone();
                clock.0[wave] = (time, time + 1);
                self.releases.entry(place).or_default().join(&clock);
                if is_unsure {
                    self.unseen.join(&clock);
                }
            }
            if !is_lds && !self.checks_global {
                continue;
            }
            let mut race = |other: SiteId, other_writes: bool, severity, cause| {
                let kind = if byte.writes && other_writes { Kind::WriteWrite } else { Kind::ReadWrite };
                let verdict = Verdict { gravest: (severity, cause, byte.memory), kind, count: 1 };
                races.entry((byte.lane, other)).and_modify(|old| old.keep_graver(verdict)).or_insert(verdict);
            };
            let Wave { written, clock, .. } = &mut self.waves[wave];
            let mut value = byte.value;
            if byte.writes {
                // Rule 1: lanes of one store must agree.
                let own = written.entry(place).or_default();
                own.retain(|&(when, _)| when == time);
                if !byte.is_atomic && own.iter().any(|(_, other)| other.is_some() && value.is_some() && *other != value)
                {
                    race(site, true, Severity::Error, Cause::LaneCollision);
                }
                own.push((time, value));
            } else {
                value = written.get(&place).and_then(|own| own.last()?.1);
            }
            let seen = self.seen.entry(place).or_default();
            for old in seen.iter() {
                if !(byte.writes || old.byte.writes) || byte.is_atomic && old.byte.is_atomic {
                    continue;
                }
                // Rules 1 and 3: only what is done is ordered, but a release also covers all except direct loads.
                let (known, released) = if old.wave == wave { (time, time + 1) } else { clock.0[old.wave] };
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
            seen.retain(|old| {
                (old.wave, old.site, old.byte.value, old.byte.is_atomic, old.byte.writes)
                    != (wave, site, value, byte.is_atomic, byte.writes)
            });
            let done = if is_lds { instruction.done } else { time };
            seen.push(Seen { wave, time, done, is_direct: is_direct && is_lds, site, byte: Byte { value, ..byte } });
        }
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
