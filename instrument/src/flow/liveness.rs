//! Which scalar registers hold a value that may still be read.

use consan_isa::{Class, Reg};

use super::{Exit, Node, Program, scalar_bits};

/// For each node, the scalar registers that are live before it.
pub fn live_scalars(program: &Program) -> Vec<u128> {
    // Code outside the program may read anything, but no calling convention passes SCC.
    let outside = !scalar_bits(Reg::SCC);
    let mut live = vec![0; program.nodes.len()];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        let at_start = |live: &[u128], block: usize| live[program.blocks[block].nodes.start];
        let after_return = program.return_sites().fold(0, |all, site| all | at_start(&live, site));
        for block in program.blocks.iter().rev() {
            let next = block.successors().into_iter().chain(block.callees().iter().copied());
            let mut state = next.fold(0, |all, next| all | at_start(&live, next));
            if block.may_escape() {
                state |= outside;
            }
            if matches!(block.exit, Exit::Return) {
                state |= after_return;
            }
            let old = live[block.nodes.start];
            for id in block.nodes.clone().rev() {
                let node = &program.nodes[id];
                state = state & !node.writes.scalars
                    | if reads_any_scalar(node) { outside } else { 0 }
                    | node.reads.scalars;
                live[id] = state;
            }
            has_changed |= state != old;
        }
    }
    live
}

fn reads_any_scalar(node: &Node) -> bool {
    node.inst.indexes_registers() && node.inst.class() == Class::Salu
}
