//! What can go wrong.

use crate::{Op, Target};

/// Why some bytes are not an instruction that this crate knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the code ends in the middle of an instruction")]
    Truncated,
    #[error("unknown {target} instruction {word:#010x}")]
    Unknown { target: Target, word: u32 },
    /// An image, export or interpolation instruction, of `size` bytes.
    #[error("{name} is a graphics instruction, which is not supported")]
    Graphics { name: &'static str, size: u8 },
}

/// Why an instruction has no encoding.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    #[error("{target} has no {op:?}")]
    NoSuchOp { target: Target, op: Op },
    #[error("{target} cannot encode {op:?} with {what}")]
    DoesNotFit { target: Target, op: Op, what: String },
}

/// A kernel descriptor's field is out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the kernel descriptor's {field} cannot be {value}")]
pub struct DescriptorError {
    pub field: &'static str,
    pub value: u32,
}
