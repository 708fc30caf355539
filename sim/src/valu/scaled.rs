//! gfx950's `v_cvt_scalef32_*`: conversions of 1 to 32 values to or from a small float, scaled by a power of two.
//!
//! The name spells it all: `v_cvt_scalef32_[sr_][pk_|pk32_|2xpk16_]TO_FROM`.

use consan_isa::Inst;

use super::builder::Builder;
use super::float::ieee::{Float, power_of_two};
use super::float::{Minifloat, Rounding};
use super::ops::{Fp8Formats, next_random};
use super::source::{Field, Source};
use super::value::Element;
use crate::handler::Unsupported;
use crate::registers::Row;

/// A small float, or else f32.
#[derive(Clone, Copy)]
struct Number(Option<Minifloat>);

impl Number {
    fn bits(self) -> u32 {
        self.0.map_or(32, Minifloat::bits)
    }

    fn element(self) -> Element {
        match self.0 {
            None => Element::F32,
            Some(Minifloat::F16) => Element::F16,
            Some(Minifloat::BF16) => Element::Bf16,
            Some(_) => Element::U32,
        }
    }
}

/// Where one value lies: from bit `shift` of a row, running on into the next.
#[derive(Clone, Copy)]
struct BitPosition {
    row: usize,
    shift: u32,
}

pub fn lower(builder: &mut Builder, inst: &Inst, name: &str) -> Result<(), Unsupported> {
    let words: Vec<&str> = name.split('_').collect();
    let [ref form @ .., to, from] = words[..] else { return Err(Unsupported) };
    let [to, from] = [to, from].map(|word| Number(Fp8Formats::of(inst.target).named(word)));
    let is_stochastic = form.contains(&"sr");
    let count: u32 = match form.last() {
        Some(&"pk") => 2,
        Some(&("pk32" | "2xpk16")) => 32,
        _ => 1,
    };
    let scale_index = inst.sources().len().checked_sub(1).ok_or(Unsupported)?;
    let data = &inst.sources()[..scale_index - usize::from(is_stochastic)];
    let op_sel = u32::from(inst.modifiers.op_sel);

    // Operands of less than a word are chosen by `op_sel`. With two operands, their values alternate.
    let mut starts = Vec::new();
    for value in 0..count {
        let (index, position) = (value as usize % data.len(), value / data.len() as u32);
        let skipped = match count * from.bits() {
            8 => 8 * (op_sel & 3),
            16 => 16 * (op_sel & 1),
            _ => 0,
        };
        let bit = skipped + position * from.bits();
        let row = match from.0 {
            None => fetch_word(builder, inst, index, Element::F32, position as u8)?,
            Some(_) => builder.word(data[index], from.element(), (bit / 32) as u8)?,
        };
        starts.push(BitPosition { row: row.into(), shift: bit % 32 });
    }
    let scale = fetch_word(builder, inst, scale_index, Element::U32, 0)?;
    let noise = if is_stochastic { fetch_word(builder, inst, scale_index - 1, Element::U32, 0)? } else { scale };

    let saturates = builder.mode().saturates_narrow_floats();
    let result_rows = (count * to.bits()).div_ceil(32) as usize;
    let lanes = builder.setup.lanes;
    let kernel = move |out: &mut [Row], file: &[Row]| {
        out[..result_rows].fill([0; 64]);
        for lane in 0..lanes {
            let [scale, mut noise] = [scale, noise].map(|row| file[usize::from(row)][lane]);
            let exponent = f32::from_bits(scale).exponent() - f32::BIAS;
            let is_narrowing = to.bits() < from.bits();
            let factor = if exponent > f32::BIAS {
                f64::NAN
            } else {
                power_of_two(if is_narrowing { -exponent } else { exponent })
            };
            for (start, bit) in starts.iter().zip((0..).step_by(to.bits() as usize)) {
                let next = if start.shift + from.bits() > 32 { file[start.row + 1][lane] } else { 0 };
                let code = ((u64::from(next) << 32 | u64::from(file[start.row][lane])) >> start.shift) as u32;
                let value = f64::from(from.0.map_or(f32::from_bits(code), |format| format.decode(code))) * factor;
                let rounding = if is_stochastic { Rounding::Stochastic(noise) } else { Rounding::NearestEven };
                noise = next_random(noise);
                let code = to.0.map_or((value as f32).to_bits(), |format| format.encode(value, rounding, saturates));
                let shifted = u64::from(code) << (bit % 32);
                out[bit / 32][lane] |= shifted as u32;
                out[bit / 32 + 1][lane] |= (shifted >> 32) as u32;
            }
        }
    };
    let first = builder.apply_across_lanes(result_rows + 1, kernel);

    let destination = *inst.results().first().ok_or(Unsupported)?;
    let field = match count * to.bits() {
        8 => Field { shift: 8 * (op_sel >> 2 & 3), bits: 8 },
        16 => Field::half(op_sel & 8 != 0),
        _ => Field::WORD,
    };
    let first = builder.insert(first, field, builder.setup.row(&destination));
    builder.write_rows(destination, &(first..).take(result_rows).collect::<Vec<_>>())
}

fn fetch_word(
    builder: &mut Builder,
    inst: &Inst,
    index: usize,
    element: Element,
    word: u8,
) -> Result<u16, Unsupported> {
    let [abs, neg] = [inst.modifiers.abs, inst.modifiers.neg].map(|mask| mask >> index & 1 != 0);
    let mut rows = Vec::new();
    builder
        .fetch(Source { skipped_words: word, abs, neg, ..Source::plain(inst.sources()[index], element) }, &mut rows)?;
    Ok(rows[0])
}
