//! Dot products, and other sums over the parts of a word.

use consan_isa::{Inst, Op::*};

use super::convert::Fp8Formats;
use crate::valu::float::Minifloat;
use crate::valu::kernel::{Operation, common, rare};
use crate::valu::value::{Bf16, F16};

pub fn sum(inst: &Inst) -> Option<Operation> {
    float_dot(inst).or_else(|| integer_dot(inst)).or_else(|| differences(inst))
}

/// The products are exact, and the sum is rounded once or nearly so.
#[inline(always)]
fn dot2(a: [f32; 2], b: [f32; 2], sum: f32) -> f32 {
    (f64::from(a[0]) * f64::from(b[0]) + f64::from(a[1]) * f64::from(b[1]) + f64::from(sum)) as f32
}

fn float_dot(inst: &Inst) -> Option<Operation> {
    let Fp8Formats { fp8, bf8 } = Fp8Formats::of(inst.target);
    let dot4 = |left: Minifloat, right: Minifloat| {
        rare(move |a: u32, b: u32, sum: f32| {
            let products = [0, 8, 16, 24].map(|shift| f64::from(left.decode(a >> shift) * right.decode(b >> shift)));
            products.into_iter().fold(f64::from(sum), |sum, product| sum + product) as f32
        })
    };
    Some(match inst.op {
        VDot2F32F16 | VDot2cF32F16 => {
            common(|a: [F16; 2], b: [F16; 2], c: f32| dot2([a[0].0, a[1].0], [b[0].0, b[1].0], c))
        }
        VDot2F32Bf16 | VDot2cF32Bf16 => {
            common(|a: [Bf16; 2], b: [Bf16; 2], c: f32| dot2([a[0].0, a[1].0], [b[0].0, b[1].0], c))
        }
        VDot2F16F16 => rare(|a: [F16; 2], b: [F16; 2], c: F16| F16(dot2(a.map(|x| x.0), b.map(|x| x.0), c.0))),
        VDot2Bf16Bf16 => rare(|a: [Bf16; 2], b: [Bf16; 2], c: Bf16| Bf16(dot2(a.map(|x| x.0), b.map(|x| x.0), c.0))),
        VDot4F32Fp8Fp8 => dot4(fp8, fp8),
        VDot4F32Fp8Bf8 => dot4(fp8, bf8),
        VDot4F32Bf8Fp8 => dot4(bf8, fp8),
        VDot4F32Bf8Bf8 => dot4(bf8, bf8),
        _ => return None,
    })
}

/// How an integer sum meets its accumulator.
#[derive(Clone, Copy)]
struct Accumulation {
    is_signed: bool,
    clamps: bool,
}

impl Accumulation {
    fn add(self, accumulator: u32, sum: i64) -> u32 {
        match self {
            Self { clamps: false, .. } => accumulator.wrapping_add(sum as u32),
            Self { is_signed: true, .. } => {
                (i64::from(accumulator as i32) + sum).clamp(i32::MIN.into(), i32::MAX.into()) as u32
            }
            Self { is_signed: false, .. } => (i64::from(accumulator) + sum).min(u32::MAX.into()) as u32,
        }
    }
}

/// The dot product of two words' fields of `BITS` bits. `signs` has a bit for each word.
fn dot_of_fields<const BITS: u32>(signs: u8, accumulation: Accumulation) -> Operation {
    let [left, right] = [1, 2].map(|bit| if signs & bit != 0 { -1 } else { (1 << BITS) - 1 });
    let dot = move |a: i32, b: i32| {
        let (mut sum, mut shift) = (0i32, 0);
        while shift < 32 {
            let (a, b) = (a << shift >> (32 - BITS) & left, b << shift >> (32 - BITS) & right);
            sum = sum.wrapping_add(a.wrapping_mul(b));
            shift += BITS;
        }
        sum
    };
    if accumulation.clamps {
        rare(move |a: i32, b: i32, c: u32| accumulation.add(c, dot(a, b).into()))
    } else {
        common(move |a: i32, b: i32, c: i32| c.wrapping_add(dot(a, b)))
    }
}

fn integer_dot(inst: &Inst) -> Option<Operation> {
    let [unsigned, signed] = [false, true].map(|is_signed| Accumulation { is_signed, clamps: inst.modifiers.clamp });
    fn product(a: impl Into<i64>, b: impl Into<i64>) -> i64 {
        a.into() * b.into()
    }
    Some(match inst.op {
        VDot4I32I8 | VDot4cI32I8 => dot_of_fields::<8>(3, signed),
        VDot4U32U8 => dot_of_fields::<8>(0, unsigned),
        VDot4I32Iu8 => dot_of_fields::<8>(inst.modifiers.neg, signed),
        VDot8I32I4 | VDot8cI32I4 => dot_of_fields::<4>(3, signed),
        VDot8U32U4 => dot_of_fields::<4>(0, unsigned),
        VDot8I32Iu4 => dot_of_fields::<4>(inst.modifiers.neg, signed),
        VDot2I32I16 | VDot2cI32I16 => {
            rare(move |a: [i16; 2], b: [i16; 2], c: u32| signed.add(c, product(a[0], b[0]) + product(a[1], b[1])))
        }
        VDot2U32U16 => {
            rare(move |a: [u16; 2], b: [u16; 2], c: u32| unsigned.add(c, product(a[0], b[0]) + product(a[1], b[1])))
        }
        VMadI32I16 => rare(move |a: i16, b: i16, c: u32| signed.add(c, product(a, b))),
        VMadU32U16 => rare(move |a: u16, b: u16, c: u32| unsigned.add(c, product(a, b))),
        _ => return None,
    })
}

/// The sum of the bytes' absolute differences. With `is_masked`, a reference byte of zero counts for nothing.
fn byte_distance(a: u32, reference: u32, is_masked: bool) -> i64 {
    let pairs = a.to_le_bytes().into_iter().zip(reference.to_le_bytes());
    pairs.filter(|&(_, reference)| !is_masked || reference != 0).map(|(a, b)| i64::from(a.abs_diff(b))).sum()
}

fn differences(inst: &Inst) -> Option<Operation> {
    let sum = Accumulation { is_signed: false, clamps: inst.modifiers.clamp };
    let is_masked = matches!(inst.op, VMsadU8 | VMqsadPkU16U8 | VMqsadU32U8);
    // The quad forms slide a window of four bytes along the first source.
    let window = move |a: u64, b: u32, start: u32| byte_distance((a >> (8 * start)) as u32, b, is_masked);
    Some(match inst.op {
        VSadU8 | VMsadU8 => rare(move |a: u32, b: u32, c: u32| sum.add(c, byte_distance(a, b, is_masked))),
        VSadHiU8 => rare(move |a: u32, b: u32, c: u32| sum.add(c, byte_distance(a, b, false) << 16)),
        VSadU16 => rare(move |a: [u16; 2], b: [u16; 2], c: u32| {
            sum.add(c, i64::from(a[0].abs_diff(b[0])) + i64::from(a[1].abs_diff(b[1])))
        }),
        VSadU32 => rare(move |a: u32, b: u32, c: u32| sum.add(c, a.abs_diff(b).into())),
        VQsadPkU16U8 | VMqsadPkU16U8 => rare(move |a: u64, b: u32, c: u64| {
            let limit = if sum.clamps { 0xffff } else { i64::MAX };
            let part = |i: u32| (i64::from((c >> (16 * i)) as u16) + window(a, b, i)).min(limit) as u16;
            (0..4).map(|i| u64::from(part(i)) << (16 * i)).sum::<u64>()
        }),
        VMqsadU32U8 => rare(move |a: u64, b: u32, c: u128| {
            (0..4).map(|i| u128::from(sum.add((c >> (32 * i)) as u32, window(a, b, i))) << (32 * i)).sum::<u128>()
        }),
        VLerpU8 => rare(|a: u32, b: u32, rounding: u32| {
            let mean = |shift: u32| ((a >> shift & 0xff) + (b >> shift & 0xff) + (rounding >> shift & 1)) >> 1 << shift;
            mean(0) | mean(8) | mean(16) | mean(24)
        }),
        _ => return None,
    })
}
