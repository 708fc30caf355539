//! Tells which atomics only count, and which accesses their results decide.
//!
//! Whether the program relies on a counter is then decided by the trace: replay compares what each arrival goes on to do
//! with what the first one did. A counter whose result cannot be followed is no counter here, and always acquires.

use consan_isa::{AtomicOp, AtomicType, CacheEffect, MemoryKind, Space};
use consan_trace::table::{AtomicCounter, CounterId, CounterKind, Frame, Guard, Spread};
use rustc_hash::{FxHashMap, FxHashSet};

use super::influence::{Influence, Sources};
use super::location::{location, parts};
use super::routes::Routes;
use super::source::Source;
use crate::dataflow::{
    Access, AccessId, At, BlockId, Control, Graph, Kind, Operator, Relation, ScopeId, SinkKind, Value, ValueId,
};
use crate::flow::{NodeId, Program};

/// How many instructions after an atomic an acquire fence is looked for. Unoptimised, the fence is a long function.
const FENCE_DISTANCE: usize = 3000;

/// Whether an atomic leaves every word as it is.
pub fn has_identity(graph: &Graph, access: &Access) -> bool {
    let MemoryKind::Atomic(atomic) = access.memory.kind else { return false };
    let words: Option<Vec<u32>> = access.data[0].iter().map(|&word| graph[word].constant()).collect();
    let Some((high, low)) = words.as_deref().and_then(<[_]>::split_last) else { return false };
    let is = |top: u32, rest: u32| *high == top && low.iter().all(|&word| word == rest);
    match (atomic.op, atomic.ty) {
        (AtomicOp::Add | AtomicOp::Sub | AtomicOp::Or | AtomicOp::Xor, _) => is(0, 0),
        (AtomicOp::And, _) | (AtomicOp::Min, AtomicType::Unsigned) => is(!0, !0),
        (AtomicOp::Max, AtomicType::Unsigned) => is(0, 0),
        (AtomicOp::Min, AtomicType::Signed) => is(!0 >> 1, !0),
        (AtomicOp::Max, AtomicType::Signed) => is(1 << 31, 0),
        _ => false,
    }
}

/// The counters, by their operations alone. Loads and first attempts that seed a compare-and-swap are among them.
pub fn kinds(graph: &Graph) -> FxHashMap<AccessId, CounterKind> {
    let mut kinds = FxHashMap::default();
    for (id, access) in graph.accesses.iter().enumerate() {
        let MemoryKind::Atomic(atomic) = access.memory.kind else { continue };
        let kind = match atomic.op {
            _ if has_identity(graph, access) => continue,
            AtomicOp::Add => CounterKind::Add,
            AtomicOp::Sub | AtomicOp::SubClamp | AtomicOp::CondSub => CounterKind::Sub,
            AtomicOp::Inc => CounterKind::Inc,
            AtomicOp::Dec => CounterKind::Dec,
            AtomicOp::Min => CounterKind::Min,
            AtomicOp::Max => CounterKind::Max,
            AtomicOp::CompareSwap => {
                let [mut loads, expected] = access.data.each_ref().map(|words| loads_behind(graph, words));
                if !loads.contains(&id) && expected.contains(&id) && keeps_extreme(graph, id) {
                    loads = expected;
                }
                if loads.contains(&id) {
                    let is_same_word =
                        |&other: &AccessId| location(graph, &graph.accesses[other], 0) == location(graph, access, 0);
                    kinds.extend(loads.into_iter().filter(is_same_word).map(|seed| (seed, CounterKind::CompareSwap)));
                }
                continue;
            }
            _ => continue,
        };
        kinds.insert(id, kind);
    }
    kinds
}

/// Whether what a compare-and-swap finds is compared for order, as in HIP's floating-point `atomicMax`. That offers one
/// value for as long as it is the greater, so only its expected value comes from its result.
fn keeps_extreme(graph: &Graph, id: AccessId) -> bool {
    let is_ordering = |value: &Value| match value.kind {
        Kind::Operation(Operator::Compare { relation, .. }) => {
            !matches!(relation, Relation::Equal | Relation::Overflows)
        }
        _ => false,
    };
    let compared = graph.values.iter().filter(|(_, value)| is_ordering(value)).flat_map(|(_, value)| &value.inputs);
    loads_behind(graph, &Vec::from_iter(compared.copied())).contains(&id)
}

/// The loads whose values a compare-and-swap expects until it has a result of its own to try again with.
pub fn first_guesses(graph: &Graph) -> FxHashSet<AccessId> {
    let mut guesses = FxHashSet::default();
    for (id, swap) in graph.accesses.iter().enumerate() {
        if !matches!(swap.memory.kind, MemoryKind::Atomic(atomic) if atomic.op == AtomicOp::CompareSwap) {
            continue;
        }
        let mut expected = Vec::new();
        graph.walk_back(&swap.data[1], |_, value| {
            if let Kind::Loaded { access, .. } = value.kind {
                expected.push(access as usize);
            }
            value.copied_inputs().is_some() && !value.is_mask
        });
        let is_guess = |&other: &AccessId| {
            let load = &graph.accesses[other];
            (load.memory.kind, load.memory.bytes, parts(load)) == (MemoryKind::Load, swap.memory.bytes, 1)
        };
        if expected.contains(&id) {
            guesses.extend(expected.into_iter().filter(is_guess));
        }
    }
    guesses
}

/// The accesses whose results go into these values. A choice between values does not count.
fn loads_behind(graph: &Graph, values: &[ValueId]) -> Vec<AccessId> {
    let mut found = Vec::new();
    graph.walk_back(values, |_, value| {
        if let Kind::Loaded { access, .. } = value.kind {
            found.push(access as usize);
        }
        !value.is_mask
    });
    found
}

pub struct Counters<'a> {
    pub program: &'a Program<'a>,
    pub graph: &'a Graph,
    pub control: &'a Control,
    pub source: &'a Source<'a>,
    pub routes: &'a Routes,
    /// Whether an access is in the trace, and whether the trace tells which copy of its function made it.
    pub is_recorded: &'a dyn Fn(AccessId) -> bool,
    pub is_told_apart: &'a dyn Fn(AccessId) -> bool,
}

#[derive(Default)]
pub struct Findings {
    pub counters: FxHashMap<AccessId, AtomicCounter>,
    pub guards: FxHashMap<AccessId, Vec<Guard>>,
}

/// The nearest tests of a counter's result on the way to an access.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Condition {
    scope: Option<ScopeId>,
    edge: Option<(BlockId, BlockId)>,
    /// A mask that discards the access, or its value.
    selection: Option<ValueId>,
}

/// What names a condition alike in each of the compiler's copies: its first access's place in the source, and how many
/// of the counter's conditions begin there too.
#[derive(PartialEq, Eq, Hash)]
enum Name<'a> {
    InSource(&'a [Frame], usize),
    InCode(AccessId),
}

impl<'a> Counters<'a> {
    pub fn follow(&self, counters: &[(AccessId, CounterKind)]) -> Findings {
        let (mut findings, mut names) = (Findings::default(), FxHashMap::default());
        let unfenced: Vec<_> =
            counters.iter().filter(|(id, _)| (self.is_told_apart)(*id) && !self.is_fenced(*id)).collect();
        for batch in unfenced.chunks(u64::BITS as usize) {
            let ids: Vec<_> = batch.iter().map(|(id, _)| *id).collect();
            let influence = Influence::new(self.graph, self.control, &ids);
            let lost = self.graph.sinks.iter().filter(|sink| sink.kind == SinkKind::Lost);
            let lost =
                lost.fold(0, |all, sink| all | influence.on_value(sink.value).any) | self.deciding_calls(&influence);
            let decided: Vec<_> = (0..self.graph.accesses.len())
                .filter(|&id| (self.is_recorded)(id))
                .map(|id| (id, self.deciding(&influence, id)))
                .filter(|(_, sources)| sources.any != 0)
                .collect();
            for (bit, &&(id, kind)) in batch.iter().enumerate().filter(|(bit, _)| lost >> bit & 1 == 0) {
                let has_bit = |bits: u64| bits >> bit & 1 == 1;
                let guarded: Vec<_> = decided
                    .iter()
                    .filter(|(other, sources)| has_bit(sources.any) && !self.is_retry(id, *other))
                    .collect();
                if !guarded.iter().all(|(other, _)| (self.is_told_apart)(*other)) {
                    continue;
                }
                let spread = match guarded.iter().fold(Sources::default(), |all, (_, sources)| all | *sources) {
                    sources if has_bit(sources.through_lds) => Spread::Workgroup,
                    sources if has_bit(sources.across_lanes) => Spread::Wave,
                    _ => Spread::Lane,
                };
                let counter = CounterId(id as u32);
                findings.counters.insert(id, AtomicCounter { id: counter, kind, spread });
                let (mut numbers, mut namesakes) = (FxHashMap::default(), FxHashMap::default());
                for &&(other, _) in &guarded {
                    let condition = *numbers.entry(self.condition(&influence, other, 1 << bit)).or_insert_with(|| {
                        let name = self.source.position(self.graph.accesses[other].at.node).map_or(
                            Name::InCode(other),
                            |frames| {
                                Name::InSource(
                                    frames,
                                    *namesakes.entry(frames).and_modify(|count| *count += 1).or_insert(0),
                                )
                            },
                        );
                        let next = names.len() as u32;
                        *names.entry(name).or_insert(next)
                    });
                    findings.guards.entry(other).or_default().push(Guard { counter, condition });
                }
            }
        }
        findings
    }

    fn is_retry(&self, counter: AccessId, other: AccessId) -> bool {
        let [counter, other] = [counter, other].map(|id| &self.graph.accesses[id]);
        let is_attempt = matches!(other.memory.kind, MemoryKind::Atomic(_)) || counter.at == other.at;
        is_attempt && location(self.graph, counter, 0) == location(self.graph, other, 0)
    }

    /// What decides whether an instruction runs in a lane.
    fn deciding_place(&self, influence: &Influence, at: At) -> Sources {
        self.graph.scope_ids(at.scope).fold(influence.on_block(at.block), |all, scope| all | influence.on_scope(scope))
    }

    /// What decides whether the program calls code whose accesses are not followed from here.
    fn deciding_calls(&self, influence: &Influence) -> u64 {
        let calls = self.graph.sinks.iter().filter(|sink| sink.kind == SinkKind::Lost);
        calls.fold(0, |all, sink| all | self.deciding_place(influence, sink.at).any)
    }

    /// What decides whether an access happens, or its value counts.
    fn deciding(&self, influence: &Influence, id: AccessId) -> Sources {
        let selections = self.selections(id).fold(Sources::default(), |all, mask| all | influence.on_value(mask));
        let places = self.routes.places(id).iter().chain([&self.graph.accesses[id].at]);
        places.fold(selections, |all, &at| all | self.deciding_place(influence, at))
    }

    /// The masks that may discard its value, or put its offset out of a buffer's range.
    fn selections(&self, id: AccessId) -> impl Iterator<Item = ValueId> {
        self.routes.masks(id).iter().copied().chain(self.graph.offset_selection(&self.graph.accesses[id]))
    }

    fn condition(&self, influence: &Influence, id: AccessId, bit: u64) -> Condition {
        let mut places = [&self.graph.accesses[id].at].into_iter().chain(self.routes.places(id));
        let at = places.find(|&&at| self.deciding_place(influence, at).any & bit != 0);
        Condition {
            scope: at
                .and_then(|at| self.graph.scope_ids(at.scope).find(|&scope| influence.on_scope(scope).any & bit != 0)),
            edge: at.and_then(|at| self.deciding_edge(influence, at.block, bit)),
            selection: self.selections(id).find(|&mask| influence.on_value(mask).any & bit != 0),
        }
    }

    fn deciding_edge(&self, influence: &Influence, mut block: BlockId, bit: u64) -> Option<(BlockId, BlockId)> {
        loop {
            let deciders = &self.control.deciders[block];
            if let Some(&edge) = deciders.iter().find(|(branch, _)| influence.on_branch(*branch).any & bit != 0) {
                return Some(edge);
            }
            block = deciders
                .iter()
                .map(|edge| edge.0)
                .find(|&branch| branch < block && influence.on_block(branch).any & bit != 0)?;
        }
    }

    /// Whether an acquire fence can follow the access before any barrier or other vector access.
    fn is_fenced(&self, id: AccessId) -> bool {
        let (graph, start) = (self.graph, self.graph.accesses[id].at);
        let caches = &self.program.descriptor.target.facts().caches;
        let (mut work, mut seen) = (vec![(start.block, Some(start.node + 1))], FxHashSet::default());
        let mut budget = FENCE_DISTANCE;
        while let Some((block, first)) = work.pop() {
            let is_stop = |node: NodeId| {
                let mut accesses = graph.accesses[graph.blocks[block].accesses.clone()].iter();
                self.program.nodes[node].is_barrier()
                    || accesses.any(|access| access.at.node == node && access.memory.address.space() != Space::Scalar)
            };
            let nodes = &self.program.blocks[graph.expansion.blocks[block].original].nodes;
            let nodes = first.unwrap_or(nodes.start)..nodes.end;
            let reached = nodes.clone().take_while(|&node| !is_stop(node)).count();
            let effects = self.program.nodes[nodes.clone()][..reached]
                .iter()
                .filter_map(|node| caches.effect(node.inst.op, node.inst.modifiers.cache));
            if effects.into_iter().any(|effect| effect != CacheEffect::WriteBack) {
                return true;
            }
            budget = budget.saturating_sub(reached);
            if reached == nodes.len() && budget > 0 {
                work.extend(
                    graph.expansion.blocks[block]
                        .successors
                        .iter()
                        .filter(|&&next| seen.insert(next))
                        .map(|&next| (next, None)),
                );
            }
        }
        false
    }
}

/// Those of the accesses whose results decide a branch or EXEC.
pub fn deciding_branches(graph: &Graph, control: &Control, accesses: &[AccessId]) -> FxHashSet<AccessId> {
    let decides = |batch: &[AccessId]| {
        let influence = Influence::new(graph, control, batch);
        let bits = graph.sinks.iter().fold(0, |all, sink| all | influence.on_value(sink.value).any);
        batch.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1).map(|(_, &id)| id).collect::<Vec<_>>()
    };
    accesses.chunks(u64::BITS as usize).flat_map(decides).collect()
}
