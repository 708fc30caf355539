//! Runs the checks that need only one dispatch.

use std::sync::{Arc, Mutex, PoisonError};

use consan_trace::{Footprint, Scope, Workgroup};

use crate::barriers::{self, Barriers};
use crate::cure::WaveFences;
use crate::finding::Checked;
use crate::footprint::Gatherer;
use crate::kernels::PlannedKernel;
use crate::lanes::Lanes;
use crate::lds_screen::LdsScreen;
use crate::options::Shard;
use crate::parallel::Batches;
use crate::plan::Subject;
use crate::tally::Tally;
use crate::walk::{Event, Walker};
use crate::words::{Check, Memory};
use crate::{bounds, races, uninit};

#[derive(Default)]
pub struct Findings {
    pub tally: Tally,
    pub checked: Checked,
    /// Present if a check spans dispatches.
    pub footprint: Option<Arc<Footprint>>,
}

/// `unit` numbers the dispatch for sharding. `advance` is told of workgroups that are done.
pub fn check(
    subject: Subject,
    kernel: &PlannedKernel,
    scope: Scope,
    shard: Shard,
    unit: u64,
    global_bytes: usize,
    advance: &(dyn Fn(u64) + Sync),
) -> Findings {
    let dispatch = subject.dispatch;
    let (has_races, is_mine) = (scope.checks.contains(Check::Races), shard.owns(unit));
    if dispatch.footprint.is_some() {
        advance(dispatch.launch.selected_workgroup_count());
        return Findings { footprint: dispatch.footprint.clone(), ..Findings::default() };
    }
    let pass = Pass {
        subject,
        counts: is_mine && !has_races,
        bounds: is_mine && scope.checks.contains(Check::Bounds),
        uninit: is_mine && scope.checks.contains(Check::Uninit),
        barriers: (is_mine && scope.checks.contains(Check::Barriers))
            .then(|| kernel.barriers())
            .filter(|it| !it.is_empty()),
        wave_fences: (is_mine && scope.checks.contains(Check::Lanes) && dispatch.launch.lds_bytes > 0)
            .then(|| kernel.wave_fences()),
        gathers: shard.spans_dispatches(scope),
        partials: Mutex::default(),
    };
    let visit = |workgroups: &[Workgroup]| {
        pass.add_all(workgroups);
        advance(workgroups.len() as u64);
    };
    let mut found = Findings::default();
    if has_races && races::has_share(subject, shard, unit) {
        (found.tally, found.checked) = races::check(subject, shard, unit, global_bytes, &visit);
    } else if pass.has_work() {
        let batches = Batches::new(subject);
        batches.deal(|numbers| numbers.for_each(|batch| visit(&batches.workgroups(batch))));
    } else {
        advance(dispatch.launch.selected_workgroup_count());
    }
    if scope.ignores_global() {
        found.tally.forget(Memory::Global);
    }
    pass.finish(&mut found);
    found
}

/// What the checks other than `races` do with each workgroup.
struct Pass<'a> {
    subject: Subject<'a>,
    counts: bool,
    bounds: bool,
    uninit: bool,
    barriers: Option<&'a Barriers>,
    /// Present for the check `lanes`.
    wave_fences: Option<&'a WaveFences>,
    gathers: bool,
    /// Those that no thread is adding to.
    partials: Mutex<Vec<Partial<'a>>>,
}

struct Partial<'a> {
    screen: LdsScreen<'a>,
    lanes: Option<Lanes<'a>>,
    found: Findings,
    bytes: Gatherer,
}

impl Pass<'_> {
    fn has_work(&self) -> bool {
        let Self { counts, bounds, uninit, gathers, .. } = *self;
        counts || bounds || uninit || gathers || self.barriers.is_some() || self.wave_fences.is_some()
    }

    fn add_all(&self, workgroups: &[Workgroup]) {
        if !self.has_work() {
            return;
        }
        let partials = || self.partials.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = partials().pop();
        let mut partial = spare.unwrap_or_else(|| Partial {
            screen: LdsScreen::new(self.subject),
            lanes: self.wave_fences.map(|fences| Lanes::new(self.subject, fences)),
            found: Findings::default(),
            bytes: Gatherer::default(),
        });
        workgroups.iter().for_each(|workgroup| self.add(&mut partial, workgroup));
        partials().push(partial);
    }

    fn finish(self, found: &mut Findings) {
        let mut gatherers = Vec::new();
        for partial in self.partials.into_inner().unwrap_or_else(PoisonError::into_inner) {
            found.tally.add(partial.found.tally);
            found.checked.add(&partial.found.checked);
            gatherers.push(partial.bytes);
        }
        let (dispatch, coverage) = (self.subject.dispatch, self.subject.table().coverage);
        let is_whole = dispatch.is_complete()
            && dispatch.launch.selected_workgroup_count() == dispatch.launch.workgroup_count()
            && coverage.instrumented == coverage.sites;
        found.footprint = self.gathers.then(|| Arc::new(Gatherer::finish(gatherers, !is_whole)));
    }

    fn add(&self, Partial { screen, lanes, found, bytes }: &mut Partial, workgroup: &Workgroup) {
        if self.counts {
            count(self.subject, workgroup, &mut found.checked);
        }
        if self.bounds || self.uninit {
            let suspicion = screen.workgroup(workgroup);
            if self.bounds && suspicion.overruns {
                bounds::check_lds(self.subject, workgroup, &mut found.tally);
            }
            if self.uninit && suspicion.reads_unwritten {
                uninit::check_lds(self.subject, workgroup, &mut found.tally);
            }
        }
        if let Some(barriers) = self.barriers {
            let arrivals = barriers::check(barriers, workgroup, &mut found.tally);
            // A launch that has only barriers to check is not empty.
            if self.subject.dispatch.launch.lds_bytes == 0 && !self.subject.table().checks_global {
                found.checked.lds_accesses += arrivals;
            }
        }
        if let Some(lanes) = lanes {
            lanes.check(workgroup, &mut found.tally);
        }
        if self.gathers {
            bytes.add(self.subject, workgroup);
        }
    }
}

/// The race check counts as it goes.
fn count(subject: Subject, workgroup: &Workgroup, checked: &mut Checked) {
    let mut is_cut = false;
    for wave in &workgroup.waves {
        let mut walker = Walker::new(subject, wave);
        loop {
            match walker.next_event() {
                Event::Instruction(instruction) => {
                    for access in instruction.accesses() {
                        let resolved = subject.resolve(walker.record().get(), access);
                        let global = if subject.table().checks_global { resolved.global } else { 0 };
                        checked.lds_accesses += u64::from(resolved.lds.count_ones());
                        checked.global_accesses += u64::from(global.count_ones());
                    }
                }
                Event::Cut(site) => {
                    site.into_iter().for_each(|site| checked.add_unchecked(site));
                    break is_cut = true;
                }
                Event::End => break,
                _ => {}
            }
        }
    }
    checked.workgroups += 1;
    checked.cut_workgroups += u64::from(is_cut);
}
