//! What the parts of a clone share while it is written. Each of the other files adds the methods for its part.

use super::assembler::{Assembler, Label};
use crate::Options;
use crate::flow::Program;
use crate::plan::{Recording, ScalarRegisters, VectorRegisters};

pub struct Emitter<'p> {
    pub asm: Assembler,
    pub program: &'p Program<'p>,
    pub recording: &'p Recording,
    pub options: &'p Options,
    pub s: ScalarRegisters,
    pub v: VectorRegisters,
    pub sgpr_limit: u16,
    /// Before each node.
    pub live: Vec<u128>,
    /// By run.
    pub room_checks: Vec<bool>,
    pub has_matrix_instructions: bool,
    pub blocks: Vec<Label>,
    /// A second copy of the program, with no probes, if workgroups that are not selected cannot run the original.
    pub plain_blocks: Option<Vec<Label>>,
    /// Whether that copy is being written.
    pub is_plain: bool,
    pub refill: Label,
    pub unreachable: Label,
}
