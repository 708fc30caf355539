//! The global bytes that a dispatch touched. The checks that span dispatches need no more of it.

use std::ops::Range;

use super::ids::SiteId;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// Sorted by `touch`.
    pub parts: Vec<TouchedBytes>,
    /// Whether the dispatch did more than was recorded.
    pub is_partial: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TouchedBytes {
    pub touch: Touch,
    /// Starts and ends. Sorted, and apart.
    pub spans: Vec<(u64, u64)>,
}

/// What a site does to its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Touch {
    pub site: SiteId,
    /// Whether what the bytes held matters.
    pub reads: bool,
    pub writes: bool,
    pub is_atomic: bool,
    /// Whether the wave may wait for, or rely on, whoever wrote them.
    pub acquires: bool,
}

impl TouchedBytes {
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.spans.iter().map(|&(start, end)| start..end)
    }
}

impl Footprint {
    pub(crate) fn is_valid(&self, sites: usize) -> bool {
        let is_valid = |part: &TouchedBytes| {
            part.touch.site.index() < sites
                && part.ranges().all(|range| !range.is_empty())
                && part.spans.is_sorted_by(|earlier, later| earlier.1 < later.0)
        };
        self.parts.iter().all(is_valid)
    }
}
