//! One encoding of an operation.

use super::shape::Shape;
use super::shapes::SHAPES;
use crate::{Format, Op};

pub(crate) struct Row {
    pub op: Op,
    pub format: Format,
    pub opcode: u16,
    /// Two bits for each instruction set: whether it has this row in wave32, and in wave64.
    pub(super) variants: u16,
    shape: u16,
    /// Empty if it is the operation's own name.
    spelling: &'static str,
}

pub(super) const fn row(op: Op, format: Format, opcode: u16, variants: u16, shape: u16, spelling: &'static str) -> Row {
    Row { op, format, opcode, variants, shape, spelling }
}

impl Row {
    pub fn shape(&self) -> &'static Shape {
        &SHAPES[usize::from(self.shape)]
    }

    pub fn mnemonic(&self) -> &'static str {
        if self.spelling.is_empty() { self.op.name() } else { self.spelling }
    }
}
