//! Shares out a dispatch's workgroups among the threads.

use consan_trace::Workgroup;
use rayon::prelude::*;

use crate::plan::Subject;

/// A thread takes this many workgroups at most at a time, so that two seldom wait for one block.
const MAX_BATCH: u64 = 256;

/// The workgroups in the order of the trace.
pub fn batches(subject: Subject) -> impl Iterator<Item = Vec<Workgroup>> + Send {
    let share = subject.dispatch.launch.selected_workgroup_count() / (4 * rayon::current_num_threads() as u64);
    let length = share.clamp(1, MAX_BATCH) as usize;
    let mut workgroups = subject.workgroups();
    std::iter::from_fn(move || Some(workgroups.by_ref().take(length).collect::<Vec<_>>()).filter(|it| !it.is_empty()))
}

/// Adds each workgroup to one of several states, in no fixed order, and returns them.
pub fn fold<T: Send>(subject: Subject, new: impl Fn() -> T + Sync, add: impl Fn(&mut T, &Workgroup) + Sync) -> Vec<T> {
    let add_batch = |mut state, batch: Vec<Workgroup>| {
        batch.iter().for_each(|workgroup| add(&mut state, workgroup));
        state
    };
    batches(subject).par_bridge().fold(&new, add_batch).collect()
}
