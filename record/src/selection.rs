//! The filters that choose which dispatches and workgroups are recorded.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use consan_trace::Launch;
use consan_trace::request::{FilterError, KernelFilter, Ranges, Request};
use rustc_hash::FxHashMap;

use crate::journal::Skip;
use crate::support::lock;

/// What the program asks for its launches at present.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Check,
    Skip,
    ExpectRace,
}

static MODE: AtomicUsize = AtomicUsize::new(Mode::Check as usize);

impl Mode {
    pub const ALL: [Self; 3] = [Self::Check, Self::Skip, Self::ExpectRace];

    pub fn set(self) {
        MODE.store(self as usize, SeqCst);
    }

    /// Takes the mode of the test runner that started this process.
    pub fn inherit() {
        let number = std::env::var("CONSAN_TEST_MODE").ok().and_then(|text| text.parse::<usize>().ok());
        number.and_then(|number| Self::ALL.get(number)).into_iter().for_each(|mode| mode.set());
    }

    fn current() -> Self {
        Self::ALL[MODE.load(SeqCst)]
    }
}

pub struct Selector {
    pub kernels: KernelFilter,
    dispatches: Option<Ranges>,
    per_kernel: Option<u64>,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    dispatches: u64,
    by_shape: FxHashMap<KernelAndShape, u64>,
}

#[derive(PartialEq, Eq, Hash)]
struct KernelAndShape {
    kernel: KernelIdentity,
    grid_threads: [u32; 3],
    workgroup_size: [u32; 3],
    lds_bytes: u32,
}

/// A name alone would not do: every variant of a Triton kernel has the same one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KernelIdentity {
    pub name: Arc<str>,
    pub code_hash: u64,
}

impl Selector {
    pub fn new(request: &Request) -> Result<Self, FilterError> {
        Ok(Self {
            kernels: KernelFilter::new(&request.kernels, &request.skipped_kernels)?
                .with_libraries(&request.libraries, &request.skipped_libraries)?,
            dispatches: request.dispatches.clone(),
            per_kernel: request.per_kernel,
            counts: Mutex::default(),
        })
    }

    /// Lets `--per-kernel` count afresh.
    pub fn forget_shapes(&self) {
        lock(&self.counts).by_shape.clear();
    }

    /// Numbers a dispatch that has passed the kernel filter, and applies the other filters.
    pub fn admit(&self, kernel: &KernelIdentity, launch: &mut Launch) -> Result<(), Skip> {
        match Mode::current() {
            Mode::Skip => return Err(Skip::Program),
            mode => launch.expects_race = mode == Mode::ExpectRace,
        }
        let mut counts = lock(&self.counts);
        launch.index = counts.dispatches;
        counts.dispatches += 1;
        if self.dispatches.as_ref().is_some_and(|wanted| !wanted.contains(launch.index)) {
            return Err(Skip::Dispatches);
        }
        if let Some(limit) = self.per_kernel {
            let Launch { grid_threads, workgroup_size, lds_bytes, .. } = *launch;
            let shape = KernelAndShape { kernel: kernel.clone(), grid_threads, workgroup_size, lds_bytes };
            let earlier = counts.by_shape.entry(shape).or_default();
            if *earlier >= limit {
                return Err(Skip::PerKernel);
            }
            *earlier += 1;
        }
        if launch.selected_workgroups.is_some() && launch.selected_workgroup_count() == 0 {
            return Err(Skip::Workgroups);
        }
        Ok(())
    }
}

/// The bit that can stand for itself and all later workgroups of a grid.
pub fn last_selection_bit(selected: &Ranges, workgroups: u64) -> u32 {
    let last_change = match selected.spans().last() {
        None => 0,
        Some(&(first, u64::MAX)) => first,
        Some(&(_, last)) => last + 1,
    };
    u32::try_from(last_change.min(workgroups.saturating_sub(1))).unwrap_or(u32::MAX)
}

pub fn selection_bitmap(selected: &Ranges, words: usize) -> Vec<u32> {
    let mut bitmap = vec![0; words];
    for &(first, last) in selected.spans() {
        for bit in first..last.saturating_add(1).min(32 * words as u64) {
            bitmap[(bit / 32) as usize] |= 1 << (bit % 32);
        }
    }
    bitmap
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bitmap_selects_what_the_ranges_do() {
        for text in ["0", "5", "0-", "3-", "31-32,64", "1,40-", "1000000000000", "2,99-200"] {
            let ranges: Ranges = text.parse().unwrap();
            for workgroups in [1, 5, 6, 7, 33, 100] {
                let last = last_selection_bit(&ranges, workgroups);
                let bitmap = selection_bitmap(&ranges, last as usize / 32 + 1);
                for workgroup in 0..workgroups {
                    let bit = workgroup.min(last.into()) as usize;
                    assert_eq!(
                        bitmap[bit / 32] >> (bit % 32) & 1 == 1,
                        ranges.contains(workgroup),
                        "{text}: {workgroup}"
                    );
                }
            }
        }
    }

    #[test]
    fn the_per_kernel_limit_counts_selected_dispatches_of_one_code_and_shape() {
        let request = Request { dispatches: "1-".parse().ok(), per_kernel: Some(1), ..Request::default() };
        let selector = Selector::new(&request).unwrap();
        let outcomes = [(0, 64), (0, 64), (0, 64), (0, 128), (1, 64)].map(|(code_hash, threads)| {
            let mut launch = Launch { grid_threads: [threads, 1, 1], workgroup_size: [64, 1, 1], ..Launch::default() };
            selector.admit(&KernelIdentity { name: "scan".into(), code_hash }, &mut launch).map(|()| launch.index)
        });
        assert_eq!(outcomes, [Err(Skip::Dispatches), Ok(1), Err(Skip::PerKernel), Ok(3), Ok(4)]);
    }
}
