//! Which instructions are recorded, and how much of the ordering machinery a kernel needs.

use consan_isa::{Address, Cache, Flow, Memory, MemoryKind, Op, Space};
use consan_trace::table::{Completion, Counter, Operation, SiteKind};

use crate::flow::{Node, NodeId, Pending, Polls, Program};

const WORKGROUP_BARRIER: i32 = -1;

/// What an instruction is to the race checker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Access(Memory),
    Barrier,
    BarrierSignal,
    BarrierWait,
    GridBarrier,
    /// It touches or orders the checked memory in a way that a record cannot describe.
    Opaque,
}

impl Role {
    pub fn site_kind(self) -> SiteKind {
        match self {
            Self::Access(_) => SiteKind::Access,
            Self::Barrier | Self::BarrierSignal => SiteKind::Barrier,
            Self::BarrierWait => SiteKind::BarrierWait,
            Self::GridBarrier => SiteKind::GridBarrier,
            Self::Opaque => SiteKind::Opaque,
        }
    }
}

pub struct Policy<'p> {
    program: &'p Program<'p>,
    /// For each node, its access, unless that is certainly private or reads the kernel's arguments.
    shared: Vec<Option<Memory>>,
    pub polls: Polls,
    pub pending: Vec<Pending>,
    pub checks_global: bool,
    pub has_tickets: bool,
    polls_lds: bool,
    pub polls_global: bool,
    /// Some LDS access may be in flight at a barrier, so replay has to count them.
    pub counts_lds: bool,
}

impl<'p> Policy<'p> {
    pub fn new(program: &'p Program<'p>, checks_global: bool) -> Self {
        let is_private = program.private_accesses();
        let mut shared: Vec<_> = program.nodes.iter().map(|node| node.memory.filter(|m| !is_private(m))).collect();
        argument_loads(program).for_each(|id| shared[id] = None);
        let pending = Pending::analyse(program);
        let arrives = |node: &Node| matches!(node.flow, Flow::Barrier | Flow::BarrierSignal { .. });
        let counts_lds = program.nodes.iter().zip(&pending).any(|(node, before)| arrives(node) && before.lds_access);
        let mut policy = Self {
            program,
            shared,
            polls: Polls::find(program),
            pending,
            checks_global,
            has_tickets: false,
            polls_lds: false,
            polls_global: false,
            counts_lds,
        };
        for id in 0..program.nodes.len() {
            let Some(memory) = policy.shared[id] else { continue };
            let spins = policy.polls.kinds.contains_key(&id);
            let is_coherent_load = memory.kind == MemoryKind::Load && policy.is_coherent(&memory);
            policy.has_tickets |= policy.acquires(id, &memory);
            policy.polls_lds |= spins && may_be_lds(&memory);
            policy.polls_global |= (spins || is_coherent_load) && may_be_global(&memory);
        }
        policy
    }

    /// Whether any instruction can touch the checked memory.
    pub fn has_work(&self) -> bool {
        let is_checked = |memory: &Memory| self.checks_global || touches_lds(memory);
        self.shared.iter().flatten().any(is_checked) || self.program.blocks.iter().any(|block| block.may_escape())
    }

    pub fn role(&self, id: NodeId) -> Option<Role> {
        let node = &self.program.nodes[id];
        match node.flow {
            Flow::Barrier => return Some(Role::Barrier),
            Flow::BarrierSignal { id } if id.bits32() == Some(WORKGROUP_BARRIER as u32) => {
                return Some(Role::BarrierSignal);
            }
            Flow::BarrierWait { id } if i32::from(id as i16) == WORKGROUP_BARRIER => return Some(Role::BarrierWait),
            Flow::BarrierSignal { .. } | Flow::BarrierWait { .. } => return Some(Role::Opaque),
            _ if node.inst.op == Op::DsGwsBarrier => return Some(Role::GridBarrier),
            _ => {}
        }
        let memory = self.shared[id]?;
        if !(self.checks_global || touches_lds(&memory) || node.inst.modifiers.lds || self.takes_tickets(id, &memory)) {
            return None;
        }
        let is_irregular = matches!(memory.kind, MemoryKind::Irregular { .. }) && !is_lds_counter(node);
        let has_rare_address = matches!(memory.address, Address::GlobalByLane { .. } | Address::ScalarBuffer { .. });
        Some(if is_irregular || has_rare_address || node.inst.modifiers.gds {
            Role::Opaque
        } else {
            Role::Access(memory)
        })
    }

    /// Whether its cache bits are those of an atomic or volatile load or store.
    pub fn is_coherent(&self, memory: &Memory) -> bool {
        let facts = self.program.descriptor.target.facts();
        // Where `glc` is the only such bit, `glc slc` is a streaming hint.
        let is_streaming = facts.coherence_bits == Cache::GLC && memory.cache.contains(Cache::SLC);
        matches!(memory.kind, MemoryKind::Load | MemoryKind::Store)
            && may_be_global(memory)
            && memory.cache.intersects(facts.coherence_bits)
            && !is_streaming
    }

    pub fn acquires(&self, id: NodeId, memory: &Memory) -> bool {
        match operation(&self.program.nodes[id], memory) {
            Operation::Atomic { returns, .. } => returns,
            Operation::Read => self.is_coherent(memory) || self.polls.kinds.contains_key(&id),
            Operation::Write => false,
        }
    }

    pub fn takes_tickets(&self, id: NodeId, memory: &Memory) -> bool {
        let may_be_polled = self.polls_lds && may_be_lds(memory) || self.polls_global && may_be_global(memory);
        let releases = match memory.kind {
            MemoryKind::Atomic(_) => true,
            MemoryKind::Store => may_be_polled || self.is_coherent(memory),
            _ => false,
        };
        self.has_tickets && (releases || self.acquires(id, memory))
    }

    pub fn completion(&self, memory: &Memory) -> Completion {
        match memory.address.space() {
            Space::Lds if self.counts_lds => Completion::With(Counter::Lds),
            Space::Flat if self.counts_lds => Completion::AtLdsZero,
            _ => Completion::BeforeBarrier,
        }
    }
}

/// For a direct-to-LDS load, this is what it does to global memory.
pub fn operation(node: &Node, memory: &Memory) -> Operation {
    match memory.kind {
        MemoryKind::Atomic(atomic) => Operation::Atomic {
            returns: atomic.returns,
            is_compare_swap: atomic.op == consan_isa::AtomicOp::CompareSwap,
        },
        _ if is_lds_counter(node) => Operation::Atomic { returns: true, is_compare_swap: false },
        MemoryKind::Store | MemoryKind::Irregular { writes: true } => Operation::Write,
        _ => Operation::Read,
    }
}

/// These add to or subtract from one word of LDS for the whole wave.
pub fn is_lds_counter(node: &Node) -> bool {
    matches!(node.inst.op, Op::DsAppend | Op::DsConsume)
}

pub fn may_be_lds(memory: &Memory) -> bool {
    matches!(memory.address.space(), Space::Lds | Space::Flat)
}

fn may_be_global(memory: &Memory) -> bool {
    memory.address.space() != Space::Lds
}

pub fn touches_lds(memory: &Memory) -> bool {
    may_be_lds(memory) || matches!(memory.kind, MemoryKind::LoadToLds { .. })
}

/// The scalar loads at the kernel's start that use the argument pointer as it arrived.
fn argument_loads<'p>(program: &'p Program) -> impl Iterator<Item = NodeId> + 'p {
    let pointer = program.descriptor.sgpr_layout().get(consan_isa::SgprInput::KernargPointer);
    let is_reentered = program.blocks.iter().any(|block| block.successors().contains(&program.entry));
    let mut intact = pointer.filter(|_| !is_reentered);
    program.blocks[program.entry].nodes.clone().filter(move |&id| {
        let node = &program.nodes[id];
        let reads_arguments = node.memory.is_some_and(|memory| {
            memory.kind == MemoryKind::Load
                && matches!(memory.address, Address::Scalar { base, .. } if Some(base) == intact)
        });
        intact = intact.filter(|&pointer| !node.writes.has_scalar(pointer));
        reads_arguments
    })
}
