//! Lowers the instructions in which each lane computes from its own operands, with every modifier and encoding.

use consan_isa::{Extension, Format, Inst, Modifiers, Op, Operand, Reg, SdwaUnused};

use super::builder::Builder;
use super::float::Rounding;
use super::kernel::Operation;
use super::ops::{self, Family, Semantics, Shape};
use super::program::{Move, PlainMove};
use super::source::{Field, Source, uniform};
use super::value::{Element, Type};
use crate::handler::{Setup, Unsupported};
use crate::operand::scalar_destination;
use crate::registers::EXEC;

/// Which of a packed operand's two values is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Whole,
    Low,
    High,
}

pub fn lower(builder: &mut Builder, inst: &Inst) -> Result<(), Unsupported> {
    let semantics = ops::semantics(inst, || builder.mode()).ok_or(Unsupported)?;
    let results: Vec<Type> = semantics.results().collect();
    let (first, element) = (results[0], results[0].element);
    let mut rows = if semantics.shape == Shape::Packed {
        let again = ops::semantics(inst, || builder.mode()).ok_or(Unsupported)?;
        [compute(builder, inst, semantics, Part::Low)?, compute(builder, inst, again, Part::High)?].concat()
    } else {
        compute(builder, inst, semantics, Part::Whole)?
    };

    if results.last().is_some_and(|result| result.element == Element::Flag) {
        let from = rows.pop().ok_or(Unsupported)?;
        if let Some(operand) = inst.results().get(results.len() - 1) {
            builder.steps.mask_writes.push(Move { to: scalar_destination(operand).ok_or(Unsupported)?, from });
        }
        if inst.op.name().starts_with("v_cmpx_") {
            builder.steps.mask_writes.push(Move { to: EXEC, from });
        }
        if first.element == Element::Flag {
            return Ok(());
        }
    }

    let destination = *inst.results().first().ok_or(Unsupported)?;
    match rows[..] {
        [low, high] if element.is_16_bit() => rows = vec![builder.pack([low, high])],
        [row] => rows = vec![place(builder, inst, row, element)],
        _ => {}
    }
    builder.write_rows(destination, &rows)
}

/// Returns the rows of the results, modified and narrowed.
fn compute(builder: &mut Builder, inst: &Inst, semantics: Semantics, part: Part) -> Result<Vec<u16>, Unsupported> {
    let mut inputs = Vec::new();
    for (index, Type { element, is_pair }) in semantics.sources().enumerate() {
        if element == Element::LaneId {
            inputs.push(builder.apply_across_lanes(1, |out, _| out[0] = std::array::from_fn(|lane| lane as u32)));
            continue;
        }
        for &part in if is_pair { &[Part::Low, Part::High][..] } else { std::slice::from_ref(&part) } {
            let source = source(inst, index, element, part, semantics.shape)?;
            builder.fetch(Source { keeps_signalling: semantics.family == Family::Selection, ..source }, &mut inputs)?;
        }
    }

    let result = semantics.results().next().ok_or(Unsupported)?;
    let count = semantics.operation.result_rows();
    let directed = result
        .element
        .is_float()
        .then(|| ops::with_directed_rounding(inst.op, builder.mode().rounding(result.element)));
    let kernel = directed.flatten().unwrap_or(semantics.operation).into_kernel(builder.host);
    let first = builder.call(kernel, Some(&inputs), count);

    let mut rows: Vec<u16> = (first..).take(count).collect();
    let is_approximation = semantics.family == Family::Approximation;
    if result.element == Element::F16 && (is_approximation || inst.op == Op::VLdexpF16) {
        rows[0] = builder.saturate_infinity(rows[0], inputs[0]);
    }
    let rounding = match inst.op {
        Op::VCvtPkrtzF16F32 => Some(Rounding::TowardZero),
        _ => is_approximation.then_some(Rounding::NearestEven),
    };
    for value in rows[..result.rows()].chunks_mut(result.element.words()) {
        builder.scale_result(value, result.element, inst.modifiers.omod, rounding);
        builder.clamp_and_flush(value, result.element, inst.modifiers.clamp);
        value[0] = builder.narrow(value[0], result.element, rounding);
    }
    Ok(rows)
}

/// Describes what the operation's source number `index` reads.
fn source(inst: &Inst, index: usize, element: Element, part: Part, shape: Shape) -> Result<Source, Unsupported> {
    let modifiers = &inst.modifiers;
    let has = |mask: u8| mask >> index & 1 != 0;
    let Some(&operand) = inst.sources().get(index) else {
        return implicit_source(inst, element, part);
    };

    let element = match shape {
        Shape::Mixed if has(modifiers.op_sel_hi) => Element::F16,
        _ => element,
    };
    let mut source = Source::plain(operand, element);
    // Division ends with this, after the compiler has turned flushing on again.
    source.keeps_denormals = matches!(inst.op, Op::VDivFmasF32 | Op::VDivFmasF64);
    let is_vop3p = inst.format == Format::Vop3p;
    let takes_high = match part {
        Part::Whole => has(modifiers.op_sel),
        Part::Low => is_vop3p && has(modifiers.op_sel),
        Part::High if is_vop3p => has(modifiers.op_sel_hi),
        Part::High => !(inst.target.facts().repeats_inline_floats && matches!(operand, Operand::Float(_))),
    };
    if element.is_16_bit() {
        source.field = Field::half(takes_high);
    } else if part != Part::Whole {
        source.skipped_words = takes_high.into();
    }
    // In VOP3P, integer operations give the sign bits another meaning or none.
    if element.is_float() || !is_vop3p {
        source.abs = has(modifiers.abs);
        source.neg = has(if is_vop3p && part == Part::High { modifiers.neg_hi } else { modifiers.neg });
    }
    match modifiers.extension {
        Extension::Sdwa(sdwa) if index < 2 => {
            source.field = sdwa.src[index].into();
            source.extends_sign = has(sdwa.sext);
        }
        extension if index == 0 => source.dpp = extension,
        _ => {}
    }
    Ok(source)
}

/// A source that assembly leaves out: VCC, or the result as an accumulator.
fn implicit_source(inst: &Inst, element: Element, part: Part) -> Result<Source, Unsupported> {
    if element == Element::Flag {
        return Ok(Source::plain(Reg::vcc(inst.wave_size).into(), element));
    }
    let mut source = Source::plain(*inst.results().first().ok_or(Unsupported)?, element);
    if element.is_16_bit() {
        source.field = Field::half(if part == Part::Whole { writes_high_half(inst) } else { part == Part::High });
    }
    Ok(source)
}

fn writes_high_half(inst: &Inst) -> bool {
    match inst.op {
        Op::VFmaMixhiF16 => true,
        Op::VFmaMixloF16 => false,
        _ => inst.modifiers.op_sel & 8 != 0,
    }
}

/// Moves a result of at most one word to its place in the register.
fn place(builder: &mut Builder, inst: &Inst, row: u16, element: Element) -> u16 {
    let old = inst.results().first().and_then(|result| builder.setup.row(result));
    if let Extension::Sdwa(sdwa) = inst.modifiers.extension {
        let field = Field::from(sdwa.dst);
        let row =
            if element.is_16_bit() && field.bits > 16 { builder.insert(row, Field::half(false), None) } else { row };
        let placed = builder.insert(row, field, old.filter(|_| sdwa.unused == SdwaUnused::Preserve));
        let extended = Field { shift: 0, bits: field.shift + field.bits };
        return if sdwa.unused == SdwaUnused::SignExtend { builder.extract(placed, extended, true) } else { placed };
    }
    if !element.is_16_bit() {
        return row;
    }
    let is_high = writes_high_half(inst);
    let keeps_other_half = is_high || inst.target.facts().has_half_registers || keeps_high_half_on_cdna(inst.op);
    builder.insert(row, Field::half(is_high), old.filter(|_| keeps_other_half))
}

/// The 16-bit operations that CDNA inherited from gfx8 clear the high half; these newer ones keep it.
fn keeps_high_half_on_cdna(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        VAddI16
            | VSubI16
            | VMadU16
            | VMadI16
            | VMadF16
            | VFmaF16
            | VFmaMixloF16
            | VDivFixupF16
            | VMin3F16
            | VMin3I16
            | VMin3U16
            | VMax3F16
            | VMax3I16
            | VMax3U16
            | VMed3F16
            | VMed3I16
            | VMed3U16
            | VBitop3B16
            | VAshrPkI8I32
            | VAshrPkU8I32
            | VCvtPkFp8F32
            | VCvtPkBf8F32
            | VCvtSrF16F32
            | VCvtSrBf16F32
    )
}

/// The moves of one word with no modifier, which are the commonest instructions of all.
pub fn plain_move(inst: &Inst, setup: &Setup) -> Option<PlainMove> {
    let is_move = matches!(inst.op, Op::VMovB32 | Op::VAccvgprReadB32 | Op::VAccvgprWriteB32 | Op::VAccvgprMovB32);
    let Modifiers { neg: 0, abs: 0, extension: Extension::None, .. } = inst.modifiers else { return None };
    let (true, &[to, from]) = (is_move, inst.operands()) else { return None };
    let to = setup.row(&to)?;
    Some(match setup.row(&from) {
        Some(from) => PlainMove::Row(Move { to, from }),
        None => PlainMove::Uniform(Move { to, from: uniform(from, Element::U32, 0).ok()? }),
    })
}

/// `v_pk_mov_b32`, whose two words each come from their own source.
pub fn lower_packed_move(builder: &mut Builder, inst: &Inst) -> Result<(), Unsupported> {
    let &[destination, low, high] = inst.operands() else { return Err(Unsupported) };
    let op_sel = inst.modifiers.op_sel;
    let words = [builder.word(low, Element::U32, op_sel & 1)?, builder.word(high, Element::U32, op_sel >> 1 & 1)?];
    let first = builder.apply(Operation::common(|pair: u64| pair), &words);
    builder.write_rows(destination, &[first, first + 1])
}

/// `v_swap_b32` and `v_swap_b16`.
pub fn lower_swap(builder: &mut Builder, inst: &Inst) -> Result<(), Unsupported> {
    let &[first, second, ..] = inst.operands() else { return Err(Unsupported) };
    let field =
        |bit: u8| if inst.op == Op::VSwapB16 { Field::half(inst.modifiers.op_sel & bit != 0) } else { Field::WORD };
    let mut written = None;
    for ((to, to_field), (from, from_field)) in
        [((first, field(8)), (second, field(1))), ((second, field(1)), (first, field(8)))]
    {
        let row = builder.word(from, Element::U32, 0)?;
        let value = builder.apply(Operation::common(move |word: u32| word >> from_field.shift), &[row]);
        // The halves of one register can be swapped.
        let old = written.filter(|_| first == second).or(builder.setup.row(&to));
        let merged = builder.insert(value, to_field, old);
        builder.write_rows(to, &[merged])?;
        written = Some(merged);
    }
    Ok(())
}
