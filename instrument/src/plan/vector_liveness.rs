//! Which VGPRs hold, in some lane, a value that may still be read.
//!
//! A write replaces only the enabled lanes. So it ends a value's life only if all that reads it afterwards does so
//! under the same EXEC, or if EXEC is known to take in every lane that has a value.

use std::ops::BitOr;

use consan_isa::{File, Op, Operand, Reg};

use super::usage::indexes_vectors;
use crate::flow::{BlockId, Exit, Node, Program};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct VectorSet([u128; 2]);

impl VectorSet {
    pub const ALL: Self = Self([!0; 2]);

    pub fn of(regs: &[Reg]) -> Self {
        let mut set = Self::default();
        for index in regs.iter().filter(|reg| reg.file == File::Vector).flat_map(|reg| reg.indices()) {
            set.0[index / 128 % 2] |= 1 << (index % 128);
        }
        set
    }

    pub fn contains(self, index: u16) -> bool {
        self.0[usize::from(index) / 128 % 2] >> (index % 128) & 1 != 0
    }

    fn without(self, other: Self) -> Self {
        Self([self.0[0] & !other.0[0], self.0[1] & !other.0[1]])
    }
}

impl BitOr for VectorSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Live {
    /// Read only in the lanes that are enabled now.
    enabled: VectorSet,
    anywhere: VectorSet,
}

/// What one instruction does to [`Live`].
struct Effect {
    reads: Live,
    ends: Live,
    changes_exec: bool,
}

impl Live {
    fn join(self, other: Self) -> Self {
        Self { enabled: self.enabled | other.enabled, anywhere: self.anywhere | other.anywhere }
    }

    fn before(mut self, effect: &Effect) -> Self {
        if effect.changes_exec {
            self.anywhere = self.anywhere | self.enabled;
        }
        let (enabled, anywhere) =
            (self.enabled.without(effect.ends.enabled), self.anywhere.without(effect.ends.anywhere));
        Self { enabled, anywhere }.join(effect.reads)
    }
}

/// Before each node.
pub fn live_vectors(program: &Program) -> Vec<VectorSet> {
    if program.nodes.iter().any(indexes_vectors) {
        return vec![VectorSet::ALL; program.nodes.len()];
    }
    let effects = effects(program);
    let mut live = vec![VectorSet::default(); program.nodes.len()];
    let mut at_start = vec![Live::default(); program.blocks.len()];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        let after_return = program.return_sites().fold(Live::default(), |all, site| all.join(at_start[site]));
        for (id, block) in program.blocks.iter().enumerate().rev() {
            let own = match block.exit {
                _ if block.may_escape() => Live { anywhere: VectorSet::ALL, ..Live::default() },
                Exit::Return => after_return,
                _ => Live::default(),
            };
            let next = block.successors().into_iter().chain(block.callees().iter().copied());
            let mut state = next.fold(own, |all, next| all.join(at_start[next]));
            for node in block.nodes.clone().rev() {
                state = state.before(&effects[node]);
                live[node] = state.enabled | state.anywhere;
            }
            has_changed |= std::mem::replace(&mut at_start[id], state) != state;
        }
    }
    live
}

fn effects(program: &Program) -> Vec<Effect> {
    let may_skip_writes = program.nodes.iter().any(|node| node.inst.op == Op::SSetvskip);
    // These may have values in lanes that were never enabled.
    let lane_writes = program.nodes.iter().filter(|node| node.inst.op == Op::VWritelaneB32);
    let written_by_lane = lane_writes.fold(VectorSet::default(), |all, node| all | VectorSet::of(&node.inst.writes()));
    let effect = |(node, is_full): (&Node, bool)| {
        let (reads, none) = (VectorSet::of(&node.inst.reads()), VectorSet::default());
        let writes = if may_skip_writes { none } else { VectorSet::of(&node.inst.writes()) };
        Effect {
            reads: Live { enabled: reads, anywhere: if node.inst.reads_other_lanes() { reads } else { none } },
            ends: Live { enabled: writes, anywhere: if is_full { writes.without(written_by_lane) } else { none } },
            changes_exec: node.writes.has_scalar(Reg::EXEC),
        }
    };
    program.nodes.iter().zip(full_exec(program)).map(effect).collect()
}

/// Before each node: whether, on every path, EXEC is all ones or still as it was when the wave began.
fn full_exec(program: &Program) -> Vec<bool> {
    let mut is_full = vec![true; program.nodes.len()];
    let mut starts_full = vec![true; program.blocks.len()];
    program.return_sites().for_each(|site| starts_full[site] = false);
    let mut stale: Vec<BlockId> = (0..program.blocks.len()).rev().collect();
    while let Some(id) = stale.pop() {
        let (block, mut state) = (&program.blocks[id], starts_full[id]);
        for node in block.nodes.clone() {
            is_full[node] = state;
            if program.nodes[node].writes.has_scalar(Reg::EXEC) {
                let inst = &program.nodes[node].inst;
                state = matches!(inst.op, Op::SMovB32 | Op::SMovB64)
                    && inst.operands() == [Reg::exec(inst.wave_size).into(), Operand::Int(-1)];
            }
        }
        for next in block.successors().into_iter().chain(block.callees().iter().copied()) {
            if !state && std::mem::take(&mut starts_full[next]) {
                stale.push(next);
            }
        }
    }
    is_full
}
