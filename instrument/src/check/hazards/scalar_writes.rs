//! Once the VALU has read an SGPR pair, RDNA stops waiting for writes to it by itself: code must wait before each use.
//!
//! A probe's read can so put a hazard into the program's code, far away. The analysis therefore runs over the whole
//! clone, and a second time without the probes, to leave out what the original already lacked.

use consan_isa::{AluWait, Class, Flow, Format, Op, Operand, Reg};

use crate::Origin;
use crate::check::code::{Code, Index, Node, Scalars, first_scalar, scalars};
use crate::check::{Fault, FaultKind};

#[derive(Clone, Copy, PartialEq)]
pub enum Trigger {
    /// gfx12.
    AnyRead,
    /// gfx11 in wave64: only a read as a lane mask, and only until the VALU reads another scalar.
    MaskRead,
}

/// SGPRs and VCC.
const AFFECTED: Scalars = (1 << Reg::ttmp(0).index) - 1;
const EVEN: Scalars = Scalars::MAX / 3;

#[derive(Clone, Copy, Default, PartialEq)]
struct State {
    tracked: Scalars,
    /// Tracked, written by that unit, and not waited for.
    by_salu: Scalars,
    by_valu: Scalars,
}

pub fn check(code: &Code, trigger: Trigger) -> Result<(), Fault> {
    let found = hazards(code, trigger, |_| true);
    if found.is_empty() {
        return Ok(());
    }
    // A lookup reads what the jump that it stands for reads.
    let originals = hazards(code, trigger, |node| node.is_program() || matches!(node.origin, Origin::Lookup(_)));
    let new = found.into_iter().find(|(index, _)| originals.binary_search_by_key(index, |(own, _)| *own).is_err());
    new.map_or(Ok(()), |(index, set)| Err(code.nodes[index].fault(FaultKind::Unsettled(first_scalar(set)))))
}

/// In order, the instructions that read unsettled registers, when only those that `counts` have any effect.
fn hazards(code: &Code, trigger: Trigger, counts: impl Fn(&Node) -> bool) -> Vec<(Index, Scalars)> {
    let mut states = vec![None; code.nodes.len()];
    let mut is_stale = vec![false; code.nodes.len()];
    let mut unsettled = vec![0; code.nodes.len()];
    (states[0], is_stale[0]) = (Some(State::default()), true);
    while is_stale.contains(&true) {
        for (index, node) in code.nodes.iter().enumerate() {
            let Some(mut state) = states[index].filter(|_| std::mem::take(&mut is_stale[index])) else { continue };
            if counts(node) {
                unsettled[index] |= state.step(node, trigger);
            }
            if node.is_program() && matches!(node.flow, Flow::IndirectJump { .. }) {
                // Compiled code waits before it returns, and its caller assumes that every pair is tracked.
                (state.by_salu, state.by_valu) = (0, 0);
            }
            for next in code.successors(index) {
                let joined = states[next].map_or(state, |old: State| old.join(state));
                is_stale[next] |= states[next].replace(joined) != Some(joined);
            }
        }
    }
    unsettled.into_iter().enumerate().filter(|(_, set)| *set != 0).collect()
}

fn pairs(set: Scalars) -> Scalars {
    let even = (set | set >> 1) & EVEN;
    even | even << 1
}

/// The lane mask that selects, or carries in.
fn mask_source(node: &Node) -> Scalars {
    match node.inst.op {
        Op::VCndmaskB32 | Op::VCndmaskB16 | Op::VAddcCoU32 | Op::VSubbCoU32 | Op::VSubbrevCoU32 => {
            node.inst.sources().last().and_then(|mask| mask.reg()).map_or(0, scalars)
        }
        Op::VDivFmasF32 | Op::VDivFmasF64 => scalars(Reg::VCC),
        _ => 0,
    }
}

impl State {
    fn join(self, other: Self) -> Self {
        Self {
            tracked: self.tracked | other.tracked,
            by_salu: self.by_salu | other.by_salu,
            by_valu: self.by_valu | other.by_valu,
        }
    }

    /// Returns the registers that the instruction reads too early.
    fn step(&mut self, node: &Node, trigger: Trigger) -> Scalars {
        let vcc = scalars(Reg::VCC);
        let (reads, writes) = (node.reads & AFFECTED, node.writes & AFFECTED);
        if let Some(wait) = node.inst.alu_wait() {
            let keeps = |field, set: Scalars| if wait.includes(field) { !set } else { Scalars::MAX };
            self.by_salu &= keeps(AluWait::SA_SDST, Scalars::MAX);
            self.by_valu &= keeps(AluWait::VA_SDST, !vcc) & keeps(AluWait::VA_VCC, vcc);
            return 0;
        }
        if matches!(node.inst.format, Format::Smem | Format::Mubuf | Format::Mtbuf) {
            (self.by_salu, self.by_valu) = (0, 0);
            return 0;
        }
        if node.class == Class::Salu {
            let early = reads & self.by_salu;
            // The SALU waits for the VALU's results by itself, and then for all of them.
            let waited = [vcc, !vcc].into_iter().filter(|group| reads & group != 0);
            self.by_valu &= !waited.fold(0, |all, group| all | group);
            self.by_salu |= writes & self.tracked;
            self.by_valu &= !(pairs(writes) & vcc);
            return early;
        }
        if !node.class.is_vector_alu() {
            return 0;
        }
        let early = reads & (self.by_salu | self.by_valu);
        match trigger {
            Trigger::AnyRead => {
                self.tracked |= pairs(reads);
                self.by_valu |= writes & self.tracked;
                self.by_salu &= !(pairs(writes) & vcc);
            }
            Trigger::MaskRead => {
                let has_literal = node.inst.sources().iter().any(|source| matches!(source, Operand::Literal(_)));
                self.by_valu |= writes & self.tracked;
                self.tracked = if reads != 0 || has_literal { mask_source(node) } else { self.tracked };
            }
        }
        early
    }
}
