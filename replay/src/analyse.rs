//! From stored traces to each kernel's findings.

use std::mem;
use std::sync::{Arc, Mutex, PoisonError};

use consan_trace::{Kernel, Trace};
use rustc_hash::FxHashMap;

use crate::analysis::{Analysis, Error, Task};
use crate::finding::{DispatchRef, KernelAnalysis};
use crate::options::{Options, Progress, Shard};
use crate::results::Results;

/// One result for each distinct kernel table among the selected dispatches, sorted by name.
pub fn analyse(traces: &[Trace], options: &Options) -> Result<Vec<KernelAnalysis>, Error> {
    let analysis = Analysis::new(options)?;
    let mut results = check_all(&analysis, traces, options)?;
    if options.drop_barrier.is_some() {
        // Only what is found for want of the barrier stays. What is known must be the same for every shard, so it
        // comes from the whole.
        let selects = |kernel: &Kernel| options.selects(kernel) && results.has_findings_in(kernel);
        let intact = Options {
            selects_kernel: Some(&selects),
            drop_barrier: None,
            shard: Shard::WHOLE,
            progress: None,
            ..*options
        };
        let known = check_all(&Analysis::new(&intact)?, traces, &intact)?;
        results.remove_known(&known);
    }
    analysis.explain(results)
}

fn check_all(analysis: &Analysis, traces: &[Trace], options: &Options) -> Result<Results, Error> {
    let workgroups = |task: Task| task.dispatch.launch.selected_workgroup_count();
    let total = options.progress.map_or(0, |_| tasks(traces, options).map(workgroups).fold(0, u64::saturating_add));
    let progress = |step: Progress| options.progress.map_or((), |show| show(Progress { total, ..step }));
    let results = Arc::<Mutex<Results>>::default();
    for task in tasks(traces, options) {
        analysis.wait_for_room(|step| {
            progress(step);
            true
        });
        let results = results.clone();
        analysis.submit(task, move |outcome| results.lock().unwrap_or_else(PoisonError::into_inner).add(outcome));
    }
    analysis.wait(progress)?;
    Ok(mem::take(&mut results.lock().unwrap_or_else(PoisonError::into_inner)))
}

fn tasks(traces: &[Trace], options: &Options) -> impl Iterator<Item = Task> {
    let all = traces.iter().enumerate().flat_map(move |(trace, file)| {
        file.dispatches().enumerate().map(move |(index, dispatch)| {
            // Several traces must not all start in one shard. Shards may be given them in any order, so that is no guide.
            let unit = index as u64 + if traces.len() > 1 { dispatch.process.pid.into() } else { 0 };
            Task { position: DispatchRef { trace, dispatch: index }, unit, dispatch }
        })
    });
    // By the address of the kernel, which is held so that the address stays its own.
    let mut selected = FxHashMap::default();
    all.filter(move |Task { dispatch, .. }| {
        let select = || (dispatch.kernel.clone(), options.selects(&dispatch.kernel));
        selected.entry(Arc::as_ptr(&dispatch.kernel).addr()).or_insert_with(select).1
    })
}
