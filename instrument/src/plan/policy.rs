//! Which instructions are recorded, and how much of the ordering machinery a kernel needs.

use consan_isa::{Address, CacheEffect, Flow, Memory, MemoryKind, Op, Space};
use consan_trace::table::{Completion, Counter, Fence, Operation, Origin, SiteKind};
use rustc_hash::FxHashSet;

use crate::Options;
use crate::flow::{Node, NodeId, Pending, Program};
use crate::intent::{Intents, Meaning, is_coherent};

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
    shared: Vec<Option<Memory>>,
    pub intents: Intents,
    pub pending: Vec<Pending>,
    pub checks_global: bool,
    pub has_tickets: bool,
    polls_lds: bool,
    pub polls_global: bool,
    /// Some LDS access may be in flight at a barrier, so replay has to count them.
    pub counts_lds: bool,
}

/// For each node, its access, unless that is certainly private or reads the kernel's arguments.
/// `None` if no instruction can touch the checked memory, and no barrier is to be checked.
pub fn shared_accesses(program: &Program, options: &Options) -> Option<Vec<Option<Memory>>> {
    let is_private = program.private_accesses();
    let mut shared: Vec<_> = program.nodes.iter().map(|node| node.memory.filter(|m| !is_private(m))).collect();
    argument_loads(program).for_each(|id| shared[id] = None);
    let has_work = shared.iter().flatten().any(|memory| options.checks_global || touches_lds(memory))
        || options.checks_barriers && program.nodes.iter().any(Node::is_barrier);
    (has_work || program.blocks.iter().any(|block| block.may_escape())).then_some(shared)
}

impl<'p> Policy<'p> {
    pub fn new(program: &'p Program<'p>, shared: Vec<Option<Memory>>, intents: Intents, checks_global: bool) -> Self {
        let pending = Pending::analyse(program);
        let arrives = |node: &Node| matches!(node.flow, Flow::Barrier | Flow::BarrierSignal { .. });
        let counts_lds = program.nodes.iter().zip(&pending).any(|(node, before)| arrives(node) && before.lds_access);
        let mut policy = Self {
            program,
            shared,
            intents,
            pending,
            checks_global,
            has_tickets: false,
            polls_lds: false,
            polls_global: false,
            counts_lds,
        };
        let polls = |reaches: fn(&Memory) -> bool, is_global: bool| {
            policy.each_meaning().any(|(_, memory, meaning)| {
                let is_coherent_load = is_global && memory.kind == MemoryKind::Load && is_coherent(program, memory);
                reaches(memory) && (meaning.intents[0].is_poll || is_coherent_load)
            })
        };
        (policy.polls_lds, policy.polls_global) = (polls(may_be_lds, false), polls(may_be_global, true));
        policy.has_tickets = policy.synchronises_through(may_be_lds) || policy.synchronises_through(may_be_global);
        policy
    }

    /// Those of the accesses that can order anything.
    fn each_meaning(&self) -> impl Iterator<Item = (NodeId, &Memory, &Meaning)> {
        let accesses = self.shared.iter().enumerate().filter_map(|(id, memory)| Some((id, memory.as_ref()?)));
        accesses.flat_map(|(id, memory)| self.meanings(id).map(move |meaning| (id, memory, meaning)))
    }

    fn meanings(&self, id: NodeId) -> impl Iterator<Item = &Meaning> {
        let meanings = self.intents.in_contexts(id).iter().map(|(_, meaning)| meaning);
        meanings.filter(|meaning| meaning.intents[0].origin != Origin::HostCall)
    }

    /// Whether anything can be acquired through one memory. Counters that decide nothing take nothing from each other.
    fn synchronises_through(&self, reaches: fn(&Memory) -> bool) -> bool {
        let guarding: FxHashSet<_> = self
            .each_meaning()
            .flat_map(|(.., meaning)| &meaning.intents[0].guards)
            .map(|guard| guard.counter)
            .collect();
        let (mut has_acquire, mut kinds) = (false, FxHashSet::default());
        for (id, memory, meaning) in self.each_meaning().filter(|(_, memory, _)| reaches(memory)) {
            let acquires = self.acquires_as(id, memory, meaning);
            if acquires || self.always_releases(memory, meaning) {
                let idle = meaning.intents[0].counter.filter(|counter| !guarding.contains(&counter.id));
                kinds.insert(idle.map(|counter| counter.kind));
            }
            has_acquire |= acquires;
        }
        has_acquire && (kinds.len() > 1 || kinds.contains(&None))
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

    pub fn acquires(&self, id: NodeId, memory: &Memory) -> bool {
        self.meanings(id).any(|meaning| self.acquires_as(id, memory, meaning))
    }

    fn acquires_as(&self, id: NodeId, memory: &Memory, meaning: &Meaning) -> bool {
        let intent = &meaning.intents[0];
        match operation(&self.program.nodes[id], memory) {
            Operation::Atomic { returns, .. } => returns && meaning.uses_result,
            Operation::Read => intent.is_poll || intent.is_atomic || is_coherent(self.program, memory),
            Operation::Write => false,
        }
    }

    fn always_releases(&self, memory: &Memory, meaning: &Meaning) -> bool {
        match memory.kind {
            MemoryKind::Atomic(_) => true,
            MemoryKind::Store => meaning.intents[0].is_atomic || is_coherent(self.program, memory),
            _ => false,
        }
    }

    pub fn takes_tickets(&self, id: NodeId, memory: &Memory) -> bool {
        let may_be_polled = self.polls_lds && may_be_lds(memory) || self.polls_global && may_be_global(memory);
        let synchronises = |meaning: &Meaning| {
            memory.kind == MemoryKind::Store && may_be_polled
                || self.always_releases(memory, meaning)
                || self.acquires_as(id, memory, meaning)
        };
        self.has_tickets && self.meanings(id).any(synchronises)
    }

    /// What the instruction does for the data that passes between workgroups, if that is checked.
    pub fn fence(&self, id: NodeId) -> Option<Fence> {
        let inst = &self.program.nodes[id].inst;
        (self.checks_global && self.has_tickets).then_some(())?;
        match inst.target.facts().caches.effect(inst.op, inst.modifiers.cache) {
            Some(CacheEffect::WriteBack) => Some(Fence::WriteBack),
            Some(CacheEffect::Invalidate) => Some(Fence::Invalidate),
            _ => {
                self.pending[id].finishes_last_write(&self.program.nodes[id]).map(|finishes_last| match finishes_last {
                    true => Fence::FinishWrites,
                    false => Fence::FinishEarlierWrites,
                })
            }
        }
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
