//! Runs the checks that need only one dispatch.

use std::sync::Arc;

use consan_trace::{Footprint, Scope, Workgroup};

use crate::barriers::{self, Barriers};
use crate::finding::Checked;
use crate::footprint::Gatherer;
use crate::kernels::PlannedKernel;
use crate::lanes::Lanes;
use crate::lds_screen::LdsScreen;
use crate::options::Shard;
use crate::plan::Subject;
use crate::tally::Tally;
use crate::walk::{Event, Walker};
use crate::words::{Check, Memory};
use crate::{bounds, parallel, races, uninit};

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
    let mut found = Findings { footprint: dispatch.footprint.clone(), ..Findings::default() };
    if has_races && found.footprint.is_none() {
        (found.tally, found.checked) = races::check(subject, shard, unit, global_bytes, advance);
    } else {
        advance(dispatch.launch.selected_workgroup_count());
    }
    if found.footprint.is_some() {
        return found;
    }
    if scope.ignores_global() {
        found.tally.forget(Memory::Global);
    }

    let pass = Pass {
        subject,
        counts: is_mine && !has_races,
        bounds: is_mine && scope.checks.contains(Check::Bounds),
        uninit: is_mine && scope.checks.contains(Check::Uninit),
        barriers: (is_mine && scope.checks.contains(Check::Barriers))
            .then(|| kernel.barriers())
            .filter(|it| !it.is_empty()),
        gathers: shard.spans_dispatches(scope),
    };
    let has_lanes = is_mine && scope.checks.contains(Check::Lanes) && dispatch.launch.lds_bytes > 0;
    if pass.counts || pass.bounds || pass.uninit || pass.barriers.is_some() || has_lanes || pass.gathers {
        let new = || Partial {
            screen: LdsScreen::new(subject),
            lanes: has_lanes.then(|| Lanes::new(subject, kernel.wave_fences())),
            found: Findings::default(),
            bytes: Gatherer::default(),
        };
        let mut gatherers = Vec::new();
        for partial in parallel::fold(subject, new, |partial, workgroup| pass.add(partial, workgroup)) {
            found.tally.add(partial.found.tally);
            found.checked.add(&partial.found.checked);
            gatherers.push(partial.bytes);
        }
        let (launch, coverage) = (&dispatch.launch, subject.table().coverage);
        let is_whole = dispatch.is_complete()
            && launch.selected_workgroup_count() == launch.workgroup_count()
            && coverage.instrumented == coverage.sites;
        found.footprint = pass.gathers.then(|| Arc::new(Gatherer::finish(gatherers, !is_whole)));
    }
    found
}

/// What is done with each workgroup, all at once so that its records are decompressed once.
struct Pass<'a> {
    subject: Subject<'a>,
    counts: bool,
    bounds: bool,
    uninit: bool,
    barriers: Option<&'a Barriers>,
    gathers: bool,
}

struct Partial<'a> {
    screen: LdsScreen<'a>,
    lanes: Option<Lanes<'a>>,
    found: Findings,
    bytes: Gatherer,
}

impl Pass<'_> {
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
