//! Scalar floating point, which follows MODE as the vector ALU does.

use std::cmp::Ordering;

use consan_isa::{Op, Target};

use super::operands::Operands;
use crate::handler::{Flow, Handler};
use crate::registers::SCC;
use crate::valu::float::ieee::{self, flush};
use crate::valu::float::{Minifloat, Rounding, f16_to_f32, soft};
use crate::valu::{Element, Mode};

pub(super) fn compile(o: Operands, target: Target) -> Option<Handler> {
    use Element::{F16, F32};
    let of_integer = |mode: Mode, x: i64| {
        soft::direction(mode.rounding(F32)).map_or(x as f32, |round| soft::of_integer(x, round)).to_bits()
    };
    Some(match o.op {
        Op::SCvtF32I32 => with_mode(o, target, move |mode, [a, ..]| of_integer(mode, a.cast_signed().into())),
        Op::SCvtF32U32 => with_mode(o, target, move |mode, [a, ..]| of_integer(mode, a.into())),
        Op::SCvtI32F32 => o.plain(|a: f32, ()| a as i32),
        Op::SCvtU32F32 => o.plain(|a: f32, ()| a as u32),
        Op::SCvtF16F32 => with_mode(o, target, |mode, [a, ..]| narrow(mode, F16, widen(mode, F32, a))),
        Op::SCvtF32F16 => with_mode(o, target, |mode, [a, ..]| widen(mode, F16, a).to_bits()),
        Op::SCvtHiF32F16 => with_mode(o, target, |mode, [a, ..]| widen(mode, F16, a >> 16).to_bits()),
        Op::SCvtPkRtzF16F32 => with_mode(o, target, |mode, [a, b, _]| {
            let half = |bits| narrow_f16(mode, widen(mode, F32, bits), Rounding::TowardZero);
            half(a) | half(b) << 16
        }),
        _ => {
            let (name, format) = o.op.name().strip_prefix("s_")?.rsplit_once('_')?;
            let (_, element) = [("f16", F16), ("f32", F32)].into_iter().find(|&(known, _)| known == format)?;
            if let Some(relation_name) = name.strip_prefix("cmp_") {
                let holds = relation(relation_name)?;
                return Some(with_mode(o, target, move |mode, [a, b, _]| {
                    holds(widen(mode, element, a).partial_cmp(&widen(mode, element, b))).into()
                }));
            }
            let operation = operation(name)?;
            with_mode(if name == "fmac" { o.reading_result(2) } else { o }, target, move |mode, sources| {
                narrow(mode, element, operation(mode, element, sources.map(|bits| widen(mode, element, bits))))
            })
        }
    })
}

fn with_mode(
    o: Operands,
    target: Target,
    operation: impl Fn(Mode, [u32; 3]) -> u32 + Send + Sync + 'static,
) -> Handler {
    let destination = if o.op.name().starts_with("s_cmp_") { SCC } else { o.destination() };
    let sources = [0, 1, 2].map(|index| o.source::<u32>(index));
    Box::new(move |wave| {
        let registers = &mut wave.registers;
        let result = operation(Mode::new(target, registers.mode), sources.map(|source| source.word(registers)));
        registers.set_scalar(destination, result);
        Flow::Next
    })
}

fn flush_f16(bits: u32) -> u32 {
    if bits & 0x7c00 == 0 { bits & 0x8000 } else { bits }
}

/// An f16 is computed as an f32, through which sums and products round the same.
fn widen(mode: Mode, element: Element, bits: u32) -> f32 {
    match (element, mode.flushes_inputs(element)) {
        (Element::F16, true) => f16_to_f32(flush_f16(bits) as u16),
        (Element::F16, false) => f16_to_f32(bits as u16),
        (_, true) => flush(f32::from_bits(bits)),
        (_, false) => f32::from_bits(bits),
    }
}

fn narrow(mode: Mode, element: Element, value: f32) -> u32 {
    match element {
        Element::F16 => narrow_f16(mode, value, mode.rounding(element)),
        _ if mode.flushes_outputs(element) => flush(value).to_bits(),
        _ => value.to_bits(),
    }
}

fn narrow_f16(mode: Mode, value: f32, rounding: Rounding) -> u32 {
    let bits = Minifloat::F16.encode(value.into(), rounding, mode.saturates_narrow_floats());
    if mode.flushes_outputs(Element::F16) { flush_f16(bits) } else { bits }
}

fn add(mode: Mode, element: Element, a: f32, b: f32) -> f32 {
    soft::direction(mode.rounding(element)).map_or(a + b, |round| soft::add(a, b, round))
}

type Operation = fn(Mode, Element, [f32; 3]) -> f32;

fn operation(name: &str) -> Option<Operation> {
    Some(match name {
        "add" => |mode, element, [a, b, _]| add(mode, element, a, b),
        "sub" => |mode, element, [a, b, _]| add(mode, element, a, -b),
        "mul" => |mode, element, [a, b, _]| {
            soft::direction(mode.rounding(element)).map_or(a * b, |round| soft::multiply(a, b, round))
        },
        "fmac" | "fmaak" | "fmamk" => |mode, element, [a, b, c]| match soft::direction(mode.rounding(element)) {
            Some(round) => soft::fused(a, b, c, round),
            None if element == Element::F16 => ieee::fma_to_odd(a, b, c),
            None => a.mul_add(b, c),
        },
        "min" => |mode, _, [a, b, _]| mode.signalling_nan().min(a, b),
        "max" => |mode, _, [a, b, _]| mode.signalling_nan().max(a, b),
        "minimum" => |_, _, [a, b, _]| ieee::minimum(a, b),
        "maximum" => |_, _, [a, b, _]| ieee::maximum(a, b),
        "ceil" => |_, _, [a, ..]| a.ceil(),
        "floor" => |_, _, [a, ..]| a.floor(),
        "trunc" => |_, _, [a, ..]| a.trunc(),
        "rndne" => |_, _, [a, ..]| a.round_ties_even(),
        _ => return None,
    })
}

/// A leading `n` negates a relation.
fn relation(name: &str) -> Option<impl Fn(Option<Ordering>) -> bool + use<>> {
    let (is_negated, name) = name.strip_prefix('n').map_or((false, name), |name| (true, name));
    let holds: fn(Option<Ordering>) -> bool = match name {
        "lt" => |order| order.is_some_and(Ordering::is_lt),
        "le" => |order| order.is_some_and(Ordering::is_le),
        "eq" => |order| order.is_some_and(Ordering::is_eq),
        "lg" => |order| order.is_some_and(Ordering::is_ne),
        "ge" => |order| order.is_some_and(Ordering::is_ge),
        "gt" => |order| order.is_some_and(Ordering::is_gt),
        "o" => |order| order.is_some(),
        "u" => |order| order.is_none(),
        _ => return None,
    };
    Some(move |order| holds(order) != is_negated)
}
