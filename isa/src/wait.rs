//! The counters of outstanding operations, and the instructions that wait on them.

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

/// How many operations may stay outstanding on each counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wait([Option<u8>; Counter::ALL.len()]);

impl Wait {
    pub fn zero(counters: &[Counter]) -> Self {
        counters.iter().fold(Self::default(), |wait, counter| wait.with(*counter, 0))
    }

    /// Keeps the lower limit if the counter has one already.
    #[must_use]
    pub fn with(mut self, counter: Counter, outstanding: u8) -> Self {
        let limit = &mut self.0[counter as usize];
        *limit = Some(limit.map_or(outstanding, |old| old.min(outstanding)));
        self
    }

    /// `None` if the counter is not waited on, as when its field holds the maximum.
    pub fn get(self, counter: Counter) -> Option<u8> {
        self.0[counter as usize]
    }

    pub fn iter(self) -> impl Iterator<Item = (Counter, u8)> {
        Counter::ALL.into_iter().filter_map(move |counter| Some((counter, self.get(counter)?)))
    }
}

/// The operand of RDNA's `s_waitcnt_depctr`, which gfx12 calls `s_wait_alu`. Each constant waits for zero on one field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AluWait(pub u16);

impl AluWait {
    /// VALU results in VGPRs.
    pub const VA_VDST: Self = Self(0x0fff);
    /// VALU results in SGPRs.
    pub const VA_SDST: Self = Self(0xf1ff);
    /// VALU reads of SGPRs.
    pub const VA_SSRC: Self = Self(0xfeff);
    /// Vector memory instructions' reads of VGPRs.
    pub const VM_VSRC: Self = Self(0xffe3);
    /// VALU results in VCC.
    pub const VA_VCC: Self = Self(0xfffd);
    /// SALU results.
    pub const SA_SDST: Self = Self(0xfffe);

    #[must_use]
    pub const fn with(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Whether this waits for zero on every field that `other` does.
    pub const fn includes(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }
}
