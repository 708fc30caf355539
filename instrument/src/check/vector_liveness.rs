//! Which VGPRs the program may still read, in any lane, as if there were no probes.
//!
//! Each register is followed back from its reads. A write ends the search if the read is confined to EXEC and EXEC has
//! not changed in between, or if no lane outside EXEC can have a value.

use consan_isa::{File, Flow, Op, Operand, Reg, RegList};

use super::code::{Code, Index, Node, scalars};
use super::liveness::hides_scalars;

/// A bit for each of the VGPRs that instructions can name.
type Vectors = [u64; 4];

pub struct LiveVectors(Vec<Needed>);

#[derive(Clone, Copy, Default, PartialEq)]
struct Needed {
    in_any_lane: Vectors,
    /// These, and those that are needed only under the present EXEC.
    at_all: Vectors,
}

impl LiveVectors {
    /// Before the instruction.
    pub fn has(&self, index: Index, vgpr: u16) -> bool {
        self.0[index].at_all.get(usize::from(vgpr) / 64).is_none_or(|word| word >> (vgpr % 64) & 1 != 0)
    }

    pub fn of(code: &Code) -> Self {
        const ALL: Needed = Needed { in_any_lane: [!0; 4], at_all: [!0; 4] };
        if code.program().any(|node| node.inst.indexes_registers() && !hides_scalars(node)) {
            return Self(vec![ALL; code.nodes.len()]);
        }
        let writes_are_sure = !code.program().any(|node| node.inst.op == Op::SSetvskip);
        let lane_writes = code.program().filter(|node| node.inst.op == Op::VWritelaneB32);
        let beyond_exec = lane_writes.fold([0; 4], |all, node| union(all, vectors(node.inst.writes())));
        let may_be_partial = partial_exec(code);
        let operands: Vec<_> =
            code.nodes.iter().map(|node| (vectors(node.inst.reads()), vectors(node.inst.writes()))).collect();

        let mut needed = vec![Needed::default(); code.nodes.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (index, node) in code.nodes.iter().enumerate().rev() {
                let mut set = code.successors(index).fold(Needed::default(), |set, next| Needed {
                    in_any_lane: union(set.in_any_lane, needed[next].in_any_lane),
                    at_all: union(set.at_all, needed[next].at_all),
                });
                if node.is_program() && matches!(node.flow, Flow::IndirectCall { .. }) {
                    set = ALL;
                } else if node.is_program() {
                    let ((reads, writes), reads_any_lane) = (operands[index], node.inst.reads_other_lanes());
                    for word in 0..4 {
                        let writes = if writes_are_sure { writes[word] } else { 0 };
                        let whole = if may_be_partial[index] { 0 } else { writes & !beyond_exec[word] };
                        let later = if changes_exec(node) { set.at_all[word] } else { set.in_any_lane[word] };
                        set.in_any_lane[word] = later & !whole | if reads_any_lane { reads[word] } else { 0 };
                        set.at_all[word] = set.at_all[word] & !writes | reads[word] | set.in_any_lane[word];
                    }
                }
                has_changed |= std::mem::replace(&mut needed[index], set) != set;
            }
        }
        Self(needed)
    }
}

fn vectors(regs: RegList) -> Vectors {
    let mut set = [0; 4];
    for index in regs.into_iter().filter(|reg| reg.file == File::Vector).flat_map(|reg| reg.indices()) {
        set[index / 64] |= 1 << (index % 64);
    }
    set
}

fn union(a: Vectors, b: Vectors) -> Vectors {
    std::array::from_fn(|word| a[word] | b[word])
}

fn changes_exec(node: &Node) -> bool {
    node.is_program() && node.writes & scalars(Reg::EXEC) != 0
}

/// Before each instruction: whether EXEC may be something other than all ones and what the wave began with.
fn partial_exec(code: &Code) -> Vec<bool> {
    let exec = Reg::exec(code.descriptor.wave_size).into();
    let enables_all = |node: &Node| {
        node.is_program()
            && matches!(node.inst.op, Op::SMovB32 | Op::SMovB64)
            && node.inst.operands() == [exec, Operand::Int(-1)]
    };
    let is_source =
        |node: &Node| changes_exec(node) || node.is_program() && matches!(node.flow, Flow::IndirectCall { .. });
    let mut to_visit: Vec<Index> = (0..code.nodes.len()).filter(|&index| is_source(&code.nodes[index])).collect();
    let mut may_be_partial = vec![false; code.nodes.len()];
    while let Some(index) = to_visit.pop() {
        if !enables_all(&code.nodes[index]) {
            to_visit.extend(code.successors(index).filter(|&next| !std::mem::replace(&mut may_be_partial[next], true)));
        }
    }
    may_be_partial
}
