//! Conversions, and other operations whose operands differ in width.

use consan_isa::{Inst, Op::*, Target};

use crate::valu::float::ieee::{truncate, truncate_unsigned};
use crate::valu::float::{Minifloat, Rounding};
use crate::valu::kernel::{Operation, common, rare};
use crate::valu::mode::Mode;
use crate::valu::value::{Bf16, F16, F16Bits};

/// What `fp8` and `bf8` mean on a target.
#[derive(Clone, Copy)]
pub struct Fp8Formats {
    pub fp8: Minifloat,
    pub bf8: Minifloat,
}

impl Fp8Formats {
    pub fn of(target: Target) -> Self {
        if target.facts().has_fnuz_fp8 {
            Self { fp8: Minifloat::FP8_FNUZ, bf8: Minifloat::BF8_FNUZ }
        } else {
            Self { fp8: Minifloat::FP8, bf8: Minifloat::BF8 }
        }
    }

    /// The format that a word of a mnemonic names.
    pub fn named(self, word: &str) -> Option<Minifloat> {
        Some(match word {
            "f16" => Minifloat::F16,
            "bf16" => Minifloat::BF16,
            "fp8" => self.fp8,
            "bf8" => self.bf8,
            "fp6" => Minifloat::FP6,
            "bf6" => Minifloat::BF6,
            "fp4" => Minifloat::FP4,
            _ => return None,
        })
    }
}

/// `v_prng_b32`'s shift register, which stochastic rounding of several values also uses.
pub fn next_random(state: u32) -> u32 {
    state << 1 ^ if state >> 31 != 0 { 197 } else { 0 }
}

pub fn conversion(inst: &Inst, mode: impl FnOnce() -> Mode) -> Option<Operation> {
    between_numbers(inst).or_else(|| packing(inst)).or_else(|| small_floats(inst, mode))
}

fn between_numbers(inst: &Inst) -> Option<Operation> {
    let byte = |number: u32| common(move |word: u32| (word >> (number << 3 & 31) & 0xff) as i32 as f32);
    Some(match inst.op {
        VCvtF32I32 => common(|x: i32| x as f32),
        VCvtF32U32 => common(|x: u32| x as f32),
        VCvtI32F32 => common(truncate),
        VCvtU32F32 => common(truncate_unsigned),
        VCvtFlrI32F32 => rare(|x: f32| x.floor() as i32),
        VCvtRpiI32F32 => rare(|x: f32| (f64::from(x) + 0.5).floor() as i32),
        VCvtF32Ubyte0 => byte(0),
        VCvtF32Ubyte1 => byte(1),
        VCvtF32Ubyte2 => byte(2),
        VCvtF32Ubyte3 => byte(3),
        VCvtOffF32I4 => rare(|x: i32| (x << 28 >> 28) as f32 / 16.0),

        VCvtF64F32 => common(|x: f32| f64::from(x)),
        VCvtF32F64 => common(|x: f64| x as f32),
        VCvtF64I32 => common(|x: i32| f64::from(x)),
        VCvtF64U32 => common(|x: u32| f64::from(x)),
        VCvtI32F64 => rare(|x: f64| x as i32),
        VCvtU32F64 => rare(|x: f64| x as u32),

        VCvtF32F16 => common(|x: F16| x.0),
        VCvtF16F32 => common(F16),
        VCvtF32Bf16 => common(|x: Bf16| x.0),
        VCvtF16I16 => common(|x: i16| F16(x.into())),
        VCvtF16U16 => common(|x: u16| F16(x.into())),
        VCvtI16F16 => rare(|x: F16| x.0 as i16),
        VCvtU16F16 => rare(|x: F16| x.0 as u16),
        VCvtNormI16F16 => rare(|x: F16| signed_normalised(x.0)),
        VCvtNormU16F16 => rare(|x: F16| unsigned_normalised(x.0)),
        VCvtI32I16 => rare(|x: i16| i32::from(x)),
        VCvtU32U16 => rare(|x: u16| u32::from(x)),
        _ => return None,
    })
}

fn signed_normalised(x: f32) -> i16 {
    (f64::from(x).clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16
}

fn unsigned_normalised(x: f32) -> u16 {
    (f64::from(x) * 65535.0).round_ties_even() as u16
}

fn with_byte(word: u32, number: u32, byte: u8) -> u32 {
    let mut bytes = word.to_le_bytes();
    bytes[number as usize % 4] = byte;
    u32::from_le_bytes(bytes)
}

fn packing(inst: &Inst) -> Option<Operation> {
    let shift_and_pack = |low: i32, high: i32| {
        rare(move |a: i32, b: i32, count: u32| {
            u16::from_le_bytes([a, b].map(|x| (x >> (count & 31)).clamp(low, high) as u8))
        })
    };
    Some(match inst.op {
        VPackB32F16 => common(|F16Bits(low): F16Bits, F16Bits(high): F16Bits| u32::from(low) | u32::from(high) << 16),
        VCvtPkrtzF16F32 | VCvtPkF16F32 => common(|a: f32, b: f32| [F16(a), F16(b)]),
        VCvtPkBf16F32 => common(|a: f32, b: f32| [Bf16(a), Bf16(b)]),
        VCvtPkI16F32 => rare(|a: f32, b: f32| [a as i16, b as i16]),
        VCvtPkU16F32 => rare(|a: f32, b: f32| [a as u16, b as u16]),
        VCvtPkI16I32 => rare(|a: i32, b: i32| [a, b].map(|x| x.clamp(-0x8000, 0x7fff) as i16)),
        VCvtPkU16U32 => rare(|a: u32, b: u32| [a, b].map(|x| x.min(0xffff) as u16)),
        VCvtPknormI16F32 => rare(|a: f32, b: f32| [a, b].map(signed_normalised)),
        VCvtPknormU16F32 => rare(|a: f32, b: f32| [a, b].map(unsigned_normalised)),
        VCvtPknormI16F16 => rare(|a: F16, b: F16| [a.0, b.0].map(signed_normalised)),
        VCvtPknormU16F16 => rare(|a: F16, b: F16| [a.0, b.0].map(unsigned_normalised)),
        VCvtPkU8F32 | VCvtPkaccumU8F32 => {
            rare(|x: f32, number: u32, word: u32| with_byte(word, number, x.round_ties_even() as u8))
        }
        VSatPkU8I16 => rare(|pair: [i16; 2]| u16::from_le_bytes(pair.map(|x| x.clamp(0, 255) as u8))),
        VAshrPkI8I32 => shift_and_pack(-128, 127),
        VAshrPkU8I32 => shift_and_pack(0, 255),
        _ => return None,
    })
}

/// Conversions of 8-bit floats, and those that round stochastically.
fn small_floats(inst: &Inst, mode: impl FnOnce() -> Mode) -> Option<Operation> {
    let formats = Fp8Formats::of(inst.target);
    let format = inst.op.name().split('_').find_map(|word| formats.named(word))?;
    let codec = format.codec();
    let op_sel = u32::from(inst.modifiers.op_sel);
    Some(match inst.op {
        VCvtF32Fp8 | VCvtF32Bf8 => {
            let shift = 8 * u32::from(inst.selected_byte());
            common(
                #[inline(always)]
                move |word: u32| codec.decode(word >> (shift & 31)),
            )
        }
        VCvtPkF32Fp8 | VCvtPkF32Bf8 => common(
            #[inline(always)]
            move |pair: u16| {
                u64::from(codec.decode(pair.into()).to_bits())
                    | u64::from(codec.decode((pair >> 8).into()).to_bits()) << 32
            },
        ),
        VCvtPkFp8F32 | VCvtPkBf8F32 => {
            let saturates = mode().saturates_narrow_floats();
            common(
                #[inline(always)]
                move |a: f32, b: f32| (codec.encode(a, saturates) | codec.encode(b, saturates) << 8) as u16,
            )
        }
        VCvtSrFp8F32 | VCvtSrBf8F32 => {
            let saturates = mode().saturates_narrow_floats();
            rare(move |x: f32, noise: u32, word: u32| {
                with_byte(word, op_sel >> 2, format.encode(x.into(), Rounding::Stochastic(noise), saturates) as u8)
            })
        }
        VCvtSrF16F32 | VCvtSrBf16F32 => {
            let saturates = mode().saturates_narrow_floats();
            rare(move |x: f32, noise: u32| format.encode(x.into(), Rounding::Stochastic(noise), saturates) as u16)
        }
        _ => return None,
    })
}
