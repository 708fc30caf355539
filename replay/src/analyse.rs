//! From stored traces to each kernel's findings.

use std::mem;
use std::sync::{Arc, Mutex, PoisonError};

use consan_trace::{Entry, Kernel, Trace};
use rustc_hash::FxHashMap;

use crate::analysis::{Analysis, Error, Task};
use crate::finding::{DispatchRef, KernelAnalysis};
use crate::options::{Options, Progress, Shard};
use crate::results::{Concluded, Results};
use crate::timeline::{Arrival, Timeline};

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
    let workgroups = |item| match item {
        Item::Task(task) => task.dispatch.launch.selected_workgroup_count(),
        Item::Other(_) => 0,
    };
    let total = options.progress.map_or(0, |_| items(traces, options).map(workgroups).fold(0, u64::saturating_add));
    let progress = |step: Progress| options.progress.map_or((), |show| show(Progress { total, ..step }));
    let state = Arc::new(Mutex::new((Timeline::new(options), Results::default())));
    for item in items(traces, options) {
        analysis.wait_for_room(|step| {
            progress(step);
            true
        });
        let state = state.clone();
        match item {
            Item::Task(task) => {
                analysis.submit(task, move |outcome| conclude(&state, |it| it.add(Arrival::Checked(outcome))))
            }
            Item::Other(arrival) => analysis.in_turn(move || conclude(&state, |it| it.add(arrival))),
        }
    }
    let last = state.clone();
    analysis.in_turn(move || conclude(&last, Timeline::finish));
    analysis.wait(progress)?;
    Ok(mem::take(&mut state.lock().unwrap_or_else(PoisonError::into_inner).1))
}

fn conclude(state: &Mutex<(Timeline, Results)>, step: impl FnOnce(&mut Timeline) -> Vec<Concluded>) {
    let (timeline, results) = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
    step(timeline).into_iter().for_each(|concluded| results.add(concluded));
}

enum Item {
    Task(Task),
    Other(Arrival),
}

fn items(traces: &[Trace], options: &Options) -> impl Iterator<Item = Item> {
    // By the address of the kernel, which is held so that the address stays its own.
    let (mut selected, mut counts) = (FxHashMap::default(), vec![0; traces.len()]);
    let entries = traces.iter().enumerate().flat_map(|(trace, file)| file.entries().map(move |entry| (trace, entry)));
    entries.filter_map(move |(trace, entry)| {
        let dispatch = match entry {
            Entry::Dispatch(dispatch) | Entry::Summarised(dispatch) => dispatch,
            Entry::HostCall(call) => return Some(Item::Other(Arrival::Call { trace, call })),
            _ => return None,
        };
        let position = DispatchRef { trace, dispatch: counts[trace] };
        counts[trace] += 1;
        let select = || (dispatch.kernel.clone(), options.selects(&dispatch.kernel));
        if !selected.entry(Arc::as_ptr(&dispatch.kernel).addr()).or_insert_with(select).1 {
            return dispatch.launch.is_watched.then_some(Item::Other(Arrival::Skipped { trace, dispatch }));
        }
        // Several traces must not all start in one shard. Shards may be given them in any order, so that is no guide.
        let unit = position.dispatch as u64 + if traces.len() > 1 { dispatch.process.pid.into() } else { 0 };
        Some(Item::Task(Task { position, unit, dispatch }))
    })
}
