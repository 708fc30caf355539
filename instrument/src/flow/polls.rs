//! Finds the loads and returning atomics on which a wave may spin.
//!
//! A poll's operands are the same on every pass of a loop that has no barrier and no other store, and its result
//! steers that loop. Unoptimised code keeps its variables in memory and reaches them with flat instructions, so there
//! this only finds candidates, and the trace decides.

use std::collections::{BTreeMap, BTreeSet};

use consan_isa::{Address, Class, Flow, Memory, MemoryKind, Op, Operand, Reg, Space};

use super::loops::{Loop, Loops};
use super::{BlockId, Node, NodeId, Program, RegSet};

/// How far before its loop a peeled first pass may lie, in blocks.
const PEEL_DISTANCE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PollKind {
    Certain,
    /// An index into [`Polls::doubtful_loops`].
    Doubtful(usize),
}

#[derive(Default)]
pub struct Polls {
    pub kinds: BTreeMap<NodeId, PollKind>,
    pub doubtful_loops: Vec<DoubtfulLoop>,
}

#[derive(Default)]
pub struct DoubtfulLoop {
    /// Those of its callees too.
    pub blocks: BTreeSet<BlockId>,
    /// In its own body.
    pub flat_stores: Vec<NodeId>,
}

impl Polls {
    pub fn find(program: &Program) -> Self {
        let is_private = program.private_accesses();
        let shared = |node: &Node| node.memory.filter(|memory| !is_private(memory));
        let is_quiet: Vec<bool> = (0..program.blocks.len())
            .map(|block| {
                program.nodes_of(block).iter().all(|node| !node.is_barrier() && shared(node).is_none_or(may_be_in_spin))
            })
            .collect();
        let loops = Loops::find(program);
        let mut polls = Self::default();
        for spin in loops.made_of(|block| is_quiet[block]) {
            let Some(callees) = callee_blocks(program, &spin, &is_quiet) else { continue };
            let accesses = |blocks: &BTreeSet<BlockId>| -> Vec<(NodeId, Memory)> {
                let ids = blocks.iter().flat_map(|&block| program.blocks[block].nodes.clone());
                ids.filter_map(|id| Some((id, shared(&program.nodes[id])?))).collect()
            };
            let (own, called) = (accesses(&spin.blocks), accesses(&callees));
            let spin = Spin { program, loops: &loops, body: &spin, callees, own, called };
            spin.add_polls(&mut polls);
        }
        polls
    }
}

/// A flat store may be to private memory, and a returning atomic may be the poll itself.
fn may_be_in_spin(memory: Memory) -> bool {
    match memory.kind {
        MemoryKind::Load | MemoryKind::TransposingLoad { .. } | MemoryKind::Irregular { writes: false } => true,
        MemoryKind::Store => memory.address.space() == Space::Flat,
        MemoryKind::Atomic(atomic) => atomic.returns,
        MemoryKind::LoadToLds { .. } | MemoryKind::Irregular { writes: true } => false,
    }
}

/// The blocks of all that a loop calls, unless one of them rules out a spin.
fn callee_blocks(program: &Program, body: &Loop, is_quiet: &[bool]) -> Option<BTreeSet<BlockId>> {
    let mut work: Vec<BlockId> =
        body.blocks.iter().flat_map(|&block| program.blocks[block].callees()).copied().collect();
    let mut blocks = BTreeSet::new();
    while let Some(id) = work.pop() {
        if blocks.insert(id) {
            is_quiet[id].then_some(())?;
            work.extend(program.blocks[id].successors().iter().chain(program.blocks[id].callees()));
        }
    }
    Some(blocks)
}

/// The registers whose values may differ from one pass of a loop to the next.
#[derive(Clone, Copy, Default, PartialEq)]
struct Variance {
    varying: RegSet,
    /// They come from memory or from a callee, so the code does not tell.
    hidden: RegSet,
}

impl Variance {
    fn step(&mut self, node: &Node) {
        let reads = data_reads(node);
        let is_reload = node.inst.op == Op::VReadlaneB32;
        let varies = !is_reload && (reads.overlaps(&self.varying) || node.inst.op == Op::VReadfirstlaneB32);
        let is_hidden = is_reload || node.memory.is_some() || reads.overlaps(&self.hidden);
        *self = Self { varying: self.varying.without(&node.writes), hidden: self.hidden.without(&node.writes) };
        if varies {
            self.varying |= node.writes;
        } else if is_hidden {
            self.hidden |= node.writes;
        }
        if matches!(node.flow, Flow::Call { .. } | Flow::IndirectCall { .. }) {
            self.hidden |= std::mem::take(&mut self.varying);
        }
    }
}

fn is_arithmetic(node: &Node) -> bool {
    ["_add", "_sub", "_lsh", "_ashr", "_mul"].iter().any(|stem| node.inst.op.name()[1..].starts_with(stem))
}

/// Lanes drop out of a spin one by one, which changes nobody's operands.
fn data_reads(node: &Node) -> RegSet {
    if node.inst.class() == Class::Salu { node.reads } else { node.reads.without(&RegSet::of_scalar(Reg::EXEC)) }
}

struct Spin<'p> {
    program: &'p Program<'p>,
    loops: &'p Loops,
    body: &'p Loop,
    callees: BTreeSet<BlockId>,
    /// The accesses that may be to shared memory: in the body, and in its callees.
    own: Vec<(NodeId, Memory)>,
    called: Vec<(NodeId, Memory)>,
}

impl Spin<'_> {
    fn nodes(&self) -> impl Iterator<Item = &Node<'_>> {
        self.body.blocks.iter().flat_map(|&block| self.program.nodes_of(block))
    }

    fn add_polls(&self, polls: &mut Polls) {
        let all = || self.own.iter().chain(&self.called);
        let atomics = all().filter(|(_, memory)| matches!(memory.kind, MemoryKind::Atomic(_))).count();
        if all().next().is_none() || self.calls_for_each_lane() {
            return;
        }
        let flat_stores: Vec<NodeId> =
            self.own.iter().filter(|(_, memory)| memory.kind == MemoryKind::Store).map(|(id, _)| *id).collect();
        let is_opaque = !flat_stores.is_empty() || !self.callees.is_empty();
        // One pass of `for (i = tid; i < n; i += step)` cannot be refuted, so there a load must look like a poll.
        let counts = flat_stores.iter().any(|&store| self.stores_arithmetic(store));
        // A callee's operands are out of sight, so the same goes for its loads if the loop counts in a register.
        let callee_may_count = counts || self.steps_a_register();
        let coherence_bits = self.program.descriptor.target.facts().coherence_bits;
        let variance = self.variance();

        let mut doubtful = Vec::new();
        for &(id, memory) in all() {
            let node = &self.program.nodes[id];
            let is_coherent = memory.cache.intersects(coherence_bits);
            let counts = if variance.contains_key(&id) { counts } else { callee_may_count };
            let can_poll = match memory.kind {
                MemoryKind::Atomic(_) => atomics == 1,
                MemoryKind::Load => atomics == 0 && (is_coherent || !counts && memory.address.space() != Space::Scalar),
                _ => false,
            };
            let operands = data_reads(node);
            match variance.get(&id) {
                _ if !can_poll => {}
                Some(before) if operands.overlaps(&before.varying) || !is_opaque && !self.is_steered_by(node) => {}
                Some(before) if !is_opaque && !operands.overlaps(&before.hidden) => {
                    polls.kinds.extend(self.peeled_copy(id).into_iter().chain([id]).map(|id| (id, PollKind::Certain)));
                }
                _ => doubtful.push(id),
            }
        }
        if !doubtful.is_empty() {
            self.add_doubtful(polls, &doubtful, flat_stores);
        }
    }

    /// Whether the loop only calls each lane's function pointer in turn. Its one pass, when the lanes agree, could
    /// never be refuted.
    fn calls_for_each_lane(&self) -> bool {
        self.program.nodes_of(self.body.header).iter().any(|node| node.inst.op == Op::VReadfirstlaneB32)
            && self.nodes().any(|node| matches!(node.flow, Flow::IndirectCall { .. }))
    }

    /// An access may be in several loops. It belongs to the first that is found, which is the innermost.
    fn add_doubtful(&self, polls: &mut Polls, accesses: &[NodeId], flat_stores: Vec<NodeId>) {
        let kind = PollKind::Doubtful(polls.doubtful_loops.len());
        polls.doubtful_loops.push(DoubtfulLoop { blocks: &self.body.blocks | &self.callees, flat_stores });
        for &id in accesses {
            for id in self.peeled_copy(id).into_iter().chain([id]) {
                polls.kinds.entry(id).or_insert(kind);
            }
        }
    }

    /// What varies before each of the body's own accesses.
    fn variance(&self) -> BTreeMap<NodeId, Variance> {
        let mut written = RegSet::default();
        self.nodes().for_each(|node| written |= node.writes);
        // A register that each pass resets to the same value is not carried from pass to pass.
        let (_, at_latch) = self.propagate(Variance { varying: written, hidden: RegSet::default() });
        self.propagate(Variance { varying: at_latch.varying, hidden: written.without(&at_latch.varying) }).0
    }

    fn propagate(&self, at_header: Variance) -> (BTreeMap<NodeId, Variance>, Variance) {
        let mut at_start = BTreeMap::from([(self.body.header, at_header)]);
        let mut work = BTreeSet::from([self.body.header]);
        let (mut before_accesses, mut at_latch) = (BTreeMap::new(), at_header);
        while let Some(block) = work.pop_first() {
            let mut state = at_start[&block];
            for id in self.program.blocks[block].nodes.clone() {
                if self.program.nodes[id].memory.is_some() {
                    before_accesses.insert(id, state);
                }
                state.step(&self.program.nodes[id]);
            }
            if block == self.body.latch {
                at_latch = state;
            }
            for next in self.program.blocks[block].successors() {
                if next == self.body.header || !self.body.blocks.contains(&next) {
                    continue;
                }
                let old = at_start.get(&next).copied();
                let mut new = old.unwrap_or_default();
                new.varying |= state.varying;
                new.hidden |= state.hidden;
                // An inner loop carries its own values round.
                if next <= block {
                    new.varying |= state.hidden;
                }
                if old != Some(new) {
                    at_start.insert(next, new);
                    work.insert(next);
                }
            }
        }
        (before_accesses, at_latch)
    }

    /// Whether the access's result may reach one of the loop's branches.
    fn is_steered_by(&self, access: &Node) -> bool {
        let mut tainted = access.writes;
        loop {
            let before = tainted;
            for node in self.nodes() {
                if !node.reads.overlaps(&tainted) {
                    continue;
                }
                // A value that is stored may come back from private memory.
                if matches!(node.flow, Flow::ConditionalBranch { .. }) || node.memory.is_some_and(|m| m.data.is_some())
                {
                    return true;
                }
                tainted |= node.writes;
            }
            if tainted == before {
                return false;
            }
        }
    }

    /// Whether a store's value was just computed, as when unoptimised code steps a counter.
    fn stores_arithmetic(&self, store: NodeId) -> bool {
        let data = self.program.nodes[store].memory.and_then(|memory| memory.data);
        let definition = data.and_then(|data| self.trace_back(store, data.word(0)).1);
        definition.is_some_and(is_arithmetic)
    }

    /// Whether some register is only ever computed from itself.
    fn steps_a_register(&self) -> bool {
        self.nodes().filter(|node| is_arithmetic(node)).any(|step| {
            let result = step.inst.results().first().and_then(|result| result.reg());
            let result = RegSet::of(result, &self.program.descriptor);
            step.reads.overlaps(&result) && self.nodes().filter(|node| node.writes.overlaps(&result)).count() == 1
        })
    }

    /// Follows copies backwards in the code: the register or constant that they start from, and what computed it.
    fn trace_back(&self, from: NodeId, reg: Reg) -> (Operand, Option<&Node<'_>>) {
        let mut source = Operand::Reg(reg);
        for node in self.program.nodes[..from].iter().rev().take(256) {
            let Operand::Reg(reg) = source else { break };
            if !node.writes.overlaps(&RegSet::of([reg], &self.program.descriptor)) {
                continue;
            }
            let is_copy = matches!(node.inst.op, Op::VMovB32 | Op::SMovB32 | Op::VMovB64 | Op::SMovB64);
            let copy = match node.inst.halves() {
                Some(halves) => halves.into_iter().find(|half| half.op == Op::VMovB32 && half.results()[0] == source),
                None => is_copy.then_some(node.inst),
            };
            let Some((result, origin)) = copy.and_then(|copy| Some((copy.results()[0].reg()?, copy.sources()[0])))
            else {
                return (source, Some(node));
            };
            source = origin.reg().map_or(origin, |origin| origin.word((reg.index - result.index) as u8).into());
        }
        (source, None)
    }

    /// The same access just before the loop: compilers test once before they enter a `while`.
    fn peeled_copy(&self, poll: NodeId) -> Option<NodeId> {
        let outside = |block: BlockId| {
            self.loops.predecessors[block].iter().copied().find(|block| !self.body.blocks.contains(block))
        };
        let blocks = std::iter::successors(outside(self.body.header), |&block| outside(block)).take(PEEL_DISTANCE);
        let origin = |id: NodeId| {
            let node = &self.program.nodes[id];
            let base = match node.memory?.address {
                Address::Lds { base, .. }
                | Address::LdsPair { base, .. }
                | Address::Global { base: Some(base), .. } => base,
                Address::Flat { pointer, .. } | Address::Global { lane: pointer, .. } => pointer,
                _ => return None,
            };
            let (source, definition) = self.trace_back(id, base.word(0));
            // A recomputed address is the same instruction with another result register.
            let value =
                definition.map_or((None, vec![source]), |node| (Some(node.inst.op), node.inst.sources().to_vec()));
            Some((node.inst.op, node.inst.modifiers, value))
        };
        let wanted = origin(poll)?;
        blocks
            .flat_map(|block| self.program.blocks[block].nodes.clone().rev())
            .take_while(|&id| !self.program.nodes[id].is_barrier())
            .find(|&id| origin(id).is_some_and(|own| own == wanted))
    }
}
