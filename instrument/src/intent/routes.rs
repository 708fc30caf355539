//! Finds the loads whose values only some lanes may use, and what must be recorded to tell which.
//!
//! Compilers hoist a load out of its condition, and discard the value with a select, a narrower EXEC or a buffer's range
//! check. Such a value gets a *route*. Each instruction that discards it or is sure to use it becomes a [`PlannedUse`], and
//! replay goes through those backwards. A load whose value is sure to be used, as most are, costs nothing.
//!
//! The waves that a small Triton block leaves idle load and compute as the first does, and lose only their store to global
//! memory. So where that is checked, routes also lead across lanes.

use std::collections::BTreeMap;

use consan_isa::{Address, Class, MemoryKind, Space};
use consan_trace::table::{Route, RouteId};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::demand::{Demand, bytes_of, stored_bits};
use super::passage::{Onward, Passage, PlannedLanes, SELECT_DISTANCE, WHOLE_WORD};
use crate::dataflow::{AccessId, At, Control, Gate, GateLanes, Graph, Kind, Value, ValueId};
use crate::flow::{NodeId, Program};

/// Where more loads than this meet in one value, they count as used.
const MAX_ROUTES: usize = 48;

/// One that names no lanes and leads to a route takes its values from every lane to every lane.
#[derive(Clone, Debug)]
pub struct PlannedUse {
    pub from: Vec<RouteId>,
    pub to: Option<Route>,
    pub lanes: SmallVec<[PlannedLanes; 2]>,
}

#[derive(Default)]
pub struct Routes {
    /// By the word of a load's result, and then by a bit for each of its bytes.
    pub starts: FxHashMap<ValueId, BTreeMap<u8, Route>>,
    pub uses: FxHashMap<NodeId, Vec<PlannedUse>>,
    /// For each load, where its values are used, and the masks that discard them.
    conditions: FxHashMap<AccessId, (Vec<At>, Vec<ValueId>)>,
}

impl Routes {
    pub fn places(&self, load: AccessId) -> &[At] {
        self.conditions.get(&load).map_or(&[], |(places, _)| places)
    }

    pub fn masks(&self, load: AccessId) -> &[ValueId] {
        self.conditions.get(&load).map_or(&[], |(_, masks)| masks)
    }
}

pub struct Router<'a> {
    pub program: &'a Program<'a>,
    pub graph: &'a Graph,
    pub control: &'a Control,
    pub demand: &'a Demand,
    pub checks_global: bool,
    /// Whether a load may get a route.
    pub is_eligible: &'a dyn Fn(AccessId) -> bool,
    /// Whether a place is the only copy of its instruction.
    pub is_unique: &'a dyn Fn(At) -> bool,
}

/// A route begins at some bytes of a loaded word, or at a passage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Start {
    Load(ValueId, u8),
    Passage(usize),
    /// What has crossed lanes on its way to this passage.
    Crossed(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Arrival {
    start: Start,
    has_crossed: bool,
}

type Arrivals = SmallVec<[Arrival; 2]>;

fn fresh(start: Start) -> Arrivals {
    [Arrival { start, has_crossed: false }].into_iter().collect()
}

/// What a passage takes of all that arrives at its input.
fn taken(arriving: &FxHashMap<ValueId, Arrivals>, passage: &Passage) -> Option<Arrivals> {
    let is_taken = |arrival: &Arrival| match arrival.start {
        Start::Load(word, bytes) if word == passage.input => bytes & passage.bytes != 0,
        _ => true,
    };
    let starts: Arrivals = arriving.get(&passage.input)?.iter().copied().filter(is_taken).collect();
    (!starts.is_empty()).then_some(starts)
}

impl Router<'_> {
    pub fn find(&self) -> Routes {
        let passages = self.passages();
        let certain = self.certain(&passages);
        let is_open = |value: ValueId| !certain[value.index()];
        let mut arriving: FxHashMap<ValueId, Arrivals> = FxHashMap::default();
        let onward = Onward::new(&passages);
        let is_sure = |passage: &Passage| passage.is_whole && !passage.output.is_some_and(is_open);
        for (id, _) in self.graph.values.iter().filter(|&(id, value)| self.is_start(id, value)) {
            for bytes in onward.parts(id).into_iter().filter(|&bytes| !onward.of(id, bytes).any(is_sure)) {
                arriving.entry(id).or_default().extend(fresh(Start::Load(id, bytes)));
            }
        }
        let (mut abandoned, mut carried) = (FxHashSet::default(), FxHashSet::default());
        let mut has_changed = !arriving.is_empty();
        while std::mem::take(&mut has_changed) {
            for (index, passage) in passages.iter().enumerate() {
                let Some(output) = passage.output.filter(|&to| is_open(to)) else { continue };
                let Some(starts) = taken(&arriving, passage) else { continue };
                let mut starts = if passage.mask.is_some() { fresh(Start::Passage(index)) } else { starts };
                if matches!(self.graph[output].kind, Kind::Crossed(_)) {
                    starts.iter_mut().for_each(|arrival| arrival.has_crossed = true);
                }
                if self.graph[output].kind == Kind::Carried && passage.input != self.graph[output].inputs[0] {
                    carried.extend(starts.iter().map(|arrival| arrival.start));
                }
                let known = arriving.entry(output).or_default();
                for arrival in starts {
                    if known.contains(&arrival) || abandoned.contains(&arrival.start) {
                    } else if known.len() < MAX_ROUTES {
                        known.push(arrival);
                        has_changed = true;
                    } else {
                        abandoned.extend(known.drain(..).chain([arrival]).map(|arrival| arrival.start));
                    }
                }
            }
        }
        arriving.values_mut().for_each(|starts| starts.retain(|arrival| !abandoned.contains(&arrival.start)));
        let is_recorded = |passage: &Passage| passage.mask.is_some() || passage.output.is_none_or(|to| !is_open(to));
        let recorded = passages.iter().enumerate().filter(|(_, passage)| is_recorded(passage));
        let recorded =
            recorded.filter_map(|(index, passage)| Some((index, passage, taken(&arriving, passage)?))).collect();
        self.number(recorded, &abandoned, &carried, &is_open)
    }

    fn is_start(&self, id: ValueId, value: &Value) -> bool {
        matches!(value.kind, Kind::Loaded { access, .. } if self.demand.is_used(id) && (self.is_eligible)(access as usize))
    }

    /// Those of every value that comes from an eligible load. A value's own come before those that it goes on to.
    fn passages(&self) -> Vec<Passage> {
        let graph = self.graph;
        // How many steps each value is from such a load. One that a loop carries may be from any.
        let mut distances = vec![None; graph.values.len()];
        let mut is_from_lds = vec![false; graph.values.len()];
        let mut passages = Vec::new();
        for (id, value) in graph.values.iter().filter(|&(id, _)| self.demand.is_used(id)) {
            let nearest = value.inputs.iter().filter_map(|&input| distances[input.index()]).min();
            distances[id.index()] = match value.kind {
                _ if self.is_start(id, value) => Some(0u8),
                Kind::Crossed(_) => nearest.filter(|_| self.is_followed_across(value)).map(|_| u8::MAX),
                Kind::Carried => nearest.or(Some(u8::MAX)),
                _ => nearest.map(|steps| steps.saturating_add(1)),
            };
            is_from_lds[id.index()] = match value.kind {
                Kind::Loaded { access, .. } => {
                    matches!(graph.accesses[access as usize].memory.address.space(), Space::Lds | Space::Flat)
                }
                _ => value.inputs.iter().any(|input| is_from_lds[input.index()]),
            };
            let is_near = |gate: &Gate| distances[gate.input.index()].is_some_and(|steps| steps < SELECT_DISTANCE);
            let mut gates: SmallVec<[Gate; 2]> =
                graph.gates.get(&id).into_iter().flatten().flatten().copied().filter(is_near).collect();
            // If each side of an `and` hid the other, neither would count where both are false. The side from LDS
            // keeps its gate, so that checking global memory too changes no verdict on LDS.
            if value.kind != Kind::Select && gates.len() == 2 {
                let rank = |gate: &Gate| (is_from_lds[gate.input.index()], gate.input);
                gates.remove(usize::from(rank(&gates[0]) > rank(&gates[1])));
            }
            for (position, &input) in value.inputs.iter().enumerate() {
                if distances[input.index()].is_some() || input >= id {
                    let gate =
                        gates.iter().find(|gate| gate.input == input && (value.kind != Kind::Select || position > 0));
                    passages.push(self.passage(id, value, position, gate));
                }
            }
        }
        let mut add_sink = |at: At, input: ValueId, bytes: u8, lanes: Option<PlannedLanes>| {
            if distances[input.index()].is_some() {
                let is_whole = !(self.is_unique)(at)
                    || lanes != Some(PlannedLanes::InRange) && self.always_reaches(input, at, lanes.is_some());
                passages.push(Passage {
                    at,
                    input,
                    bytes,
                    output: None,
                    lanes: lanes.into_iter().collect(),
                    mask: None,
                    is_whole,
                });
            }
        };
        for access in &graph.accesses {
            let active = self.active_lanes(access.at);
            let is_buffer_store =
                access.memory.kind == MemoryKind::Store && matches!(access.memory.address, Address::Buffer { .. });
            let is_masked = is_buffer_store && (self.checks_global || graph.offset_selection(access).is_some());
            access.address.iter().for_each(|&word| add_sink(access.at, word, WHOLE_WORD, active));
            access.data.iter().flatten().for_each(|&word| {
                add_sink(
                    access.at,
                    word,
                    bytes_of(stored_bits(access)),
                    if is_masked { Some(PlannedLanes::InRange) } else { active },
                )
            });
        }
        graph.sinks.iter().for_each(|sink| add_sink(sink.at, sink.value, WHOLE_WORD, None));
        passages
    }

    /// Nearly every load of a matrix kernel ends in its products, so following those would cost much.
    fn is_followed_across(&self, crossing: &Value) -> bool {
        self.checks_global && self.program.nodes[crossing.at.node].inst.class() != Class::Matrix
    }

    fn active_lanes(&self, at: At) -> Option<PlannedLanes> {
        let class = self.program.nodes[at.node].inst.class();
        (!matches!(class, Class::Salu | Class::Smem | Class::Matrix))
            .then_some(PlannedLanes::Exec { is_inverted: false })
    }

    fn passage(&self, id: ValueId, value: &Value, position: usize, gate: Option<&Gate>) -> Passage {
        let (at, graph, input) = (value.at, self.graph, value.inputs[position]);
        let bytes = self.demand.bytes_taken(graph, id, position);
        let mut passage =
            Passage { at, input, bytes, output: Some(id), lanes: SmallVec::new(), mask: None, is_whole: true };
        let is_merge = value.kind == Kind::Select
            && !graph
                .gates
                .get(&id)
                .is_some_and(|gates| gates.iter().flatten().all(|gate| gate.lanes != GateLanes::Exec));
        match value.kind {
            _ if !(self.is_unique)(at) => {}
            Kind::Join | Kind::Carried => {}
            Kind::Crossed(_) => passage.is_whole = self.always_reaches(input, at, false),
            _ if is_merge => {}
            _ => {
                passage.lanes.extend(self.active_lanes(at));
                passage.is_whole = self.always_reaches(input, at, !passage.lanes.is_empty());
            }
        }
        if matches!(value.kind, Kind::Crossed(_)) && !self.is_followed_across(value) {
            passage.output = None;
        }
        // A value that was made under this very EXEC loses no lane to it.
        let is_idle = |gate: &Gate| {
            !gate.is_inverted && graph.enclosing(graph[input].at.scope).any(|scope| scope.mask == gate.mask)
        };
        if let Some(gate) = gate.filter(|gate| (self.is_unique)(at) && !is_idle(gate)) {
            passage.lanes.push(match gate.lanes {
                GateLanes::Exec => PlannedLanes::Exec { is_inverted: gate.is_inverted },
                GateLanes::Register(reg) => PlannedLanes::Mask { reg, is_inverted: gate.is_inverted },
            });
            (passage.mask, passage.is_whole) = (Some(gate.mask), false);
        }
        passage
    }

    /// Whether each lane that has the value comes to this place. A loop that the value is not made in counts as run.
    fn always_reaches(&self, value: ValueId, at: At, obeys_exec: bool) -> bool {
        let joined = &self.graph[value];
        // The paths may meet under a narrower EXEC than the one that the value was loaded under.
        let mut parts = joined.inputs.iter().filter(|_| self.checks_global && joined.kind == Kind::Join);
        let is_input = |part: ValueId| matches!(self.graph[part].kind, Kind::Constant(_) | Kind::Input(_));
        self.follows(joined.at, at, obeys_exec)
            && parts.all(|&part| is_input(part) || self.follows(self.graph[part].at, at, obeys_exec))
    }

    fn follows(&self, made: At, at: At, obeys_exec: bool) -> bool {
        let graph = self.graph;
        let inner_loop = graph.expansion.blocks[at.block]
            .in_loop
            .map(|id| &graph.expansion.loops[id])
            .filter(|body| !body.contains(made.block));
        let (block, scope) =
            inner_loop.map_or((made.block, made.scope), |body| (body.header, graph.blocks[body.header].scope));
        self.control.always_follows(at.block, block) && (!obeys_exec || graph.encloses(at.scope, scope))
    }

    /// For each value, whether every lane that has it is sure to use it.
    fn certain(&self, passages: &[Passage]) -> Vec<bool> {
        let mut certain = vec![false; self.graph.values.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for passage in passages.iter().rev().filter(|passage| passage.is_whole) {
                if passage.output.is_none_or(|output| certain[output.index()]) {
                    let is_new = !std::mem::replace(&mut certain[passage.input.index()], true);
                    has_changed |= is_new && passage.output.is_some_and(|output| output <= passage.input);
                }
            }
        }
        certain
    }

    /// Numbers the routes that begin at a load, and those that these lead to.
    fn number(
        &self,
        recorded: Vec<(usize, &Passage, Arrivals)>,
        abandoned: &FxHashSet<Start>,
        carried: &FxHashSet<Start>,
        is_open: &dyn Fn(ValueId) -> bool,
    ) -> Routes {
        let mut loads: FxHashMap<Start, FxHashSet<AccessId>> = FxHashMap::default();
        for &Arrival { start, .. } in recorded.iter().flat_map(|(.., starts)| starts.iter()) {
            if let Start::Load(word, _) = start
                && let Kind::Loaded { access, .. } = self.graph[word].kind
            {
                loads.entry(start).or_default().insert(access as usize);
            }
        }
        let behind = |loads: &FxHashMap<Start, FxHashSet<AccessId>>, starts: &Arrivals| -> FxHashSet<AccessId> {
            starts.iter().filter_map(|arrival| loads.get(&arrival.start)).flatten().copied().collect()
        };
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (index, _, starts) in &recorded {
                let all = behind(&loads, starts);
                has_changed |= all.len() > loads.insert(Start::Passage(*index), all.clone()).map_or(0, |old| old.len());
            }
        }
        loads.retain(|_, behind| !behind.is_empty());

        let (mut routes, mut ids) = (Routes::default(), FxHashMap::default());
        let mut crossing_loads: FxHashSet<AccessId> = FxHashSet::default();
        let mut route = |start: Start| {
            let next = RouteId(ids.len() as u32);
            Route { id: *ids.entry(start).or_insert(next), is_carried: carried.contains(&start) }
        };
        for (index, passage, starts) in
            recorded.into_iter().filter(|(index, ..)| loads.contains_key(&Start::Passage(*index)))
        {
            let goes_on = passage.output.is_some_and(is_open) && !abandoned.contains(&Start::Passage(index));
            let (mut from, mut crossed) = (Vec::new(), Vec::new());
            for &Arrival { start, has_crossed } in starts.iter().filter(|arrival| loads.contains_key(&arrival.start)) {
                if has_crossed {
                    crossed.push(route(start).id);
                    crossing_loads.extend(&loads[&start]);
                } else {
                    from.push(route(start).id);
                }
                if let Start::Load(word, bytes) = start {
                    routes.starts.entry(word).or_default().insert(bytes, route(start));
                }
            }
            if !crossed.is_empty() {
                let to = route(Start::Crossed(index));
                let across = PlannedUse { from: crossed, to: Some(to), lanes: SmallVec::new() };
                routes.uses.entry(passage.at.node).or_default().push(across);
                from.push(to.id);
            }
            let to = goes_on.then(|| route(Start::Passage(index)));
            routes.uses.entry(passage.at.node).or_default().push(PlannedUse { from, to, lanes: passage.lanes.clone() });
            for &load in &loads[&Start::Passage(index)] {
                let (places, masks) = routes.conditions.entry(load).or_default();
                places.push(passage.at);
                masks.extend(passage.mask);
            }
        }
        // Whether these are used says nothing about the tests that their own lanes passed.
        routes.conditions.retain(|load, _| !crossing_loads.contains(load));
        routes
    }
}
