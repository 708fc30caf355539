//! Lays out the clone: the entry, the program's blocks with their probes, and the routine that changes chunks.

mod assembler;
mod borrow;
mod chunk;
mod emitter;
mod entry;
mod hazards;
mod islands;
mod record;

use consan_isa::{Class, Descriptor, Flow, Op, Operand, Reg};

use crate::flow::{self, BlockId, Edge, Exit, Node, NodeId, Program, Targets, scalar_bits};
use crate::plan::{Placement, Probe, Recording, Registers, Tickets};
use crate::{Obstacle, Options, Origin};
use assembler::{Assembler, Label, constant};
use borrow::ProbePoint;
use emitter::Emitter;
use islands::Code;

const TRAP_ABORT: i32 = 2;

pub fn emit(
    program: &Program,
    recording: &Recording,
    registers: &Registers,
    options: &Options,
) -> Result<(Descriptor, Code), Obstacle> {
    let writes_exec = |node: &Node| node.inst.class().is_vector_alu() && node.writes.has_scalar(Reg::EXEC);
    let mut asm = Assembler::new(&program.descriptor, &registers.scalar, program.nodes.iter().any(writes_exec));
    let mut emitter = Emitter {
        program,
        recording,
        options,
        s: registers.scalar,
        v: registers.vector,
        sgpr_limit: registers.descriptor.sgpr_limit(),
        live: flow::live_scalars(program),
        room_checks: recording.room_checks(program),
        has_matrix_instructions: program.nodes.iter().any(|node| node.inst.class() == Class::Matrix),
        blocks: program.blocks.iter().map(|_| asm.new_label()).collect(),
        plain_blocks: registers.scalar.workgroup_y.map(|_| program.blocks.iter().map(|_| asm.new_label()).collect()),
        is_plain: false,
        refill: asm.new_label(),
        unreachable: asm.new_label(),
        asm,
    };
    let descriptor = emitter.entry(registers.descriptor);
    let mut probes = recording.probes.as_slice();
    for block in 0..program.blocks.len() {
        let own;
        (own, probes) = probes.split_at(probes.partition_point(|probe| probe.block == block));
        emitter.block(block, own)?;
    }
    emitter.refill_routine();
    if let Some(labels) = emitter.plain_blocks.take() {
        (emitter.blocks, emitter.is_plain) = (labels, true);
        (0..program.blocks.len()).try_for_each(|block| emitter.block(block, &[]))?;
    }
    emitter.unreachable_trap();
    Ok((descriptor, emitter.asm.finish()?))
}

impl Emitter<'_> {
    fn label(&self, edge: Edge) -> Label {
        edge.map_or(self.unreachable, |block| self.blocks[block])
    }

    fn point_before(&self, id: NodeId) -> ProbePoint {
        let address = self.program.nodes[id].address;
        ProbePoint { address, live: self.live[id], has_vector_mode: self.recording.pending[id].has_vector_mode() }
    }

    /// After an instruction that falls through. The next one may be missing, or reached in other ways too.
    fn point_after(&self, id: NodeId) -> ProbePoint {
        let node = &self.program.nodes[id];
        let live = self.live.get(id + 1).copied().unwrap_or(0);
        ProbePoint {
            address: node.address,
            live,
            has_vector_mode: self.recording.pending[id].after(node).has_vector_mode(),
        }
    }

    fn block(&mut self, id: BlockId, probes: &[Probe]) -> Result<(), Obstacle> {
        let block = &self.program.blocks[id];
        let mut probes = probes.iter().peekable();
        self.asm.bind(self.blocks[id]);
        for node in block.nodes.clone() {
            let mut unfinished = None;
            while let Some(probe) = probes.next_if(|probe| probe.placement == Placement::Before(node)) {
                self.probe(probe, self.point_before(node))?;
                unfinished = (probe.tickets == Tickets::Around).then_some(probe);
            }
            if node != block.last() || matches!(block.exit, Exit::Next(_)) {
                self.ordinary(&self.program.nodes[node]);
            }
            if let Some(probe) = unfinished {
                self.finish_probe(probe, self.point_after(node))?;
            }
        }
        if let Some(probe) = probes.next_if(|probe| probe.placement == Placement::AtEnd) {
            self.probe(probe, self.point_after(block.last()))?;
        }
        self.exit(id, probes.next())
    }

    fn ordinary(&mut self, node: &Node) {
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
            }
            _ if let Some(y) = self.s.workgroup_y.filter(|_| node.reads.has_scalar(Reg::WORKGROUP_Y_AND_Z)) => {
                self.asm.copy_renamed(node, Reg::WORKGROUP_Y_AND_Z, y);
            }
            _ => self.asm.copy(node),
        }
    }

    fn exit(&mut self, id: BlockId, on_escape: Option<&Probe>) -> Result<(), Obstacle> {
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
                self.exit_probe(self.point_before(block.last()))?;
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
    fn lookup(&mut self, id: NodeId, targets: &[BlockId], on_escape: Option<&Probe>) -> Result<(), Obstacle> {
        let node = &self.program.nodes[id];
        let unsupported = |what| Obstacle::Unsupported { address: node.address, what };
        let (Flow::IndirectCall { target: Operand::Reg(pointer), .. }
        | Flow::IndirectJump { target: Operand::Reg(pointer) }) = node.flow
        else {
            return Err(unsupported("a jump to a constant address"));
        };
        if self.live[id] & scalar_bits(Reg::SCC) != 0 {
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
            self.probe(probe, self.point_before(id))?;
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
