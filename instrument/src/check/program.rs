//! The program's own instructions: each is the original's or does the same, and is followed by what follows there.

use consan_isa::{Flow, Inst, Op, Operand, Reg, decode};

use super::code::{Code, Index, Node, displacement, scalars};
use super::{Fault, FaultKind, Original};
use crate::Origin;

/// How far back the instructions that compute a jump's target are looked for.
const TARGET_WINDOW: usize = 16;

/// Where the original goes along one of an instruction's edges.
#[derive(Clone, Copy)]
pub enum Destination {
    Address(u64),
    /// An indirect jump whose target the rewriter worked out from further away than the checker looks.
    Unknown,
}

impl Original<'_> {
    fn instruction(&self, address: u64) -> Option<Inst> {
        decode(self.descriptor.target, self.descriptor.wave_size, self.object.code_at(address)?).ok()
    }

    /// The SGPR that `node` names wherever its original names TTMP7, if they differ in nothing else.
    pub fn stand_in_for_y(&self, node: &Node) -> Option<Reg> {
        let mut own = self.instruction(node.address()?).filter(|own| own.flow() == Flow::Next)?;
        let names_y = |operand: &Operand| *operand == Reg::WORKGROUP_Y_AND_Z.into();
        let stand_in = *node.inst.operands().get(own.operands().iter().position(names_y)?)?;
        own.operands_mut().iter_mut().filter(|operand| names_y(operand)).for_each(|operand| *operand = stand_in);
        stand_in.reg().filter(|reg| reg.is_scalar() && own == node.inst)
    }

    /// What only steers speed, and which a clone leaves out.
    fn may_drop(&self, inst: &Inst) -> bool {
        matches!(inst.op, Op::SClause | Op::SDelayAlu) || inst.frees_vgprs() || inst.sets_scheduling_mode()
    }

    /// Whether the original, going from `from` to `destination`, next does what `reached` does.
    pub fn arrives_at(&self, from: u64, destination: Destination, reached: &Node) -> bool {
        let Destination::Address(mut address) = destination else { return true };
        loop {
            if reached.address() == Some(address) {
                return true;
            }
            let inst = self.instruction(address);
            if reached.origin == Origin::Unreachable {
                let end = self.object.function_at(from).map(|function| function.start.wrapping_add(function.size));
                if end == Some(address) || inst.is_none() {
                    return true;
                }
            }
            match inst.filter(|inst| self.may_drop(inst)) {
                Some(dropped) => address += u64::from(dropped.size),
                None => return false,
            }
        }
    }
}

pub fn check_instructions(original: &Original, code: &Code) -> Result<(), Fault> {
    for (index, node) in code.nodes.iter().enumerate() {
        if node.inst.sets_scheduling_mode() {
            return Err(node.fault(FaultKind::ExpertScheduling));
        }
        let Some(address) = node.address() else { continue };
        let is_same = match node.origin {
            Origin::Copy(_) => {
                let depends_on_place = node.target.is_some() || node.inst.op == Op::SGetpcB64;
                !depends_on_place
                    && original.object.code_at(address).is_some_and(|own| own.starts_with(code.bytes_of(node)))
            }
            Origin::Renamed(_) => original.stand_in_for_y(node).is_some(),
            Origin::Redirected(_) => {
                original.instruction(address).is_some_and(|own| is_redirection(own.flow(), node.flow))
            }
            _ => is_half_of_address(original, code, index, address),
        };
        if !is_same {
            return Err(node.fault(FaultKind::Changed(address)));
        }
    }
    Ok(())
}

fn is_redirection(before: Flow, after: Flow) -> bool {
    match (before, after) {
        (Flow::Branch { .. } | Flow::IndirectJump { .. }, Flow::Branch { .. }) => true,
        (Flow::ConditionalBranch { condition, .. }, Flow::ConditionalBranch { condition: same, .. }) => {
            condition == same
        }
        (Flow::Call { link, .. } | Flow::IndirectCall { link, .. }, Flow::Call { link: same, .. }) => link == same,
        _ => false,
    }
}

/// The two moves that replace `s_getpc_b64` set the low word, then the high one.
fn is_low_half(node: &Node) -> bool {
    matches!(node.origin, Origin::Address(_))
        && node.inst.results().first().and_then(|to| to.reg()).is_some_and(|to| to.index % 2 == 0)
}

/// The nearest of the program's instructions in the layout.
fn neighbours(code: &Code, indices: impl Iterator<Item = Index>) -> impl Iterator<Item = Index> {
    indices.filter(|&index| code.nodes[index].is_program())
}

fn is_half_of_address(original: &Original, code: &Code, index: Index, address: u64) -> bool {
    let node = &code.nodes[index];
    let Some(own) = original.instruction(address).filter(|own| own.op == Op::SGetpcB64) else { return false };
    let (half, partner) = if is_low_half(node) {
        (0, neighbours(code, index + 1..code.nodes.len()).next())
    } else {
        (1, neighbours(code, (0..index).rev()).next())
    };
    let value = original.load_base.wrapping_add(address + u64::from(own.size));
    node.inst.op == Op::SMovB32
        && partner.is_some_and(|partner| {
            code.nodes[partner].origin == node.origin && is_low_half(&code.nodes[partner]) == (half == 1)
        })
        && node.inst.results()[0].reg() == own.results()[0].reg().map(|pair| pair.word(half))
        && node.inst.sources()[0].bits32() == Some((value >> (32 * half)) as u32)
}

/// Whether control may arrive here other than from the instruction's own first half.
pub fn is_start(node: &Node) -> bool {
    !matches!(node.origin, Origin::Address(_)) || is_low_half(node)
}

/// Where control goes in the clone after one of the program's instructions, and where it must then arrive.
pub fn edges(original: &Original, code: &Code, index: Index) -> [Option<(Index, Destination)>; 2] {
    let node = &code.nodes[index];
    let Some(address) = node.address() else { return [None, None] };
    if let Origin::Copy(_) = node.origin {
        return [
            node.falls_through().then(|| (index + 1, Destination::Address(address + u64::from(node.inst.size)))),
            None,
        ];
    }
    let Some(own) = original.instruction(address) else { return [None, None] };
    let next = if is_low_half(node) { address } else { address + u64::from(own.size) };
    let taken = node.target.map(|target| match (displacement(own.flow()), own.flow()) {
        (Some(displacement), _) => (target, Destination::Address(address.wrapping_add_signed(displacement.into()))),
        (
            _,
            Flow::IndirectCall { target: Operand::Reg(pointer), .. }
            | Flow::IndirectJump { target: Operand::Reg(pointer) },
        ) => {
            let low = compared_word(code, index, pointer).or_else(|| computed_word(code, index, pointer.word(0)));
            // A code object is far smaller than 2 GiB, so the low word decides.
            let here = original.load_base.wrapping_add(address) as u32;
            let distance = low.map(|low| i64::from(low.wrapping_sub(here) as i32));
            (
                target,
                distance.map_or(Destination::Unknown, |distance| {
                    Destination::Address(address.wrapping_add_signed(distance))
                }),
            )
        }
        _ => (target, Destination::Unknown),
    });
    [node.falls_through().then_some((index + 1, Destination::Address(next))), taken]
}

/// The low word with which a lookup has just compared the pointer.
fn compared_word(code: &Code, index: Index, pointer: Reg) -> Option<u32> {
    let mut lookup = code.nodes[..index].iter().rev().take_while(|node| !node.is_program());
    let compares = |node: &&Node| node.inst.op == Op::SCmpEqU32 && node.inst.sources()[0] == pointer.word(0).into();
    lookup.find(|node| matches!(node.origin, Origin::Lookup(_)) && compares(node))?.inst.sources()[1].bits32()
}

/// The value of `word` before `index`, if straight code just before it adds a constant to its own address.
fn computed_word(code: &Code, index: Index, word: Reg) -> Option<u32> {
    let mut sum = 0u32;
    let mut later = index;
    for earlier in neighbours(code, (0..index).rev()).take(TARGET_WINDOW) {
        let node = &code.nodes[earlier];
        if node.flow != Flow::Next || code.is_branch_target[earlier + 1..=later].contains(&true) {
            return None;
        }
        later = earlier;
        if node.writes & scalars(word) == 0 {
            continue;
        }
        match (node.inst.op, node.inst.sources()) {
            (Op::SAddU32, [own, constant]) if *own == word.into() => sum = sum.wrapping_add(constant.bits32()?),
            (Op::SMovB32, [constant]) if is_low_half(node) => return Some(sum.wrapping_add(constant.bits32()?)),
            _ => return None,
        }
    }
    None
}
