//! The operations that follow MODE's rounding, in the directions other than to nearest.
//!
//! An f16 result is rounded twice, first to f32. In one direction that is the same as rounding once.

use consan_isa::Op::{self, *};

use crate::valu::float::Rounding;
use crate::valu::float::division::unscaling_exponent;
use crate::valu::float::ieee::{flush, legacy_factors};
use crate::valu::float::soft::{Round, Soft, add, direction, fused, multiply, of_double, of_integer, scale};
use crate::valu::kernel::{Operation, rare};
use crate::valu::value::{F16, Value};

/// What replaces the usual operation, with the same types. `None` if the direction makes no difference to it.
pub fn with_directed_rounding(op: Op, rounding: Rounding) -> Option<Operation> {
    let round = direction(rounding)?;
    let unfused = move |a: f32, b: f32, c: f32| flush(add(flush(multiply(flush(a), flush(b), round)), flush(c), round));
    Some(match op {
        VAddF32 | VAddF16 | VPkAddF32 | VPkAddF16 => rare(move |a: f32, b: f32| add(a, b, round)),
        VAddF64 => rare(move |a: f64, b: f64| add(a, b, round)),
        VSubF32 | VSubF16 => rare(move |a: f32, b: f32| add(a, -b, round)),
        VSubrevF32 | VSubrevF16 => rare(move |a: f32, b: f32| add(b, -a, round)),
        VMulF32 | VMulF16 | VPkMulF32 | VPkMulF16 => rare(move |a: f32, b: f32| multiply(a, b, round)),
        VMulF64 => rare(move |a: f64, b: f64| multiply(a, b, round)),
        VFmaF32 | VFmacF32 | VFmaakF32 | VFmamkF32 | VPkFmaF32 | VFmaMixF32 | VFmaF16 | VFmaLegacyF16 | VFmacF16
        | VFmaakF16 | VFmamkF16 | VPkFmaF16 | VPkFmacF16 => rare(move |a: f32, b: f32, c: f32| fused(a, b, c, round)),
        VFmaMixloF16 | VFmaMixhiF16 => rare(move |a: f32, b: f32, c: f32| F16(fused(a, b, c, round))),
        VFmaF64 | VFmacF64 => rare(move |a: f64, b: f64, c: f64| fused(a, b, c, round)),
        VMadF32 | VMacF32 | VMadakF32 | VMadmkF32 => rare(unfused),
        VMulLegacyF32 => rare(move |a: f32, b: f32| {
            let (a, b) = legacy_factors(a, b);
            multiply(a, b, round)
        }),
        VFmaDx9ZeroF32 | VFmacDx9ZeroF32 => rare(move |a: f32, b: f32, c: f32| {
            let (a, b) = legacy_factors(a, b);
            fused(a, b, c, round)
        }),
        VLdexpF32 | VLdexpF16 => rare(move |x: f32, exponent: i32| scale(x, exponent, round)),
        VLdexpF64 => rare(move |x: f64, exponent: i32| scale(x, exponent, round)),
        VDivFmasF32 => end_of_division::<f32>(round),
        VDivFmasF64 => end_of_division::<f64>(round),
        VCvtF32I32 => rare(move |x: i32| of_integer(x.into(), round)),
        VCvtF32U32 => rare(move |x: u32| of_integer(x.into(), round)),
        VCvtF32F64 => rare(move |x: f64| of_double(x, round)),
        _ => return None,
    })
}

fn end_of_division<F: Soft + Value>(round: Round) -> Operation {
    rare(move |a: F, b: F, quotient: F, was_scaled: bool| {
        scale(fused(a, b, quotient, round), if was_scaled { unscaling_exponent(quotient) } else { 0 }, round)
    })
}
