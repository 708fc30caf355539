//! Which scalar registers the program may still read, as if there were no probes.

use consan_isa::{Class, Flow, Op};

use super::code::{Code, Node, Scalars};

/// Whether the instruction reads SGPRs that it does not name: it indexes them, or calls code that is not cloned.
pub fn hides_scalars(node: &Node) -> bool {
    matches!(node.flow, Flow::IndirectCall { .. })
        || node.class == Class::Salu && node.inst.op != Op::SSetGprIdxOn && node.inst.indexes_registers()
}

/// Before each instruction. `allocation` is the original's SGPRs.
pub fn live_scalars(code: &Code, allocation: Scalars) -> Vec<Scalars> {
    let mut live = vec![0; code.nodes.len()];
    loop {
        let mut has_changed = false;
        for (index, node) in code.nodes.iter().enumerate().rev() {
            let mut set = code.successors(index).fold(0, |set, next| set | live[next]);
            if node.is_program() {
                // A callee starts after the call has written its link.
                let hidden = if hides_scalars(node) { allocation } else { 0 };
                let hidden =
                    if matches!(node.flow, Flow::IndirectCall { .. }) { hidden & !node.writes } else { hidden };
                set = set & !node.writes | node.reads | hidden;
            }
            has_changed |= std::mem::replace(&mut live[index], set) != set;
        }
        if !has_changed {
            return live;
        }
    }
}
