//! The approximating instructions. Ours are at least as accurate as the hardware's, so the last bit may differ.

use std::f64::consts::{LN_2, TAU};

use super::ieee::{Float, frexp, ldexp_f64, power_of_two};

/// Evaluates the polynomial whose coefficients are given from the highest power down.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    coefficients[1..].iter().fold(coefficients[0], |sum, &coefficient| sum.mul_add(x, coefficient))
}

/// Unlike the C library's, this vectorises and gives the same bits on every host.
#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    // Adding this leaves the nearest integer in the low bits.
    const SHIFTER: f64 = (3u64 << 51) as f64;
    const SERIES: [f64; 9] = [1. / 40320., 1. / 5040., 1. / 720., 1. / 120., 1. / 24., 1. / 6., 0.5, 1., 1.];
    let x = f64::from(x.clamp(-200.0, 200.0));
    let shifted = x + SHIFTER;
    let whole_power = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    (polynomial((x - (shifted - SHIFTER)) * LN_2, SERIES) * whole_power) as f32
}

#[inline(always)]
pub fn log2(x: f32) -> f32 {
    const SERIES: [f64; 6] = [2. / 11., 2. / 9., 2. / 7., 2. / 5., 2. / 3., 2.];
    let (mantissa, exponent) = frexp(x);
    let is_low = mantissa < std::f32::consts::FRAC_1_SQRT_2;
    let near_one = f64::from(if is_low { mantissa * 2.0 } else { mantissa });
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let logarithm = polynomial(ratio * ratio, SERIES).mul_add(ratio / LN_2, (exponent - i32::from(is_low)).into());
    let special = if x == 0.0 { f32::NEG_INFINITY } else { x.sqrt() };
    if (x > 0.0) & x.is_finite() { logarithm as f32 } else { special }
}

/// The sine of an angle in whole turns, exact at every quarter.
pub fn sin_of_turns(turns: f32) -> f32 {
    let reduced = f64::from(turns - turns.round_ties_even());
    let folded = if reduced.abs() > 0.25 { 0.5f64.copysign(reduced) - reduced } else { reduced };
    if turns == 0.0 { turns } else { (folded * TAU).sin() as f32 }
}

pub fn cos_of_turns(turns: f32) -> f32 {
    ((0.25 - f64::from(turns - turns.round_ties_even()).abs()) * TAU).sin() as f32
}

/// The first 1,201 bits of 2/π after the point.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b0000,
];

/// `v_trig_preop_f64`: a segment of 53 bits of 2/π, for reducing the angle `x`.
pub fn two_over_pi_segment(x: f64, segment: u32) -> f64 {
    let skipped = (segment & 31) as i32 * 53 + (x.exponent() - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let window = (word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64);
    let lift = if x.exponent() >= 1968 { 128 } else { 0 };
    ldexp_f64((window >> 75) as f64 * power_of_two(-53), lift - skipped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp2_and_log2_are_within_one_place() {
        let is_close = |a: f32, b: f64| a.to_bits().abs_diff((b as f32).to_bits()) <= 1 || (a.is_nan() && b.is_nan());
        let specials = [0.0, -0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY];
        for x in (0..=u32::MAX).step_by(40_009).map(f32::from_bits).chain(specials) {
            assert!(is_close(exp2(x), f64::from(x).exp2()), "exp2({x:e})");
            assert!(is_close(log2(x), f64::from(x).log2()), "log2({x:e})");
        }
    }

    #[test]
    fn the_segments_add_up_to_two_over_pi() {
        assert_eq!(two_over_pi_segment(1.0, 0) + two_over_pi_segment(1.0, 1), std::f64::consts::FRAC_2_PI);
    }
}
