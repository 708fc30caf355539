//! What decides how bytes decode. Only this crate may ask: all others go by a target's [`Facts`](crate::Facts).

/// Processors with one instruction set have the same opcodes, with the same operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InstructionSet {
    Cdna2,
    Cdna3,
    Cdna4,
    Rdna3,
    /// RDNA 3 with scalar floating point.
    Rdna3_5,
    Rdna4,
}

/// Instruction sets of one generation share their formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Generation {
    Cdna,
    Rdna3,
    Rdna4,
}

impl InstructionSet {
    pub const COUNT: usize = Self::Rdna4 as usize + 1;

    pub fn generation(self) -> Generation {
        match self {
            Self::Cdna2 | Self::Cdna3 | Self::Cdna4 => Generation::Cdna,
            Self::Rdna3 | Self::Rdna3_5 => Generation::Rdna3,
            Self::Rdna4 => Generation::Rdna4,
        }
    }
}
