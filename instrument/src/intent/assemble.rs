//! Runs the analyses, and puts together what they say of each access in each copy of its function.

use consan_isa::{Address, AtomicOp, Memory, MemoryKind, Space};
use consan_trace::table::{CounterKind, Intent, Origin, RoutedWord, Stores};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::counters::{self, Counters};
use super::demand::Demand;
use super::location::{argument_offset, part_of_result, parts};
use super::passage::WHOLE_WORD;
use super::polls::Polls;
use super::routes::{PlannedUse, Router, Routes};
use super::source::Source;
use super::stores;
use crate::dataflow::{Access, AccessId, At, ContextId, Control, Expansion, Graph, Kind, ValueId};
use crate::flow::{NodeId, Program};

/// An access in one copy of its function.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meaning {
    /// One for each address.
    pub intents: SmallVec<[Intent; 1]>,
    /// An atomic's result is used. Unoptimised code asks for it regardless.
    pub uses_result: bool,
}

pub struct Intents {
    pub expansion: Expansion,
    /// An instruction that is missing in a context, or altogether, only reaches private memory there.
    meanings: FxHashMap<NodeId, Vec<(ContextId, Meaning)>>,
    pub uses: FxHashMap<NodeId, Vec<PlannedUse>>,
    /// For each of the program's blocks, whether the trace can tell which of its copies runs.
    pub is_told_apart: Vec<bool>,
}

impl Intents {
    /// `hostcall_argument` is the offset of the hidden argument through which `printf` reaches the host.
    pub fn find(program: &Program, source: &Source, checks_global: bool, hostcall_argument: Option<u32>) -> Self {
        let graph = Graph::build(program, &|entry| source.origin(entry) != Origin::Program);
        let mut copies = vec![0; program.blocks.len()];
        let mut is_told_apart = vec![true; program.blocks.len()];
        for block in &graph.expansion.blocks {
            copies[block.original] += 1;
            is_told_apart[block.original] &= graph.expansion.ancestry(block.context).last() == Some(0);
        }
        is_told_apart.iter_mut().zip(&copies).for_each(|(is_told_apart, &count)| *is_told_apart |= count == 1);
        let analysis = Analysis {
            program,
            source,
            control: &Control::new(&graph.expansion),
            demand: &Demand::new(&graph),
            graph: &graph,
            checks_global,
            is_unique: &|at| copies[graph.expansion.blocks[at.block].original] == 1,
            is_told_apart: &|id| is_told_apart[graph.expansion.blocks[graph.accesses[id].at.block].original],
        };
        let (all, routes) = analysis.run(hostcall_argument);
        let mut meanings: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (access, meaning) in graph.accesses.iter().zip(all) {
            meanings
                .entry(access.at.node)
                .or_default()
                .push((graph.expansion.blocks[access.at.block].context, meaning));
        }
        Self { expansion: graph.expansion, meanings, uses: routes.uses, is_told_apart }
    }

    pub fn in_contexts(&self, node: NodeId) -> &[(ContextId, Meaning)] {
        self.meanings.get(&node).map_or(&[], Vec::as_slice)
    }

    /// What holds whichever copy runs: it may synchronise as any does, and its bytes count as in any.
    pub fn in_any_context(&self, node: NodeId) -> Option<Meaning> {
        self.in_contexts(node).iter().map(|(_, meaning)| meaning.clone()).reduce(|mut all, next| {
            all.uses_result |= next.uses_result;
            for (all, next) in all.intents.iter_mut().zip(next.intents) {
                all.is_poll |= next.is_poll;
                all.is_first_guess &= next.is_first_guess;
                all.accumulates &= next.accumulates;
                (all.counter, all.guards) = (None, Vec::new());
                all.copied_bytes = (all.copied_bytes | all.unused_bytes) & (next.copied_bytes | next.unused_bytes);
                all.unused_bytes &= next.unused_bytes;
                all.copied_bytes &= !all.unused_bytes;
                all.stores = if all.stores == next.stores { all.stores } else { Stores::Anything };
                all.origin = all.origin.min(next.origin);
            }
            all
        })
    }
}

/// Whether its cache bits are those of an atomic or volatile load or store.
pub fn is_coherent(program: &Program, memory: &Memory) -> bool {
    let space = memory.address.space();
    matches!(memory.kind, MemoryKind::Load | MemoryKind::Store)
        && space != Space::Lds
        && program.descriptor.target.facts().caches.marks_atomic(memory.cache, space == Space::Buffer)
}

struct Analysis<'a> {
    program: &'a Program<'a>,
    source: &'a Source<'a>,
    graph: &'a Graph,
    control: &'a Control,
    demand: &'a Demand,
    checks_global: bool,
    is_unique: &'a dyn Fn(At) -> bool,
    is_told_apart: &'a dyn Fn(AccessId) -> bool,
}

impl Analysis<'_> {
    fn run(&self, hostcall_argument: Option<u32>) -> (Vec<Meaning>, Routes) {
        let Self { program, source, graph, control, demand, checks_global, is_unique, is_told_apart } = *self;
        let origins = self.origins(hostcall_argument);
        let kinds = counters::kinds(graph);
        let polls = self.polls(&kinds);
        let mut intents: Vec<Intent> =
            (0..graph.accesses.len()).map(|id| self.intent(id, origins[id], polls.contains(&id))).collect();

        counters::first_guesses(graph).into_iter().for_each(|id| intents[id].is_first_guess = true);

        let is_checked =
            |access: &Access| checks_global || matches!(access.memory.address.space(), Space::Lds | Space::Flat);
        let synchronises = |id: AccessId| {
            let (memory, intent) = (&graph.accesses[id].memory, &intents[id]);
            matches!(memory.kind, MemoryKind::Atomic(_))
                || is_coherent(program, memory)
                || intent.is_poll
                || intent.is_atomic
        };
        let is_eligible = |id: AccessId| {
            let access = &graph.accesses[id];
            let is_plain =
                access.memory.kind == MemoryKind::Load && !synchronises(id) && origins[id] == Origin::Program;
            is_plain && is_checked(access) && is_unique(access.at) && argument_offset(graph, access).is_none()
        };
        let routes =
            Router { program, graph, control, demand, checks_global, is_eligible: &is_eligible, is_unique }.find();

        let uses_result = |id: AccessId| graph.accesses[id].results.iter().any(|&word| demand.is_used(word));
        let is_recorded =
            |id: AccessId| origins[id] == Origin::Program && (is_checked(&graph.accesses[id]) || synchronises(id));
        let mut counting: Vec<_> = kinds
            .into_iter()
            .filter(|&(id, _)| {
                origins[id] == Origin::Program && !intents[id].is_poll && synchronises(id) && uses_result(id)
            })
            .collect();
        counting.sort_unstable_by_key(|&(id, _)| id);
        let mut found =
            Counters { program, graph, control, source, routes: &routes, is_recorded: &is_recorded, is_told_apart }
                .follow(&counting);

        let is_logic = |access: &Access| matches!(access.memory.kind, MemoryKind::Atomic(atomic) if matches!(atomic.op, AtomicOp::And | AtomicOp::Or));
        let logic: Vec<_> = (0..intents.len()).filter(|&id| is_logic(&graph.accesses[id]) && uses_result(id)).collect();
        counters::deciding_branches(graph, control, &logic).into_iter().for_each(|id| intents[id].accumulates = false);

        let meaning = |(id, intent): (AccessId, Intent)| {
            let intent = Intent {
                counter: found.counters.get(&id).copied(),
                guards: found.guards.remove(&id).unwrap_or_default(),
                ..intent
            };
            Meaning {
                intents: self.for_each_address(&graph.accesses[id], intent, &routes),
                uses_result: uses_result(id),
            }
        };
        (intents.into_iter().enumerate().map(meaning).collect(), routes)
    }

    fn polls(&self, kinds: &FxHashMap<AccessId, CounterKind>) -> FxHashSet<AccessId> {
        let Self { program, source, graph, control, .. } = *self;
        let changes_word = |id: AccessId| match graph.accesses[id].memory.kind {
            MemoryKind::Atomic(atomic) if atomic.op == AtomicOp::Xor => {
                !counters::has_identity(graph, &graph.accesses[id])
            }
            MemoryKind::Atomic(_) => {
                kinds.get(&id).is_some_and(|kind| !matches!(kind, CounterKind::Min | CounterKind::Max))
            }
            _ => false,
        };
        let may_poll = |id: AccessId| match &graph.accesses[id].memory {
            // No fence reaches the scalar cache.
            memory if memory.kind == MemoryKind::Load => {
                memory.address.space() != Space::Scalar || is_coherent(program, memory)
            }
            memory => matches!(memory.kind, MemoryKind::Atomic(_)) && !changes_word(id),
        };
        let may_be_setting = &|id: AccessId| {
            let memory = &graph.accesses[id].memory;
            memory.kind == MemoryKind::Load && memory.address.space() == Space::Global && !is_coherent(program, memory)
        };
        Polls { program, graph, control, source, may_poll: &may_poll, may_be_setting, changes_word: &changes_word }
            .find()
    }

    /// What needs no other access to tell.
    fn intent(&self, id: AccessId, origin: Origin, is_poll: bool) -> Intent {
        use AtomicOp::{CompareSwap, Swap};

        let (access, caches) = (&self.graph.accesses[id], &self.program.descriptor.target.facts().caches);
        let (memory, node) = (&access.memory, access.at.node);
        let is_scalar = memory.address.space() == Space::Scalar;
        let is_atomic = matches!(memory.kind, MemoryKind::Atomic(_));
        let is_coherent = is_coherent(self.program, memory);
        Intent {
            is_poll,
            is_atomic: matches!(memory.kind, MemoryKind::Load | MemoryKind::Store)
                && !is_scalar
                && self.source.is_in_atomic_function(node),
            accumulates: matches!(memory.kind, MemoryKind::Atomic(atomic) if !matches!(atomic.op, Swap | CompareSwap))
                && !is_poll
                && !counters::has_identity(self.graph, access),
            stores: if memory.kind == MemoryKind::Store {
                stores::classify(self.program, self.graph, access)
            } else {
                Stores::Anything
            },
            bypasses_cache: match memory.kind {
                MemoryKind::Atomic(_) => true,
                _ if is_scalar => is_coherent,
                MemoryKind::Store => caches.writes_through(memory.cache),
                _ => caches.loads_fresh(memory.cache),
            },
            // Only assembly synchronises through scalar instructions, and it has no cache instructions to go with them.
            is_fence: origin == Origin::Heap
                || (is_atomic || is_coherent) && (is_scalar || self.source.is_in_grid_barrier(node)),
            origin,
            ..Intent::default()
        }
    }

    fn for_each_address(&self, access: &Access, intent: Intent, routes: &Routes) -> SmallVec<[Intent; 1]> {
        let mut intents: SmallVec<[Intent; 1]> = SmallVec::from_elem(intent, parts(access));
        if let MemoryKind::LoadToLds { .. } = access.memory.kind {
            intents[0].copied_bytes = all_bytes(access);
        }
        if access.memory.kind != MemoryKind::Load || access.results.is_empty() {
            return intents;
        }
        for (intent, words) in intents.iter_mut().zip(access.results.chunks(access.results.len() / parts(access))) {
            let (unused, mut copied) = self.demand.idle_bytes(words);
            if !intent.is_poll && self.source.is_in_look_back(access.at.node) {
                copied = !unused;
            }
            (intent.unused_bytes, intent.copied_bytes) = (unused & all_bytes(access), copied & all_bytes(access));
        }
        for (index, result) in access.results.iter().enumerate() {
            let (part, word) = part_of_result(access, index);
            for (bytes, &route) in routes.starts.get(result).into_iter().flatten() {
                intents[part].routes.push(RoutedWord { word: word as u8, other_bytes: WHOLE_WORD & !bytes, route });
            }
        }
        intents
    }

    /// The library's calls to the host are mostly inlined, and then known by the buffer that their addresses come from.
    fn origins(&self, hostcall_argument: Option<u32>) -> Vec<Origin> {
        let graph = self.graph;
        let by_name = |access: &Access| {
            let root = graph.expansion.ancestry(graph.expansion.blocks[access.at.block].context).last().unwrap_or(0);
            self.source.origin(graph.expansion.contexts[root].entry)
        };
        let mut origins: Vec<_> = graph.accesses.iter().map(by_name).collect();
        let Some(argument) = hostcall_argument else { return origins };
        let possibly = self.derived_from(argument, false);
        let surely = self.derived_from(argument, true);
        let is_in = |values: &[bool], access: &Access| access.address.iter().any(|word| values[word.index()]);
        // An access that cannot be placed is checked, and then needs the order that the others give.
        let is_clear = graph.accesses.iter().all(|access| is_in(&possibly, access) == is_in(&surely, access));
        for (origin, _) in origins.iter_mut().zip(&graph.accesses).filter(|(_, access)| is_in(&surely, access)) {
            *origin = if is_clear { Origin::HostCall } else { Origin::Heap };
        }
        origins
    }

    /// The values that come from the pointer in this argument: by some way, or by every way that is no constant.
    fn derived_from(&self, argument: u32, is_sure: bool) -> Vec<bool> {
        let graph = self.graph;
        let mut derived = vec![false; graph.values.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (id, value) in graph.values.iter().filter(|(_, value)| !value.is_mask) {
                let has = |input: &ValueId| derived[input.index()];
                let is_derived = match (value.kind, value.copied_inputs()) {
                    (Kind::Loaded { access, word }, _) => {
                        let access = &graph.accesses[access as usize];
                        let is_pointer = argument_offset(graph, access)
                            .is_some_and(|start| (start + 4 * u32::from(word)).wrapping_sub(argument) < 8);
                        is_pointer
                            || !matches!(access.memory.address, Address::Lds { .. }) && access.address.iter().any(has)
                    }
                    (Kind::Carried, _) if is_sure => has(&value.inputs[0]),
                    (Kind::Select | Kind::Join, Some(arms)) if is_sure => {
                        arms.iter().any(has)
                            && arms
                                .iter()
                                .all(|arm| has(arm) || graph[*arm].constant().is_some() || *arm == ValueId::UNDEFINED)
                    }
                    _ => value.inputs.iter().any(has),
                };
                has_changed |= is_derived && !std::mem::replace(&mut derived[id.index()], true);
            }
        }
        derived
    }
}

fn all_bytes(access: &Access) -> u64 {
    u64::MAX >> (u64::BITS - u32::from(access.memory.bytes.clamp(1, 64)))
}
