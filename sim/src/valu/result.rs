//! Takes a staged result to its registers: output modifiers, narrowing, and merging with the bits that stay.

use consan_isa::Operand;

use super::builder::Builder;
use super::float::ieee::saturate;
use super::float::{Rounding, f32_to_bf16};
use super::kernel::Operation;
use super::program::Move;
use super::rows::narrow_f16;
use super::source::Field;
use super::value::Element;
use crate::handler::Unsupported;
use crate::operand::scalar_destination;

impl Builder<'_> {
    /// Applies `omod`, `clamp` and the denormal mode.
    pub fn modify_result(&mut self, rows: &mut [u16], element: Element, omod: u8, clamps: bool) {
        let is_double = element == Element::F64;
        if element.is_float() && omod != 0 {
            let factor = [1.0, 2.0, 4.0, 0.5][usize::from(omod % 4)];
            let double = Operation::rare(move |x: f64| x * f64::from(factor));
            self.replace(rows, if is_double { double } else { Operation::common(move |x: f32| x * factor) });
        }
        match element {
            _ if !clamps => {}
            Element::F64 => self.replace(rows, Operation::rare(saturate::<f64>)),
            Element::F16 | Element::Bf16 | Element::F32 => self.replace(rows, Operation::common(saturate::<f32>)),
            // 16-bit integers were computed in 32 bits. Wider ones have saturating operations of their own.
            Element::U16 | Element::I16 => {
                let (low, high) = if element == Element::U16 { (0, 0xffff) } else { (-0x8000, 0x7fff) };
                self.replace(rows, Operation::common(move |x: i32| x.max(low).min(high)));
            }
            _ => {}
        }
        if element.is_float() && self.mode().flushes_outputs(element) {
            self.flush(rows, element);
        }
    }

    /// Brings a 16-bit float into the low half of its word. Other values are there already.
    pub fn narrow(&mut self, row: u16, element: Element, rounding: Option<Rounding>) -> u16 {
        match element {
            Element::F16 => {
                let mode = self.mode();
                let rounding = rounding.unwrap_or(mode.rounding(element));
                self.apply(narrow_f16(rounding, mode.saturates_narrow_floats()), &[row])
            }
            Element::Bf16 => self.apply(Operation::common(f32_to_bf16), &[row]),
            _ => row,
        }
    }

    /// Puts the low bits of `new` into `field`. The other bits are those of `old`, or zero.
    pub fn insert(&mut self, new: u16, field: Field, old: Option<u16>) -> u16 {
        if field == Field::WORD {
            return new;
        }
        let (shift, mask) = (field.shift, field.mask());
        let kept = if old.is_some() { !mask } else { 0 };
        let merge = Operation::common(move |new: u32, old: u32| new << (shift & 31) & mask | old & kept);
        self.apply(merge, &[new, old.unwrap_or(new)])
    }

    pub fn pack(&mut self, [low, high]: [u16; 2]) -> u16 {
        self.insert(high, Field::half(true), Some(low))
    }

    /// Writes staged rows to the consecutive registers of `operand`.
    pub fn write_rows(&mut self, operand: Operand, rows: &[u16]) -> Result<(), Unsupported> {
        for (word, &from) in (0u8..).zip(rows) {
            match self.setup.row(&operand) {
                Some(first) => self.steps.writes.push(Move { to: first + u16::from(word), from }),
                None => self
                    .steps
                    .scalar_writes
                    .push(Move { to: scalar_destination(&operand).ok_or(Unsupported)? + word, from }),
            }
        }
        Ok(())
    }
}
