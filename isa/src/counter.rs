//! The counters of outstanding operations.

/// A hardware counter. Where a target lacks one, [`Facts`](crate::Facts) says which stands in for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Counter {
    /// `vmcnt`; `loadcnt` on gfx12.
    VectorMemory,
    /// RDNA only: `vscnt`; `storecnt` on gfx12.
    VectorStore,
    /// `lgkmcnt`; `dscnt` on gfx12.
    Lds,
    /// gfx12 only: `kmcnt`.
    Scalar,
    Export,
}

impl Counter {
    pub const ALL: [Self; 5] = [Self::VectorMemory, Self::VectorStore, Self::Lds, Self::Scalar, Self::Export];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counters(u8);

impl Counters {
    pub const NONE: Self = Self(0);

    #[must_use]
    pub const fn with(self, counter: Counter) -> Self {
        Self(self.0 | 1 << counter as u8)
    }

    #[must_use]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn contains(self, counter: Counter) -> bool {
        self.0 >> counter as u8 & 1 != 0
    }

    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Counter> {
        Counter::ALL.into_iter().filter(move |counter| self.contains(*counter))
    }
}
