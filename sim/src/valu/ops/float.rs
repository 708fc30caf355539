//! Floating-point arithmetic. f16 is computed in f32, which has bits enough for the second rounding to be harmless.

use consan_isa::{Inst, Op::*};

use crate::valu::float::ieee::{
    flush, fma_to_odd, fraction, frexp, ldexp_f32, ldexp_f64, legacy_factors, maximum, minimum,
};
use crate::valu::float::transcendental::{cos_of_turns, exp2, log2, sin_of_turns, two_over_pi_segment};
use crate::valu::float::{Minifloat, Rounding, division};
use crate::valu::kernel::{Operation, common, rare};
use crate::valu::mode::Mode;
use crate::valu::value::F16;

pub fn arithmetic(inst: &Inst) -> Option<Operation> {
    single(inst).or_else(|| double(inst))
}

pub fn mixed(inst: &Inst) -> Option<Operation> {
    match inst.op {
        VFmaMixF32 => Some(common(f32::mul_add)),
        VFmaMixloF16 | VFmaMixhiF16 => Some(common(|a: f32, b: f32, c: f32| F16(a.mul_add(b, c)))),
        _ => None,
    }
}

fn legacy_product(a: f32, b: f32) -> f32 {
    let (a, b) = legacy_factors(a, b);
    a * b
}

/// The face, the two coordinates on it, and twice the major axis.
fn cube_map(x: f32, y: f32, z: f32) -> [f32; 4] {
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        if z < 0.0 { [5.0, -x, -y, 2.0 * z] } else { [4.0, x, -y, 2.0 * z] }
    } else if y.abs() >= x.abs() {
        if y < 0.0 { [3.0, x, -z, 2.0 * y] } else { [2.0, x, z, 2.0 * y] }
    } else if x < 0.0 {
        [1.0, z, -y, 2.0 * x]
    } else {
        [0.0, -z, -y, 2.0 * x]
    }
}

fn single(inst: &Inst) -> Option<Operation> {
    let cube = |part: usize| rare(move |x: f32, y: f32, z: f32| cube_map(x, y, z)[part]);
    let fraction_below = |limit: f32| common(move |x: f32| fraction(x, limit));
    Some(match inst.op {
        VAddF32 | VAddF16 | VPkAddF32 | VPkAddF16 => common(|a: f32, b: f32| a + b),
        VSubF32 | VSubF16 => common(|a: f32, b: f32| a - b),
        VSubrevF32 | VSubrevF16 => common(|a: f32, b: f32| b - a),
        VMulF32 | VMulF16 | VPkMulF32 | VPkMulF16 => common(|a: f32, b: f32| a * b),
        VFmaF32 | VFmacF32 | VFmaakF32 | VFmamkF32 | VPkFmaF32 => common(f32::mul_add),
        VFmaF16 | VFmaLegacyF16 | VFmacF16 | VFmaakF16 | VFmamkF16 | VPkFmaF16 | VPkFmacF16 => common(fma_to_odd),

        // The unfused forms round the product, and have no denormals in any mode.
        VMadF32 | VMacF32 | VMadakF32 | VMadmkF32 => {
            common(|a: f32, b: f32, c: f32| flush(flush(flush(a) * flush(b)) + flush(c)))
        }
        VMadF16 | VMadLegacyF16 | VMacF16 | VMadakF16 | VMadmkF16 => rare(|a: f32, b: f32, c: f32| {
            Minifloat::F16.decode(Minifloat::F16.encode((a * b).into(), Rounding::NearestEven, false)) + c
        }),
        VMulLegacyF32 => rare(legacy_product),
        VMadLegacyF32 => rare(|a: f32, b: f32, c: f32| flush(flush(legacy_product(flush(a), flush(b))) + flush(c))),
        VFmaDx9ZeroF32 | VFmacDx9ZeroF32 => rare(|a: f32, b: f32, c: f32| {
            let (a, b) = legacy_factors(a, b);
            a.mul_add(b, c)
        }),
        VMullitF32 => {
            rare(|a: f32, b: f32, c: f32| if b > f32::MIN && c > 0.0 { legacy_product(a, b) } else { f32::MIN })
        }

        VFloorF32 | VFloorF16 => common(f32::floor),
        VCeilF32 | VCeilF16 => common(f32::ceil),
        VTruncF32 | VTruncF16 => common(f32::trunc),
        VRndneF32 | VRndneF16 => common(f32::round_ties_even),
        VFractF32 => fraction_below(1f32.next_down()),
        VFractF16 => fraction_below(2047.0 / 2048.0),
        VLdexpF32 | VLdexpF16 => common(ldexp_f32),
        VFrexpMantF32 | VFrexpMantF16 => common(|x: f32| frexp(x).0),
        VFrexpExpI32F32 | VFrexpExpI16F16 => common(|x: f32| frexp(x).1),

        VDivScaleF32 => common(division::scale::<f32>),
        VDivFmasF32 => common(division::fmas_f32),
        VDivFixupF32 | VDivFixupF16 | VDivFixupLegacyF16 => common(
            #[inline(always)]
            |quotient: f32, bottom: f32, top: f32| division::fix_up(quotient, bottom, top),
        ),

        VCubeidF32 => cube(0),
        VCubescF32 => cube(1),
        VCubetcF32 => cube(2),
        VCubemaF32 => cube(3),
        _ => return None,
    })
}

/// Minima and maxima, which tell signalling NaNs from quiet ones.
pub fn selection(inst: &Inst, mode: &mut impl FnMut() -> Mode) -> Option<Operation> {
    macro_rules! by_mode {
        ($kind:ident, |$nans:ident, $($value:ident),*: $float:ty| $body:expr) => {{
            let $nans = mode().signalling_nan();
            $kind(
                #[inline(always)]
                move |$($value: $float),*| $body,
            )
        }};
    }
    type Choice = fn(f32, f32) -> f32;
    let chain = |first: Choice, second: Choice| rare(move |a: f32, b: f32, c: f32| second(first(a, b), c));
    Some(match inst.op {
        VMinF32 | VMinF16 | VPkMinF16 => by_mode!(common, |nans, a, b: f32| nans.min(a, b)),
        VMaxF32 | VMaxF16 | VPkMaxF16 => by_mode!(common, |nans, a, b: f32| nans.max(a, b)),
        VMinF64 => by_mode!(common, |nans, a, b: f64| nans.min(a, b)),
        VMaxF64 => by_mode!(common, |nans, a, b: f64| nans.max(a, b)),
        VMin3F32 | VMin3F16 => by_mode!(common, |nans, a, b, c: f32| nans.min(nans.min(a, b), c)),
        VMax3F32 | VMax3F16 => by_mode!(common, |nans, a, b, c: f32| nans.max(nans.max(a, b), c)),
        VMed3F32 | VMed3F16 => by_mode!(common, |nans, a, b, c: f32| nans.median(a, b, c)),
        VMinmaxF32 | VMinmaxF16 => by_mode!(rare, |nans, a, b, c: f32| nans.max(nans.min(a, b), c)),
        VMaxminF32 | VMaxminF16 => by_mode!(rare, |nans, a, b, c: f32| nans.min(nans.max(a, b), c)),
        VMinimumF32 | VMinimumF16 | VPkMinimumF16 => rare(minimum::<f32>),
        VMaximumF32 | VMaximumF16 | VPkMaximumF16 => common(maximum::<f32>),
        VMinimumF64 => rare(minimum::<f64>),
        VMaximumF64 => rare(maximum::<f64>),
        VMinimum3F32 | VMinimum3F16 | VPkMinimum3F16 => chain(minimum, minimum),
        VMaximum3F32 | VMaximum3F16 | VPkMaximum3F16 => common(
            #[inline(always)]
            |a: f32, b: f32, c: f32| maximum(maximum(a, b), c),
        ),
        VMinimummaximumF32 | VMinimummaximumF16 => chain(minimum, maximum),
        VMaximumminimumF32 | VMaximumminimumF16 => chain(maximum, minimum),
        _ => return None,
    })
}

/// These have no f32 denormals in any mode. An f16 denormal is a normal f32.
pub fn approximation(inst: &Inst) -> Option<Operation> {
    Some(match inst.op {
        VRcpF32 | VRcpIflagF32 | VRcpF16 | VSRcpF32 | VSRcpF16 => common(|x: f32| flush(1.0 / flush(x))),
        VSqrtF32 | VSqrtF16 | VSSqrtF32 | VSSqrtF16 => common(|x: f32| flush(x).sqrt()),
        VRsqF32 | VRsqF16 | VSRsqF32 | VSRsqF16 => common(|x: f32| (1.0 / f64::from(flush(x)).sqrt()) as f32),
        VExpF32 | VExpLegacyF32 | VExpF16 | VSExpF32 | VSExpF16 => common(|x: f32| flush(exp2(x))),
        VLogF32 | VLogLegacyF32 | VLogF16 | VSLogF32 | VSLogF16 => common(|x: f32| log2(flush(x))),
        VSinF32 | VSinF16 => rare(sin_of_turns),
        VCosF32 | VCosF16 => rare(cos_of_turns),
        _ => return None,
    })
}

fn double(inst: &Inst) -> Option<Operation> {
    Some(match inst.op {
        VAddF64 => common(|a: f64, b: f64| a + b),
        VMulF64 => common(|a: f64, b: f64| a * b),
        VFmaF64 | VFmacF64 => common(f64::mul_add),
        VFloorF64 => common(f64::floor),
        VCeilF64 => rare(f64::ceil),
        VTruncF64 => rare(f64::trunc),
        VRndneF64 => common(f64::round_ties_even),
        VFractF64 => rare(|x: f64| fraction(x, 1f64.next_down())),
        VLdexpF64 => rare(ldexp_f64),
        VFrexpMantF64 => rare(|x: f64| frexp(x).0),
        VFrexpExpI32F64 => rare(|x: f64| frexp(x).1),
        VRcpF64 => common(f64::recip),
        VSqrtF64 => rare(f64::sqrt),
        VRsqF64 => common(|x: f64| x.sqrt().recip()),
        VDivScaleF64 => rare(division::scale::<f64>),
        VDivFmasF64 => rare(division::fmas_f64),
        VDivFixupF64 => rare(division::fix_up::<f64>),
        VTrigPreopF64 => rare(two_over_pi_segment),
        _ => return None,
    })
}
