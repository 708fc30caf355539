//! A 32-bit value, and how it is computed.

use smallvec::SmallVec;

use super::expansion::BlockId;
use crate::flow::NodeId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub(super) u32);

impl ValueId {
    /// What a register or a stack slot holds before it is first written.
    pub const UNDEFINED: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An index into [`Graph::scopes`](super::Graph::scopes).
pub type ScopeId = u32;

/// An instruction in one copy of its function, and the lanes that run it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct At {
    pub block: BlockId,
    pub node: NodeId,
    pub scope: ScopeId,
}

#[derive(Clone, Debug)]
pub struct Value {
    pub kind: Kind,
    pub inputs: SmallVec<[ValueId; 4]>,
    pub at: At,
    /// Equal for values that are computed alike from equal things, if memory has not changed between them.
    pub fingerprint: u64,
    /// It has a bit for each lane, of which a lane sees only its own: all ones or zero. SCC counts as one too.
    pub is_mask: bool,
    /// It may be part of a pointer to private memory.
    pub(super) may_be_private: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Constant(u32),
    Input(Input),
    /// A word of the result of the access with this index.
    Loaded {
        access: u32,
        word: u8,
    },
    Operation(Operator),
    /// Byte `i` is this byte of input `i`.
    Bytes([u8; 4]),
    /// By the first input, a mask: the second where it is set, and else the third. Writes under EXEC give these too.
    Select,
    /// An input for each edge that leads forwards to its block.
    Join,
    /// In a loop's header: the value on entry, and then one for each latch.
    Carried,
    /// It comes from other lanes. The first input is what is sent.
    Crossed(Crossing),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Undefined,
    Unknown,
    /// The three thread indices, in ten bits each.
    Threads,
    /// The low word of the address of the kernel's arguments.
    Arguments,
    /// The high words of flat pointers.
    PrivateAperture,
    LdsAperture,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Crossing {
    /// Every lane gets the same.
    Broadcast,
    /// Lanes trade places, as in a stage of a butterfly.
    Exchange,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    Compare {
        relation: Relation,
        is_negated: bool,
    },
    /// Any other sum, difference or product: of floats of this many bytes, or of wide or packed integers.
    Arithmetic {
        float_bytes: Option<u8>,
    },
    /// The number of the lane, or of the lanes below it in a mask.
    LaneCount,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    Equal,
    Less,
    LessSigned,
    /// Their sum has a carry.
    Overflows,
    Other,
}

impl Operator {
    pub fn fold(self, a: u32, b: u32) -> Option<u32> {
        Some(match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a.wrapping_shl(b),
            Self::ShiftRight => a.wrapping_shr(b),
            Self::ShiftRightSigned => (a as i32).wrapping_shr(b) as u32,
            Self::Compare { relation, is_negated } => {
                let holds = match relation {
                    Relation::Equal => a == b,
                    Relation::Less => a < b,
                    Relation::LessSigned => (a as i32) < b as i32,
                    Relation::Overflows => a.checked_add(b).is_none(),
                    Relation::Other => return None,
                };
                u32::from(holds != is_negated).wrapping_neg()
            }
            Self::Arithmetic { .. } | Self::LaneCount | Self::Other => return None,
        })
    }

    /// Whether it keeps apart the values of one input, as the terms of an address do.
    pub fn is_affine(self) -> bool {
        matches!(self, Self::Add | Self::Sub | Self::Mul | Self::ShiftLeft | Self::Or | Self::Xor)
    }

    pub fn is_bitwise(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Xor)
    }
}

impl Value {
    pub fn constant(&self) -> Option<u32> {
        if let Kind::Constant(bits) = self.kind { Some(bits) } else { None }
    }

    /// The inputs of which it is a copy, whole or in part, if it is nothing more.
    pub fn copied_inputs(&self) -> Option<&[ValueId]> {
        match self.kind {
            Kind::Bytes(_) | Kind::Join | Kind::Carried => Some(&self.inputs),
            Kind::Select => Some(&self.inputs[1..]),
            _ => None,
        }
    }
}
