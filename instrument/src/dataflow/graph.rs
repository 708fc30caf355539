//! The finished analysis: values, and the accesses, branches and scopes that use them.

use std::ops::{Index, Range};

use consan_isa::{Address, Memory, Reg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::algebra::Values;
use super::expansion::{BlockId, Expansion};
use super::value::{At, Kind, Operator, ScopeId, Value, ValueId};

pub type AccessId = usize;
pub type Words = SmallVec<[ValueId; 4]>;

pub struct Graph {
    pub expansion: Expansion,
    pub values: Values,
    /// In the order of their blocks, like the values.
    pub accesses: Vec<Access>,
    pub sinks: Vec<Sink>,
    pub scopes: Vec<Scope>,
    /// One for each of the expansion's.
    pub blocks: Vec<Block>,
    pub gates: FxHashMap<ValueId, [Option<Gate>; 2]>,
}

/// An access that may be to memory that is not private.
pub struct Access {
    pub at: At,
    pub memory: Memory,
    /// Every register that the address depends on. What varies by lane comes first.
    pub address: Words,
    /// As [`Memory::data`] and [`Memory::data2`].
    pub data: [Words; 2],
    pub results: Words,
}

/// A use of a value other than by an access.
pub struct Sink {
    pub at: At,
    pub value: ValueId,
    pub kind: SinkKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinkKind {
    /// It is a branch's condition or a new EXEC, or it is consumed and never comes back.
    Used,
    /// It goes where it cannot be followed.
    Lost,
}

/// A stretch of code under one EXEC. Scopes nest as the source's conditions and loops do.
pub struct Scope {
    pub parent: Option<ScopeId>,
    pub mask: ValueId,
    pub kind: ScopeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScopeKind {
    /// Some of its parent's lanes.
    Narrowed,
    /// The lanes that are still in the loop with this header.
    Loop(BlockId),
    /// Any lanes, even those that its parent lacks.
    Widened,
}

pub struct Block {
    /// The indices of the values that it computes.
    pub values: Range<usize>,
    /// Where a latch leads to it, the first of those that are computed again.
    pub first_carried: usize,
    pub accesses: Range<AccessId>,
    /// That of its first instruction.
    pub scope: ScopeId,
    /// If it ends in a conditional branch: a mask, and whether the branch is taken if any of its bits is set.
    pub condition: Option<(ValueId, bool)>,
}

/// An input that reaches its value only in some lanes, which a register shows at that instruction.
#[derive(Clone, Copy, Debug)]
pub struct Gate {
    pub input: ValueId,
    /// The value that decides.
    pub mask: ValueId,
    pub lanes: GateLanes,
    /// The input passes where the lanes' bits are clear.
    pub is_inverted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateLanes {
    Exec,
    Register(Reg),
}

impl Index<ValueId> for Graph {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.values[id]
    }
}

impl Graph {
    /// The scope itself, its parent, and so on.
    pub fn scope_ids(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(scope), |&scope| self.scopes[scope as usize].parent)
    }

    pub fn enclosing(&self, scope: ScopeId) -> impl Iterator<Item = &Scope> {
        self.scope_ids(scope).map(|scope| &self.scopes[scope as usize])
    }

    /// The mask with which a buffer access chooses its offset, which is how lanes are put out of its range.
    pub fn offset_selection(&self, access: &Access) -> Option<ValueId> {
        let Address::Buffer { lane_offset: Some(_), .. } = access.memory.address else { return None };
        let offset = &self[access.address[0]];
        let terms = offset.inputs.iter().map(|&term| &self[term]).filter(|_| matches!(offset.kind, Kind::Operation(_)));
        [offset].into_iter().chain(terms).find(|term| term.kind == Kind::Select).map(|selected| selected.inputs[0])
    }

    /// Whether every lane of `inner` is in `outer`.
    pub fn encloses(&self, outer: ScopeId, mut inner: ScopeId) -> bool {
        while inner > outer
            && let Scope { parent: Some(parent), kind: ScopeKind::Narrowed | ScopeKind::Loop(_), .. } =
                self.scopes[inner as usize]
        {
            inner = parent;
        }
        inner == outer
    }

    /// The value as a sum: something else, if it is no constant, and a constant.
    pub fn split_offset(&self, mut id: ValueId) -> (Option<ValueId>, u32) {
        let mut offset = 0u32;
        loop {
            let value = &self[id];
            match (value.kind, value.inputs.get(1).and_then(|&addend| self[addend].constant())) {
                (Kind::Constant(bits), _) => return (None, offset.wrapping_add(bits)),
                (Kind::Operation(Operator::Add), Some(bits)) => {
                    (id, offset) = (value.inputs[0], offset.wrapping_add(bits))
                }
                _ => return (Some(id), offset),
            }
        }
    }

    /// Visits the roots and what they are computed from, each once. `visit` says whether to go on to a value's inputs.
    pub fn walk_back(&self, roots: &[ValueId], mut visit: impl FnMut(ValueId, &Value) -> bool) {
        let mut seen = rustc_hash::FxHashSet::default();
        let mut work = roots.to_vec();
        while let Some(id) = work.pop() {
            if seen.insert(id) && visit(id, &self[id]) {
                work.extend(&self[id].inputs);
            }
        }
    }
}
