//! What a caller can ask of an analysis.

use std::num::{NonZeroU32, NonZeroUsize};

use consan_trace::{Checks, Kernel, Scope};

pub(crate) const DEFAULT_GLOBAL_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// By default, those that each process was recorded for. Any that a recording cannot serve are left out.
    pub checks: Option<Checks>,
    /// Kernels for which this is false are left out.
    pub selects_kernel: Option<&'a (dyn Fn(&Kernel) -> bool + Sync)>,
    /// Treat each kernel's nth barrier, by address, as absent, and report only the findings that this adds.
    pub drop_barrier: Option<NonZeroU32>,
    pub shard: Shard,
    /// By default, the threads of rayon's global pool.
    pub jobs: Option<NonZeroUsize>,
    /// About how much memory a dispatch's check of global memory takes before it resorts to further passes.
    pub global_bytes: Option<usize>,
    /// Called often.
    pub progress: Option<&'a (dyn Fn(Progress) + Sync)>,
}

impl Options<'_> {
    pub(crate) fn selects(&self, kernel: &Kernel) -> bool {
        self.selects_kernel.is_none_or(|selects| selects(kernel))
    }
}

/// One of several disjoint parts of the work. The parts' counts add up to those of the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// `None` unless `index < count`.
    pub fn new(index: u32, count: u32) -> Option<Self> {
        (index < count).then_some(Self { index, count })
    }

    /// Whether it runs checks that span dispatches. They cannot be shared out, so the first shard takes them.
    pub(crate) fn spans_dispatches(self, scope: Scope) -> bool {
        self.index == 0 && scope.watches_host()
    }

    /// Units of work are dealt in turn.
    pub fn owns(self, unit: u64) -> bool {
        unit % u64::from(self.count) == u64::from(self.index)
    }
}

impl Default for Shard {
    fn default() -> Self {
        Self::WHOLE
    }
}

/// In workgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}
