//! `v_cmp_*` and `v_cmpx_*`, whose names spell a predicate and a type.

use crate::valu::float::f16_to_f32;
use crate::valu::float::ieee::class;
use crate::valu::kernel::{Operation, common, rare};
use crate::valu::source::LEAST_NORMAL_F16;
use crate::valu::value::{F16Bits, Value};

pub fn compare(name: &str) -> Option<Operation> {
    let rest = name.strip_prefix("v_cmp_").or_else(|| name.strip_prefix("v_cmpx_"))?;
    match rest.split_once('_')? {
        // Widening or flushing would change the class, so the narrower ones read bits.
        ("class", "f16") => {
            Some(rare(|F16Bits(x): F16Bits, mask: u32| mask >> class(f16_to_f32(x), LEAST_NORMAL_F16) & 1 != 0))
        }
        ("class", "f32") => {
            Some(common(|x: u32, mask: u32| mask >> class(f32::from_bits(x), f32::MIN_POSITIVE) & 1 != 0))
        }
        ("class", "f64") => Some(rare(|x: f64, mask: u32| mask >> class(x, f64::MIN_POSITIVE) & 1 != 0)),
        (predicate, "u16" | "u32") => integer::<u32>(predicate),
        (predicate, "i16" | "i32") => integer::<i32>(predicate),
        (predicate, "u64") => integer::<u64>(predicate),
        (predicate, "i64") => integer::<i64>(predicate),
        (predicate, "f16" | "f32") => float::<f32>(predicate),
        (predicate, "f64") => float::<f64>(predicate),
        _ => None,
    }
}

fn integer<T: Value + Ord>(predicate: &str) -> Option<Operation> {
    let inverts = matches!(predicate, "ge" | "le" | "ne" | "t");
    Some(match predicate {
        "lt" | "ge" => common(move |a: T, b: T| (a < b) != inverts),
        "gt" | "le" => common(move |a: T, b: T| (a > b) != inverts),
        "eq" | "ne" => common(move |a: T, b: T| (a == b) != inverts),
        "f" | "t" => rare(move |_: T, _: T| inverts),
        _ => return None,
    })
}

/// A float predicate is the set of orderings for which it holds.
fn float<T: Value + PartialOrd>(predicate: &str) -> Option<Operation> {
    let (base, inverts) = match predicate {
        "u" => ("o", true),
        "t" | "tru" => ("f", true),
        _ => predicate.strip_prefix('n').map_or((predicate, false), |base| (base, true)),
    };
    let [less, equal, greater] = match base {
        "f" => [false, false, false],
        "lt" => [true, false, false],
        "eq" => [false, true, false],
        "le" => [true, true, false],
        "gt" => [false, false, true],
        "lg" => [true, false, true],
        "ge" => [false, true, true],
        "o" => [true, true, true],
        _ => return None,
    };
    Some(common(move |a: T, b: T| ((a < b) & less | (a == b) & equal | (a > b) & greater) != inverts))
}
