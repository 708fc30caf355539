//! Runs a few passes of a loop on paper, for one lane of a wave whose lanes all do alike.
//!
//! Memory does not change, so a value is a constant or a hash of how it was computed. Each test whose operands are not
//! constants goes the way that the caller chooses, in every pass.

use std::hash::{BuildHasher, Hash};

use consan_isa::MemoryKind;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::location::offset;
use crate::dataflow::{Access, AccessId, BlockId, Crossing, Graph, Kind, Loop, Operator, Value, ValueId};
use crate::flow::{Node, Program};

/// A value that is loaded in one pass may be tested in the next, and end the loop in the one after.
pub const PASSES: usize = 4;
/// How often a pass may visit one block. Its inner loops end by themselves, or when their tests have changed sides.
const MAX_VISITS: u32 = 80;
const SET: u32 = u32::MAX;

/// A test in the code. Copies of it, and its negation, are the same test.
pub type Test = u64;

#[derive(Clone, Copy, Default)]
struct Outcome {
    constant: Option<u32>,
    /// Unoptimised code keeps a `bool` in a word of the stack whose other bytes may be anything.
    bytes: [Option<u8>; 4],
    hash: u64,
    /// A bit for each watched access that it depends on.
    sources: u64,
}

impl Outcome {
    fn constant(bits: u32, sources: u64) -> Self {
        Self { constant: Some(bits), bytes: bits.to_le_bytes().map(Some), hash: hash(bits), sources }
    }

    fn unknown(hash: u64, sources: u64) -> Self {
        Self { constant: None, bytes: [None; 4], hash, sources }
    }
}

fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

/// What one pass did.
#[derive(Default)]
pub struct Pass {
    /// The watched accesses that the lane made, with hashes of their addresses and operands.
    pub watched: FxHashSet<(usize, u64, u64)>,
    /// The addresses that it wrote, and the accesses that did.
    pub written: Vec<(u64, AccessId)>,
    /// Its tests with hashes of their operands, and the watched accesses that those depend on.
    pub tests: FxHashMap<(Test, u64), u64>,
    pub has_barrier: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    StillLooping,
    Left,
    /// It met a barrier, or an inner loop that would not end.
    Stopped,
}

pub struct Trial<'a> {
    program: &'a Program<'a>,
    graph: &'a Graph,
    body: &'a Loop,
    /// At most 64.
    watched: &'a [AccessId],
    /// The accesses whose results differ each time.
    changes_word: &'a dyn Fn(AccessId) -> bool,
    /// By value, from the loop's first.
    outcomes: Vec<Outcome>,
    first_value: usize,
    /// The side that each test takes. A test that is missing takes one at random.
    pub choices: FxHashMap<Test, bool>,
    /// The tests of the last run, in the order in which they were first met.
    pub met: Vec<Test>,
    pub passes: Vec<Pass>,
    pub random: fastrand::Rng,
    /// Whether a run goes on through barriers.
    pub passes_barriers: bool,
    reversed: Option<Test>,
    visits: u32,
}

impl<'a> Trial<'a> {
    pub fn new(
        program: &'a Program<'a>,
        graph: &'a Graph,
        body: &'a Loop,
        watched: &'a [AccessId],
        changes_word: &'a dyn Fn(AccessId) -> bool,
    ) -> Self {
        let first_value = graph.blocks[body.header].first_carried;
        let end = body.blocks.last().map_or(first_value, |&last| graph.blocks[last].values.end);
        Self {
            program,
            graph,
            body,
            watched,
            changes_word,
            outcomes: vec![Outcome::default(); end - first_value],
            first_value,
            choices: FxHashMap::default(),
            met: Vec::new(),
            passes: Vec::new(),
            random: fastrand::Rng::with_seed(1),
            passes_barriers: false,
            reversed: None,
            visits: 0,
        }
    }

    /// In the last two passes, the `reversed` test takes its other side.
    pub fn run(&mut self, reversed: Option<Test>) -> Ending {
        (self.met, self.passes, self.reversed) = (Vec::new(), Vec::new(), None);
        let (mut block, mut previous) = (self.body.header, None);
        let mut visits: FxHashMap<BlockId, u32> = FxHashMap::default();
        loop {
            if block == self.body.header {
                if self.passes.len() == PASSES {
                    return Ending::StillLooping;
                }
                self.passes.push(Pass::default());
                self.reversed = reversed.filter(|_| self.passes.len() > PASSES - 2);
                visits.clear();
            }
            self.visits = *visits.entry(block).and_modify(|count| *count += 1).or_insert(1);
            let original = self.graph.expansion.blocks[block].original;
            let has_barrier = self.program.nodes_of(original).iter().any(Node::is_barrier);
            if self.visits > MAX_VISITS || has_barrier && !self.passes_barriers {
                return Ending::Stopped;
            }
            self.passes.last_mut().expect("a pass has begun").has_barrier |= has_barrier;
            self.run_block(block, previous);
            match self.next_block(block).filter(|&next| self.body.contains(next)) {
                Some(next) => (block, previous) = (next, Some(block)),
                None => return Ending::Left,
            }
        }
    }

    fn run_block(&mut self, id: BlockId, previous: Option<BlockId>) {
        let (graph, block) = (self.graph, &self.graph.blocks[id]);
        let edge_among = |edges: &[BlockId]| edges.iter().position(|&from| Some(from) == previous);
        let latch = edge_among(graph.expansion.latches(id));
        let edge = edge_among(&graph.expansion.blocks[id].predecessors).unwrap_or(0);
        let start = if latch.is_some() || id == self.body.header { block.first_carried } else { block.values.start };
        let mut values = graph.values.range(start..block.values.end).peekable();
        while let Some((value_id, value)) = values.next() {
            if value.kind != Kind::Carried {
                self.outcomes[value_id.index() - self.first_value] = self.evaluate(value, edge);
                continue;
            }
            // They all take their new values at once.
            let rest = std::iter::from_fn(|| values.next_if(|(_, value)| value.kind == Kind::Carried));
            let input = |value: &Value| value.inputs[latch.map_or(0, |latch| latch + 1)];
            let all: Vec<_> =
                [(value_id, value)].into_iter().chain(rest).map(|(id, value)| (id, self.get(input(value)))).collect();
            all.into_iter().for_each(|(id, outcome)| self.outcomes[id.index() - self.first_value] = outcome);
        }
        block.accesses.clone().for_each(|access| self.note_access(access));
    }

    fn note_access(&mut self, id: AccessId) {
        let access = &self.graph.accesses[id];
        if !self.is_set(self.graph.scopes[access.at.scope as usize].mask) {
            return;
        }
        let (address, operands) = (self.address(access), self.combine(access.data.iter().flatten().copied(), ()).hash);
        let pass = self.passes.last_mut().expect("a pass has begun");
        pass.watched.extend(self.watched.iter().position(|&watched| watched == id).map(|bit| (bit, address, operands)));
        if access.memory.data.is_some() {
            pass.written.push((address, id));
        }
    }

    fn address(&mut self, access: &Access) -> u64 {
        self.combine(access.address.iter().copied(), offset(access, 0)).hash
    }

    fn next_block(&mut self, id: BlockId) -> Option<BlockId> {
        let successors = &self.graph.expansion.blocks[id].successors;
        let side = match self.graph.blocks[id].condition {
            Some((mask, is_taken_if_set)) => usize::from(self.is_set(mask) != is_taken_if_set),
            None if successors.len() > 1 => usize::from(self.choose(hash(id))),
            None => 0,
        };
        successors.get(side).copied()
    }

    fn get(&mut self, id: ValueId) -> Outcome {
        self.get_within(id, 6)
    }

    fn get_within(&mut self, id: ValueId, steps: u8) -> Outcome {
        let (graph, value) = (self.graph, &self.graph[id]);
        match value.kind {
            Kind::Constant(bits) => Outcome::constant(bits, 0),
            _ if id.index() >= self.first_value && self.body.contains(value.at.block) => {
                self.outcomes[id.index() - self.first_value]
            }
            _ if !value.is_mask => Outcome::unknown(value.fingerprint, 0),
            _ if graph.enclosing(graph.blocks[self.body.header].scope).any(|scope| scope.mask == id) => {
                Outcome::constant(SET, 0)
            }
            Kind::Operation(operator) if operator.is_bitwise() && steps > 0 => {
                let [a, b] = [0, 1].map(|input| self.get_within(value.inputs[input], steps - 1));
                operate(operator, a, b)
            }
            _ => Outcome::constant(u32::from(self.choose(value.fingerprint)).wrapping_neg(), 0),
        }
    }

    fn is_set(&mut self, mask: ValueId) -> bool {
        self.get(mask).constant.map_or_else(|| self.choose(self.graph[mask].fingerprint), |bits| bits != 0)
    }

    fn choose(&mut self, test: Test) -> bool {
        if !self.met.contains(&test) {
            self.met.push(test);
        }
        let side = *self.choices.entry(test).or_insert_with(|| self.random.bool());
        side ^ (self.reversed == Some(test)) ^ (self.visits > 2)
    }

    fn combine(&mut self, inputs: impl IntoIterator<Item = ValueId>, detail: impl Hash) -> Outcome {
        inputs.into_iter().fold(Outcome::unknown(hash(detail), 0), |all, input| {
            let input = self.get(input);
            Outcome::unknown(hash((all.hash, input.hash)), all.sources | input.sources)
        })
    }

    fn evaluate(&mut self, value: &Value, edge: usize) -> Outcome {
        let inputs = &value.inputs[..];
        match (value.kind, inputs) {
            (Kind::Join, _) => self.get(inputs[edge.min(inputs.len() - 1)]),
            (Kind::Select, &[mask, set, clear]) => {
                let (is_set, sources) = (self.is_set(mask), self.get(mask).sources);
                let chosen = self.get(if is_set { set } else { clear });
                Outcome { sources: chosen.sources | if chosen.constant.is_some() { sources } else { 0 }, ..chosen }
            }
            (Kind::Crossed(Crossing::Broadcast), &[sent]) => self.get(sent),
            (Kind::Loaded { access, word }, _) => {
                let id = access as usize;
                let address = self.address(&self.graph.accesses[id]);
                let is_store = self.graph.accesses[id].memory.kind != MemoryKind::Load && (self.changes_word)(id);
                let bit = self.watched.iter().position(|&watched| watched == id).map_or(0, |bit| 1 << bit);
                Outcome::unknown(hash((address, word, is_store.then_some((self.passes.len(), self.visits)))), bit)
            }
            (Kind::Bytes(bytes), _) => {
                let all = self.combine(inputs.iter().copied(), bytes);
                let byte = |place: usize| match *inputs.get(place)? {
                    ValueId::UNDEFINED => Some(0),
                    input => self.get(input).bytes[usize::from(bytes[place])],
                };
                match std::array::from_fn(byte) {
                    [Some(a), Some(b), Some(c), Some(d)] => {
                        Outcome::constant(u32::from_le_bytes([a, b, c, d]), all.sources)
                    }
                    bytes => Outcome { bytes, ..all },
                }
            }
            (Kind::Operation(Operator::Compare { .. }), _) => self.compare(value),
            (Kind::Operation(operator), &[a, b]) if operator.fold(0, 0).is_some() => {
                operate(operator, self.get(a), self.get(b))
            }
            // A clock, or whatever else is read afresh.
            (Kind::Input(_), _) => Outcome::unknown(hash((value.fingerprint, self.passes.len())), 0),
            _ => self.combine(inputs.iter().copied(), value.at.node),
        }
    }

    fn compare(&mut self, value: &Value) -> Outcome {
        let Kind::Operation(operator @ Operator::Compare { relation, is_negated }) = value.kind else {
            return Outcome::default();
        };
        let operands = self.combine(value.inputs.iter().copied(), relation);
        // A vector instruction clears the bits of inactive lanes.
        let is_vector = self.program.nodes[value.at.node].inst.class().is_vector_alu();
        if is_vector && !self.is_set(self.graph.scopes[value.at.scope as usize].mask) {
            return Outcome::constant(0, 0);
        }
        if let [a, b] = value.inputs[..]
            && let Some(bits) = self.get(a).constant.zip(self.get(b).constant).and_then(|(a, b)| operator.fold(a, b))
        {
            return Outcome::constant(bits, operands.sources);
        }
        let test = match operator.fold(0, 0) {
            Some(_) => self.graph.values.fingerprint(&value.inputs, relation),
            None => value.fingerprint,
        };
        // The copies in an unrolled loop make one test.
        let tests = &mut self.passes.last_mut().expect("a pass has begun").tests;
        *tests.entry((test, operands.hash)).or_default() |= operands.sources;
        Outcome::constant(u32::from(self.choose(test) != is_negated).wrapping_neg(), operands.sources)
    }
}

fn operate(operator: Operator, a: Outcome, b: Outcome) -> Outcome {
    let sources = a.sources | b.sources;
    match (operator, a.constant, b.constant) {
        (_, Some(a), Some(b)) if let Some(bits) = operator.fold(a, b) => Outcome::constant(bits, sources),
        (Operator::And, Some(0), _) | (Operator::Or, Some(SET), _) => a,
        (Operator::And, _, Some(0)) | (Operator::Or, _, Some(SET)) => b,
        (Operator::Add | Operator::Or | Operator::Xor, Some(0), _) | (Operator::And, Some(SET), _) => {
            Outcome { sources, ..b }
        }
        (Operator::Add | Operator::Sub | Operator::Or | Operator::Xor, _, Some(0)) | (Operator::And, _, Some(SET)) => {
            Outcome { sources, ..a }
        }
        _ => Outcome::unknown(hash((operator, a.hash, b.hash)), sources),
    }
}
