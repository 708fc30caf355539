//! MFMA and WMMA, dense, sparse and scaled.
//!
//! Every element of A and B is first staged as an f32 in a row of its own, still in its lane. One product kernel then
//! serves all types and layouts. Integers go through it too: their sums stay below 2^24, so they are exact.

mod form;
mod layout;
mod product;

use consan_isa::{Inst, MatrixLayout, Operand};

use self::form::{Factor, Form};
use self::layout::{A, B, Position};
use self::product::{Block, Product};
use super::builder::Builder;
use super::float::ieee::truncate;
use super::float::{Minifloat, Rounding};
use super::kernel::Operation;
use super::program::Uniform;
use super::rows::widen_f16;
use super::source::{Field, Source};
use super::value::Element;
use crate::handler::Unsupported;

/// How many steps of the depth share a scale.
const SCALED_DEPTH: usize = 32;

pub fn lower(builder: &mut Builder, inst: &Inst, family: &str, name: &str) -> Result<(), Unsupported> {
    let form = Form::parse(inst, family, name).ok_or(Unsupported)?;
    let &[destination, a, b, third, ref scales @ ..] = inst.operands() else { return Err(Unsupported) };
    let mut lowering = Lowering { builder, inst, form };

    let mut factors = [lowering.stage_factor(A, a)?, lowering.stage_factor(B, b)?];
    if form.is_sparse {
        factors[A] = lowering.spread(&factors[A], third)?;
    }
    for (side, &scale) in scales.iter().enumerate().take(2) {
        let scales = lowering.stage_scale(side, scale)?;
        lowering.scale(side, &mut factors[side], scales);
    }
    if form.blgp != 0 {
        for row in &mut factors[B] {
            *row = lowering.shuffle(*row, std::array::from_fn(|lane| form.b_lane(lane)));
        }
    }
    let addends = lowering.stage_addends(if form.is_sparse { destination } else { third })?;
    let sums = lowering.multiply(&factors, &addends);
    lowering.write(destination, sums)
}

struct Lowering<'a, 'setup> {
    builder: &'a mut Builder<'setup>,
    inst: &'a Inst,
    form: Form,
}

impl Lowering<'_, '_> {
    /// Returns a row for each stored element. For f64, the high word is in the next row.
    fn stage_factor(&mut self, side: usize, operand: Operand) -> Result<Vec<u16>, Unsupported> {
        let factor = self.form.factors[side];
        let stored = self.form.elements(side) / if self.form.is_sparse && side == A { 2 } else { 1 };
        let bits = factor.bits();
        let stage = |element: u32| {
            let (word, shift) = ((element * bits / 32) as u8, element * bits % 32);
            let constant_type = if factor == Factor::Small(Minifloat::F16) { Element::F16 } else { Element::F32 };
            if factor == Factor::F64 {
                return self.stage_double(operand, word, side);
            }
            let row = self.builder.word(operand, constant_type, word)?;
            let next = if shift + bits > 32 { self.builder.word(operand, constant_type, word + 1)? } else { row };
            let staged = match unpacker(factor, shift) {
                Some(operation) => self.builder.apply(operation, &[row, next]),
                None => row,
            };
            let signs = if shift == 0 { self.inst.modifiers.neg } else { self.inst.modifiers.neg_hi };
            let is_negated = bits == 16 && signs >> side & 1 != 0;
            Ok(if is_negated { self.builder.apply(Operation::common(|x: f32| -x), &[staged]) } else { staged })
        };
        (0..stored as u32).map(stage).collect()
    }

    fn stage_double(&mut self, operand: Operand, word: u8, index: usize) -> Result<u16, Unsupported> {
        let rows =
            [self.builder.word(operand, Element::F64, word)?, self.builder.word(operand, Element::F64, word + 1)?];
        let sign = u64::from(self.form.negated >> index & 1) << 63;
        Ok(self.builder.apply(Operation::common(move |bits: u64| bits ^ sign), &rows))
    }

    /// Turns each two stored elements of a sparse A into four, by their two-bit positions in `indices`.
    fn spread(&mut self, stored: &[u16], indices: Operand) -> Result<Vec<u16>, Unsupported> {
        let set = match self.form.layout {
            MatrixLayout::Mfma if self.form.cbsz & 3 != 0 => 0,
            MatrixLayout::Mfma => self.form.abid,
            _ => self.inst.modifiers.op_sel & 3,
        };
        let indices = self.builder.word(indices, Element::U32, 0)?;
        let spread_one = |element: usize| {
            let (pair, position) = (element / 4, element as u32 % 4);
            let shift = (usize::from(set) * stored.len() * 2 + pair * 4) as u32 % 32;
            let choose = Operation::common(move |first: f32, second: f32, indices: u32| {
                let indices = indices >> (shift & 31);
                (if indices & 3 == position { first } else { 0.0 })
                    + (if indices >> 2 & 3 == position { second } else { 0.0 })
            });
            self.builder.apply(choose, &[stored[2 * pair], stored[2 * pair + 1], indices])
        };
        Ok((0..2 * stored.len()).map(spread_one).collect())
    }

    /// Stages a scale, which is a byte that holds only an exponent, as an f32.
    fn stage_scale(&mut self, side: usize, operand: Operand) -> Result<u16, Unsupported> {
        let modifiers = &self.inst.modifiers;
        let byte = match operand {
            // An inline float gives its own exponent.
            Operand::Float(_) => Field { shift: 23, bits: 8 },
            _ => Field {
                shift: u32::from(modifiers.op_sel >> side & 1 | (modifiers.op_sel_hi >> side & 1) << 1) * 8,
                bits: 8,
            },
        };
        let row = self.builder.word(operand, Element::U32, 0)?;
        let exponent = self.builder.extract(row, byte, false);
        let to_float = |exponent: u32| match exponent {
            0 => f32::MIN_POSITIVE / 2.0,
            255 => f32::NAN,
            _ => f32::from_bits(exponent << 23),
        };
        Ok(self.builder.apply(Operation::common(to_float), &[exponent]))
    }

    /// Where one of C's or D's 16-bit values lies. gfx11 gives each a register, and gfx12 packs them.
    fn half_position(&self, element: usize) -> (u8, Field) {
        match self.form.layout {
            MatrixLayout::RepeatedWmma => (element as u8, Field::half(self.inst.modifiers.op_sel & 4 != 0)),
            _ => (element as u8 / 2, Field::half(element % 2 == 1)),
        }
    }

    fn stage_addends(&mut self, operand: Operand) -> Result<Vec<u16>, Unsupported> {
        let (element, modifiers) = (self.form.sum, self.inst.modifiers);
        let mut rows = Vec::new();
        for index in 0..self.form.sums() {
            if element == Element::F64 {
                rows.push(self.stage_double(operand, 2 * index as u8, 2)?);
                continue;
            }
            // An f32 is read as bits, since the denormal mode does not apply.
            let mut source = Source::plain(operand, if element.is_16_bit() { element } else { Element::U32 });
            source.skipped_words = index as u8;
            if element.is_16_bit() && operand.reg().is_some() {
                (source.skipped_words, source.field) = self.half_position(index);
            }
            if element.is_float() && self.form.layout != MatrixLayout::Mfma && !self.form.is_sparse {
                (source.neg, source.abs) = (modifiers.neg & 4 != 0, modifiers.neg_hi & 4 != 0);
            }
            self.builder.fetch(source, &mut rows)?;
        }
        Ok(rows)
    }

    fn shuffle(&mut self, row: u16, sources: [usize; 64]) -> u16 {
        self.builder.apply_across_lanes(1, move |out, file| out[0] = sources.map(|lane| file[usize::from(row)][lane]))
    }

    /// Each group of lanes holds the scales of one stretch of the depth, which need not be the one that it holds.
    fn scale(&mut self, side: usize, rows: &mut [u16], scales: u16) {
        let form = self.form;
        let mut sources = vec![[0; 64]; rows.len()];
        for k in 0..form.depth {
            let Position { element, first_lane } = form.factor_position(side, 0, k);
            (0..form.size).for_each(|i| sources[element][first_lane + i] = k / SCALED_DEPTH * form.size + i);
        }
        let mut own_scales = scales;
        for (element, row) in rows.iter_mut().enumerate() {
            if element == 0 || sources[element] != sources[element - 1] {
                own_scales = self.shuffle(scales, sources[element]);
            }
            *row = self.builder.apply(Operation::common(|x: f32, scale: f32| x * scale), &[*row, own_scales]);
        }
    }

    fn blocks(&self, factors: &[Vec<u16>; 2], addends: &[u16]) -> Vec<Block> {
        let form = self.form;
        let factor = |side: usize, block, k| {
            let position = form.factor_position(side, block, k);
            usize::from(factors[side][position.element]) * 64 + position.first_lane
        };
        let sum = |Position { element, first_lane }| {
            [usize::from(addends[element]), element * form.sum.words()].map(|row| row * 64 + first_lane)
        };
        let block = |block| Block {
            factors: (0..form.depth).map(|k| [factor(A, block, k), factor(B, block, k)]).collect(),
            sums: (0..form.size).map(|row| sum(form.sum_position(block, row))).collect(),
        };
        (0..form.blocks).map(block).collect()
    }

    /// Returns the rows of D's elements.
    fn run(&mut self, product: Product) -> Vec<u16> {
        let count = self.form.sums() * self.form.sum.words();
        (self.builder.apply_across_lanes(count, product)..).take(count).collect()
    }

    fn multiply(&mut self, factors: &[Vec<u16>; 2], addends: &[u16]) -> Vec<u16> {
        let host = self.builder.host;
        match self.form.sum {
            Element::I32 => self.multiply_integers(factors, addends),
            Element::F64 => self.run(product::of_f64(self.blocks(factors, addends), host)),
            _ => self.run(product::of_f32(self.blocks(factors, addends), host)),
        }
    }

    fn multiply_integers(&mut self, factors: &[Vec<u16>; 2], addends: &[u16]) -> Vec<u16> {
        let zeros = vec![self.builder.splat(Uniform::constant(0)); addends.len()];
        let mut rows = self.run(product::of_f32(self.blocks(factors, &zeros), self.builder.host));
        for (row, &addend) in rows.iter_mut().zip(addends) {
            let add = Operation::common(|sum: f32, addend: i32| addend.wrapping_add(truncate(sum)));
            *row = self.builder.apply(add, &[*row, addend]);
        }
        if !self.inst.modifiers.clamp {
            return rows;
        }
        let Form { layout, lanes, factors: [a, _], is_sparse, .. } = self.form;
        let depth = (layout.bits_between_saturations() / a.bits() as usize) << u32::from(is_sparse);
        self.run(product::saturating(self.blocks(factors, addends), depth, addends.to_vec(), rows, lanes))
    }

    fn write(&mut self, destination: Operand, mut rows: Vec<u16>) -> Result<(), Unsupported> {
        if self.form.sum.is_16_bit() {
            let first = self.builder.setup.row(&destination).ok_or(Unsupported)?;
            let mut registers: Vec<u16> = (first..).take(self.half_position(rows.len() - 1).0 as usize + 1).collect();
            for (element, &row) in rows.iter().enumerate() {
                let (word, field) = self.half_position(element);
                let half = self.builder.narrow(row, self.form.sum, Some(Rounding::NearestEven));
                let register = &mut registers[usize::from(word)];
                *register = self.builder.insert(half, field, Some(*register));
            }
            rows = registers;
        }
        self.builder.steps.ignores_exec = true;
        self.builder.write_rows(destination, &rows)
    }
}

/// Turns the element at bit `shift` of a word, and perhaps the next word, into an f32.
fn unpacker(factor: Factor, shift: u32) -> Option<Operation> {
    let shift = shift % 32;
    Some(match factor {
        Factor::F32 | Factor::F64 => return None,
        Factor::Xf32 => Operation::common(|word: u32| word & !0x1fff),
        Factor::Small(Minifloat::F16) => widen_f16(shift),
        Factor::Small(Minifloat::BF16) => Operation::common(move |word: u32| word >> (shift & 31) << 16),
        Factor::Small(format) => {
            let codec = format.codec();
            Operation::common(
                #[inline(always)]
                move |low: u32, high: u32| codec.decode(low >> (shift & 31) | high << 1 << (!shift & 31)),
            )
        }
        Factor::Integer { bits, is_signed } => {
            let (left, right, kept) = (32 - shift - bits, 32 - bits, if is_signed { -1 } else { (1 << bits) - 1 });
            Operation::common(move |word: i32| (word << (left & 31) >> (right & 31) & kept) as f32)
        }
    })
}
