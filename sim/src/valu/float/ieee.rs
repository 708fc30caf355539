//! What `f32` and `f64` share, and the operations that are written once for both.

use std::ops::{Add, Mul, Neg, Sub};

pub trait Float:
    Copy + PartialOrd + Neg<Output = Self> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    const MANTISSA_BITS: u32;
    const BIAS: i32;
    const ZERO: Self;
    const ONE: Self;
    const INFINITY: Self;
    const NAN: Self;
    const MIN_POSITIVE: Self;

    fn bits(self) -> u64;
    fn with_bits(bits: u64) -> Self;
    fn abs(self) -> Self;
    fn floor(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn is_nan(self) -> bool;
    fn is_finite(self) -> bool;
    fn is_sign_negative(self) -> bool;

    /// The exponent's field, with its bias.
    #[inline(always)]
    fn exponent(self) -> i32 {
        (self.abs().bits() >> Self::MANTISSA_BITS) as i32
    }

    /// `exponent` must be that of a normal number.
    #[inline(always)]
    fn power_of_two(exponent: i32) -> Self {
        Self::with_bits(((exponent + Self::BIAS) as u64) << Self::MANTISSA_BITS)
    }

    #[inline(always)]
    fn quiet(self) -> Self {
        Self::with_bits(self.bits() | 1 << (Self::MANTISSA_BITS - 1))
    }

    #[inline(always)]
    fn is_signalling(self) -> bool {
        self.is_nan() & (self.bits() & 1 << (Self::MANTISSA_BITS - 1) == 0)
    }
}

macro_rules! impl_float {
    ($float:ty, $bits:ty) => {
        impl Float for $float {
            const MANTISSA_BITS: u32 = <$float>::MANTISSA_DIGITS - 1;
            const BIAS: i32 = <$float>::MAX_EXP - 1;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const INFINITY: Self = <$float>::INFINITY;
            const NAN: Self = <$float>::NAN;
            const MIN_POSITIVE: Self = <$float>::MIN_POSITIVE;

            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }
            #[inline(always)]
            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as $bits)
            }
            impl_float!(@forward abs() -> Self, floor() -> Self, copysign(sign) -> Self);
            impl_float!(@forward is_nan() -> bool, is_finite() -> bool, is_sign_negative() -> bool);
        }
    };
    (@forward $($method:ident($($argument:ident)?) -> $result:ty),*) => {$(
        #[inline(always)]
        fn $method(self $(, $argument: Self)?) -> $result {
            Self::$method(self $(, $argument)?)
        }
    )*};
}
impl_float!(f32, u32);
impl_float!(f64, u64);

#[inline(always)]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::power_of_two(exponent)
}

/// Turns a denormal into a zero of the same sign.
#[inline(always)]
pub fn flush<F: Float>(x: F) -> F {
    if x.abs() < F::MIN_POSITIVE { F::ZERO.copysign(x) } else { x }
}

/// Clamps to [0, 1]. NaN gives 0 unless it is kept.
#[inline(always)]
pub fn saturate<F: Float>(x: F, keeps_nan: bool) -> F {
    let floored = if x > F::ZERO { x } else { F::ZERO };
    let clamped = if floored < F::ONE { floored } else { F::ONE };
    if keeps_nan & x.is_nan() { x } else { clamped }
}

/// The lesser, where -0 is less than +0 and a NaN loses to a number.
#[inline(always)]
pub fn min_number<F: Float>(a: F, b: F) -> F {
    let either = if a == b { F::with_bits(a.bits() | b.bits()) } else { b };
    if (a < b) | b.is_nan() { a } else { either }
}

#[inline(always)]
pub fn max_number<F: Float>(a: F, b: F) -> F {
    -min_number(-a, -b)
}

/// The lesser, where -0 is less than +0 and a NaN wins: the first that signals, or else the first.
#[inline(always)]
pub fn minimum<F: Float>(a: F, b: F) -> F {
    let takes_b = b.is_nan() & (!a.is_nan() | (b.is_signalling() & !a.is_signalling()));
    if a.is_nan() | b.is_nan() { (if takes_b { b } else { a }).quiet() } else { min_number(a, b) }
}

#[inline(always)]
pub fn maximum<F: Float>(a: F, b: F) -> F {
    -minimum(-a, -b)
}

/// What becomes of a signalling NaN in `v_min` and `v_max`, where a quiet one loses to a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignallingNan {
    /// It is the result, made quiet.
    Wins,
    /// It is made quiet if it is the result.
    LosesToNumber,
    IsLikeQuiet,
}

impl SignallingNan {
    #[inline(always)]
    pub fn min<F: Float>(self, a: F, b: F) -> F {
        let wins = self == Self::Wins;
        let chosen = if wins & b.is_signalling() { b } else { min_number(a, b) };
        let chosen = if wins & a.is_signalling() { a } else { chosen };
        if chosen.is_nan() & (self != Self::IsLikeQuiet) { chosen.quiet() } else { chosen }
    }

    #[inline(always)]
    pub fn max<F: Float>(self, a: F, b: F) -> F {
        -self.min(-a, -b)
    }

    /// With a NaN among them, the least.
    #[inline(always)]
    pub fn median(self, a: f32, b: f32, c: f32) -> f32 {
        if a.is_nan() | b.is_nan() | c.is_nan() {
            self.min(self.min(a, b), c)
        } else {
            max_number(min_number(a, b), min_number(max_number(a, b), c))
        }
    }
}

/// The factors of Direct3D 9's product, in which zero times anything is zero.
pub fn legacy_factors(a: f32, b: f32) -> (f32, f32) {
    if a == 0.0 || b == 0.0 { (0.0, 0.0) } else { (a, b) }
}

/// `x - floor(x)`, but at most `limit`, the number just below one.
#[inline(always)]
pub fn fraction<F: Float>(x: F, limit: F) -> F {
    let fraction = x - x.floor();
    if fraction > limit { limit } else { fraction }
}

/// Splits `x` into a magnitude in [0.5, 1) and an exponent. Zeros, infinities and NaNs stay, with exponent 0.
#[inline(always)]
pub fn frexp<F: Float>(x: F) -> (F, i32) {
    let (normal, lift) = if x.abs() < F::MIN_POSITIVE { (x * F::power_of_two(64), 64) } else { (x, 0) };
    let mantissa = normal.bits() & ((1 << F::MANTISSA_BITS) - 1);
    let magnitude = F::with_bits(mantissa | F::power_of_two(-1).bits());
    if x.is_finite() & (x != F::ZERO) {
        (magnitude.copysign(x), normal.exponent() - F::BIAS + 1 - lift)
    } else {
        (x, 0)
    }
}

#[inline(always)]
pub fn ldexp_f32(x: f32, exponent: i32) -> f32 {
    (f64::from(x) * power_of_two(exponent.clamp(-400, 400))) as f32
}

#[inline(always)]
pub fn ldexp_f64(x: f64, exponent: i32) -> f64 {
    let (magnitude, own) = frexp(x);
    let total = (own + exponent.clamp(-4000, 4000)).clamp(-1200, 1200);
    // The first product is exact, so a denormal result is rounded once.
    magnitude * power_of_two(total >> 1) * power_of_two(total - (total >> 1))
}

/// `x as i32`, in a form that vectorises.
#[inline(always)]
pub fn truncate(x: f32) -> i32 {
    const LIMIT: f32 = 2_147_483_648.0;
    let bounded = if x.abs() < LIMIT { x } else { 0.0 };
    // SAFETY: `bounded` is finite and within the range of `i32`.
    let whole: i32 = unsafe { bounded.to_int_unchecked() };
    whole | (i32::from(x >= LIMIT).wrapping_neg() & i32::MAX) | i32::from(x <= -LIMIT) << 31
}

/// `x as u32`, likewise.
#[inline(always)]
pub fn truncate_unsigned(x: f32) -> u32 {
    const HALF: f32 = 2_147_483_648.0;
    let low = truncate(if x >= HALF { x - HALF } else { x }).max(0) as u32;
    low | u32::from(x >= HALF) << 31
}

/// `a * b + c` for values that were 16-bit floats, rounded to odd: rounding that to 16 bits rounds only once.
#[inline(always)]
pub fn fma_to_odd(a: f32, b: f32, c: f32) -> f32 {
    let product = a * b;
    let sum = product + c;
    let from_c = sum - product;
    let error = (product - (sum - from_c)) + (c - from_c);
    let truncated = sum.to_bits().wrapping_sub((error.to_bits() ^ sum.to_bits()) >> 31);
    if error.abs() > 0.0 { f32::from_bits(truncated | 1) } else { sum }
}

/// The bit of `v_cmp_class`'s mask that describes `x`, in a format whose least normal number is `least_normal`.
#[inline(always)]
pub fn class<F: Float>(x: F, least_normal: F) -> u32 {
    let size = u32::from(x != F::ZERO) + u32::from(x.abs() >= least_normal) + u32::from(x.abs() == F::INFINITY);
    let of_number = if x.is_sign_negative() { 5 - size } else { 6 + size };
    if x.is_nan() { u32::from(!x.is_signalling()) } else { of_number }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::valu::float::{Minifloat, Rounding, f16_to_f32, f32_to_f16};

    #[test]
    fn negative_zero_is_the_lesser() {
        for (a, b) in [(0.0f32, -0.0), (-0.0, 0.0)] {
            assert!(min_number(a, b).is_sign_negative() && max_number(a, b).is_sign_positive());
        }
    }

    #[test]
    fn ldexp_crosses_the_whole_range() {
        assert_eq!(ldexp_f64(f64::from_bits(1), 2097), power_of_two(1023));
        assert_eq!(ldexp_f64(f64::MAX, -2098), f64::from_bits(1));
        assert_eq!(ldexp_f64(1.0, i32::MAX), f64::INFINITY);
    }

    #[test]
    fn a_16_bit_fma_rounds_once() {
        // 1.5 * 683 is a tie, which only the tiny addend breaks.
        let (a, b, c) = (1.5f32, 683.0f32, f16_to_f32(1));
        let exact = f64::from(a) * f64::from(b) + f64::from(c);
        let expected = Minifloat::F16.encode(exact, Rounding::NearestEven, false) as u16;
        assert_ne!(f32_to_f16(a.mul_add(b, c)), expected);
        assert_eq!(f32_to_f16(fma_to_odd(a, b, c)), expected);
    }
}
