//! Instructions that move words between lanes, between files, or to registers that M0 chooses.

use consan_isa::{Extension, Inst, Op, Operand};

use super::program::Uniform;
use super::rows::{Moves, Portable};
use super::source::uniform;
use super::value::Element;
use crate::handler::{Flow, Handler, Setup, Unsupported};
use crate::operand::scalar_destination;
use crate::registers::{EXEC, M0, Registers, Row};

fn handler(body: impl Fn(&mut Registers) + Send + Sync + 'static) -> Handler {
    Box::new(move |wave| {
        body(&mut wave.registers);
        Flow::Next
    })
}

struct Operands<'a> {
    inst: &'a Inst,
    setup: &'a Setup,
}

impl Operands<'_> {
    fn get(&self, index: usize) -> Result<Operand, Unsupported> {
        self.inst.operands().get(index).copied().ok_or(Unsupported)
    }

    fn row(&self, index: usize) -> Result<u16, Unsupported> {
        self.setup.row(&self.get(index)?).ok_or(Unsupported)
    }

    fn uniform(&self, index: usize) -> Result<Uniform, Unsupported> {
        uniform(self.get(index)?, Element::U32, 0)
    }

    fn scalar_result(&self) -> Result<u8, Unsupported> {
        scalar_destination(&self.get(0)?).ok_or(Unsupported)
    }
}

/// `Ok(None)` if the instruction belongs to another family.
pub fn compile(inst: &Inst, setup: &Setup) -> Result<Option<Handler>, Unsupported> {
    let operands = Operands { inst, setup };
    let lanes = setup.lanes;
    let lane_of = move |word: u32| word as usize & (lanes - 1) & 63;
    Ok(Some(match inst.op {
        Op::VNop | Op::VPipeflush | Op::VClrexcp => handler(|_| ()),
        Op::VPermlane64B32 if lanes == 32 => handler(|_| ()),
        Op::VReadlaneB32 => {
            let (to, from, lane) = (operands.scalar_result()?, operands.row(1)?, operands.uniform(2)?);
            handler(move |registers| registers.set_scalar(to, registers.row(from)[lane_of(lane.read(registers))]))
        }
        Op::VReadfirstlaneB32 => {
            let (to, from) = (operands.scalar_result()?, operands.row(1)?);
            handler(move |registers| {
                // An empty EXEC has 64 trailing zeros, which gives lane 0.
                let lane = lane_of(registers.mask(EXEC, lanes).trailing_zeros());
                registers.set_scalar(to, registers.row(from)[lane]);
            })
        }
        Op::VWritelaneB32 => {
            let (to, value, lane) = (operands.row(0)?, operands.uniform(1)?, operands.uniform(2)?);
            handler(move |registers| {
                let (value, lane) = (value.read(registers), lane_of(lane.read(registers)));
                registers.row_mut(to)[lane] = value;
            })
        }
        Op::VPermlane64B32 => gather(&operands, true, |_, lane| lane ^ 32)?,
        Op::VPermlane16B32 | Op::VPermlanex16B32 => {
            let selectors = [operands.uniform(2)?, operands.uniform(3)?];
            let other_row = if inst.op == Op::VPermlanex16B32 { 16 } else { 0 };
            gather(&operands, false, move |registers, lane| {
                (lane & !15 ^ other_row) | (selectors[lane / 8 % 2].read(registers) >> (lane % 8 * 4)) as usize & 15
            })?
        }
        Op::VPermlane16VarB32 | Op::VPermlanex16VarB32 => {
            let selectors = operands.row(2)?;
            let other_row = if inst.op == Op::VPermlanex16VarB32 { 16 } else { 0 };
            gather(&operands, false, move |registers, lane| {
                (lane & !15 ^ other_row) | registers.row(selectors)[lane] as usize & 15
            })?
        }
        Op::VPermlane16SwapB32 => swap_groups(&operands, 16)?,
        Op::VPermlane32SwapB32 => swap_groups(&operands, 32)?,
        Op::VMovrelsB32 => move_relative(&operands, |m0| (m0, 0))?,
        Op::VMovreldB32 => move_relative(&operands, |m0| (0, m0))?,
        Op::VMovrelsdB32 => move_relative(&operands, |m0| (m0, m0))?,
        Op::VMovrelsd2B32 | Op::VSwaprelB32 => move_relative(&operands, |m0| (m0 & 0x3ff, m0 >> 16 & 0x3ff))?,
        _ => return Ok(None),
    }))
}

/// Each active lane reads the lane that `source` names. `op_sel` tells what an inactive source gives: with bit 0
/// its value, with bit 1 zero, and otherwise no write.
fn gather(
    operands: &Operands,
    always_fetches: bool,
    source: impl Fn(&Registers, usize) -> usize + Send + Sync + 'static,
) -> Result<Handler, Unsupported> {
    let (to, from, lanes) = (operands.row(0)?, operands.row(1)?, operands.setup.lanes);
    let op_sel = operands.inst.modifiers.op_sel;
    let (fetches_inactive, reads_zero) = (always_fetches || op_sel & 1 != 0, op_sel & 2 != 0);
    Ok(handler(move |registers| {
        let exec = registers.mask(EXEC, lanes);
        let mut gathered = *registers.row(to);
        for lane in (0..lanes).filter(|lane| exec >> lane & 1 != 0) {
            let source = source(registers, lane) % 64;
            if fetches_inactive || exec >> source & 1 != 0 {
                gathered[lane] = registers.row(from)[source];
            } else if reads_zero {
                gathered[lane] = 0;
            }
        }
        *registers.row_mut(to) = gathered;
    }))
}

/// Swaps the first operand's odd groups of `size` lanes with the second's even groups.
fn swap_groups(operands: &Operands, size: usize) -> Result<Handler, Unsupported> {
    let (first, second) = (operands.row(0)?, operands.row(1)?);
    Ok(handler(move |registers| {
        let exec = registers.pair(EXEC);
        let (old_first, old_second) = (*registers.row(first), *registers.row(second));
        for lane in (0..64).filter(|lane| exec >> lane & 1 != 0) {
            let (to, from) = if lane & size != 0 { (first, &old_second) } else { (second, &old_first) };
            registers.row_mut(to)[lane] = from[lane ^ size];
        }
    }))
}

/// `offsets` turns M0 into the offsets of the source and the result. As on hardware, a source beyond the kernel's
/// registers reads v0 and such a result is dropped.
fn move_relative(operands: &Operands, offsets: fn(u32) -> (u32, u32)) -> Result<Handler, Unsupported> {
    if operands.inst.modifiers.extension != Extension::None {
        return Err(Unsupported);
    }
    let Setup { lanes, rows, .. } = *operands.setup;
    let swaps = operands.inst.op == Op::VSwaprelB32;
    let to = operands.row(0)?;
    let from = operands.row(1).ok();
    let constant = if from.is_some() { Uniform::constant(0) } else { operands.uniform(1)? };
    let moved =
        move |row: u16, offset: u32| u16::try_from(u32::from(row).wrapping_add(offset)).ok().filter(|&row| row < rows);
    Ok(handler(move |registers| {
        let (source_offset, result_offset) = offsets(registers.scalar(M0));
        let Some(to) = moved(to, result_offset) else { return };
        let from = from.map(|from| moved(from, source_offset).unwrap_or(0));
        let value: Row = from.map_or([constant.read(registers); 64], |from| *registers.row(from));
        let (old, exec) = (*registers.row(to), registers.mask(EXEC, lanes));
        Portable.write(registers.row_mut(to), &value, exec, lanes);
        if let Some(from) = from.filter(|_| swaps) {
            Portable.write(registers.row_mut(from), &old, exec, lanes);
        }
    }))
}
