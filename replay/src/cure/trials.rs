//! Checks a window for races with steps added, remembers the answers, and keeps their cost in bounds.

use std::rc::Rc;

use consan_trace::table::{Counter, Fence, SiteId, Step};
use rustc_hash::{FxHashMap, FxHashSet};

use super::passes::Passes;
use super::reach::Reaches;
use super::source::{Gap, Key, SourceMap};
use super::window::{Event, EventRef, Window};
use crate::diagnosis::Extent;
use crate::finding::MissingWait;
use crate::options::{DEFAULT_GLOBAL_BYTES, Shard};
use crate::plan::{Plan, Subject};
use crate::races;
use crate::script::{Line, Script};
use crate::tally::{Faults, Occurrence, Rank};
use crate::words::{Cause, Side};

/// What one window may cost. To count passes costs one for each event.
const BUDGET: usize = 1 << 21;
const COST_OF_CHECKED_EVENT: usize = 12;
const COST_OF_RACE: usize = 128;

/// All races between two lines of source.
#[derive(Clone)]
pub struct Race {
    /// Each with whether it writes. The lesser is first.
    pub lines: [(usize, bool); 2],
    pub rank: Rank,
    /// An example. In what remains after a change, they may have been reordered.
    pub events: [EventRef; 2],
}

impl Race {
    /// Whether it is the same mistake, and as grave. What a barrier has ordered may yet lack a wait or a fence.
    pub fn is_like(&self, other: &Self) -> bool {
        self.lines == other.lines
            && self.rank.severity <= other.rank.severity
            && self.rank.cause <= other.rank.cause.max(Cause::MissingBarrier)
    }

    fn is_among(&self, races: &[Self]) -> bool {
        races.iter().any(|other| other.is_like(self))
    }
}

pub struct Trials<'a> {
    pub subject: Subject<'a>,
    pub window: Window<'a>,
    pub reaches: Reaches,
    /// For each site, the first that has the same lines of source.
    originals: Rc<[usize]>,
    events: usize,
    spent: usize,
    passes: FxHashMap<Key, Rc<Passes>>,
    /// The races that remain with some barriers, which may span the grid; and with a wait before some lines.
    with_barriers: FxHashMap<(Rc<Passes>, bool), Rc<[Race]>>,
    with_wait: FxHashMap<(usize, Counter, u32), Rc<[Race]>>,
}

/// Each returns `None` once the budget is spent.
impl<'a> Trials<'a> {
    pub fn new(subject: Subject<'a>, window: Window<'a>, originals: Rc<[usize]>, map: &SourceMap) -> Self {
        let (reaches, events) =
            (Reaches::new(&window, map), window.waves.iter().map(|wave| wave.visits().count()).sum());
        let (passes, with_barriers, with_wait) = Default::default();
        Self { subject, window, reaches, originals, events, spent: 0, passes, with_barriers, with_wait }
    }

    pub fn extent(&self) -> Extent {
        if self.window.is_whole { Extent::Whole } else { Extent::Part }
    }

    pub fn lines(&self, occurrences: [&Occurrence; 2]) -> [(usize, bool); 2] {
        let [one, other] = occurrences.map(|it| (self.originals[it.site.index()], it.writes));
        [one.min(other), one.max(other)]
    }

    fn spend(&mut self, cost: usize) -> Option<()> {
        (self.spent < BUDGET).then(|| self.spent += cost)
    }

    pub fn passes(&mut self, gap: &Gap, map: &SourceMap) -> Option<Rc<Passes>> {
        if !self.passes.contains_key(&gap.key) {
            self.spend(self.events)?;
            self.passes.insert(gap.key.clone(), Rc::new(Passes::of(gap, &self.window, map)));
        }
        Some(self.passes[&gap.key].clone())
    }

    pub fn with_barriers(&mut self, passes: &Rc<Passes>, spans_grid: bool) -> Option<Rc<[Race]>> {
        let key = (passes.clone(), spans_grid);
        if !self.with_barriers.contains_key(&key) {
            let races = self.run(&Addition::Barriers { passes, spans_grid })?;
            self.with_barriers.insert(key.clone(), races);
        }
        Some(self.with_barriers[&key].clone())
    }

    /// Whether the race shows without the wait, and goes with it.
    pub fn wait_mends(&mut self, race: &Race, wait: MissingWait, outstanding: u32) -> bool {
        if !self.shows(race) {
            return false;
        }
        let originals = self.originals.clone();
        let key @ (lines, counter, _) = (originals[wait.before.index()], wait.counter, outstanding);
        if !self.with_wait.contains_key(&key) {
            let steps = &[Step::Wait { counter, outstanding: outstanding as u8 }];
            let is_chosen = &|site: SiteId, side| side == Side::Before && originals[site.index()] == lines;
            let races = self.run(&Addition::Beside { steps, is_chosen });
            self.with_wait.extend(races.map(|races| (key, races)));
        }
        self.with_wait.get(&key).is_some_and(|races| !race.is_among(races))
    }

    /// Likewise for a fence beside each of these sites.
    pub fn fences_mend(&mut self, race: &Race, sites: &[(SiteId, Side)]) -> bool {
        let originals = self.originals.clone();
        let is_chosen = &|site: SiteId, side| {
            sites.iter().any(|&(own, own_side)| (originals[own.index()], own_side) == (originals[site.index()], side))
        };
        self.shows(race)
            && self.run(&Addition::Beside { steps: FENCE, is_chosen }).is_some_and(|races| !race.is_among(&races))
    }

    fn shows(&mut self, race: &Race) -> bool {
        self.with_barriers(&Rc::new(Passes::none(&self.window)), false).is_some_and(|races| race.is_among(&races))
    }

    fn run(&mut self, addition: &Addition) -> Option<Rc<[Race]>> {
        self.spend(COST_OF_CHECKED_EVENT * self.events)?;
        let faults = check(self.subject, &self.window, addition);
        self.spent += COST_OF_RACE * faults.len();
        let mut races: Vec<Race> = Vec::new();
        let mut seen = FxHashSet::default();
        for Faults { rank, example, .. } in &faults {
            let [one, other] = &example.occurrences[..] else { continue };
            let lines = self.lines([one, other]);
            if seen.insert((lines, rank.severity, rank.cause)) {
                let find = |it: &Occurrence| {
                    let skipped = self.window.waves[self.window.wave(it.workgroup, it.wave)?].skipped;
                    self.window.find(it.workgroup, it.wave, skipped + it.time)
                };
                races.push(Race { lines, rank: *rank, events: [find(one)?, find(other)?] });
            }
        }
        Some(races.into())
    }
}

/// What is added to the recorded steps.
enum Addition<'a> {
    Barriers {
        passes: &'a Passes,
        spans_grid: bool,
    },
    /// These steps, on the chosen sides of each visit to a site.
    Beside {
        steps: &'a [Step],
        is_chosen: &'a dyn Fn(SiteId, Side) -> bool,
    },
}

/// No finding of a trial is shown, so its barriers need no site of their own.
const ANY_SITE: SiteId = SiteId(0);

/// As `__syncthreads()` does, it first waits for the wave's LDS accesses.
const BARRIER: &[Step] = &[
    Step::Wait { counter: Counter::Lds, outstanding: 0 },
    Step::Wait { counter: Counter::VectorMemory, outstanding: 0 },
    Step::Barrier(ANY_SITE),
];
const FENCE: &[Step] =
    &[Step::Fence(Fence::FinishWrites), Step::Fence(Fence::WriteBack), Step::Fence(Fence::Invalidate)];
const GRID_ARRIVAL: &[Step] = &[Step::GridArrival(ANY_SITE)];

/// The races that remain. The other workgroups could only order more, so a race that goes here goes in the whole.
fn check<'a>(subject: Subject<'a>, window: &'a Window<'a>, addition: &Addition<'a>) -> Vec<Faults> {
    let mut script = Script { workgroups: &window.workgroups, waves: Default::default() };
    for (index, wave) in window.waves.iter().enumerate() {
        let mut lines = Vec::new();
        for (number, epoch) in wave.epochs.iter().enumerate() {
            match *addition {
                Addition::Barriers { passes, spans_grid } => {
                    let barrier: &[_] = match spans_grid {
                        false => &[BARRIER],
                        true if wave.number == 0 => &[BARRIER, GRID_ARRIVAL, BARRIER],
                        true => &[BARRIER, BARRIER],
                    };
                    add_with_barriers(&mut lines, &epoch.events, &passes.counts[index][number], barrier);
                }
                Addition::Beside { steps, is_chosen } => {
                    for Event { line, visit } in &epoch.events {
                        let added =
                            |side| visit.filter(|it| is_chosen(it.site, side)).map(|_| Line { steps, ..line.clone() });
                        lines.extend(
                            [added(Side::Before), Some(line.clone()), added(Side::After)].into_iter().flatten(),
                        );
                    }
                }
            }
        }
        script.waves.insert(wave.records.identity(), lines);
    }
    let spans_grid = matches!(addition, Addition::Barriers { spans_grid: true, .. });
    let plan = Plan { has_grid_arrival: subject.plan.has_grid_arrival || spans_grid, ..*subject.plan };
    let subject = Subject { plan: &plan, script: Some(&script), ..subject };
    races::check(subject, Shard::WHOLE, 0, DEFAULT_GLOBAL_BYTES, &|_| {}).0.into_faults()
}

fn add_with_barriers<'a>(lines: &mut Vec<Line<'a>>, events: &[Event<'a>], passes: &[u32], barrier: &[&'a [Step]]) {
    let mut events = Vec::from_iter(passes.iter().zip(events));
    events.sort_by_key(|&(pass, _)| pass);
    let mut met = 0;
    for (&pass, Event { line, .. }) in events {
        for _ in std::mem::replace(&mut met, pass)..pass {
            lines.extend(barrier.iter().map(|steps| Line { steps, ..line.clone() }));
        }
        lines.push(line.clone());
    }
}
