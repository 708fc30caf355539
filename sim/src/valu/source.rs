//! Stages a source operand: selects its bits, widens them and applies its modifiers.

use consan_isa::{Extension, Operand, SdwaSelect};

use super::builder::Builder;
use super::dpp::Permutation;
use super::float::f16_to_f32;
use super::float::ieee::flush;
use super::kernel::Operation;
use super::program::{Move, Uniform};
use super::rows::widen_f16;
use super::value::Element;
use crate::handler::Unsupported;
use crate::operand::scalar_source;

pub const LEAST_NORMAL_F16: f32 = 1.0 / 16384.0;

/// Of a float that is staged as an f32.
pub fn least_normal(element: Element) -> f32 {
    if element == Element::F16 { LEAST_NORMAL_F16 } else { f32::MIN_POSITIVE }
}

/// Some bits of a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub shift: u32,
    pub bits: u32,
}

impl Field {
    pub const WORD: Self = Self { shift: 0, bits: 32 };

    pub fn half(is_high: bool) -> Self {
        Self { shift: 16 * u32::from(is_high), bits: 16 }
    }

    pub fn mask(self) -> u32 {
        u32::MAX >> (32 - self.bits) << self.shift
    }
}

impl From<SdwaSelect> for Field {
    fn from(select: SdwaSelect) -> Self {
        match select {
            SdwaSelect::Byte(byte) => Self { shift: 8 * u32::from(byte), bits: 8 },
            SdwaSelect::Word(half) => Self::half(half != 0),
            SdwaSelect::Dword => Self::WORD,
        }
    }
}

/// One value that an instruction reads.
#[derive(Clone, Copy)]
pub struct Source {
    pub operand: Operand,
    pub element: Element,
    /// How many of the operand's registers come before the value.
    pub skipped_words: u8,
    pub field: Field,
    pub extends_sign: bool,
    pub abs: bool,
    pub neg: bool,
    /// Whatever the mode.
    pub keeps_denormals: bool,
    /// Widening an f16 may otherwise make a NaN quiet.
    pub keeps_signalling: bool,
    pub dpp: Extension,
}

impl Source {
    pub fn plain(operand: Operand, element: Element) -> Self {
        let field = if element.is_16_bit() { Field::half(false) } else { Field::WORD };
        let extends_sign = element == Element::I16;
        Self {
            operand,
            element,
            skipped_words: 0,
            field,
            extends_sign,
            abs: false,
            neg: false,
            keeps_denormals: false,
            keeps_signalling: false,
            dpp: Extension::None,
        }
    }
}

/// The bits that a constant gives an operand of this type.
fn constant(operand: Operand, element: Element) -> Option<u64> {
    Some(match (operand, element) {
        (Operand::Int(value), _) => value as u64,
        (Operand::Float(value), Element::F16 | Element::F16Bits) => value.f16_bits().into(),
        (Operand::Float(value), Element::Bf16) => value.bf16_bits().into(),
        (Operand::Float(value), Element::U64 | Element::I64 | Element::F64) => value.f64_bits(),
        (Operand::Literal(bits), Element::F64) => u64::from(bits) << 32,
        (Operand::Literal(bits), Element::I64) => bits as i32 as u64,
        _ => operand.bits32()?.into(),
    })
}

/// One word of a source that is the same in all lanes.
pub fn uniform(operand: Operand, element: Element, word: u8) -> Result<Uniform, Unsupported> {
    if let Some(scalar) = scalar_source(&operand) {
        return Ok(Uniform::scalar(scalar + word));
    }
    let bits = constant(operand, element).ok_or(Unsupported)?;
    // A constant repeats, to fill an operand that holds several values.
    Ok(Uniform::constant((bits >> (usize::from(word) % element.words().min(2) * 32)) as u32))
}

impl Builder<'_> {
    /// The row that holds one word of an operand, as it is.
    pub fn word(&mut self, operand: Operand, element: Element, word: u8) -> Result<u16, Unsupported> {
        match self.setup.row(&operand) {
            Some(row) => Ok(row + u16::from(word)),
            None => Ok(self.splat(uniform(operand, element, word)?)),
        }
    }

    /// Appends the rows that hold `source`.
    pub fn fetch(&mut self, source: Source, rows: &mut Vec<u16>) -> Result<(), Unsupported> {
        if source.element == Element::Flag {
            let mask = match source.operand {
                Operand::Int(value @ (0 | -1)) => {
                    rows.push(self.splat(Uniform::constant(value as u32)));
                    return Ok(());
                }
                operand => scalar_source(&operand).ok_or(Unsupported)?,
            };
            let to = self.stage(1);
            self.steps.expansions.push(Move { to, from: mask });
            rows.push(to);
            return Ok(());
        }
        for word in 0..source.element.words() as u8 {
            let mut from = self.word(source.operand, source.element, source.skipped_words + word)?;
            if let Some(permutation) = Permutation::of(source.dpp) {
                let to = self.stage(1);
                self.steps.permutations.push((Move { to, from }, permutation));
                from = to;
            }
            from = self.widen(from, source);
            if usize::from(word) + 1 == source.element.words() {
                from = self.apply_signs(from, source);
            }
            rows.push(from);
        }
        if source.element.is_float() && !source.keeps_denormals && self.mode().flushes_inputs(source.element) {
            let start = rows.len() - source.element.words();
            self.flush(&mut rows[start..], source.element);
        }
        Ok(())
    }

    pub fn extract(&mut self, row: u16, field: Field, extends_sign: bool) -> u16 {
        if field == Field::WORD {
            return row;
        }
        let (left, right) = (32 - field.shift - field.bits, 32 - field.bits);
        let kept = if extends_sign { u32::MAX } else { u32::MAX >> right };
        self.apply(Operation::common(move |word: i32| (word << (left & 31) >> (right & 31)) as u32 & kept), &[row])
    }

    fn widen(&mut self, row: u16, source: Source) -> u16 {
        let Source { element, mut field, extends_sign, .. } = source;
        let mut row = row;
        if !element.is_16_bit() || field.bits < 16 {
            row = self.extract(row, field, extends_sign);
            field = Field::half(false);
        }
        let lift = 16 - field.shift;
        match element {
            Element::F16 if source.keeps_signalling => {
                self.apply(Operation::common(move |word: u32| f16_to_f32((word >> (field.shift & 31)) as u16)), &[row])
            }
            Element::F16 => self.apply(widen_f16(field.shift), &[row]),
            Element::Bf16 => self.apply(Operation::common(move |word: u32| word << (lift & 31) & 0xffff_0000), &[row]),
            _ if element.is_16_bit() => self.extract(row, Field { bits: 16, ..field }, element == Element::I16),
            _ => row,
        }
    }

    fn apply_signs(&mut self, row: u16, source: Source) -> u16 {
        if !source.abs && !source.neg {
            return row;
        }
        let sign = if source.element.is_16_bit() && !source.element.is_float() { 1 << 15 } else { 1 << 31 };
        let (kept, flipped) = (!(sign * u32::from(source.abs)), sign * u32::from(source.neg));
        self.apply(Operation::common(move |word: u32| word & kept ^ flipped), &[row])
    }

    /// Replaces the rows of a float by ones that hold no denormal.
    pub fn flush(&mut self, rows: &mut [u16], element: Element) {
        let least = least_normal(element);
        let operation = match element {
            Element::F64 => Operation::rare(flush::<f64>),
            _ => Operation::common(move |x: f32| if x.abs() < least { 0f32.copysign(x) } else { x }),
        };
        self.replace(rows, operation);
    }

    /// Passes a value through an operation of the same type.
    pub fn replace(&mut self, rows: &mut [u16], operation: Operation) {
        let first = self.apply(operation, rows);
        rows.iter_mut().zip(first..).for_each(|(row, new)| *row = new);
    }
}
