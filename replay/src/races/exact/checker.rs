//! Applies the rules to one instruction: checks its accesses, and lets it release, acquire or fence.
//!
//! What a cut wave or an unrecorded workgroup did is unknown, so it is taken to have passed on everything: from the
//! cut on, each acquire that it could have reached takes every release that it could have seen.

use consan_trace::Record;
use consan_trace::table::{Access, Origin};

use super::access::{CurrentAccess, WaveAccess};
use super::decisions::Conditions;
use super::fences;
use super::input::{GlobalInput, Inputs, Moment, Outcome};
use super::memory::{Gaps, MemoryState};
use super::workgroup::{RunningWorkgroup, WaveState};
use crate::bytes::MEMORIES;
use crate::clock::{Class, Clock, Clocks, Stamp};
use crate::flight::class_of;
use crate::plan::{Subject, is_checked, lanes_in, may_reach, writes};
use crate::tally::{Example, Key, Occurrence, Rank};
use crate::walk::{Instruction, Walker};
use crate::words::{Check, Memory};

pub struct Checker<'a, 'i> {
    pub inputs: &'i mut dyn Inputs<'a>,
    pub subject: Subject<'a>,
    pub shared: GlobalInput<'a>,
    pub clocks: Clocks,
    pub global: MemoryState<'a>,
    /// Whether, by now, a wave whose record is incomplete may be running unseen.
    lacks_events: bool,
    /// All that unseen waves may have learned.
    unseen: Clock,
    pub is_isolated: Vec<bool>,
    pub now: Moment,
    pub outcome: Outcome,
}

impl<'a, 'i> Checker<'a, 'i> {
    pub fn new(subject: Subject<'a>, inputs: &'i mut dyn Inputs<'a>, shared: GlobalInput<'a>) -> Self {
        // The first workgroup is the largest.
        let waves = subject.dispatch.launch.waves_in_workgroup([0; 3], subject.table().wave_size);
        let (count, is_partial) = (inputs.count() as usize, shared.is_partial);
        let gaps = Gaps { polls: is_partial, arrivals: is_partial };
        let mut global = MemoryState::new(Memory::Global, shared.contested, shared.sync, gaps);
        global.count_only(shared.counted_lines.0..shared.counted_lines.1);
        if subject.checks_fences() && shared.spans_workgroups && !is_partial {
            global.demand_fences();
        }
        Self {
            subject,
            shared,
            clocks: Clocks::new(count, waves),
            global,
            inputs,
            lacks_events: shared.lacks_workgroups,
            unseen: Clock::default(),
            is_isolated: vec![false; count],
            now: Moment::default(),
            outcome: Outcome::default(),
        }
    }

    pub fn has_outgrown(&self) -> bool {
        self.global.shadow.growth > self.shared.most_growth
    }

    pub fn mark_cut(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8) {
        let clock = group.knowledge(wave, Walker::everything, &self.clocks);
        self.clocks.join(&mut self.unseen, &clock);
        (self.lacks_events, group.lacks_events) = (true, true);
    }

    pub fn write_back(&self, group: &mut RunningWorkgroup, wave: u8) {
        if self.global.demands_fences() {
            let WaveState { walker, clock, .. } = &mut group.waves[usize::from(wave)];
            *clock = fences::write_back(&self.clocks, clock, group.number, wave, walker.now());
        }
    }

    pub fn invalidate(&self, group: &mut RunningWorkgroup, wave: u8) {
        if self.global.demands_fences() {
            group.invalidations.add(wave, &mut group.waves[usize::from(wave)].clock, &self.clocks);
        }
    }

    pub fn release(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8, instruction: Instruction, record: Record) {
        let subject = self.subject;
        for access in instruction.accesses().filter(|access| writes(access)) {
            let wave_access = WaveAccess { subject, record, access, resolved: &subject.resolve(record, access) };
            if group.lds.is_release(&wave_access) {
                let clock = group.knowledge(wave, Walker::released, &self.clocks);
                let conditions = group.waves[usize::from(wave)].decisions.get(&instruction.time);
                group.lds.release(&wave_access, conditions, &clock, &mut self.clocks);
                if group.is_cut {
                    self.clocks.join(&mut self.unseen, &clock);
                    group.has_released = true;
                }
            }
            if self.global.is_release(&wave_access) {
                let clock = self.released_globally(group, wave, access);
                let conditions = self.global_conditions(&group.waves[usize::from(wave)], instruction);
                group.has_released |= self.global.release(&wave_access, conditions, &clock, &mut self.clocks);
                if self.shared.is_partial {
                    self.clocks.join(&mut self.unseen, &clock);
                    group.has_released = true;
                }
            }
        }
    }

    fn released_globally(&self, group: &mut RunningWorkgroup<'a>, wave: u8, access: &Access) -> Clock {
        if access.intent.is_fence {
            self.write_back(group, wave);
        }
        let mut clock = group.knowledge(wave, Walker::released, &self.clocks);
        if self.global.demands_fences() && !self.subject.table().has_write_back_cache {
            clock = fences::with_other_waves_published(&self.clocks, &clock, group.number, wave);
        }
        if access.intent.origin == Origin::Heap {
            clock =
                self.clocks.change(&clock, group.number, |all| all.iter_mut().for_each(|it| *it = it.without_lds()));
        }
        clock
    }

    /// A workgroup alone does not know a global word's first arrival, and so relies on no counter there.
    fn global_conditions<'w>(&self, state: &'w WaveState, instruction: Instruction) -> Option<&'w Conditions> {
        state.decisions.get(&instruction.time).filter(|_| self.shared.spans_workgroups)
    }

    pub fn acquire(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8, instruction: Instruction<'a>) {
        let (subject, index) = (self.subject, usize::from(wave));
        let kept = group.waves[index].walker.record().clone();
        for (access, memory) in instruction.accesses().flat_map(|access| MEMORIES.map(|memory| (access, memory))) {
            if !may_reach(access, memory) || !subject.acquires(access, memory) {
                continue;
            }
            let resolved = subject.resolve(kept.get(), access);
            if lanes_in(&resolved, memory) == 0 {
                continue;
            }
            let state = &mut group.waves[index];
            let mut clock = std::mem::take(&mut state.clock);
            let (conditions, space, lacks_events) = match memory {
                Memory::Lds => (state.decisions.get(&instruction.time), &mut group.lds, group.lacks_events),
                Memory::Global => (self.global_conditions(state, instruction), &mut self.global, self.lacks_events),
            };
            let wave_access = WaveAccess { subject, record: kept.get(), access, resolved: &resolved };
            space.acquire(&wave_access, conditions, &mut clock, &mut self.clocks);
            if lacks_events {
                self.clocks.join(&mut clock, &self.unseen);
            }
            state.clock = clock;
            self.outcome.has_acquired_globally |= memory == Memory::Global;
            if memory == Memory::Global && access.intent.is_fence {
                self.invalidate(group, wave);
            }
        }
    }

    pub fn check(&mut self, group: &mut RunningWorkgroup<'a>, wave: u8, instruction: Instruction<'a>, record: Record) {
        let subject = self.subject;
        let WaveState { walker, clock, own, .. } = &mut group.waves[usize::from(wave)];
        let stamp = |class| Stamp { workgroup: group.number, time: instruction.time, wave, class };
        let accesses = instruction.accesses().filter(|access| is_checked(access));
        for (access, memory) in accesses.flat_map(|access| MEMORIES.map(|memory| (access, memory))) {
            self.now.access += 1;
            let (space, stamp) = match memory {
                Memory::Lds => (&mut group.lds, stamp(class_of(access.completion))),
                Memory::Global => (&mut self.global, stamp(Class::Global)),
            };
            let is_suspect = self.shared.suspects(group.suspicion, memory, walker.barriers_passed());
            if !may_reach(access, memory) || !is_suspect || space.checked_cells().is_none() {
                continue;
            }
            let fresh = if space.demands_fences() { group.invalidations.before(clock) } else { Default::default() };
            let current =
                CurrentAccess { stamp, clock, own: walker.released(), fresh: &fresh, is_isolated: &self.is_isolated };
            let wave_access = WaveAccess { subject, record, access, resolved: &subject.resolve(record, access) };
            let mut occurrence = |site, writes, Stamp { workgroup, wave, time, .. }, lane| {
                let (workgroup, records) = match workgroup == group.number {
                    true => (group.workgroup.index, group.workgroup.waves[usize::from(wave)].clone()),
                    false => self.inputs.revisit(workgroup, wave).unwrap_or_default(),
                };
                Occurrence { site, writes, workgroup, wave, lane, time, records }
            };
            for hit in space.check(&wave_access, &current, own, &mut self.clocks).hits {
                let sites = [hit.other.site, access.site];
                let rank = Rank { severity: hit.race.severity, cause: hit.race.cause, memory };
                let example = || {
                    if memory == Memory::Global {
                        let moment = Moment { lane: hit.lane, ..self.now };
                        self.outcome.moments.insert(Key::new(Check::Races, &sites), (rank, moment));
                    }
                    let earlier = occurrence(hit.other.site, hit.other.writes, hit.race.stamp, hit.race.lane);
                    let later = occurrence(access.site, writes(access), stamp, hit.lane);
                    Example {
                        occurrences: vec![earlier, later],
                        bad_bytes: None,
                        byte: hit.cell,
                        lacks_fence: hit.race.lacks_fence,
                    }
                };
                self.outcome.tally.count(&sites, hit.lanes.count_ones().into(), rank, example);
            }
        }
        if group.lds.follows_writes() {
            for access in instruction.accesses().filter(|access| writes(access) && may_reach(access, Memory::Lds)) {
                group.lds.note_write(&subject.resolve(record, access), stamp(Class::Settled));
            }
        }
    }
}
