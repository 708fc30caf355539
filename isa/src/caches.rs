//! What cache bits and cache instructions mean for data that passes between workgroups.

use crate::{Cache, Op};

/// Cache bits that are set, and others that are clear.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    set: Cache,
    clear: Cache,
}

const fn with(set: Cache) -> Pattern {
    Pattern { set, clear: Cache::NONE }
}

const fn with_only(set: Cache, clear: Cache) -> Pattern {
    Pattern { set, clear }
}

const ANY: Pattern = with(Cache::NONE);

/// How compilers write atomics and fences for a family, and what its caches then do.
#[derive(Clone, Debug)]
pub struct Caches {
    /// The loads and stores that are atomic or volatile in the source.
    atomic: &'static [Pattern],
    /// Those of them that are only a hint on a buffer instruction, as with Triton's `.cg`.
    buffer_hints: &'static [Pattern],
    fresh_loads: &'static [Pattern],
    /// `None` where every store goes through to the level that all workgroups share.
    write_through: Option<Pattern>,
    /// For the device or the system.
    write_backs: &'static [(Op, Pattern)],
    invalidates: &'static [(Op, Pattern)],
    /// What an acquire for the workgroup alone leaves in the code.
    local_invalidates: &'static [Op],
}

/// What a cache instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheEffect {
    WriteBack,
    Invalidate,
    /// It acquires, but only within the workgroup.
    LocalInvalidate,
}

impl Pattern {
    fn matches(self, bits: Cache) -> bool {
        bits.contains(self.set) && !bits.intersects(self.clear)
    }
}

fn any(patterns: &[Pattern], bits: Cache) -> bool {
    patterns.iter().any(|pattern| pattern.matches(bits))
}

impl Caches {
    pub(crate) const CDNA2: Self = Self {
        atomic: &[with_only(Cache::GLC, Cache::SLC)],
        buffer_hints: &[],
        fresh_loads: &[with(Cache::GLC)],
        write_through: None,
        write_backs: &[],
        invalidates: &[(Op::BufferWbinvl1Vol, ANY), (Op::BufferWbinvl1, ANY)],
        local_invalidates: &[],
    };

    pub(crate) const CDNA3: Self = Self {
        atomic: &[with(Cache::SC1), with_only(Cache::SC0, Cache::NT)],
        buffer_hints: &[],
        fresh_loads: &[with(Cache::SC1), with(Cache::NT)],
        write_through: Some(with(Cache::SC1)),
        write_backs: &[(Op::BufferWbl2, with(Cache::SC1))],
        invalidates: &[(Op::BufferInv, with(Cache::SC1))],
        local_invalidates: &[Op::BufferInv],
    };

    pub(crate) const RDNA3: Self = Self {
        buffer_hints: &[with_only(Cache::GLC, Cache::DLC)],
        invalidates: &[(Op::BufferGl1Inv, ANY)],
        local_invalidates: &[Op::BufferGl0Inv],
        ..Self::CDNA2
    };

    pub(crate) const RDNA4: Self = Self {
        atomic: &[with(Cache::SCOPE_SE), with(Cache::SCOPE_DEV)],
        buffer_hints: &[with_only(Cache::SCOPE_DEV, Cache::SCOPE_SE)],
        fresh_loads: &[with(Cache::SCOPE_DEV)],
        invalidates: &[(Op::GlobalInv, with(Cache::SCOPE_DEV)), (Op::GlobalWbinv, with(Cache::SCOPE_DEV))],
        local_invalidates: &[Op::GlobalInv, Op::GlobalWbinv],
        ..Self::CDNA2
    };

    /// Whether a load or a store with these bits is atomic or volatile.
    pub fn marks_atomic(&self, bits: Cache, is_buffer: bool) -> bool {
        any(self.atomic, bits) && !(is_buffer && any(self.buffer_hints, bits))
    }

    /// Whether a vector load with these bits sees what other workgroups have published, with no invalidate.
    pub fn loads_fresh(&self, bits: Cache) -> bool {
        any(self.fresh_loads, bits)
    }

    /// Whether other workgroups can see a store with these bits once it has finished, with no write-back.
    pub fn writes_through(&self, bits: Cache) -> bool {
        self.write_through.is_none_or(|pattern| pattern.matches(bits))
    }

    pub fn hold_writes_back(&self) -> bool {
        self.write_through.is_some()
    }

    pub fn effect(&self, op: Op, bits: Cache) -> Option<CacheEffect> {
        let is_among = |list: &[(Op, Pattern)]| list.iter().any(|(own, pattern)| *own == op && pattern.matches(bits));
        if is_among(self.write_backs) {
            Some(CacheEffect::WriteBack)
        } else if is_among(self.invalidates) {
            Some(CacheEffect::Invalidate)
        } else {
            self.local_invalidates.contains(&op).then_some(CacheEffect::LocalInvalidate)
        }
    }
}
