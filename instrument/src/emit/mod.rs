//! Lays out the clone: the entry, the program's blocks with their probes, and the routines that change chunks.

mod assembler;
mod borrow;
mod chunk;
mod emitter;
mod entry;
mod hazards;
mod islands;
mod record;

use std::ops::Range;

use consan_isa::{Descriptor, Flow, Op, Operand, Reg};

use crate::flow::{BlockId, Edge, Exit, Node, NodeId, Program, Targets, scalar_bits};
use crate::plan::{Placement, Recording, Registers};
use crate::{Obstacle, Options, Origin};
use assembler::{Assembler, Label, constant};
use emitter::Emitter;
use islands::Code;

const TRAP_ABORT: i32 = 2;

pub fn emit(
    program: &Program,
    recording: &Recording,
    room_checks: &[bool],
    registers: &Registers,
    options: &Options,
) -> Result<(Descriptor, Code), Obstacle> {
    let writes_exec = |node: &Node| node.inst.class().is_vector_alu() && node.writes.has_scalar(Reg::EXEC);
    let mut asm = Assembler::new(&program.descriptor, registers, program.nodes.iter().any(writes_exec));
    let mut emitter = Emitter {
        program,
        recording,
        room_checks,
        registers,
        options,
        s: registers.entry.s,
        v: registers.entry.v,
        lag: 0,
        header_with_exec: None,
        blocks: program.blocks.iter().map(|_| asm.new_label()).collect(),
        plain_blocks: registers.workgroup_y.map(|_| program.blocks.iter().map(|_| asm.new_label()).collect()),
        is_plain: false,
        refills: Vec::new(),
        unreachable: asm.new_label(),
        asm,
    };
    let descriptor = emitter.entry();
    let first_probe = |block: BlockId| recording.probes.partition_point(|probe| probe.block < block);
    (0..program.blocks.len()).try_for_each(|block| emitter.block(block, first_probe(block)..first_probe(block + 1)))?;
    emitter.refill_routines();
    if let Some(labels) = emitter.plain_blocks.take() {
        (emitter.blocks, emitter.is_plain) = (labels, true);
        (0..program.blocks.len()).try_for_each(|block| emitter.block(block, 0..0))?;
    }
    emitter.unreachable_trap();
    Ok((descriptor, emitter.asm.finish()?))
}

impl Emitter<'_> {
    fn label(&self, edge: Edge) -> Label {
        edge.map_or(self.unreachable, |block| self.blocks[block])
    }

    fn block(&mut self, id: BlockId, probes: Range<usize>) -> Result<(), Obstacle> {
        let block = &self.program.blocks[id];
        let placement = |index: &usize| self.recording.probes[*index].placement;
        let mut probes = probes.peekable();
        self.asm.bind(self.blocks[id]);
        (self.lag, self.header_with_exec) = (0, None);
        for node in block.nodes.clone() {
            let mut last = None;
            while let Some(probe) = probes.next_if(|probe| placement(probe) == Placement::Before(node)) {
                self.probe(probe);
                last = Some(probe);
            }
            if node != block.last() || matches!(block.exit, Exit::Next(_)) {
                self.ordinary(&self.program.nodes[node]);
            }
            if let Some(probe) = last {
                self.finish_probe(probe);
            }
        }
        if let Some(probe) = probes.next_if(|probe| placement(probe) == Placement::AtEnd) {
            self.probe(probe);
        }
        self.exit(id, probes.next())
    }

    fn ordinary(&mut self, node: &Node) {
        if node.writes.has_scalar(Reg::EXEC) {
            self.header_with_exec = None;
        }
        match node.inst.op {
            // Both describe the instructions that follow them, and probes may now come between.
            Op::SClause | Op::SDelayAlu => {}
            // Probes rely on the hardware's own waits. Those that the program has written for itself stay harmless.
            _ if node.inst.sets_scheduling_mode() => {}
            // The exit probe still needs its VGPRs.
            _ if node.inst.frees_vgprs() => {}
            Op::SGetpcB64 if let Some(pair) = node.inst.results()[0].reg() => {
                self.asm.origin = Origin::Address(node.address);
                self.asm.move_address(pair, self.options.load_base.wrapping_add(node.end()));
                self.asm.pad_after(node);
            }
            _ if let Some(y) = self.registers.workgroup_y.filter(|_| node.reads.has_scalar(Reg::WORKGROUP_Y_AND_Z)) => {
                self.asm.copy_renamed(node, Reg::WORKGROUP_Y_AND_Z, y);
            }
            _ => self.asm.copy(node),
        }
    }

    fn exit(&mut self, id: BlockId, on_escape: Option<usize>) -> Result<(), Obstacle> {
        let block = &self.program.blocks[id];
        let last = &self.program.nodes[block.last()];
        self.asm.origin = Origin::Redirected(last.address);
        match &block.exit {
            Exit::Next(_) => {}
            Exit::Branch { taken, .. } => self.asm.branch(last.inst.op, self.label(*taken)),
            Exit::Jump(Targets::Known(edge)) | Exit::Call { callees: Targets::Known(edge), .. } => {
                self.transfer(last, self.label(*edge));
            }
            Exit::Jump(Targets::Guessed(targets)) | Exit::Call { callees: Targets::Guessed(targets), .. } => {
                self.lookup(block.last(), targets, on_escape)?;
            }
            Exit::Return => self.asm.copy(last),
            Exit::End if self.is_plain => self.asm.copy(last),
            Exit::End => {
                self.exit_probe(self.recording.pending[block.last()].has_vector_mode());
                self.asm.copy(last);
            }
        }
        if let Exit::Next(None) | Exit::Branch { next: None, .. } | Exit::Call { next: None, .. } = block.exit {
            self.asm.origin = Origin::Unreachable;
            self.asm.branch(Op::SBranch, self.unreachable);
        }
        Ok(())
    }

    /// The direct form of a jump or call. Tells whether it comes back.
    fn transfer(&mut self, node: &Node, to: Label) -> bool {
        let (Flow::Call { link, .. } | Flow::IndirectCall { link, .. }) = node.flow else {
            self.asm.branch(Op::SBranch, to);
            return false;
        };
        self.asm.call(link, to);
        true
    }

    /// Function pointers keep the original's addresses, so each indirect jump looks for its target's clone.
    fn lookup(&mut self, id: NodeId, targets: &[BlockId], on_escape: Option<usize>) -> Result<(), Obstacle> {
        let node = &self.program.nodes[id];
        let unsupported = |what| Obstacle::Unsupported { address: node.address, what };
        let (Flow::IndirectCall { target: Operand::Reg(pointer), .. }
        | Flow::IndirectJump { target: Operand::Reg(pointer) }) = node.flow
        else {
            return Err(unsupported("a jump to a constant address"));
        };
        if self.registers.live_scalars[id] & scalar_bits(Reg::SCC) != 0 {
            return Err(unsupported("an indirect jump that carries a value in SCC"));
        }
        let done = self.asm.new_label();
        for &target in targets {
            let address = self.options.load_base.wrapping_add(self.program.address_of(target));
            let other = self.asm.new_label();
            self.asm.origin = Origin::Lookup(node.address);
            for (word, bits) in [address as u32, (address >> 32) as u32].into_iter().enumerate() {
                self.asm.op(Op::SCmpEqU32, [pointer.word(word as u8).into(), constant(bits)]);
                self.asm.branch(Op::SCbranchScc0, other);
            }
            self.asm.origin = Origin::Redirected(node.address);
            if self.transfer(node, self.blocks[target]) {
                self.asm.origin = Origin::Lookup(node.address);
                self.asm.branch(Op::SBranch, done);
            }
            self.asm.bind(other);
        }
        if let Some(probe) = on_escape {
            self.probe(probe);
        }
        self.asm.copy(node);
        self.asm.bind(done);
        Ok(())
    }

    fn unreachable_trap(&mut self) {
        self.asm.origin = Origin::Unreachable;
        self.asm.bind(self.unreachable);
        self.asm.op(Op::STrap, [Operand::Imm(TRAP_ABORT)]);
        self.asm.op(Op::SEndpgm, [Operand::Imm(0)]);
    }
}
