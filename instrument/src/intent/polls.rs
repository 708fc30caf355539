//! Finds the loads and atomics on which a wave may spin. This is the only place that decides it.
//!
//! An access polls if its loop can go round with no barrier, leaving its address, its operands, its word and what it is
//! compared with as they were, and if that comparison can end the loop. Compilers thread one loop's exits through masks
//! and flags, so that the shape of the code says little. So the loop is tried on paper: see [`Trial`].
//!
//! A way round the barriers does not count if only a *setting* opens it: a test that no pass and no polled value changes,
//! such as that of the workgroup's size inside `__syncthreads_or`.

use consan_isa::{Memory, MemoryKind, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use super::location::{location, location_with};
use super::source::Source;
use super::trial::{Ending, PASSES, Test, Trial};
use crate::dataflow::{AccessId, BlockId, Control, Graph, Kind, Loop, ValueId};
use crate::flow::{Node, Program};

/// How many ways through a loop are tried.
const TRIALS: usize = 96;
/// How many choices of a loop's settings are tried.
const SETTING_TRIALS: usize = 24;
/// How far before its loop a peeled first pass may lie, in blocks.
const PEEL_DISTANCE: usize = 8;

pub struct Polls<'a> {
    pub program: &'a Program<'a>,
    pub graph: &'a Graph,
    pub control: &'a Control,
    pub source: &'a Source<'a>,
    /// Whether a load or an atomic is of a kind that can poll.
    pub may_poll: &'a dyn Fn(AccessId) -> bool,
    /// Whether a load is of a kind that reads settings. Unoptimised code loads even the workgroup's size in each pass.
    pub may_be_setting: &'a dyn Fn(AccessId) -> bool,
    /// Whether an atomic leaves its word changed each time.
    pub changes_word: &'a dyn Fn(AccessId) -> bool,
}

impl Polls<'_> {
    pub fn find(&self) -> FxHashSet<AccessId> {
        let (mut polls, mut copies) = (FxHashSet::default(), Vec::new());
        // Inner loops first, since an outer one has the same accesses and takes longer to try.
        for body in self.graph.expansion.loops.iter().rev().filter(|body| !self.always_meets_barrier(body)) {
            let mut candidates = self.candidates(body);
            candidates.retain(|access| !polls.contains(access));
            for watched in candidates.chunks(u64::BITS as usize) {
                let found = self.try_loop(body, watched);
                for (_, &poll) in watched.iter().enumerate().filter(|(bit, _)| found >> bit & 1 == 1) {
                    polls.insert(poll);
                    copies.extend(self.peeled_copies(body, poll));
                }
            }
        }
        polls.extend(copies);
        polls
    }

    fn has_barrier(&self, block: BlockId) -> bool {
        self.program.nodes_of(self.graph.expansion.blocks[block].original).iter().any(Node::is_barrier)
    }

    fn always_meets_barrier(&self, body: &Loop) -> bool {
        body.blocks.iter().any(|&block| self.has_barrier(block) && self.control.always_follows(block, body.header))
    }

    /// The accesses whose results reach a condition in the loop, and whose addresses do not plainly advance.
    fn candidates(&self, body: &Loop) -> Vec<AccessId> {
        let graph = self.graph;
        let conditions: Vec<_> =
            body.blocks.iter().filter_map(|&block| Some(graph.blocks[block].condition?.0)).collect();
        let mut found = Vec::new();
        graph.walk_back(&conditions, |_, value| {
            let is_inside = body.contains(value.at.block);
            if let (Kind::Loaded { access, .. }, true) = (value.kind, is_inside) {
                found.push(access as usize);
            }
            is_inside
        });
        found.sort_unstable();
        found.dedup();
        let mut known = FxHashMap::default();
        found.retain(|&id| {
            (self.may_poll)(id) && !graph.accesses[id].address.iter().any(|&word| self.advances(body, word, &mut known))
        });
        found
    }

    /// Whether the value is computed, with no choice on the way, from one that every pass computes from itself.
    fn advances(&self, body: &Loop, id: ValueId, known: &mut FxHashMap<ValueId, bool>) -> bool {
        let value = &self.graph[id];
        if let Some(&answer) = known.get(&id) {
            return answer;
        }
        let is_step = |&next: &ValueId| matches!(self.graph.split_offset(next), (Some(base), 1..) if base == id);
        let answer = body.contains(value.at.block)
            && match value.kind {
                Kind::Carried => value.at.block == body.header && value.inputs[1..].iter().all(is_step),
                Kind::Operation(operator) if operator.is_affine() && known.len() < 4096 => {
                    value.inputs.iter().any(|&input| self.advances(body, input, known))
                }
                _ => false,
            };
        known.insert(id, answer);
        answer
    }

    /// A bit for each watched access that polls.
    fn try_loop(&self, body: &Loop, watched: &[AccessId]) -> u64 {
        let mut trial = Trial::new(self.program, self.graph, body, watched, self.changes_word);
        let has_barrier = body.blocks.iter().any(|&block| self.has_barrier(block));
        let settings = (0..).zip(watched).fold(0, |all, (bit, &id)| all | u64::from((self.may_be_setting)(id)) << bit);
        let (mut polls, mut refuted) = (0u64, 0u64);
        for _ in 0..TRIALS {
            if trial.run(None) == Ending::StillLooping {
                let mut steady = steady_tests(&trial, watched);
                steady.retain(|&(_, sources)| sources & !polls != 0);
                let kept = |&(_, sources): &(Test, u64)| choices_but_settings(&trial, sources | !settings);
                for (waiting_choices, (test, sources)) in Vec::from_iter(steady.iter().map(kept)).iter().zip(steady) {
                    if sources & !polls != 0 && trial.run(Some(test)) == Ending::Left {
                        polls |= sources;
                        if has_barrier {
                            refuted |= sources & made_beside_barriers(&mut trial, waiting_choices);
                        }
                    }
                }
                trial.choices.clear();
            } else if trial.met.is_empty() {
                break;
            } else {
                // The last few tests are the likeliest to have led out of the loop.
                let count = trial.met.len();
                let reach = if trial.random.bool() { count } else { count.min(3) };
                let test = trial.met[count - 1 - trial.random.usize(..reach)];
                trial.choices.entry(test).and_modify(|side| *side = !*side);
            }
            if polls.count_ones() as usize == watched.len() {
                break;
            }
        }
        polls & !refuted
    }

    /// The same access just before the loop: compilers test once before they enter a `while`.
    fn peeled_copies(&self, body: &Loop, poll: AccessId) -> Vec<AccessId> {
        let (graph, poll) = (self.graph, &self.graph.accesses[poll]);
        let on_entry = |word: ValueId| match &graph[word] {
            value if value.kind == Kind::Carried && value.at.block == body.header => value.inputs[0],
            _ => word,
        };
        let (first_location, position) = (location_with(graph, poll, 0, on_entry), self.source.position(poll.at.node));
        let before =
            |&block: &BlockId| graph.expansion.blocks[block].predecessors.iter().copied().rfind(|&from| from < block);
        let mut copies = Vec::new();
        for block in std::iter::successors(before(&body.header), before).take(PEEL_DISTANCE) {
            let nodes = self.program.blocks[graph.expansion.blocks[block].original].nodes.clone();
            let last_barrier = nodes.rev().find(|&node| self.program.nodes[node].is_barrier());
            copies.extend(graph.blocks[block].accesses.clone().filter(|&id| {
                let access = &graph.accesses[id];
                let form = |it: &Memory| (it.kind, it.bytes, it.address.space() == Space::Scalar);
                let is_alike = form(&access.memory) == form(&poll.memory);
                // A `do` loop's first load is often written out before it.
                let is_copy = || {
                    location(graph, access, 0) == first_location
                        || position.is_some() && self.source.position(access.at.node) == position
                };
                is_alike && access.memory.kind != MemoryKind::Store && Some(access.at.node) > last_barrier && is_copy()
            }));
            if last_barrier.is_some() {
                break;
            }
        }
        copies
    }
}

/// The sides of the last run's tests that depend on an access of `changing`, or whose operands changed from pass to pass.
fn choices_but_settings(trial: &Trial, changing: u64) -> FxHashMap<Test, bool> {
    let [earlier, later] = [&trial.passes[PASSES - 3], &trial.passes[PASSES - 2]];
    let varying =
        later.tests.iter().filter(|&(key, &sources)| sources & changing != 0 || !earlier.tests.contains_key(key));
    varying.filter_map(|(&(test, _), _)| Some((test, *trial.choices.get(&test)?))).collect()
}

/// The watched accesses of the passes that, under some settings, go round with `choices` and meet a barrier.
fn made_beside_barriers(trial: &mut Trial, choices: &FxHashMap<Test, bool>) -> u64 {
    let (own_choices, mut found) = (std::mem::take(&mut trial.choices), 0);
    trial.passes_barriers = true;
    for _ in 0..SETTING_TRIALS {
        trial.choices.clone_from(choices);
        if trial.run(None) == Ending::StillLooping && trial.passes[PASSES - 2].has_barrier {
            found |= trial.passes[PASSES - 2].watched.iter().fold(0, |all, (bit, ..)| all | 1 << bit);
        }
    }
    (trial.choices, trial.passes_barriers) = (own_choices, false);
    found
}

/// The tests that two passes made on equal operands, with the watched accesses behind them that repeated too.
fn steady_tests(trial: &Trial, watched: &[AccessId]) -> Vec<(u64, u64)> {
    let [earlier, later] = [&trial.passes[PASSES - 3], &trial.passes[PASSES - 2]];
    let is_undisturbed = |&&(bit, address, _): &&(usize, u64, u64)| {
        later.written.iter().all(|&(written, by)| written != address || by == watched[bit])
    };
    let repeated =
        later.watched.intersection(&earlier.watched).filter(is_undisturbed).fold(0, |all, (bit, ..)| all | 1 << bit);
    let steady = later.tests.iter().filter(|(key, _)| earlier.tests.contains_key(key));
    let mut tests: Vec<_> =
        steady.map(|(&(test, _), sources)| (test, sources & repeated)).filter(|test| test.1 != 0).collect();
    tests.sort_unstable();
    tests
}
