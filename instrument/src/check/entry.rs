//! What the clone's entry owes the program: the registers with which the original would have started.

use std::mem::offset_of;

use consan_isa::{Descriptor, Operand, Reg, SgprInput};
use consan_trace::wire::LaunchBlock;

use super::code::{Code, Node, Scalars, scalars};
use super::symbolic::{Lanes, Location, SymbolicWave, Value};
use super::{Fault, FaultKind, Original};
use crate::Origin;

/// A kernel that preloads arguments starts here once they are in place.
const PRELOADED_ENTRY: u64 = 256;
const ARGUMENTS: u16 = offset_of!(LaunchBlock, arguments) as u16;
const ID_BITS: u8 = 10;

pub fn start(original: &Original) -> u64 {
    original.entry.wrapping_add(if original.descriptor.preload_words > 0 { PRELOADED_ENTRY } else { 0 })
}

pub fn holds_address(wave: &SymbolicWave, pair: Operand, address: u64) -> bool {
    let words = pair.reg().into_iter().flat_map(Reg::words).map(|word| wave.get(Location::Scalar(word.index)));
    words.eq([address as u32, (address >> 32) as u32].map(Value::Constant))
}

/// Where the clone asks for z and the original does not, TTMP7 no longer holds y alone. `exit` ends the entry.
pub fn check_workgroup_y(original: &Original, code: &Code, exit: &Node, wave: &SymbolicWave) -> Result<(), Fault> {
    const Y: Value = Value::Masked(Location::Scalar(Reg::WORKGROUP_Y_AND_Z.index), 0xffff);
    let has_z_too = original.descriptor.has_unmasked_workgroup_y() && !code.descriptor.has_unmasked_workgroup_y();
    let written = code.program().fold(0, |set, node| set | node.writes);
    let holds_y = |reg: Reg| wave.get(Location::Scalar(reg.index)) == Y && written & scalars(reg) == 0;
    let is_misled = |node: &&Node| match node.origin {
        Origin::Renamed(_) => !(has_z_too && exit.is_program() && original.stand_in_for_y(node).is_some_and(holds_y)),
        _ => has_z_too && node.reads & scalars(Reg::WORKGROUP_Y_AND_Z) != 0,
    };
    code.program().find(is_misled).map_or(Ok(()), |node| Err(node.fault(FaultKind::WrongInput(Reg::WORKGROUP_Y_AND_Z))))
}

pub fn check_inputs(
    original: &Original,
    clone: &Descriptor,
    wave: &SymbolicWave,
    live: Scalars,
) -> Result<(), FaultKind> {
    let (wanted, given) = (&original.descriptor, clone.sgpr_layout());
    let block = given.get(SgprInput::KernargPointer).map(|pair| pair.index);
    for (input, regs) in wanted.sgpr_layout().iter() {
        let is_id = matches!(input, SgprInput::WorkgroupIdX | SgprInput::WorkgroupIdY | SgprInput::WorkgroupIdZ);
        if is_id && clone.target.facts().has_workgroup_ids_in_ttmps {
            if !clone.has_input(input) {
                return Err(FaultKind::Descriptor("choice of workgroup ids"));
            }
            continue;
        }
        for (reg, word) in regs.words().zip(0..).filter(|(reg, _)| live & scalars(*reg) != 0) {
            let expected = match input {
                SgprInput::KernargPointer => block.map(|pair| Value::Loaded { pair, offset: ARGUMENTS + 4 * word }),
                SgprInput::PreloadedArguments => block.map(|pair| Value::LoadedThrough {
                    pair,
                    pointer: ARGUMENTS,
                    offset: 4 * (wanted.preload_offset + word),
                }),
                _ => given.get(input).map(|from| Value::Initial(Location::Scalar(from.index + word))),
            };
            if expected != Some(wave.get(Location::Scalar(reg.index))) {
                return Err(FaultKind::WrongInput(reg));
            }
        }
    }
    let ids = Location::Vector(0, Lanes::Enabled);
    let expected = match wanted.workitem_id_dimensions {
        same if same == clone.workitem_id_dimensions => Some(Value::Initial(ids)),
        fewer if fewer < clone.workitem_id_dimensions => Some(Value::Masked(ids, (1 << (ID_BITS * fewer)) - 1)),
        _ => None,
    };
    if expected == Some(wave.get(ids)) { Ok(()) } else { Err(FaultKind::WrongInput(Reg::vector(0, 1))) }
}
