//! What the checks make of one dispatch, and the sum over many.

use std::collections::BTreeMap;
use std::sync::Arc;

use consan_trace::{Dispatch, Footprint};

use crate::explain::explain;
use crate::finding::{Checked, DispatchInfo, DispatchRef, KernelAnalysis};
use crate::kernels::PlannedKernel;
use crate::stream_race::StreamRace;
use crate::streams::StreamTotals;
use crate::tally::{Tally, Total, Totals};

/// One checked dispatch.
#[derive(Clone)]
pub struct Outcome {
    pub position: DispatchRef,
    pub dispatch: Arc<Dispatch>,
    pub checked: Checked,
    /// Present if a check spans dispatches.
    pub footprint: Option<Arc<Footprint>>,
    pub(crate) kernel: Arc<PlannedKernel>,
    pub(crate) tally: Tally,
}

impl Outcome {
    /// Whether its counts are all that a report needs of it.
    pub fn is_clean(&self) -> bool {
        let Checked { cut_workgroups, dispatches_out_of_turn, unchecked_sites, .. } = &self.checked;
        self.tally.is_empty()
            && self.dispatch.is_complete()
            && cut_workgroups + dispatches_out_of_turn == 0
            && unchecked_sites.is_empty()
    }

    pub(crate) fn info(&self) -> Arc<DispatchInfo> {
        self.kernel.info(self.position, &self.dispatch)
    }
}

/// What no check will add to.
#[derive(Clone)]
pub enum Concluded {
    Dispatch(Outcome),
    StreamRace(StreamRace),
}

impl Concluded {
    /// As in [`Dispatch::key`].
    pub fn process_id(&self) -> u64 {
        match self {
            Self::Dispatch(outcome) => outcome.dispatch.key().0,
            Self::StreamRace(race) => race.accesses[0].actor.call.process_id,
        }
    }
}

/// It holds on to the dispatches of its examples, and to no others.
#[derive(Default)]
pub struct Results {
    /// By the kernel's number, and whether the program expects the dispatches to race.
    kernels: BTreeMap<(usize, bool), KernelResults>,
    streams: StreamTotals,
}

struct KernelResults {
    kernel: Arc<PlannedKernel>,
    dispatches: u64,
    checked: Checked,
    totals: Totals,
}

impl Results {
    pub fn add(&mut self, concluded: Concluded) {
        match concluded {
            Concluded::Dispatch(outcome) if outcome.dispatch.footprint.is_some() => {}
            Concluded::Dispatch(outcome) => self.add_dispatch(outcome),
            Concluded::StreamRace(race) => self.streams.add(race),
        }
    }

    fn add_dispatch(&mut self, Outcome { position, dispatch, checked, kernel, tally, .. }: Outcome) {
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
        // No barrier has a bearing on these.
        self.streams = StreamTotals::default();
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
            findings: explain(totals, &kernel),
        };
        let mut analyses = Vec::from_iter(self.kernels.into_values().map(analysis));
        analyses.extend(self.streams.into_findings().map(|finding| KernelAnalysis {
            table: finding.accesses[0].dispatch.table.clone(),
            dispatches: 0,
            checked: Checked::default(),
            dropped_barrier: None,
            findings: vec![finding],
        }));
        analyses.sort_by(|left, right| left.table.name.cmp(&right.table.name));
        analyses
    }
}
