//! What a store's value is: an update of the bytes that it overwrites, or the result of a butterfly reduction.

use consan_isa::{MemoryKind, Space};
use consan_trace::table::Stores;
use rustc_hash::{FxHashMap, FxHashSet};

use super::location::{location, part_of_result, parts};
use crate::dataflow::{Access, AccessId, Crossing, Graph, Input, Kind, Operator, Value, ValueId};
use crate::flow::Program;

/// How many values behind a store are looked at. What takes more is nothing special.
const BUDGET: usize = 2000;
/// How the names begin of the instructions through which an update stays one, as in a count that saturates.
const CONVERSIONS_AND_LIMITS: [&str; 7] = ["v_cvt", "v_min", "v_max", "v_med", "s_cvt", "s_min", "s_max"];

pub fn classify(program: &Program, graph: &Graph, access: &Access) -> Stores {
    let data: Vec<_> = access.data.iter().flatten().copied().collect();
    let finder = Finder { program, graph };
    match finder.updated_load(access, &data) {
        Some(load) if finder.has_own_operands(access, &data, load) => Stores::Update,
        _ => finder.reduction(&data).unwrap_or_default(),
    }
}

struct Finder<'a> {
    program: &'a Program<'a>,
    graph: &'a Graph,
}

impl Finder<'_> {
    /// Like [`Graph::walk_back`], but not into conditions. Returns false if that takes too long.
    fn walk_data(&self, roots: &[ValueId], mut visit: impl FnMut(ValueId, &Value) -> bool) -> bool {
        let mut count = 0;
        self.graph.walk_back(roots, |id, value| {
            count += 1;
            count < BUDGET && !value.is_mask && visit(id, value)
        });
        count < BUDGET
    }

    /// The load of the stored bytes onto whose value something is accumulated.
    fn updated_load(&self, store: &Access, data: &[ValueId]) -> Option<AccessId> {
        let name = |value: &Value| self.program.nodes[value.at.node].inst.op.name();
        let is_kept = |value: &Value| {
            value.copied_inputs().is_some() || CONVERSIONS_AND_LIMITS.iter().any(|start| name(value).starts_with(start))
        };
        let mut operands = Vec::new();
        self.walk_data(data, |_, value| {
            operands.extend(value.inputs.iter().filter(|_| accumulates(value)));
            is_kept(value) || value.kind == Kind::Operation(Operator::And)
        });
        let mut found = None;
        self.walk_data(&operands, |_, value| {
            if let Kind::Loaded { access, word } = value.kind {
                let load = &self.graph.accesses[access as usize];
                let (part, word) = part_of_result(load, word.into());
                let loaded = location(self.graph, load, part);
                let is_overwritten = (0..parts(store)).map(|part| location(self.graph, store, part)).any(|stored| {
                    let distance = loaded.offset.wrapping_add(4 * word as u32).wrapping_sub(stored.offset);
                    stored.base == loaded.base && distance < store.memory.bytes.into()
                });
                found = found.or((load.memory.kind == MemoryKind::Load && is_overwritten).then_some(access as usize));
            }
            is_kept(value) || accumulates(value)
        });
        found
    }

    /// Whether lanes that store to one address still have something of their own to add. They have not if it comes from
    /// other lanes, or from a load whose address they may share as well.
    fn has_own_operands(&self, store: &Access, data: &[ValueId], updated: AccessId) -> bool {
        let mut is_own = true;
        let is_complete = self.walk_data(data, |_, value| {
            is_own &= match value.kind {
                Kind::Crossed(_) => false,
                Kind::Loaded { access, .. } if access as usize != updated => {
                    let load = &self.graph.accesses[access as usize];
                    let axes = |access: &Access| self.axes(access.address[0], 24);
                    load.memory.address.space() == Space::Scalar
                        || axes(load) & !axes(store) != 0
                        || self.is_argument(load)
                }
                _ => true,
            };
            is_own
        });
        is_own && is_complete
    }

    fn is_argument(&self, load: &Access) -> bool {
        super::location::argument_offset(self.graph, load).is_some()
    }

    /// A bit for each axis along which no two threads have the same value.
    fn axes(&self, id: ValueId, steps: u8) -> u8 {
        let (value, Some(steps)) = (&self.graph[id], steps.checked_sub(1)) else { return 0 };
        let constant = value.inputs.get(1).and_then(|&other| self.graph[other].constant());
        let is_threads = |position: usize| self.graph[value.inputs[position]].kind == Kind::Input(Input::Threads);
        match (value.kind, constant) {
            (Kind::Input(Input::Threads), _) => 1,
            (Kind::Operation(Operator::ShiftRight), Some(count @ (10 | 20))) if is_threads(0) => 1 << (count / 10),
            (Kind::Operation(Operator::And), Some(mask)) if mask & 0x3ff == 0x3ff => self.axes(value.inputs[0], steps),
            (Kind::Operation(operator), _) if operator.is_affine() => {
                value.inputs.iter().fold(0, |all, &input| all | self.axes(input, steps / 2 + steps / 4))
            }
            (Kind::Carried, _) => self.axes(value.inputs[0], steps),
            // Unoptimised code chooses the axis with a `switch`.
            (Kind::Select | Kind::Join, _) => {
                let arms = value
                    .copied_inputs()
                    .unwrap_or_default()
                    .iter()
                    .filter(|&&arm| self.graph[arm].constant().is_none());
                arms.map(|&arm| self.axes(arm, steps))
                    .try_fold(0, |all, axes| (axes != 0).then_some(all | axes))
                    .unwrap_or(0)
            }
            _ => 0,
        }
    }

    /// Whether the value is floating-point arithmetic on what the lanes have exchanged, and on nothing else of theirs.
    fn reduction(&self, data: &[ValueId]) -> Option<Stores> {
        let is_exchange = |value: &Value| value.kind == Kind::Crossed(Crossing::Exchange);
        let mut sent = FxHashSet::default();
        self.walk_data(data, |_, value| {
            if is_exchange(value) {
                sent.insert(value.inputs[0]);
            }
            !matches!(value.kind, Kind::Carried | Kind::Crossed(Crossing::Broadcast))
        });
        let (mut is_closed, mut float_bytes) = (!sent.is_empty(), None);
        self.walk_data(data, |id, value| {
            match value.kind {
                _ if is_exchange(value) || sent.contains(&id) => return false,
                Kind::Crossed(Crossing::Broadcast) => return false,
                Kind::Operation(Operator::Arithmetic { float_bytes: size }) => float_bytes = float_bytes.or(size),
                Kind::Loaded { access, .. } => {
                    is_closed &= self.graph.accesses[access as usize].memory.address.space() == Space::Scalar
                }
                Kind::Crossed(_)
                | Kind::Carried
                | Kind::Input(Input::Threads)
                | Kind::Operation(Operator::LaneCount) => is_closed = false,
                _ => {}
            }
            is_closed
        });
        let float_bytes = float_bytes.filter(|_| is_closed)?;
        let mut known = FxHashMap::default();
        Some(Stores::Reduction { float_bytes, stages: data.iter().map(|&word| self.stages(word, &mut known)).max()? })
    }

    /// The most exchanges on any way to the value.
    fn stages(&self, id: ValueId, known: &mut FxHashMap<ValueId, u8>) -> u8 {
        let value = &self.graph[id];
        if value.is_mask || value.kind == Kind::Carried || known.len() > BUDGET {
            return 0;
        }
        if let Some(&stages) = known.get(&id) {
            return stages;
        }
        known.insert(id, 0);
        let before = value.inputs.iter().map(|&input| self.stages(input, known)).max().unwrap_or(0);
        let stages = before.saturating_add(u8::from(value.kind == Kind::Crossed(Crossing::Exchange)));
        known.insert(id, stages);
        stages
    }
}

fn accumulates(value: &Value) -> bool {
    use Operator::{Add, Arithmetic, Mul, ShiftLeft, Sub, Xor};
    matches!(value.kind, Kind::Operation(Add | Sub | Xor | Mul | ShiftLeft | Arithmetic { .. }))
}
