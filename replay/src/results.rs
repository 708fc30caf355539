//! What the checks make of one dispatch, and the sum over many.

use std::collections::BTreeMap;
use std::sync::Arc;

use consan_trace::Dispatch;

use crate::explain::explain;
use crate::finding::{Checked, DispatchRef, KernelAnalysis};
use crate::kernels::PlannedKernel;
use crate::tally::{Tally, Total, Totals};

/// One checked dispatch.
#[derive(Clone)]
pub struct Outcome {
    pub position: DispatchRef,
    pub dispatch: Arc<Dispatch>,
    pub checked: Checked,
    pub(crate) kernel: Arc<PlannedKernel>,
    pub(crate) tally: Tally,
}

impl Outcome {
    /// Whether its counts are all that a report needs of it.
    pub fn is_clean(&self) -> bool {
        let Checked { cut_workgroups, unchecked_sites, .. } = &self.checked;
        self.tally.is_empty() && self.dispatch.is_complete() && *cut_workgroups == 0 && unchecked_sites.is_empty()
    }
}

/// It holds on to the dispatches of its examples, and to no others.
#[derive(Default)]
pub struct Results {
    /// By the kernel's number, and whether the program expects the dispatches to race.
    kernels: BTreeMap<(usize, bool), KernelResults>,
}

struct KernelResults {
    kernel: Arc<PlannedKernel>,
    dispatches: u64,
    checked: Checked,
    totals: Totals,
}

impl Results {
    pub fn add(&mut self, Outcome { position, dispatch, checked, kernel, tally }: Outcome) {
        let key = (kernel.number, dispatch.launch.expects_race);
        let empty = || KernelResults { kernel, dispatches: 0, checked: Checked::default(), totals: Totals::default() };
        let results = self.kernels.entry(key).or_insert_with(empty);
        results.dispatches += 1;
        results.checked.add(&checked);
        results.totals.add_dispatch(tally, position, &dispatch);
    }

    pub(crate) fn has_findings_in(&self, kernel: &consan_trace::Kernel) -> bool {
        self.kernels.values().any(|it| !it.totals.by_key.is_empty() && *it.kernel.table == *kernel.table())
    }

    /// Leaves what `known` lacks, or has less gravely.
    pub(crate) fn remove_known(&mut self, known: &Self) {
        let severity = |total: &Total| total.faults.rank.severity;
        for (&(_, is_expected), known) in &known.kernels {
            let is_same = |(key, own): &(&(usize, bool), &mut KernelResults)| {
                key.1 == is_expected && own.kernel.table == known.kernel.table
            };
            let Some((_, own)) = self.kernels.iter_mut().find(is_same) else { continue };
            let known = &known.totals.by_key;
            own.totals.by_key.retain(|key, total| known.get(key).is_none_or(|old| severity(total) < severity(old)));
        }
    }

    /// Sorted by name.
    pub(crate) fn explain(self) -> Vec<KernelAnalysis> {
        let analysis = |KernelResults { kernel, dispatches, checked, totals }| KernelAnalysis {
            table: kernel.table.clone(),
            dispatches,
            checked,
            dropped_barrier: kernel.plan.dropped_barrier,
            findings: explain(totals, &kernel.table, &kernel.plan),
        };
        let mut analyses = Vec::from_iter(self.kernels.into_values().map(analysis));
        analyses.sort_by(|left, right| left.table.name.cmp(&right.table.name));
        analyses
    }
}
