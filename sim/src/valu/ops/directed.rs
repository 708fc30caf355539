//! Arithmetic that rounds up, down or toward zero. The host's own rounding cannot be changed beneath compiled code, so
//! this is done in software, which is slow; few kernels ask for it.
//!
//! An f16 result is rounded twice, first to f32. In one direction that is the same as rounding once.

use consan_isa::Op::{self, *};
use rustc_apfloat::ieee::{Double, Single};
use rustc_apfloat::{Float as _, FloatConvert, Round};

use crate::valu::float::Rounding;
use crate::valu::float::division::unscaling_exponent;
use crate::valu::float::ieee::{Float, flush, legacy_factors};
use crate::valu::kernel::{Operation, rare};
use crate::valu::value::{F16, Value};

/// A host float and its counterpart in software.
trait Soft: Float + Value {
    type Exact: rustc_apfloat::Float;

    fn soft(self) -> Self::Exact {
        Self::Exact::from_bits(self.bits().into())
    }

    fn hard(value: Self::Exact) -> Self {
        Self::with_bits(value.to_bits() as u64)
    }
}

impl Soft for f32 {
    type Exact = Single;
}

impl Soft for f64 {
    type Exact = Double;
}

/// What replaces the usual operation, with the same types. `None` if the direction makes no difference to it.
pub fn with_directed_rounding(op: Op, rounding: Rounding) -> Option<Operation> {
    let round = match rounding {
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
        Rounding::TowardZero => Round::TowardZero,
        Rounding::NearestEven | Rounding::Stochastic(_) => return None,
    };
    let unfused = move |a: f32, b: f32, c: f32| flush(add(flush(multiply(flush(a), flush(b), round)), flush(c), round));
    let of_integer = move |x: i128| f32::hard(Single::from_i128_r(x, round).value);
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
        VCvtF32I32 => rare(move |x: i32| of_integer(x.into())),
        VCvtF32U32 => rare(move |x: u32| of_integer(x.into())),
        VCvtF32F64 => rare(move |x: f64| f32::hard(x.soft().convert_r(round, &mut false).value)),
        _ => return None,
    })
}

fn add<F: Soft>(a: F, b: F, round: Round) -> F {
    F::hard(a.soft().add_r(b.soft(), round).value)
}

fn multiply<F: Soft>(a: F, b: F, round: Round) -> F {
    F::hard(a.soft().mul_r(b.soft(), round).value)
}

fn fused<F: Soft>(a: F, b: F, c: F, round: Round) -> F {
    F::hard(a.soft().mul_add_r(b.soft(), c.soft(), round).value)
}

fn scale<F: Soft>(x: F, exponent: i32, round: Round) -> F {
    F::hard(x.soft().scalbn_r(exponent, round))
}

fn end_of_division<F: Soft>(round: Round) -> Operation {
    rare(move |a: F, b: F, quotient: F, was_scaled: bool| {
        scale(fused(a, b, quotient, round), if was_scaled { unscaling_exponent(quotient) } else { 0 }, round)
    })
}
