//! The dependencies that the hardware does not wait for by itself, after LLVM's `GCNHazardRecognizer` and
//! `AMDGPUWaitSGPRHazards`.
//!
//! A clone only moves the program's instructions further apart, so a hazard between two of them is the original's,
//! and is not reported. For the same reason, rules that no probe's instruction can be party to are left out.

mod forwarding;
mod scalar_writes;
mod wait_states;

use consan_isa::{Reg, WaveSize};

use super::code::{Code, Index, Node};
use super::{Fault, FaultKind};

pub fn check(code: &Code) -> Result<(), Fault> {
    let hazards = code.descriptor.target.facts().hazards;
    if hazards.wait_states {
        wait_states::check(code)?;
    }
    if hazards.transcendental_use {
        forwarding::check_transcendentals(code)?;
    }
    if hazards.wave64_forwarding && code.descriptor.wave_size == WaveSize::Wave64 {
        forwarding::check_exec_changes(code)?;
        scalar_writes::check(code, scalar_writes::Trigger::MaskRead)?;
    }
    if hazards.sgpr_read {
        scalar_writes::check(code, scalar_writes::Trigger::AnyRead)?;
    }
    Ok(())
}

/// What a rule makes of the next instruction on a path.
enum Step<S> {
    Continue(S),
    Safe,
    Hazard,
}

/// Follows the paths that leave an instruction, with a small state for each.
struct Walker<'a, S> {
    code: &'a Code<'a>,
    pending: Vec<(Index, S)>,
    /// The states in which paths have passed a branch.
    seen: Vec<(Index, S)>,
}

impl<'a, S: Copy + PartialEq> Walker<'a, S> {
    fn new(code: &'a Code<'a>) -> Self {
        Self { code, pending: Vec::new(), seen: Vec::new() }
    }

    fn walk(&mut self, from: Index, state: S, rule: impl Fn(S, &Node) -> Step<S>) -> Result<(), Fault> {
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

fn vector_result(node: &Node) -> Option<Reg> {
    node.inst.results().first()?.reg().filter(|reg| !reg.is_scalar())
}

/// Whether a source, or an accumulator in the result, overlaps `reg`.
fn reads(node: &Node, reg: Reg) -> bool {
    node.inst.reads().overlaps(reg)
}

fn names_as_source(node: &Node, reg: Reg) -> bool {
    node.inst.sources().iter().filter_map(|source| source.reg()).any(|source| source.overlaps(reg))
}
