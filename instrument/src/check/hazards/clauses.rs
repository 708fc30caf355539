//! Under XNACK, a page fault repeats a whole *clause*: consecutive scalar, or consecutive vector, memory instructions.

use consan_isa::Class;

use crate::check::code::{Code, Node};
use crate::check::{Fault, FaultKind};

fn is_same_clause(first: &Node, second: &Node) -> bool {
    use Class::{Flat, Smem, Vmem};
    matches!((first.class, second.class), (Smem, Smem) | (Vmem | Flat, Vmem | Flat))
}

/// No result may overwrite what an earlier member reads, and no store may follow a load, which could then see it.
pub fn check(code: &Code) -> Result<(), Fault> {
    for clause in code.nodes.chunk_by(is_same_clause).filter(|clause| !clause.iter().all(Node::is_program)) {
        for (index, second) in clause.iter().enumerate().skip(1) {
            let results = second.inst.writes();
            let is_store = results.is_empty() && second.inst.memory().is_some();
            let conflicts = |first: &&Node| {
                let overwrites = first.inst.reads().iter().any(|reg| results.overlaps(*reg));
                (overwrites || is_store && !first.inst.writes().is_empty())
                    && !(first.is_program() && second.is_program())
            };
            if let Some(first) = clause[..index].iter().find(conflicts) {
                return Err(second.fault(FaultKind::TooSoon(first.offset)));
            }
        }
    }
    Ok(())
}
