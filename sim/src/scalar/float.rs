//! gfx12's scalar floating point.

use std::cmp::Ordering;

use consan_isa::Op;

use super::operands::{Operands, Source, Value};
use crate::handler::{Flow, Handler};
use crate::registers::Registers;
use crate::valu::float::{Minifloat, Rounding, f16_to_f32, f32_to_f16, ieee};

/// An `f16` in the low half of a register, widened. Sums and products round the same through `f32`.
#[derive(Clone, Copy)]
struct Half(f32);

impl Value for Half {
    fn read(source: Source, registers: &Registers) -> Self {
        Self(f16_to_f32(source.word(registers) as u16))
    }

    fn write(self, index: u8, registers: &mut Registers) {
        registers.set_scalar(index, f32_to_f16(self.0).into());
    }
}

pub(super) fn compile(o: Operands) -> Option<Handler> {
    let toward_zero = |value: f32| Minifloat::F16.encode(value.into(), Rounding::from_field(3), false);
    Some(match o.op {
        Op::SCvtF32I32 => o.plain(|a: i32, ()| a as f32),
        Op::SCvtF32U32 => o.plain(|a: u32, ()| a as f32),
        Op::SCvtI32F32 => o.plain(|a: f32, ()| a as i32),
        Op::SCvtU32F32 => o.plain(|a: f32, ()| a as u32),
        Op::SCvtF16F32 => o.plain(|a: f32, ()| Half(a)),
        Op::SCvtF32F16 => o.plain(|a: Half, ()| a.0),
        Op::SCvtHiF32F16 => o.plain(|a: u32, ()| f16_to_f32((a >> 16) as u16)),
        Op::SCvtPkRtzF16F32 => o.plain(move |a: f32, b: f32| toward_zero(a) | toward_zero(b) << 16),
        Op::SFmaakF32 | Op::SFmamkF32 => ternary(o, f32::mul_add),
        Op::SFmacF32 => ternary(o.reading_result(2), f32::mul_add),
        Op::SFmacF16 => ternary(o.reading_result(2), |a: Half, b, c| Half(ieee::fma_to_odd(a.0, b.0, c.0))),
        _ => {
            let (name, format) = o.op.name().strip_prefix("s_")?.rsplit_once('_')?;
            match (name.strip_prefix("cmp_").and_then(relation), format) {
                (Some(holds), "f32") => o.compare(move |a: f32, b: f32| holds(a.partial_cmp(&b))),
                (Some(holds), "f16") => o.compare(move |a: Half, b: Half| holds(a.0.partial_cmp(&b.0))),
                (None, "f32") => o.plain(operation(name)?),
                (None, "f16") => {
                    let operation = operation(name)?;
                    o.plain(move |a: Half, b: Half| Half(operation(a.0, b.0)))
                }
                _ => return None,
            }
        }
    })
}

fn ternary<T: Value>(o: Operands, operation: fn(T, T, T) -> T) -> Handler {
    let (destination, sources) = (o.destination(), [0, 1, 2].map(|index| o.source::<T>(index)));
    Box::new(move |wave| {
        let [a, b, c] = sources.map(|source| T::read(source, &wave.registers));
        operation(a, b, c).write(destination, &mut wave.registers);
        Flow::Next
    })
}

fn operation(name: &str) -> Option<fn(f32, f32) -> f32> {
    Some(match name {
        "add" => |a, b| a + b,
        "sub" => |a, b| a - b,
        "mul" => |a, b| a * b,
        "min" => ieee::min_number,
        "max" => ieee::max_number,
        "minimum" => ieee::minimum,
        "maximum" => ieee::maximum,
        "ceil" => |a, _| a.ceil(),
        "floor" => |a, _| a.floor(),
        "trunc" => |a, _| a.trunc(),
        "rndne" => |a, _| a.round_ties_even(),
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
