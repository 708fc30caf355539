//! From one kernel's totals to its findings.

use std::collections::hash_map::Entry;

use consan_trace::table::KernelTable;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::cure::Search;
use crate::finding::{Finding, MOST_FINDINGS};
use crate::kernels::PlannedKernel;
use crate::plan::{Plan, Subject, first_copies};
use crate::tally::{Key, Total, Totals};
use crate::words::Check;
use crate::{barriers, lanes, lone, races};

/// Sorted by check and sites.
pub fn explain(totals: Totals, kernel: &PlannedKernel) -> Vec<Finding> {
    let PlannedKernel { table, plan, .. } = kernel;
    let mut totals = Vec::from_iter(totals.by_key);
    totals.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
    let includes_copies = totals.len() > MOST_FINDINGS;
    if includes_copies {
        totals = fold_copies(totals, table);
    }
    let explained = totals.par_iter().filter_map(|(key, total)| Some((total, explain_one(key.check, total, kernel)?)));
    let mut findings: Vec<_> = explained.collect();
    // What a dropped barrier lays bare is mended already.
    if plan.dropped_barrier.is_none() {
        diagnose(&mut findings, table, plan);
    }
    findings.into_iter().map(|(_, finding)| Finding { includes_copies, ..finding }).collect()
}

/// The gravest come first, since trials are rationed.
fn diagnose(findings: &mut [(&Total, Finding)], table: &KernelTable, plan: &Plan) {
    let mut findings = Vec::from_iter(findings.iter_mut().filter(|(_, it)| it.cause.check() == Check::Races));
    findings.sort_by_key(|(_, finding)| finding.severity);
    let mut search = None;
    for (total, finding) in findings {
        let subject = Subject { dispatch: &total.dispatch.1, plan, script: None };
        let search = search.get_or_insert_with(|| Search::new(table));
        finding.diagnosis = search.diagnose(subject, &total.faults.example, finding).unwrap_or_default();
    }
}

/// Leaves one of the totals whose sites are copies of each other. They stay sorted.
fn fold_copies(totals: Vec<(Key, Total)>, table: &KernelTable) -> Vec<(Key, Total)> {
    let originals = first_copies(table, |site| site.instruction.split(' ').next());
    let mut kept: FxHashMap<_, (Key, Total)> = FxHashMap::default();
    for mut next in totals {
        let occurrences = next.1.faults.example.occurrences.iter();
        let mut sources = Vec::from_iter(occurrences.map(|it| (originals[it.site.index()], it.writes)));
        sources.sort_unstable();
        match kept.entry((next.0.check, sources, next.0.contexts.clone())) {
            Entry::Vacant(entry) => _ = entry.insert(next),
            Entry::Occupied(entry) => {
                let kept = entry.into_mut();
                if next.1.faults.rank < kept.1.faults.rank {
                    std::mem::swap(kept, &mut next);
                }
                kept.1.faults.count += next.1.faults.count;
                kept.1.ranks.extend(next.1.ranks);
                kept.1.labels.add(next.1.labels);
            }
        }
    }
    let mut kept = Vec::from_iter(kept.into_values());
    kept.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
    kept
}

fn explain_one(check: Check, total: &Total, kernel: &PlannedKernel) -> Option<Finding> {
    let (position, dispatch) = &total.dispatch;
    let info = kernel.info(*position, dispatch);
    let subject = Subject { dispatch, plan: &kernel.plan, script: None };
    match check {
        Check::Races => races::explain(subject, &info, total),
        Check::Bounds | Check::Uninit => lone::explain(subject, &info, total),
        // It has totals of its own.
        Check::Streams => None,
        Check::Barriers => barriers::explain(subject, &info, total),
        Check::Lanes => lanes::explain(subject, &info, total),
    }
}
