//! The terms in which an operation's unit, memory access and implicit registers are stated.

use super::access::{Atomic, AtomicOp, AtomicType, Half, MemoryKind};

#[derive(Clone, Copy)]
pub(crate) struct Traits {
    pub unit: Unit,
    pub access: Option<Access>,
    properties: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Scalar,
    Vector,
    Transcendental,
    Matrix,
    /// The instruction's format tells which memory unit.
    Memory,
}

#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub kind: MemoryKind,
    pub bytes: u8,
    pub is_signed: bool,
    pub half: Option<Half>,
    /// For two-address LDS instructions, the elements that one step of an offset skips.
    pub pair_stride: Option<u8>,
}

pub(crate) mod property {
    /// A scalar operation that reads EXEC. Vector ones do unless they have [`IGNORES_EXEC`].
    pub const READS_EXEC: u32 = 1 << 0;
    pub const IGNORES_EXEC: u32 = 1 << 1;
    pub const READS_VCC: u32 = 1 << 2;
    pub const READS_SCC: u32 = 1 << 3;
    pub const READS_M0: u32 = 1 << 4;
    /// The result is also an accumulator, or is written only in part.
    pub const READS_RESULT: u32 = 1 << 5;
    pub const WRITES_EXEC: u32 = 1 << 6;
    pub const WRITES_SCC: u32 = 1 << 7;
    pub const WRITES_M0: u32 = 1 << 8;
    /// It swaps its two operands.
    pub const WRITES_SOURCE: u32 = 1 << 9;
    /// M0 decides which registers it uses.
    pub const INDEXES_REGISTERS: u32 = 1 << 10;
    pub const HAS_SIGNED_IMMEDIATE: u32 = 1 << 11;
    /// `op_sel_hi` tells which sources are `f16`.
    pub const IS_MIXED_PRECISION: u32 = 1 << 12;
    pub const IS_DOT_PRODUCT: u32 = 1 << 13;
    /// An MFMA whose modifiers give the formats, and so the widths, of A and B.
    pub const CHOOSES_FORMATS: u32 = 1 << 14;
    /// A scalar operation that counts as a scalar load does.
    pub const IS_MESSAGE: u32 = 1 << 15;
    /// Every access has them, and so does this.
    pub const HAS_CACHE_BITS: u32 = 1 << 16;
    /// A memory operation that no counter tracks.
    pub const IS_UNCOUNTED: u32 = 1 << 17;
    pub const IS_PREFETCH: u32 = 1 << 18;
    /// It works on the global wave sync unit, and so always has the `gds` bit.
    pub const IS_GLOBAL_SYNC: u32 = 1 << 19;
    /// A compare-and-swap whose expected value comes before the new one.
    pub const COMPARES_FIRST: u32 = 1 << 20;
    /// A cache bit makes it return, as for any other atomic outside LDS.
    pub const IS_IRREGULAR_ATOMIC: u32 = 1 << 21;
    /// A vector ALU operation that may use lanes outside EXEC.
    pub const READS_OTHER_LANES: u32 = 1 << 22;
}

pub(super) const SCALAR: Traits = Traits::on(Unit::Scalar);
pub(super) const VECTOR: Traits = Traits::on(Unit::Vector);
pub(super) const TRANSCENDENTAL: Traits = Traits::on(Unit::Transcendental);
pub(super) const MATRIX: Traits = Traits::on(Unit::Matrix);
pub(super) const NO_ACCESS: Traits = Traits::on(Unit::Memory);
pub(super) const IRREGULAR_LOAD: Traits = access(MemoryKind::Irregular { writes: false }, 0);
pub(super) const IRREGULAR_STORE: Traits = access(MemoryKind::Irregular { writes: true }, 0);

const fn access(kind: MemoryKind, bytes: u8) -> Traits {
    Traits { access: Some(Access { kind, bytes, is_signed: false, half: None, pair_stride: None }), ..NO_ACCESS }
}

pub(super) const fn load(bytes: u8) -> Traits {
    access(MemoryKind::Load, bytes)
}

pub(super) const fn transposing_load(bytes: u8, element_bits: u8) -> Traits {
    access(MemoryKind::TransposingLoad { element_bits }, bytes)
}

pub(super) const fn store(bytes: u8) -> Traits {
    access(MemoryKind::Store, bytes)
}

/// Whether it returns depends on the instruction.
pub(super) const fn atomic(op: AtomicOp, ty: AtomicType, bytes: u8) -> Traits {
    access(MemoryKind::Atomic(Atomic { op, ty, returns: false }), bytes)
}

impl Traits {
    const fn on(unit: Unit) -> Self {
        Self { unit, access: None, properties: 0 }
    }

    pub(super) const fn with(self, properties: u32) -> Self {
        Self { properties: self.properties | properties, ..self }
    }

    pub(super) const fn signed(self) -> Self {
        Self { access: Some(Access { is_signed: true, ..self.access.unwrap() }), ..self }
    }

    /// A load into one half of a register keeps the other.
    pub(super) const fn half(self, half: Half) -> Self {
        let access = Access { half: Some(half), ..self.access.unwrap() };
        let keeps_some = matches!(access.kind, MemoryKind::Load);
        Self { access: Some(access), ..self }.with(if keeps_some { property::READS_RESULT } else { 0 })
    }

    pub(super) const fn pair(self, stride: u8) -> Self {
        Self { access: Some(Access { pair_stride: Some(stride), ..self.access.unwrap() }), ..self }
    }

    pub fn has(&self, property: u32) -> bool {
        self.properties & property != 0
    }

    pub fn kind(&self) -> Option<MemoryKind> {
        self.access.map(|access| access.kind)
    }

    pub fn is_atomic(&self) -> bool {
        matches!(self.kind(), Some(MemoryKind::Atomic(_))) || self.has(property::IS_IRREGULAR_ATOMIC)
    }

    pub fn pair_stride(&self) -> Option<u8> {
        self.access?.pair_stride
    }
}
