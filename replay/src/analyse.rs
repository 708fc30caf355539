//! From traces to each kernel's findings.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use consan_trace::table::KernelTable;
use consan_trace::{Dispatch, Kernel, Trace};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::explain::explain;
use crate::finding::{Checked, DispatchRef, KernelAnalysis};
use crate::options::{Options, Progress, Shard};
use crate::plan::{Plan, Subject};
use crate::races;
use crate::tally::{Total, Totals};

#[derive(Debug, thiserror::Error)]
#[error("cannot start the threads for the analysis: {0}")]
pub struct Error(#[from] rayon::ThreadPoolBuildError);

/// One result for each distinct kernel table among the selected dispatches, sorted by name.
pub fn analyse(traces: &[Trace], options: &Options) -> Result<Vec<KernelAnalysis>, Error> {
    let work = || {
        let mut kernels = tally(traces, options);
        if options.drop_barrier.is_some() {
            remove_known(&mut kernels, traces, options);
        }
        let mut analyses: Vec<_> = kernels.iter().map(|kernel| kernel.analysis()).collect();
        analyses.sort_by(|left, right| left.table.name.cmp(&right.table.name));
        analyses
    };
    match options.jobs {
        Some(jobs) => Ok(rayon::ThreadPoolBuilder::new().num_threads(jobs.get()).build()?.install(work)),
        None => Ok(work()),
    }
}

/// The dispatches that share a table, whatever their process or trace.
struct KernelWork {
    table: Arc<KernelTable>,
    plan: Plan,
    results: Mutex<Results>,
}

#[derive(Default)]
struct Results {
    dispatches: u64,
    checked: Checked,
    totals: Totals,
}

impl KernelWork {
    fn results(&self) -> std::sync::MutexGuard<'_, Results> {
        self.results.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn analysis(&self) -> KernelAnalysis {
        let Results { dispatches, checked, totals } = std::mem::take(&mut *self.results());
        let findings = explain(totals, &self.table, &self.plan);
        let dropped_barrier = self.plan.dropped_barrier;
        KernelAnalysis { table: self.table.clone(), dispatches, checked, dropped_barrier, findings }
    }
}

/// Finds each dispatch's kernel.
#[derive(Default)]
struct Kernels {
    all: Vec<Arc<KernelWork>>,
    by_name: FxHashMap<String, Vec<Arc<KernelWork>>>,
    /// By the address of a trace's kernel, which is held so that the address stays its own.
    by_address: FxHashMap<usize, (Arc<Kernel>, Option<Arc<KernelWork>>)>,
}

impl Kernels {
    /// `None` if the kernel is not selected.
    fn find(&mut self, kernel: &Arc<Kernel>, options: &Options) -> Option<Arc<KernelWork>> {
        let table = kernel.table();
        let add = || {
            let namesakes = self.by_name.entry(table.name.clone()).or_default();
            namesakes.iter().find(|known| *known.table == *table).cloned().unwrap_or_else(|| {
                let plan = Plan::new(table, options.drop_barrier);
                let work = Arc::new(KernelWork { table: Arc::new(table.clone()), plan, results: Mutex::default() });
                namesakes.push(work.clone());
                self.all.push(work.clone());
                work
            })
        };
        let select = || (kernel.clone(), options.selects_kernel.is_none_or(|selects| selects(kernel)).then(add));
        self.by_address.entry(Arc::as_ptr(kernel).addr()).or_insert_with(select).1.clone()
    }

    fn selected<'a>(
        &'a mut self,
        traces: &'a [Trace],
        options: &'a Options,
    ) -> impl Iterator<Item = (DispatchRef, Dispatch, Arc<KernelWork>)> + Send + 'a {
        let dispatches = traces.iter().enumerate().flat_map(|(trace, file)| {
            file.dispatches().enumerate().map(move |(dispatch, each)| (DispatchRef { trace, dispatch }, each))
        });
        dispatches.filter_map(|(position, dispatch)| {
            self.find(&dispatch.kernel, options).map(|work| (position, dispatch, work))
        })
    }
}

/// The kernels are in the order of their first dispatches.
fn tally(traces: &[Trace], options: &Options) -> Vec<Arc<KernelWork>> {
    let total = options.progress.map_or(0, |_| {
        let workgroups = |(_, dispatch, _): (_, Dispatch, _)| dispatch.launch.selected_workgroup_count();
        Kernels::default().selected(traces, options).map(workgroups).fold(0, u64::saturating_add)
    });
    let done = AtomicU64::new(0);
    let advance = |workgroups: u64| {
        if let Some(progress) = options.progress {
            progress(Progress {
                done: done.fetch_add(workgroups, Relaxed).saturating_add(workgroups).min(total),
                total,
            });
        }
    };
    let mut kernels = Kernels::default();
    kernels.selected(traces, options).par_bridge().for_each(|(position, dispatch, work)| {
        // Several traces must not all start in one shard. Shards may be given them in any order, so that is no guide.
        let unit = position.dispatch as u64 + if traces.len() > 1 { dispatch.process.pid.into() } else { 0 };
        let (tally, checked) = races::check(
            Subject { dispatch: &dispatch, plan: &work.plan, script: None },
            options.shard,
            unit,
            &advance,
        );
        let mut results = work.results();
        results.dispatches += 1;
        results.checked.add(&checked);
        results.totals.add_dispatch(tally, position, dispatch);
    });
    kernels.all
}

/// Leaves what is found only, or more gravely, for want of the dropped barrier.
fn remove_known(kernels: &mut [Arc<KernelWork>], traces: &[Trace], options: &Options) {
    let suspects: Vec<_> = kernels.iter().filter(|kernel| !kernel.results().totals.by_key.is_empty()).collect();
    let selects = |kernel: &Kernel| {
        options.selects_kernel.is_none_or(|selects| selects(kernel))
            && suspects.iter().any(|suspect| *suspect.table == *kernel.table())
    };
    // What is known must be the same for every shard, so it comes from the whole.
    let intact =
        Options { selects_kernel: Some(&selects), drop_barrier: None, shard: Shard::WHOLE, progress: None, ..*options };
    for (kernel, known) in suspects.iter().zip(tally(traces, &intact)) {
        let known = &known.results().totals.by_key;
        let severity = |total: &Total| total.faults.rank.severity;
        kernel
            .results()
            .totals
            .by_key
            .retain(|key, total| known.get(key).is_none_or(|old| severity(total) < severity(old)));
    }
}
