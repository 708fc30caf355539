//! gfx11's two faults in forwarding one VALU instruction's result to another. Distances count VALU instructions.

use consan_isa::{AluWait, Class, Reg};

use super::walk::{Step, Walker, reads, vector_result};
use crate::check::Fault;
use crate::check::code::{Code, Node, scalars};

/// Whether every earlier VALU result is in its register after this instruction.
fn drains_results(node: &Node) -> bool {
    node.class.is_vector_memory() || node.inst.alu_wait().is_some_and(|wait| wait.includes(AluWait::VA_VDST))
}

/// A transcendental result is not ready for five VALU instructions, or two transcendental ones.
pub fn check_transcendentals(code: &Code) -> Result<(), Fault> {
    let mut walker = Walker::new(code);
    for (index, first) in code.nodes.iter().enumerate().filter(|(_, node)| node.class == Class::Transcendental) {
        let Some(result) = vector_result(first) else { continue };
        walker.walk(index, (0u8, 0u8), |(valus, transcendentals), node| match node.class {
            _ if valus > 5 || transcendentals > 1 || drains_results(node) => Step::Safe,
            class if !class.is_vector_alu() => Step::Continue((valus, transcendentals)),
            _ if !(first.is_program() && node.is_program()) && reads(node, result) => Step::Hazard,
            class => Step::Continue((valus + 1, transcendentals + u8::from(class == Class::Transcendental))),
        })?;
    }
    Ok(())
}

/// The most VALU instructions between the two results, and between the later one and their use.
const BETWEEN_RESULTS: u8 = 2;
const BEFORE_USE: u8 = 4;

#[derive(Clone, Copy, Default, PartialEq)]
struct Window {
    valus: u8,
    has_changed_exec: bool,
    has_probe: bool,
    /// The results written since EXEC changed, by their distance from the first.
    later: [Option<Reg>; BETWEEN_RESULTS as usize + 1],
}

/// In wave64, an instruction must not soon read one result from just before a change of EXEC and one from just after.
pub fn check_exec_changes(code: &Code) -> Result<(), Fault> {
    let mut walker = Walker::new(code);
    for (index, first) in code.nodes.iter().enumerate().filter(|(_, node)| node.class.is_vector_alu()) {
        let Some(result) = vector_result(first) else { continue };
        walker.walk(index, Window { has_probe: !first.is_program(), ..Window::default() }, |mut window, node| {
            let is_over = window.valus > BETWEEN_RESULTS + if window.has_changed_exec { 1 + BEFORE_USE } else { 0 };
            if is_over || drains_results(node) {
                return Step::Safe;
            }
            if !node.class.is_vector_alu() {
                let changes_exec = node.writes & scalars(Reg::EXEC) != 0;
                window.has_changed_exec |= changes_exec;
                window.has_probe |= changes_exec && !node.is_program();
                return Step::Continue(window);
            }
            let mut later = window.later.into_iter().zip(1..).filter(|(_, after)| window.valus <= after + BEFORE_USE);
            if (window.has_probe || !node.is_program())
                && later.any(|(reg, _)| reg.is_some_and(|reg| reads(node, reg)))
                && reads(node, result)
            {
                return Step::Hazard;
            }
            if node.inst.writes().overlaps(result) {
                return Step::Safe;
            }
            if let Some(slot) = window.later.get_mut(usize::from(window.valus)).filter(|_| window.has_changed_exec) {
                *slot = vector_result(node);
            }
            Step::Continue(Window { valus: window.valus + 1, ..window })
        })?;
    }
    Ok(())
}
