//! Collects instructions and labels. The first encoding error is kept for [`Assembler::finish`].

use consan_isa::{AluWait, Cache, Counter, Descriptor, EncodeError, Inst, Op, Operand, Reg, Target, Wait, WaveSize};

use super::hazards::{Hazards, Padding};
use super::islands::{self, Branch, Code};
use crate::flow::Node;
use crate::plan::{Registers, Workspace};
use crate::{Obstacle, Origin};

/// The most wait states that one `s_nop` gives on every target.
const LONGEST_NOP: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(usize);

pub fn constant(bits: u32) -> Operand {
    Operand::constant(bits)
}

pub struct Assembler {
    pub target: Target,
    pub wave_size: WaveSize,
    /// What the next instructions are marked with.
    pub origin: Origin,
    code: Vec<u8>,
    origins: Vec<(u32, Origin)>,
    labels: Vec<u32>,
    branches: Vec<(u32, Label)>,
    hazards: Hazards,
    error: Option<EncodeError>,
}

impl Assembler {
    pub fn new(descriptor: &Descriptor, registers: &Registers, has_vector_exec_writes: bool) -> Self {
        Self {
            target: descriptor.target,
            wave_size: descriptor.wave_size,
            origin: Origin::Entry,
            code: Vec::new(),
            origins: Vec::new(),
            labels: Vec::new(),
            branches: Vec::new(),
            hazards: Hazards::new(descriptor, registers, has_vector_exec_writes),
            error: None,
        }
    }

    pub fn new_label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    /// For a place that the program may jump to.
    pub fn bind(&mut self, label: Label) {
        self.bind_in_probe(label);
        self.hazards.forget_program();
    }

    pub fn bind_in_probe(&mut self, label: Label) {
        self.labels[label.0] = self.code.len() as u32;
        self.hazards.forget_probe();
    }

    pub fn copy(&mut self, node: &Node) {
        self.origins.push((self.code.len() as u32, Origin::Copy(node.address)));
        self.code.extend_from_slice(node.bytes);
        self.pad_after(node);
    }

    pub fn copy_renamed(&mut self, node: &Node, old: Reg, new: Reg) {
        let mut inst = node.inst;
        inst.operands_mut().iter_mut().filter(|operand| **operand == old.into()).for_each(|own| *own = new.into());
        self.origins.push((self.code.len() as u32, Origin::Renamed(node.address)));
        if let Err(error) = consan_isa::encode(&inst, &mut self.code) {
            self.error.get_or_insert(error);
        }
        self.pad_after(node);
    }

    /// Follows each of the program's instructions, or what stands for it.
    pub fn pad_after(&mut self, node: &Node) {
        let padding = self.hazards.after_program(node);
        self.origin = Origin::Probe;
        self.pad(padding);
    }

    pub fn op<const N: usize>(&mut self, op: Op, operands: [Operand; N]) {
        self.push(Inst::new(self.target, self.wave_size, op, &operands));
    }

    pub fn memory<const N: usize>(&mut self, op: Op, operands: [Operand; N], offset: u32, cache: Cache) {
        let inst = Inst::new(self.target, self.wave_size, op, &operands);
        self.push(inst.map(|inst| inst.with_offset(offset as i32).with_cache(cache)));
    }

    pub fn branch(&mut self, op: Op, to: Label) {
        self.op(op, [Operand::Imm(0)]);
        self.aim_last_instruction(to);
    }

    pub fn call(&mut self, link: Operand, to: Label) {
        self.op(Op::SCallB64, [link, Operand::Imm(0)]);
        self.aim_last_instruction(to);
    }

    /// One or two words.
    pub fn move_scalar(&mut self, to: Reg, from: impl Into<Operand>) {
        self.op(if to.count == 2 { Op::SMovB64 } else { Op::SMovB32 }, [to.into(), from.into()]);
    }

    pub fn move_address(&mut self, pair: Reg, address: u64) {
        self.move_scalar(pair.word(0), constant(address as u32));
        self.move_scalar(pair.word(1), constant((address >> 32) as u32));
    }

    pub fn move_vector(&mut self, to: Reg, from: impl Into<Operand>) {
        self.op(Op::VMovB32, [to.into(), from.into()]);
    }

    pub fn write_lane(&mut self, to: Reg, lane: u32, from: impl Into<Operand>) {
        self.op(Op::VWritelaneB32, [to.into(), from.into(), constant(lane)]);
    }

    pub fn read_lane(&mut self, to: Reg, from: Reg, lane: u32) {
        self.op(Op::VReadlaneB32, [to.into(), from.into(), constant(lane)]);
    }

    pub fn exec(&self) -> Reg {
        Reg::exec(self.wave_size)
    }

    /// Enables some of the first 31 lanes.
    pub fn enable_lanes(&mut self, mask: u32) {
        self.move_scalar(
            self.exec(),
            i8::try_from(mask).ok().filter(|mask| *mask <= 64).map_or(Operand::Literal(mask), Operand::Int),
        );
    }

    pub fn enable_all_lanes(&mut self) {
        self.move_scalar(self.exec(), Operand::Int(-1));
    }

    /// Changes SCC.
    pub fn save_and_enable_all_lanes(&mut self, saved: Reg) {
        self.op(
            if saved.count == 2 { Op::SOrSaveexecB64 } else { Op::SOrSaveexecB32 },
            [saved.into(), Operand::Int(-1)],
        );
    }

    pub fn wait_for(&mut self, counters: &[Counter]) {
        match Wait::zero(counters).instructions(self.target, self.wave_size) {
            Ok(waits) => waits.into_iter().for_each(|wait| self.push(Ok(wait))),
            Err(error) => self.push(Err(error)),
        }
    }

    pub fn wait_for_loads(&mut self) {
        self.wait_for(&[Counter::VectorMemory]);
    }

    pub fn wait_for_everything(&mut self) {
        self.wait_for(&[Counter::VectorMemory, Counter::VectorStore, Counter::Lds, Counter::Scalar]);
    }

    pub fn idle(&mut self, mut wait_states: u8) {
        while wait_states > 0 {
            let now = wait_states.min(LONGEST_NOP);
            self.op(Op::SNop, [Operand::Imm(i32::from(now) - 1)]);
            wait_states -= now;
        }
    }

    fn wait_for_alu(&mut self, wait: AluWait) {
        self.push(wait.instruction(self.target, self.wave_size));
    }

    /// Lets the program's earlier scalar results be read, though it may not have waited for them itself.
    pub fn settle_program_scalars(&mut self) {
        self.pad(self.hazards.before_reading_program());
    }

    /// Lets the program's instructions finish with the registers that a probe takes from it.
    pub fn settle_before_taking(&mut self, workspace: &Workspace) {
        let padding = self.hazards.before_taking(workspace);
        self.pad(padding);
    }

    /// Leaves no hazard for the program's next instruction.
    pub fn settle(&mut self) {
        self.pad(self.hazards.before_program());
    }

    pub fn finish(self) -> Result<Code, Obstacle> {
        if let Some(error) = self.error {
            return Err(error.into());
        }
        let mut hop = Vec::new();
        consan_isa::encode(&Inst::new(self.target, self.wave_size, Op::SBranch, &[Operand::Imm(0)])?, &mut hop)?;
        let branches: Vec<_> = self.branches.iter().map(|&(from, to)| Branch { from, to: self.labels[to.0] }).collect();
        islands::link(&self.code, &self.origins, &branches, &hop)
    }

    fn aim_last_instruction(&mut self, to: Label) {
        self.branches.extend(self.origins.last().map(|&(offset, _)| (offset, to)));
    }

    fn pad(&mut self, padding: Padding) {
        let origin = self.origin;
        if matches!(origin, Origin::Address(_) | Origin::Redirected(_) | Origin::Lookup(_)) {
            self.origin = Origin::Probe;
        }
        match padding {
            Padding::None => {}
            Padding::WaitStates(count) => self.idle(count),
            Padding::Alu(wait) => self.wait_for_alu(wait),
        }
        self.origin = origin;
    }

    fn push(&mut self, inst: Result<Inst, EncodeError>) {
        let encoded = inst.and_then(|inst| {
            self.pad(self.hazards.before_probe(&inst));
            self.origins.push((self.code.len() as u32, self.origin));
            self.hazards.after_probe(&inst);
            consan_isa::encode(&inst, &mut self.code)
        });
        if let Err(error) = encoded {
            self.error.get_or_insert(error);
        }
    }
}
