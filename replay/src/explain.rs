//! From one kernel's totals to its findings.

use std::sync::Arc;

use consan_trace::table::KernelTable;
use rayon::prelude::*;

use crate::finding::{DispatchInfo, Finding};
use crate::plan::{Plan, Subject};
use crate::races;
use crate::tally::{Total, Totals};
use crate::words::Check;

/// Sorted by check and sites.
pub fn explain(totals: Totals, table: &Arc<KernelTable>, plan: &Plan) -> Vec<Finding> {
    let mut totals = Vec::from_iter(totals.by_key);
    totals.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
    totals.par_iter().filter_map(|(key, total)| explain_one(key.check, total, table, plan)).collect()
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
