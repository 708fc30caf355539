//! From one kernel's totals to its findings.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use consan_trace::table::{KernelTable, Site};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::finding::{DispatchInfo, Finding, MOST_FINDINGS};
use crate::plan::{Plan, Subject};
use crate::races;
use crate::tally::{Key, Total, Totals};
use crate::words::Check;

/// Sorted by check and sites.
pub fn explain(totals: Totals, table: &Arc<KernelTable>, plan: &Plan) -> Vec<Finding> {
    let mut totals = Vec::from_iter(totals.by_key);
    totals.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
    let includes_copies = totals.len() > MOST_FINDINGS;
    if includes_copies {
        totals = fold_copies(totals, table);
    }
    let findings = totals.par_iter().filter_map(|(key, total)| explain_one(key.check, total, table, plan));
    findings.map(|finding| Finding { includes_copies, ..finding }).collect()
}

/// Leaves one of the totals whose sites are copies of each other. They stay sorted.
fn fold_copies(totals: Vec<(Key, Total)>, table: &KernelTable) -> Vec<(Key, Total)> {
    let originals = first_copies(table);
    let mut kept: FxHashMap<_, (Key, Total)> = FxHashMap::default();
    for mut next in totals {
        let occurrences = next.1.faults.example.occurrences.iter();
        let mut sources = Vec::from_iter(occurrences.map(|it| (originals[it.site.index()], it.writes)));
        sources.sort_unstable();
        match kept.entry((next.0.check, sources)) {
            Entry::Vacant(entry) => _ = entry.insert(next),
            Entry::Occupied(entry) => {
                let kept = entry.into_mut();
                if next.1.faults.rank < kept.1.faults.rank {
                    std::mem::swap(kept, &mut next);
                }
                kept.1.faults.count += next.1.faults.count;
                kept.1.ranks.extend(next.1.ranks);
            }
        }
    }
    let mut kept = Vec::from_iter(kept.into_values());
    kept.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
    kept
}

/// For each site, the first with the same mnemonic and the same lines of source. Without those, it is the site itself.
fn first_copies<'a>(table: &'a KernelTable) -> Vec<usize> {
    let mut firsts = FxHashMap::default();
    let first_copy = |(index, Site { frames, instruction, .. }): (usize, &'a Site)| {
        let lines = Vec::from_iter(frames.iter().map(|frame| (&frame.function, &frame.file, frame.line)));
        if lines.is_empty() { index } else { *firsts.entry((instruction.split(' ').next(), lines)).or_insert(index) }
    };
    table.sites.iter().enumerate().map(first_copy).collect()
}

fn explain_one(check: Check, total: &Total, table: &Arc<KernelTable>, plan: &Plan) -> Option<Finding> {
    let (position, dispatch) = &total.dispatch;
    let info = Arc::new(DispatchInfo {
        position: *position,
        table: table.clone(),
        launch: dispatch.launch.clone(),
        library: dispatch.kernel.library().to_owned(),
    });
    let subject = Subject { dispatch, plan };
    match check {
        Check::Races => races::explain(subject, &info, total),
    }
}
