//! Follows the paths from an instruction, for rules that reach only a few instructions ahead.

use consan_isa::Reg;

use crate::check::code::{Code, Index, Node};
use crate::check::{Fault, FaultKind};

/// What a rule makes of the next instruction on a path.
pub enum Step<S> {
    Continue(S),
    Safe,
    Hazard,
}

/// Follows the paths that leave an instruction, with a small state for each.
pub struct Walker<'a, S> {
    code: &'a Code<'a>,
    pending: Vec<(Index, S)>,
    /// The states in which paths have passed a branch.
    seen: Vec<(Index, S)>,
}

impl<'a, S: Copy + PartialEq> Walker<'a, S> {
    pub fn new(code: &'a Code<'a>) -> Self {
        Self { code, pending: Vec::new(), seen: Vec::new() }
    }

    pub fn walk(&mut self, from: Index, state: S, rule: impl Fn(S, &Node) -> Step<S>) -> Result<(), Fault> {
        let nodes = &self.code.nodes;
        self.seen.clear();
        self.pending.push((from, state));
        while let Some((index, state)) = self.pending.pop() {
            for next in self.code.successors(index) {
                match rule(state, &nodes[next]) {
                    Step::Continue(state) if next == index + 1 => self.pending.push((next, state)),
                    Step::Continue(state) if !self.seen.contains(&(next, state)) => {
                        self.seen.push((next, state));
                        self.pending.push((next, state));
                    }
                    Step::Hazard => return Err(nodes[next].fault(FaultKind::TooSoon(nodes[from].offset))),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

pub fn vector_result(node: &Node) -> Option<Reg> {
    node.inst.results().first()?.reg().filter(|reg| !reg.is_scalar())
}

/// Whether a source, or an accumulator in the result, overlaps `reg`.
pub fn reads(node: &Node, reg: Reg) -> bool {
    node.inst.reads().overlaps(reg)
}

pub fn names_as_source(node: &Node, reg: Reg) -> bool {
    node.inst.sources().iter().filter_map(|source| source.reg()).any(|source| source.overlaps(reg))
}
