//! Arithmetic that rounds up, down or toward zero. The host's own rounding cannot be changed beneath compiled code, so
//! this is done in software, which is slow; few kernels ask for it.

pub use rustc_apfloat::Round;
use rustc_apfloat::ieee::{Double, Single};
use rustc_apfloat::{Float as _, FloatConvert};

use super::ieee::Float;
use super::minifloat::Rounding;

/// A host float and its counterpart in software.
pub trait Soft: Float {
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

/// `None` where the host's arithmetic serves.
pub fn direction(rounding: Rounding) -> Option<Round> {
    match rounding {
        Rounding::Down => Some(Round::TowardNegative),
        Rounding::Up => Some(Round::TowardPositive),
        Rounding::TowardZero => Some(Round::TowardZero),
        Rounding::NearestEven | Rounding::Stochastic(_) => None,
    }
}

pub fn add<F: Soft>(a: F, b: F, round: Round) -> F {
    F::hard(a.soft().add_r(b.soft(), round).value)
}

pub fn multiply<F: Soft>(a: F, b: F, round: Round) -> F {
    F::hard(a.soft().mul_r(b.soft(), round).value)
}

pub fn fused<F: Soft>(a: F, b: F, c: F, round: Round) -> F {
    F::hard(a.soft().mul_add_r(b.soft(), c.soft(), round).value)
}

pub fn scale<F: Soft>(x: F, exponent: i32, round: Round) -> F {
    F::hard(x.soft().scalbn_r(exponent, round))
}

pub fn of_integer(x: i64, round: Round) -> f32 {
    f32::hard(Single::from_i128_r(x.into(), round).value)
}

pub fn of_double(x: f64, round: Round) -> f32 {
    f32::hard(x.soft().convert_r(round, &mut false).value)
}
