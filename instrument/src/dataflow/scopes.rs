//! Recovers the source's conditions and loops from what the code does to EXEC.
//!
//! Compilers narrow EXEC for a condition and restore it afterwards. A write in between changes only the lanes inside, so
//! when a scope ends, each cell that changed becomes a selection between its new value and its old one.

use super::expansion::BlockId;
use super::graph::{Gate, GateLanes, Scope, ScopeKind, SinkKind};
use super::machine::Machine;
use super::state::OpenScope;
use super::value::{Kind, Operator, ScopeId, ValueId};

/// Assembly may set EXEC again and again without ever restoring it.
const MAX_DEPTH: usize = 48;

impl Machine<'_> {
    pub fn set_exec(&mut self, mask: ValueId) {
        let depth = self.state.scopes.len();
        if let Some(restored) = self.depth_of(mask) {
            return self.close_scopes(restored, true);
        }
        self.sink(mask, SinkKind::Used);
        let (exec, value) = (self.exec(), self.values[mask].clone());
        let other = value.inputs.iter().copied().find(|&input| input != exec).unwrap_or(exec);
        let has_exec = value.inputs.contains(&exec);
        match value.kind {
            Kind::Operation(Operator::Or) if self.values[other].constant() == Some(!0) => {
                self.open_scope(other, ScopeKind::Widened, None)
            }
            Kind::Operation(Operator::Or) if has_exec => self.close_scopes(self.depth_to_restore(other), true),
            Kind::Operation(Operator::And) if has_exec => self.open_scope(mask, ScopeKind::Narrowed, None),
            // An `else` after its `if` has been closed, or in the same instruction.
            Kind::Operation(Operator::Xor) if has_exec && self.depth_within(other) == Some(depth) => {
                // Unoptimised code first cuts the `if`'s mask down to EXEC, needlessly.
                let taken = match self.values[other].inputs[..] {
                    [outer, taken] if outer == exec && self.values[taken].inputs.contains(&exec) => taken,
                    _ => other,
                };
                self.open_scope(mask, ScopeKind::Narrowed, Some(taken));
            }
            Kind::Operation(Operator::And | Operator::Xor) if let Some(outer) = self.depth_within(mask) => {
                self.close_scopes(outer, true);
                self.open_scope(mask, ScopeKind::Narrowed, (outer + 1 == depth).then_some(exec));
            }
            _ => self.open_scope(mask, ScopeKind::Widened, None),
        }
    }

    /// Whether EXEC has just the lanes that were inactive, which is how a function saves and restores theirs.
    pub fn has_inverse_exec(&self) -> bool {
        let scope = &self.scopes[self.state.scope() as usize];
        let mask = &self.values[scope.mask];
        (scope.kind, mask.kind) == (ScopeKind::Widened, Kind::Operation(Operator::Xor))
            && mask.inputs.iter().any(|&input| self.values[input].constant() == Some(!0))
    }

    pub fn open_scope(&mut self, mask: ValueId, kind: ScopeKind, complement: Option<ValueId>) {
        if self.state.scopes.len() == MAX_DEPTH {
            self.close_scopes(1, false);
            return self.open_scope(mask, ScopeKind::Widened, None);
        }
        let leaves_lanes_out = !matches!(kind, ScopeKind::Loop(_)) && self.values[mask].constant() != Some(!0);
        let id = self.scopes.len() as ScopeId;
        self.scopes.push(Scope { parent: Some(self.state.scope()), mask, kind });
        self.state.scopes.push(OpenScope {
            id,
            outside: leaves_lanes_out.then(|| self.state.cells.clone()),
            complement,
        });
        self.state.has_exact_exec = true;
    }

    /// Leaves `depth` scopes open. `is_restore` says that this instruction sets EXEC, which so far shows the lanes of
    /// the last scope.
    pub fn close_scopes(&mut self, depth: usize, is_restore: bool) {
        if depth < self.state.scopes.len() {
            let mut shows_lanes = is_restore && self.state.has_exact_exec;
            while self.state.scopes.len() > depth {
                self.close_scope(std::mem::take(&mut shows_lanes));
            }
            self.state.has_exact_exec = is_restore;
        }
    }

    fn close_scope(&mut self, shows_lanes: bool) {
        let mask = self.exec();
        let Some(OpenScope { outside: Some(outside), complement, .. }) = self.state.scopes.pop() else { return };
        let inner = std::mem::replace(&mut self.values.at.scope, self.state.scope());
        for index in self.state.cells.differences(&outside) {
            let (new, mut old) = (self.state.cells.get(index), outside.get(index).value);
            if self.values[old].kind == Kind::Select && Some(self.values[old].inputs[0]) == complement {
                old = self.values[old].inputs[1];
            }
            // The first is a dead frame of the stack, and the second was dead before.
            if new.lanes.is_some() || [new.value, old].contains(&ValueId::UNDEFINED) || new.value == old {
                continue;
            }
            let merged = self.values.add(Kind::Select, &[mask, new.value, old], ());
            if shows_lanes {
                let gate = |input, is_inverted| Some(Gate { input, mask, lanes: GateLanes::Exec, is_inverted });
                self.gates.insert(merged, [gate(new.value, false), gate(old, true)]);
            }
            *self.state.cells.at(index) = merged.into();
        }
        self.values.at.scope = inner;
    }

    /// How many scopes are open when this mask is EXEC.
    fn depth_of(&self, mask: ValueId) -> Option<usize> {
        self.state.scopes.iter().rposition(|open| self.scopes[open.id as usize].mask == mask).map(|index| index + 1)
    }

    /// The depth of the innermost open scope that has all lanes of the mask, going by how the mask was made.
    fn depth_within(&self, mask: ValueId) -> Option<usize> {
        self.depth_within_reach(mask, 4)
    }

    fn depth_within_reach(&self, mask: ValueId, steps: u8) -> Option<usize> {
        self.depth_of(mask).or_else(|| {
            let (value, steps) = (&self.values[mask], steps.checked_sub(1)?);
            let depths = value.inputs.iter().map(|&input| self.depth_within_reach(input, steps));
            match value.kind {
                Kind::Operation(Operator::And) => depths.max()?,
                Kind::Operation(Operator::Xor) => {
                    // The lanes of an `else` are those of the parent that the `if` lacks.
                    let depths: Option<Vec<usize>> = depths.collect();
                    depths?.into_iter().min()
                }
                _ => None,
            }
        })
    }

    /// The depth to which EXEC returns when these lanes are added to it: those that a condition or a loop set aside.
    fn depth_to_restore(&self, lanes: ValueId) -> usize {
        let is_left = |open: &OpenScope| matches!(self.scopes[open.id as usize].kind, ScopeKind::Loop(header) if self.gathers(header, lanes, 6));
        let left_loop = || self.state.scopes.iter().rposition(is_left);
        self.depth_within(lanes).or_else(left_loop).unwrap_or(self.state.scopes.len() - 1).max(1)
    }

    /// Whether the loop with this header gathers these lanes, pass by pass.
    fn gathers(&self, header: BlockId, lanes: ValueId, steps: u8) -> bool {
        let value = &self.values[lanes];
        match value.kind {
            Kind::Carried => value.at.block == header,
            Kind::Operation(Operator::Or) | Kind::Join if steps > 0 => {
                value.inputs.iter().any(|&input| self.gathers(header, input, steps - 1))
            }
            _ => false,
        }
    }
}
