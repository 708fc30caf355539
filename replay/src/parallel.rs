//! Shares out a dispatch's workgroups among the threads, in batches that can be read any number of times.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use consan_trace::{Batch, Workgroup, WorkgroupReader};
use rayon::prelude::*;

use crate::plan::Subject;

/// A dispatch has at least this many batches for each thread, if it has the workgroups.
const BATCHES_PER_THREAD: u64 = 4;

/// In the order of the trace. Where one ends depends on the number of threads, so no result may.
pub enum Batches<'a> {
    Recorded(WorkgroupReader<'a>, Vec<Batch>),
    Scripted(&'a [Workgroup]),
}

impl<'a> Batches<'a> {
    pub fn new(subject: Subject<'a>) -> Self {
        if let Some(script) = subject.script {
            return Self::Scripted(script.workgroups);
        }
        let (dispatch, reader) = (subject.dispatch, WorkgroupReader::new(subject.dispatch));
        let directories: Vec<_> = (0..dispatch.block_count()).into_par_iter().map(|it| reader.directory(it)).collect();
        let wanted = BATCHES_PER_THREAD * rayon::current_num_threads() as u64;
        let most = dispatch.launch.selected_workgroup_count().div_ceil(wanted).max(1) as usize;
        let batches = reader.batches(directories.into_iter()).flat_map(|batch| batch.split(most)).collect();
        Self::Recorded(reader, batches)
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Recorded(_, batches) => batches.len(),
            Self::Scripted(workgroups) => workgroups.len(),
        }
    }

    pub fn workgroup_count(&self, batch: usize) -> usize {
        match self {
            Self::Recorded(_, batches) => batches[batch].workgroup_count(),
            Self::Scripted(_) => 1,
        }
    }

    pub fn workgroups(&self, batch: usize) -> Vec<Workgroup> {
        match self {
            Self::Recorded(reader, batches) => reader.workgroups(&batches[batch]),
            Self::Scripted(workgroups) => vec![workgroups[batch].clone()],
        }
    }

    /// Deals the batches' numbers to all threads, as [`deal`] does.
    pub fn deal<T: Send>(&self, work: impl Fn(&mut dyn Iterator<Item = usize>) -> T + Sync) -> Vec<T> {
        deal(self.count(), rayon::current_num_threads(), work)
    }
}

/// Adds each workgroup to one of several states, in no fixed order, and returns them.
pub fn fold<T: Send>(subject: Subject, new: impl Fn() -> T + Sync, add: impl Fn(&mut T, &Workgroup) + Sync) -> Vec<T> {
    let batches = Batches::new(subject);
    batches.deal(|numbers| {
        let mut state = new();
        numbers.for_each(|batch| batches.workgroups(batch).iter().for_each(|workgroup| add(&mut state, workgroup)));
        state
    })
}

/// Runs `work` once on each of up to `threads` threads. Each number below `count` goes to the first that asks, in order.
pub fn deal<T: Send>(
    count: usize,
    threads: usize,
    work: impl Fn(&mut dyn Iterator<Item = usize>) -> T + Sync,
) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let numbers = || std::iter::from_fn(|| Some(next.fetch_add(1, Relaxed)).filter(|&number| number < count));
    (0..threads.min(count)).into_par_iter().with_max_len(1).map(|_| work(&mut numbers())).collect()
}
