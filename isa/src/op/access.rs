//! The kinds of memory access.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Load,
    /// An LDS read whose lanes then exchange elements of this many bits.
    TransposingLoad {
        element_bits: u8,
    },
    /// A load whose data goes to LDS, at `M0 + lds_offset + lane * stride`. Fewer than four bytes
    /// are extended to four.
    LoadToLds {
        lds_offset: i32,
        stride: u8,
    },
    Store,
    Atomic(Atomic),
    /// Only the address is meaningful: the extent depends on a buffer's format or on other state.
    /// These are `*_format_*`, `ds_append`, `ds_consume`, `buffer_store_lds_dword` and their like.
    Irregular {
        writes: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    pub op: AtomicOp,
    pub ty: AtomicType,
    pub returns: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicOp {
    Swap,
    CompareSwap,
    Add,
    Sub,
    /// `data - old`.
    ReverseSub,
    /// `old - data`, or zero if that is negative.
    SubClamp,
    /// `old - data`, or `old` if that is negative.
    CondSub,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// `old >= data ? 0 : old + 1`.
    Inc,
    /// `old == 0 || old > data ? data : old - 1`.
    Dec,
    /// `old & !data | data2`.
    MaskOr,
    /// `old >= data ? old - data : old + data2`.
    Wrap,
}

/// The width of integers and floats is that of the access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicType {
    Unsigned,
    Signed,
    Float,
    PackedF16,
    PackedBf16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Low,
    High,
}
