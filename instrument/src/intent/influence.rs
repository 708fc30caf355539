//! Follows the results of up to 64 accesses forwards, a bit for each: through values, lanes, LDS, EXEC and branches.
//!
//! A result has no influence on what is loaded from an address that it gave.

use std::ops::{BitOr, BitOrAssign};

use consan_isa::MemoryKind;
use rustc_hash::FxHashMap;

use super::location::{is_in_lds, offset, part_of_result};
use crate::dataflow::{Access, AccessId, BlockId, Control, Graph, Kind, ScopeId, Value, ValueId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sources {
    pub any: u64,
    /// Those that have come from another lane, and those that have come through LDS.
    pub across_lanes: u64,
    pub through_lds: u64,
}

impl BitOr for Sources {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            any: self.any | other.any,
            across_lanes: self.across_lanes | other.across_lanes,
            through_lds: self.through_lds | other.through_lds,
        }
    }
}

impl BitOrAssign for Sources {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl Sources {
    fn crossed(self) -> Self {
        Self { across_lanes: self.any, ..self }
    }

    fn without(self, bits: u64) -> Self {
        Self { any: self.any & !bits, across_lanes: self.across_lanes & !bits, through_lds: self.through_lds & !bits }
    }
}

pub struct Influence<'a> {
    graph: &'a Graph,
    control: &'a Control,
    values: Vec<Sources>,
    /// For each block, what decides through branches whether it runs.
    blocks: Vec<Sources>,
    scope_of_mask: FxHashMap<ValueId, ScopeId>,
    /// What has been stored in LDS: by word, and under `None` where the word is not known.
    in_lds: FxHashMap<Option<u32>, u64>,
}

impl<'a> Influence<'a> {
    pub fn new(graph: &'a Graph, control: &'a Control, accesses: &[AccessId]) -> Self {
        let mut influence = Self {
            graph,
            control,
            values: vec![Sources::default(); graph.values.len()],
            blocks: vec![Sources::default(); graph.blocks.len()],
            scope_of_mask: graph.scopes.iter().map(|scope| scope.mask).zip(0..).collect(),
            in_lds: FxHashMap::default(),
        };
        for (bit, &access) in accesses.iter().enumerate() {
            graph.accesses[access].results.iter().for_each(|result| influence.values[result.index()].any |= 1 << bit);
        }
        let in_lds: Vec<_> = graph.accesses.iter().filter(|access| is_in_lds(graph, access)).collect();
        while influence.spread_in_registers() | influence.spread_in_lds(&in_lds) {}
        influence
    }

    pub fn on_value(&self, value: ValueId) -> Sources {
        self.values[value.index()]
    }

    pub fn on_block(&self, block: BlockId) -> Sources {
        self.blocks[block]
    }

    /// On the choice that a block's branch makes. A branch on EXEC only skips what no lane would run.
    pub fn on_branch(&self, block: BlockId) -> Sources {
        let condition = self.graph.blocks[block].condition.filter(|(mask, _)| !self.scope_of_mask.contains_key(mask));
        condition.map_or_else(Sources::default, |(mask, _)| self.on_value(mask).crossed())
    }

    /// On which of its parent's lanes enter a scope.
    pub fn on_scope(&self, scope: ScopeId) -> Sources {
        let scope = &self.graph.scopes[scope as usize];
        let parent = scope.parent.map(|parent| self.graph.scopes[parent as usize].mask);
        let conditions = self.graph[scope.mask].inputs.iter().filter(|&&input| Some(input) != parent);
        conditions.fold(Sources::default(), |all, &input| all | self.on_value(input))
    }

    /// Returns whether anything changed.
    fn spread_in_registers(&mut self) -> bool {
        let mut has_changed = false;
        for (id, block) in self.graph.blocks.iter().enumerate() {
            let deciders =
                self.control.deciders[id].iter().map(|&(branch, _)| self.on_branch(branch) | self.blocks[branch]);
            let sources = deciders.fold(self.blocks[id], Sources::bitor);
            has_changed |= std::mem::replace(&mut self.blocks[id], sources) != sources;
            for (value_id, value) in self.graph.values.range(block.values.clone()) {
                let sources = self.on_value(value_id) | self.on_inputs(value);
                has_changed |= std::mem::replace(&mut self.values[value_id.index()], sources) != sources;
            }
        }
        has_changed
    }

    fn on_inputs(&self, value: &Value) -> Sources {
        let all = |inputs: &[ValueId]| inputs.iter().fold(Sources::default(), |all, &input| all | self.on_value(input));
        match value.kind {
            Kind::Crossed(_) => all(&value.inputs).crossed(),
            Kind::Select if let Some(&scope) = self.scope_of_mask.get(&value.inputs[0]) => {
                self.on_scope(scope) | all(&value.inputs[1..])
            }
            Kind::Join => {
                let edges = self.graph.expansion.blocks[value.at.block].predecessors.iter();
                let choice =
                    edges.fold(Sources::default(), |all, &from| all | self.blocks[from] | self.on_branch(from));
                choice.without(self.blocks[value.at.block].any) | all(&value.inputs)
            }
            _ => all(&value.inputs),
        }
    }

    /// Returns whether anything changed.
    fn spread_in_lds(&mut self, accesses: &[&Access]) -> bool {
        let graph = self.graph;
        let word_of = |access: &Access, part: usize, word: usize| {
            let base = graph[access.address[0]].constant()?;
            Some(base.wrapping_add(offset(access, part)) / 4 + word as u32)
        };
        for access in accesses {
            for (number, data) in access.data.iter().enumerate() {
                for (word, &value) in data.iter().enumerate().filter(|&(_, &value)| self.values[value.index()].any != 0)
                {
                    let part = if access.memory.kind == MemoryKind::Store { number } else { 0 };
                    *self.in_lds.entry(word_of(access, part, word)).or_default() |= self.values[value.index()].any;
                }
            }
        }
        let stored = |word: Option<u32>| self.in_lds.get(&word).copied().unwrap_or(0);
        let anywhere = self.in_lds.values().fold(0, |all, bits| all | bits);
        let mut has_changed = false;
        for access in accesses {
            for (index, result) in access.results.iter().enumerate() {
                let (part, word) = part_of_result(access, index);
                let bits = word_of(access, part, word).map_or(anywhere, |word| stored(Some(word)) | stored(None));
                let sources =
                    self.values[result.index()] | Sources { any: bits, across_lanes: bits, through_lds: bits };
                has_changed |= std::mem::replace(&mut self.values[result.index()], sources) != sources;
            }
        }
        has_changed
    }
}
