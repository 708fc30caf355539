//! What the parts of a clone share while it is written. Each of the other files adds the methods for its part.

use consan_isa::Reg;

use super::assembler::{Assembler, Label};
use crate::Options;
use crate::flow::Program;
use crate::plan::{Recording, Registers, ScalarRegisters, VectorRegisters};

pub struct Emitter<'p> {
    pub asm: Assembler,
    pub program: &'p Program<'p>,
    pub recording: &'p Recording,
    /// By run.
    pub room_checks: &'p [bool],
    pub registers: &'p Registers,
    pub options: &'p Options,
    /// Those of the probe that is being written.
    pub s: ScalarRegisters,
    pub v: VectorRegisters,
    /// How far the next record lies beyond the cursor. Only a block's last probe has to move that.
    pub lag: u32,
    /// The VGPR in whose lanes an earlier probe of the block has left the present EXEC.
    pub header_with_exec: Option<Reg>,
    pub blocks: Vec<Label>,
    /// A second copy of the program, with no probes, if workgroups that are not selected cannot run the original.
    pub plain_blocks: Option<Vec<Label>>,
    /// Whether that copy is being written.
    pub is_plain: bool,
    /// A routine for each choice of registers.
    pub refills: Vec<(ScalarRegisters, VectorRegisters, Label)>,
    pub unreachable: Label,
}
