//! Runs the blocks in order, and repeats that until every value that a loop changes is known to be carried by it.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use consan_isa::{Class, Condition, Flow, Op, Reg};
use rustc_hash::FxHashMap;

use super::expansion::{BlockId, Expansion};
use super::graph::{Block, Graph, ScopeKind, SinkKind};
use super::machine::Machine;
use super::semantics::{Semantics, describe};
use super::state::{Cell, LANES, State, VECTOR_REGISTERS};
use super::value::Operator::Or;
use super::value::{At, Input, Kind, ValueId};
use crate::flow::{self, Exit, Node, Program};

/// The calling convention passes arguments and results in this many VGPRs, and in the SGPRs below the link.
const ARGUMENT_REGISTERS: usize = 32;

/// Somewhere that holds a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Location {
    Exec,
    Scalar(usize),
    Cell(usize),
    Lane(usize, usize),
}

/// For each loop's header, what differs from one pass to the next, and whether that is a mask.
type Changing = FxHashMap<BlockId, BTreeMap<Location, bool>>;

impl Graph {
    /// `is_library` names the functions, by their entries, that only consume their arguments and are not followed.
    pub fn build(program: &Program, is_library: &dyn Fn(flow::BlockId) -> bool) -> Self {
        let expansion = Expansion::new(program, is_library);
        let mut changing = Changing::default();
        loop {
            let mut pass = Pass {
                expansion: &expansion,
                is_library,
                machine: Machine::new(program),
                arriving: FxHashMap::default(),
                headers: FxHashMap::default(),
                changing: &mut changing,
                is_final: true,
            };
            let blocks = (0..expansion.blocks.len()).map(|block| pass.run_block(block)).collect();
            if pass.is_final {
                let Machine { values, accesses, sinks, scopes, gates, .. } = pass.machine;
                return Self { expansion, values, accesses, sinks, scopes, blocks, gates };
            }
        }
    }
}

struct Edge {
    state: State,
    /// It is taken only when no lane is active, so its cells mean nothing.
    is_empty: bool,
}

struct Header {
    state: State,
    carried: Vec<(Location, ValueId)>,
}

struct Pass<'a> {
    expansion: &'a Expansion,
    is_library: &'a dyn Fn(flow::BlockId) -> bool,
    machine: Machine<'a>,
    /// By the block that they lead to, in the order of its predecessors.
    arriving: FxHashMap<BlockId, Vec<Edge>>,
    headers: FxHashMap<BlockId, Header>,
    changing: &'a mut Changing,
    is_final: bool,
}

impl Pass<'_> {
    fn run_block(&mut self, id: BlockId) -> Block {
        let (program, block) = (self.machine.program, &self.expansion.blocks[id]);
        let original = &program.blocks[block.original];
        let (first_value, first_access) = (self.machine.values.len(), self.machine.accesses.len());
        self.machine.values.at = At { block: id, node: original.nodes.start, scope: 0 };
        match self.arriving.remove(&id) {
            Some(edges) => {
                let narrowed = self.narrowed_apart(&edges);
                self.join(edges);
                if let Some(masks) = narrowed.filter(|_| !restores_exec_first(&program.nodes[original.nodes.clone()])) {
                    let mask = self.machine.values.add_unique(Kind::Join, &masks);
                    self.machine.open_scope(mask, ScopeKind::Narrowed, None);
                }
            }
            None => self.machine.enter(block.context == 0),
        }
        let first_carried = self.machine.values.len();
        if !self.expansion.latches(id).is_empty() {
            self.begin_loop(id);
        }
        let scope = self.machine.state.scope();
        for node in original.nodes.clone() {
            self.machine.values.at = At { block: id, node, scope: self.machine.state.scope() };
            self.run_instruction(&program.nodes[node]);
        }
        self.machine.values.at.scope = self.machine.state.scope();
        let condition = self.leave(id);
        Block {
            values: first_value..self.machine.values.len(),
            first_carried,
            scope,
            accesses: first_access..self.machine.accesses.len(),
            condition,
        }
    }

    fn run_instruction(&mut self, node: &Node) {
        let machine = &mut self.machine;
        if node.inst.indexes_registers() || node.inst.op == Op::SSetvskip {
            let is_scalar =
                node.inst.class() == Class::Salu && !matches!(node.inst.op, Op::SSetGprIdxOn | Op::SSetvskip);
            let hidden: Vec<_> = match is_scalar {
                true => machine.state.scalars.to_vec(),
                false => machine.state.cells.iter().take(VECTOR_REGISTERS).flat_map(Cell::all_values).collect(),
            };
            hidden.into_iter().for_each(|value| machine.sink(value, SinkKind::Lost));
        }
        match (&node.memory, node.flow) {
            (Some(memory), _) => machine.run_access(memory),
            (None, Flow::Branch { .. } | Flow::ConditionalBranch { .. }) => {}
            (None, Flow::IndirectCall { target, .. }) => {
                let target = machine.number(target, 0);
                machine.sink(target, SinkKind::Used);
                machine.run_operation(&node.inst);
            }
            (None, _) => machine.run_operation(&node.inst),
        }
    }

    /// Passes the state on. Returns the condition of the block's branch.
    fn leave(&mut self, id: BlockId) -> Option<(ValueId, bool)> {
        let (program, block) = (self.machine.program, &self.expansion.blocks[id]);
        let original = &program.blocks[block.original];
        match original.exit {
            Exit::Return if block.successors.is_empty() => self.hand_over(SinkKind::Lost),
            Exit::Return => self.machine.pop_stack_frame(),
            Exit::Call { .. } if !self.expansion.has_opaque_call(program, id) => {}
            _ if matches!(original.exit, Exit::Call { .. }) || original.may_escape() => {
                let is_library = !original.may_escape() && original.callees().iter().all(|&to| (self.is_library)(to));
                self.hand_over(if is_library { SinkKind::Used } else { SinkKind::Lost });
            }
            _ => {}
        }
        let branch = match program.nodes[original.last()].flow {
            Flow::ConditionalBranch { condition, .. } => Some(condition),
            _ => None,
        };
        let condition = branch.and_then(|condition| self.condition(condition)).filter(|_| block.successors.len() == 2);
        for (position, &next) in block.successors.iter().enumerate() {
            let is_empty =
                matches!((branch, position), (Some(Condition::ExecZero), 0) | (Some(Condition::ExecNonZero), 1));
            if block.successors[..position].contains(&next) {
                continue;
            }
            if next <= id {
                self.repeat_loop(next);
            } else {
                let is_empty = is_empty && condition.is_some() && block.successors[0] != block.successors[1];
                self.arriving.entry(next).or_default().push(Edge { state: self.machine.state.clone(), is_empty });
            }
        }
        condition
    }

    fn condition(&mut self, condition: Condition) -> Option<(ValueId, bool)> {
        let machine = &mut self.machine;
        let mask = match condition {
            Condition::SccZero | Condition::SccOne => machine.scalar(Reg::SCC.into(), 0),
            Condition::VccZero | Condition::VccNonZero => {
                let words: Vec<_> = machine.numbers(Reg::vcc(machine.program.descriptor.wave_size)).collect();
                words.iter().for_each(|&word| machine.sink(word, SinkKind::Used));
                words[0]
            }
            Condition::ExecZero | Condition::ExecNonZero => machine.exec(),
            Condition::Debug => return None,
        };
        machine.sink(mask, SinkKind::Used);
        Some((mask, matches!(condition, Condition::SccOne | Condition::VccNonZero | Condition::ExecNonZero)))
    }

    /// Code that is not followed gets the arguments and perhaps the stack, and may return anything in their place.
    fn hand_over(&mut self, kind: SinkKind) {
        let machine = &mut self.machine;
        let cells = machine.state.cells.clone();
        for (index, cell) in cells.iter().enumerate() {
            if !(ARGUMENT_REGISTERS..VECTOR_REGISTERS).contains(&index) {
                machine.sink(cell.value, kind);
            }
        }
        for index in 0..ARGUMENT_REGISTERS {
            machine.sink(machine.state.scalars[index], SinkKind::Used);
        }
        // Only the first few hold results. What the others hold is either preserved or dead.
        for index in 0..if kind == SinkKind::Used { 4 } else { ARGUMENT_REGISTERS } {
            if cells.get(index).lanes.is_none() {
                let unknown = machine.values.input(Input::Unknown);
                *machine.state.cells.at(index) = unknown.into();
            }
        }
    }

    /// Each edge's EXEC, if each has narrowed it on its own, as when the compiler has copied the start of an `else`.
    fn narrowed_apart(&self, edges: &[Edge]) -> Option<Vec<ValueId>> {
        let depth = common_depth(edges);
        let mask = |edge: &Edge| {
            let scope = &self.machine.scopes[edge.state.scope() as usize];
            (edge.state.scopes.len() > depth && scope.kind == ScopeKind::Narrowed).then_some(scope.mask)
        };
        edges.iter().map(mask).collect()
    }

    fn join(&mut self, mut edges: Vec<Edge>) {
        let depth = common_depth(&edges);
        for edge in edges.iter_mut().filter(|edge| edge.state.scopes.len() > depth) {
            std::mem::swap(&mut self.machine.state, &mut edge.state);
            self.machine.close_scopes(depth, false);
            std::mem::swap(&mut self.machine.state, &mut edge.state);
            edge.is_empty = false;
        }
        let model = edges.iter().position(|edge| !edge.is_empty).unwrap_or(0);
        if edges.len() == 1 {
            self.machine.state = edges.swap_remove(0).state;
            return;
        }
        let mut joined = edges[model].state.clone();
        joined.has_exact_exec = edges.iter().all(|edge| edge.state.has_exact_exec);
        self.machine.values.at.scope = joined.scope();
        let locations: BTreeSet<_> = edges.iter().flat_map(|edge| differences(&joined, &edge.state)).collect();
        for location in locations {
            let source = |edge: &Edge| {
                let is_void = edge.is_empty && matches!(location, Location::Cell(_));
                self.read(if is_void { &edges[model].state } else { &edge.state }, location)
            };
            let inputs: smallvec::SmallVec<[ValueId; 4]> = edges.iter().map(source).collect();
            let mut defined = inputs.iter().copied().filter(|&input| input != ValueId::UNDEFINED);
            let first = defined.next().unwrap_or_default();
            let is_one = defined.all(|input| input == first);
            write(
                &mut joined,
                location,
                if is_one { first } else { self.machine.values.add_unique(Kind::Join, &inputs) },
            );
        }
        self.machine.state = joined;
    }

    fn begin_loop(&mut self, header: BlockId) {
        let mut carried = Vec::new();
        for (&location, &is_mask) in self.changing.get(&header).into_iter().flatten() {
            self.machine.values.at.scope = self.machine.state.scope();
            let on_entry = self.read(&self.machine.state, location);
            let value = self.machine.values.add_unique(Kind::Carried, &[on_entry]);
            self.machine.values.all[value.index()].is_mask |= is_mask;
            if location == Location::Exec {
                self.machine.open_scope(value, ScopeKind::Loop(header), None);
            }
            write(&mut self.machine.state, location, value);
            carried.push((location, value));
        }
        self.headers.insert(header, Header { state: self.machine.state.clone(), carried });
    }

    fn repeat_loop(&mut self, id: BlockId) {
        let (exec, state) = (self.machine.exec(), self.machine.state.clone());
        let header = &self.headers[&id];
        let diverges = exec != self.read(&header.state, Location::Exec);
        let common = state.scopes.iter().zip(&header.state.scopes).take_while(|(a, b)| a.id == b.id).count();
        self.machine.close_scopes(common, false);
        let latch = std::mem::replace(&mut self.machine.state, state);
        for &(location, value) in &header.carried {
            let input = if location == Location::Exec { exec } else { self.read(&latch, location) };
            self.machine.values.all[value.index()].inputs.push(input);
        }
        let changed = differences(&header.state, &latch).into_iter().chain(diverges.then_some(Location::Exec));
        for location in changed {
            let is_mask = self.machine.values[self.read(&latch, location)].is_mask;
            if let Entry::Vacant(unknown) = self.changing.entry(id).or_default().entry(location) {
                unknown.insert(is_mask);
                self.is_final = false;
            }
        }
    }

    fn read(&self, state: &State, location: Location) -> ValueId {
        match location {
            Location::Exec => self.machine.scopes[state.scope() as usize].mask,
            Location::Scalar(index) => state.scalars[index],
            Location::Cell(index) => state.cells.get(index).value,
            Location::Lane(index, lane) => state.cells.get(index).lane(lane),
        }
    }
}

/// How many scopes all the edges have open.
fn common_depth(edges: &[Edge]) -> usize {
    let common =
        |edge: &Edge| edge.state.scopes.iter().zip(&edges[0].state.scopes).take_while(|(a, b)| a.id == b.id).count();
    edges.iter().map(common).min().unwrap_or(1)
}

/// Whether these instructions bring lanes back before they do anything with those that are active.
fn restores_exec_first(nodes: &[Node]) -> bool {
    let writes_exec = |node: &Node| node.writes.has_scalar(Reg::EXEC);
    let writes_lanes =
        |node: &Node| node.inst.op != Op::VWritelaneB32 && node.inst.writes().iter().any(|reg| !reg.is_scalar());
    nodes.iter().find(|node| writes_exec(node) || writes_lanes(node)).is_some_and(|node| {
        use Semantics::{Copy, Logic, SaveExec};
        writes_exec(node) && matches!(describe(node.inst.op).semantics, Copy | Logic(Or, _) | SaveExec(Or, _))
    })
}

fn write(state: &mut State, location: Location, value: ValueId) {
    match location {
        Location::Exec => {}
        Location::Scalar(index) => state.scalars[index] = value,
        Location::Cell(index) => state.cells.at(index).value = value,
        Location::Lane(index, lane) => state.cells.at(index).set_lane(lane, value),
    }
}

fn differences(one: &State, other: &State) -> Vec<Location> {
    let scalars = (0..one.scalars.len()).filter(|&index| one.scalars[index] != other.scalars[index]);
    let mut found: Vec<_> = scalars.map(Location::Scalar).collect();
    for index in one.cells.differences(&other.cells) {
        let (one, other) = (one.cells.get(index), other.cells.get(index));
        found.extend((one.value != other.value).then_some(Location::Cell(index)));
        if one.lanes != other.lanes {
            found.extend(
                (0..LANES).filter(|&lane| one.lane(lane) != other.lane(lane)).map(|lane| Location::Lane(index, lane)),
            );
        }
    }
    found
}
