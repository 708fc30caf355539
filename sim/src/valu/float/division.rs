//! The three steps that the compiler puts around a Newton-Raphson division.

use super::ieee::{Float, power_of_two};

/// The power of two by which an operand is moved away from the ends of the range, and the difference of exponents
/// at which a quotient is near an end.
#[inline(always)]
fn limits<F: Float>() -> (i32, i32) {
    if F::MANTISSA_BITS == f32::MANTISSA_BITS { (64, 96) } else { (128, 768) }
}

/// `v_div_scale`: scales `value`, which is one of the other two, so that the iteration meets no denormal. Also tells
/// whether the quotient changes by it, which `v_div_fmas` must undo. That follows from the exponents, even of zeros.
#[inline(always)]
pub fn scale<F: Float>(value: F, denominator: F, numerator: F) -> (F, bool) {
    let (step, extreme) = limits::<F>();
    let difference = numerator.exponent() - denominator.exponent();
    let reciprocal_is_tiny = denominator.exponent() >= 2 * F::BIAS - 1;
    let operand_is_tiny = (denominator.exponent() == 0) | (numerator.exponent() <= F::MANTISSA_BITS as i32 + 1);
    let (for_denominator, for_numerator) = match (difference >= extreme, difference <= -extreme) {
        (true, _) => (step, 0),
        (_, true) if reciprocal_is_tiny => (-step, 0),
        (_, true) => (0, step),
        _ if reciprocal_is_tiny => (-step, -step),
        _ if operand_is_tiny => (step, step),
        _ => (0, 0),
    };
    let scaled = value * F::power_of_two(if value == denominator { for_denominator } else { for_numerator });
    let has_zero = (numerator == F::ZERO) | (denominator == F::ZERO);
    (if has_zero { -F::NAN } else { scaled }, for_denominator != for_numerator)
}

/// The power of two that undoes [`scale`]. A scaled quotient is either far above one or far below.
#[inline(always)]
pub fn unscaling_exponent<F: Float>(quotient: F) -> i32 {
    let (step, _) = limits::<F>();
    if quotient.exponent() > F::BIAS { step } else { -step }
}

#[inline(always)]
pub fn fmas_f32(a: f32, b: f32, quotient: f32, was_scaled: bool) -> f32 {
    let unscaled =
        (f64::from(a).mul_add(b.into(), quotient.into()) * power_of_two(unscaling_exponent(quotient))) as f32;
    if was_scaled { unscaled } else { a.mul_add(b, quotient) }
}

#[inline(always)]
pub fn fmas_f64(a: f64, b: f64, quotient: f64, was_scaled: bool) -> f64 {
    let sum = a.mul_add(b, quotient);
    if !was_scaled {
        return sum;
    }
    // A denormal result is rounded a second time. That errs only at a tie, which the first rounding's error breaks.
    let factor = power_of_two(unscaling_exponent(quotient));
    let error = a.mul_add(b, quotient - sum);
    let is_tie = (sum - sum * factor / factor).abs() == f64::from_bits(1) / factor / 2.0;
    match error {
        _ if !is_tie || factor > 1.0 || error == 0.0 => sum * factor,
        ..0.0 => sum.next_down() * factor,
        _ => sum.next_up() * factor,
    }
}

/// `v_div_fixup`: replaces `quotient` where an operand is special or the result is out of range.
#[inline(always)]
pub fn fix_up<F: Float>(quotient: F, denominator: F, numerator: F) -> F {
    let (top, bottom) = (numerator.abs(), denominator.abs());
    let underflows = top.exponent() - bottom.exponent() < -(F::BIAS + F::MANTISSA_BITS as i32);
    let magnitude = if (top == F::ZERO) | (bottom == F::INFINITY) | underflows {
        F::ZERO
    } else if (bottom == F::ZERO) | (top == F::INFINITY) | !quotient.is_finite() {
        F::INFINITY
    } else {
        quotient.abs()
    };
    if top.is_nan() | bottom.is_nan() {
        (if top.is_nan() { numerator } else { denominator }).quiet()
    } else if (top == bottom) & ((top == F::ZERO) | (top == F::INFINITY)) {
        -F::NAN
    } else {
        magnitude.copysign(F::with_bits(numerator.bits() ^ denominator.bits()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::valu::float::ieee::flush;

    /// Runs the compiler's sequence on random bits, with many denormals and short mantissas among them.
    macro_rules! check_sequence {
        ($float:ident, $bits:ident, $fmas:ident, refinements: $refinements:literal, corrects: $corrects:literal) => {
            let mut random = fastrand::Rng::with_seed(1);
            let mut operand = || {
                let bits = random.$bits(..) >> [0, 0, 0, random.u32(..$bits::BITS)][random.usize(..4)];
                $float::from_bits(bits & !0 << [0, random.u32(..$float::MANTISSA_DIGITS)][random.usize(..2)])
            };
            for _ in 0..300_000 {
                let (numerator, denominator) = (operand(), operand());
                let (bottom, _) = scale(denominator, denominator, numerator);
                let (top, was_scaled) = scale(numerator, denominator, numerator);
                let mut reciprocal = flush(1.0 / flush(bottom));
                for _ in 0..$refinements {
                    reciprocal = (-bottom).mul_add(reciprocal, 1.0).mul_add(reciprocal, reciprocal);
                }
                let mut quotient = top * reciprocal;
                if $corrects {
                    quotient = (-bottom).mul_add(quotient, top).mul_add(reciprocal, quotient);
                }
                let quotient = $fmas((-bottom).mul_add(quotient, top), reciprocal, quotient, was_scaled);
                let (found, expected) = (fix_up(quotient, denominator, numerator), numerator / denominator);
                assert!(
                    found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan()),
                    "{numerator:e} / {denominator:e} gave {found:e}, not {expected:e}"
                );
            }
        };
    }

    #[test]
    fn division_is_correctly_rounded() {
        check_sequence!(f32, u32, fmas_f32, refinements: 1, corrects: true);
        check_sequence!(f64, u64, fmas_f64, refinements: 2, corrects: false);
    }
}
