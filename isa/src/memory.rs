//! One description for every instruction that reads or writes memory.

use crate::{Cache, Operand, Reg};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub kind: MemoryKind,
    pub address: Address,
    /// For each lane and each address. A scalar load has up to 64.
    pub bytes: u8,
    /// A load of one or two bytes extends the sign.
    pub is_signed: bool,
    /// A d16 load writes only this half of its result. A store takes its bytes from the start of this half.
    pub half: Option<Half>,
    /// Where a load or a returning atomic puts its value: that of the first address, then that of the second.
    pub result: Option<Reg>,
    /// What is stored, or an atomic's operand; for compare-and-swap, the new value.
    pub data: Option<Reg>,
    /// What is stored at the second address; for compare-and-swap, the expected value; for `ds_mskor`, the bits to set.
    pub data2: Option<Reg>,
    pub cache: Cache,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Load,
    /// An LDS read whose lanes then exchange elements of this many bits.
    TransposingLoad {
        element_bits: u8,
    },
    /// A load from `address` whose data goes to LDS, at `M0 + lds_offset + lane * stride`. Fewer than four bytes
    /// are extended to four.
    LoadToLds {
        lds_offset: i32,
        stride: u8,
    },
    Store,
    Atomic(Atomic),
    /// Only `address` is meaningful: the extent depends on a buffer's format or on other state.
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

/// The width of integers and floats is [`Memory::bytes`].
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

/// All offsets are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Lds {
        base: Reg,
        offset: u32,
    },
    LdsPair {
        base: Reg,
        offsets: [u32; 2],
    },
    /// `M0[15:0] + offset + 4 * lane`.
    LdsByLane {
        offset: u32,
    },
    Flat {
        pointer: Reg,
        offset: i32,
    },
    /// With a scalar `base`, `lane` is one VGPR of unsigned offsets; without, it is a 64-bit pointer.
    Global {
        base: Option<Reg>,
        lane: Reg,
        offset: i32,
    },
    /// `base + offset + 4 * lane`.
    GlobalByLane {
        base: Reg,
        offset: i32,
    },
    /// The sum of the parts, in the lane's private memory.
    Scratch {
        base: Option<Reg>,
        lane: Option<Reg>,
        offset: i32,
    },
    Buffer {
        resource: Reg,
        scalar_offset: Operand,
        index: Option<Reg>,
        lane_offset: Option<Reg>,
        offset: u32,
    },
    /// `base + index + offset`, once for the wave.
    Scalar {
        base: Reg,
        index: Option<Reg>,
        offset: i32,
    },
    ScalarBuffer {
        resource: Reg,
        index: Option<Reg>,
        offset: i32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Lds,
    Flat,
    Global,
    Scratch,
    Buffer,
    Scalar,
}

impl Address {
    pub fn space(&self) -> Space {
        match self {
            Self::Lds { .. } | Self::LdsPair { .. } | Self::LdsByLane { .. } => Space::Lds,
            Self::Flat { .. } => Space::Flat,
            Self::Global { .. } | Self::GlobalByLane { .. } => Space::Global,
            Self::Scratch { .. } => Space::Scratch,
            Self::Buffer { .. } => Space::Buffer,
            Self::Scalar { .. } | Self::ScalarBuffer { .. } => Space::Scalar,
        }
    }
}
