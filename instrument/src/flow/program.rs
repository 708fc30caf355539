//! A kernel's instructions and blocks, with those of its callees.

use std::ops::Range;

use consan_isa::{Address, Descriptor, Flow, Inst, Memory, Op, Reg, SgprInput};
use smallvec::SmallVec;

use super::reg_set::RegSet;

/// An index into [`Program::blocks`].
pub type BlockId = usize;
/// An index into [`Program::nodes`].
pub type NodeId = usize;
/// `None` leads off the end of a function, which is how compilers write code that is never reached.
pub type Edge = Option<BlockId>;

pub struct Program<'a> {
    pub descriptor: Descriptor,
    /// In address order, as are the blocks.
    pub nodes: Vec<Node<'a>>,
    pub blocks: Vec<Block>,
    pub entry: BlockId,
}

pub struct Node<'a> {
    pub address: u64,
    pub inst: Inst,
    pub bytes: &'a [u8],
    pub flow: Flow,
    pub memory: Option<Memory>,
    pub reads: RegSet,
    pub writes: RegSet,
}

pub struct Block {
    pub nodes: Range<NodeId>,
    pub exit: Exit,
}

/// How a block ends. Only with [`Exit::Next`] is its last instruction an ordinary one.
pub enum Exit {
    Next(Edge),
    Jump(Targets),
    Branch { taken: Edge, next: Edge },
    Call { callees: Targets, next: Edge },
    Return,
    End,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Targets {
    Known(Edge),
    /// The clone compares the address with each of these, and may find none.
    Guessed(Vec<BlockId>),
}

impl Targets {
    pub fn blocks(&self) -> &[BlockId] {
        match self {
            Self::Known(edge) => edge.as_slice(),
            Self::Guessed(blocks) => blocks,
        }
    }
}

impl Node<'_> {
    pub fn end(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }

    pub fn is_barrier(&self) -> bool {
        matches!(self.flow, Flow::Barrier | Flow::BarrierSignal { .. } | Flow::BarrierWait { .. })
            || self.inst.op == Op::DsGwsBarrier
    }
}

impl Block {
    pub fn last(&self) -> NodeId {
        self.nodes.end - 1
    }

    /// Within its function: a call leads to what follows it.
    pub fn successors(&self) -> SmallVec<[BlockId; 2]> {
        match &self.exit {
            Exit::Next(next) | Exit::Call { next, .. } => next.iter().copied().collect(),
            Exit::Jump(targets) => targets.blocks().into(),
            Exit::Branch { taken, next } => taken.iter().chain(next).copied().collect(),
            Exit::Return | Exit::End => SmallVec::new(),
        }
    }

    pub fn callees(&self) -> &[BlockId] {
        if let Exit::Call { callees, .. } = &self.exit { callees.blocks() } else { &[] }
    }

    /// Whether it may go to code that is not in the program.
    pub fn may_escape(&self) -> bool {
        matches!(self.exit, Exit::Jump(Targets::Guessed(_)) | Exit::Call { callees: Targets::Guessed(_), .. })
    }
}

impl<'a> Program<'a> {
    pub fn nodes_of(&self, block: BlockId) -> &[Node<'a>] {
        &self.nodes[self.blocks[block].nodes.clone()]
    }

    pub fn address_of(&self, block: BlockId) -> u64 {
        self.nodes[self.blocks[block].nodes.start].address
    }

    /// The kernel's entry and each callee's, perhaps repeated.
    pub fn function_entries(&self) -> impl Iterator<Item = BlockId> {
        std::iter::once(self.entry).chain(self.blocks.iter().flat_map(Block::callees).copied())
    }

    /// The blocks that can be reached from this entry, without those of its callees.
    pub fn blocks_of_function(&self, entry: BlockId) -> Vec<BlockId> {
        let (mut blocks, mut seen) = (vec![entry], rustc_hash::FxHashSet::from_iter([entry]));
        let mut next = 0;
        while let Some(&block) = blocks.get(next) {
            blocks.extend(self.blocks[block].successors().into_iter().filter(|&block| seen.insert(block)));
            next += 1;
        }
        blocks
    }

    /// The blocks that a return may lead to.
    pub fn return_sites(&self) -> impl Iterator<Item = BlockId> {
        self.blocks.iter().filter_map(|block| if let Exit::Call { next, .. } = block.exit { next } else { None })
    }

    /// Tells which accesses are certainly to private memory.
    pub fn private_accesses(&self) -> impl Fn(&Memory) -> bool + use<> {
        // Without architected scratch, the prologue adds the wave's offset to a resource that stays reserved.
        let wave_offset = self.descriptor.sgpr_layout().get(SgprInput::ScratchWaveOffset);
        let scratch_resource = wave_offset.and_then(|offset| {
            let sums = self.nodes_of(self.entry).iter().filter(|node| node.inst.op == Op::SAddU32);
            sums.filter(|node| node.reads.overlaps(&RegSet::of_scalar(offset)))
                .filter_map(|node| node.inst.results().first()?.reg())
                .find(|sum| !sum.overlaps(Reg::FLAT_SCRATCH) && sum.index % 4 == 0)
        });
        move |memory| match memory.address {
            Address::Scratch { .. } => true,
            Address::Buffer { resource, .. } => Some(resource.word(0)) == scratch_resource,
            _ => false,
        }
    }
}
