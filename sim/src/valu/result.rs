//! Takes a staged result to its registers: output modifiers, narrowing, and merging with the bits that stay.

use consan_isa::Operand;

use super::builder::Builder;
use super::float::ieee::saturate;
use super::float::soft::{self, Round, Soft};
use super::float::{Rounding, f32_to_bf16};
use super::kernel::Operation;
use super::program::Move;
use super::rows::{narrow_f16, widen_f16};
use super::source::{Field, least_normal};
use super::value::Element;
use crate::handler::Unsupported;
use crate::operand::scalar_destination;

/// `omod` has no denormals in any mode, and turns -0 into +0.
#[inline(always)]
fn scaled<F: Soft>(x: F, exponent: i32, least_normal: F, round: Option<Round>) -> F {
    let normal = if x.abs() < least_normal { F::ZERO } else { x };
    let product = match round {
        Some(round) => soft::scale(normal, exponent, round),
        None => normal * F::power_of_two(exponent),
    };
    if product.abs() < least_normal { F::ZERO.copysign(product) } else { product }
}

impl Builder<'_> {
    /// Under FP16_OVFL, an f16 that is infinite although `source` was finite becomes the largest value.
    pub fn saturate_infinity(&mut self, result: u16, source: u16) -> u16 {
        if !self.mode().saturates_narrow_floats() {
            return result;
        }
        let saturate = |x: f32, source: f32| if source.is_finite() { x.clamp(f32::MIN, f32::MAX) } else { x };
        self.apply(Operation::rare(saturate), &[result, source])
    }

    /// Applies `omod`, which takes a result that has been rounded already.
    pub fn scale_result(&mut self, rows: &mut [u16], element: Element, omod: u8, rounding: Option<Rounding>) {
        if !element.is_float() || omod == 0 || !self.mode().applies_omod(element) {
            return;
        }
        if element == Element::F16 {
            let rounded = self.narrow(rows[0], element, rounding);
            rows[0] = self.apply(widen_f16(0), &[rounded]);
        }
        let exponent = [0, 1, 2, -1][usize::from(omod % 4)];
        let round = soft::direction(rounding.unwrap_or(self.mode().rounding(element)));
        let least = least_normal(element);
        let operation = match (element, round) {
            (Element::F64, _) => Operation::rare(move |x: f64| scaled(x, exponent, f64::MIN_POSITIVE, round)),
            (_, Some(_)) => Operation::rare(move |x: f32| scaled(x, exponent, least, round)),
            (_, None) => Operation::common(move |x: f32| scaled(x, exponent, least, None)),
        };
        self.replace(rows, operation);
    }

    /// Applies `clamp` and the denormal mode.
    pub fn clamp_and_flush(&mut self, rows: &mut [u16], element: Element, clamps: bool) {
        let keeps_nan = clamps && element.is_float() && !self.mode().clamps_nan_to_zero();
        match element {
            _ if !clamps => {}
            Element::F64 => self.replace(rows, Operation::rare(move |x: f64| saturate(x, keeps_nan))),
            Element::F16 | Element::Bf16 | Element::F32 => {
                self.replace(rows, Operation::common(move |x: f32| saturate(x, keeps_nan)));
            }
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
