//! What a matrix instruction's name and modifiers say of its shape and types.

use consan_isa::{Extension, Inst, MatrixLayout};

use crate::valu::float::Minifloat;
use crate::valu::ops::Fp8Formats;
use crate::valu::value::Element;

/// The type of A's or B's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factor {
    F64,
    F32,
    /// An f32 of which only 10 mantissa bits count.
    Xf32,
    Small(Minifloat),
    Integer {
        bits: u32,
        is_signed: bool,
    },
}

impl Factor {
    pub fn bits(self) -> u32 {
        match self {
            Self::F64 => 64,
            Self::F32 | Self::Xf32 => 32,
            Self::Small(format) => format.bits(),
            Self::Integer { bits, .. } => bits,
        }
    }
}

/// `blocks` independent products `D = A B + C`, where A is `size` by `depth` and B is `depth` by `size`.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub layout: MatrixLayout,
    pub lanes: usize,
    pub size: usize,
    pub depth: usize,
    pub blocks: usize,
    pub factors: [Factor; 2],
    pub sum: Element,
    /// A holds two of each four elements, and an index operand tells which.
    pub is_sparse: bool,
    /// Blocks of A are shared among groups of `1 << cbsz` blocks, each of which reads its block `abid`.
    pub cbsz: u8,
    pub abid: u8,
    /// How B's lanes are permuted.
    pub blgp: u8,
    /// A bit for each of A, B and C.
    pub negated: u8,
}

impl Form {
    /// `name` is what follows the family, such as `f32_32x32x4_2b_f16`, or on gfx90a `f32_32x32x4f16`.
    pub fn parse(inst: &Inst, family: &str, name: &str) -> Option<Self> {
        let (sum, rest) = name.trim_start_matches("scale_").split_once('_')?;
        let (size, rest) = rest.split_once('x')?;
        let (_, rest) = rest.split_once('x')?;
        let (depth, types) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let (size, depth): (usize, usize) = (size.parse().ok()?, depth.parse().ok()?);
        let (mut cbsz, abid, mut blgp) = match inst.modifiers.extension {
            Extension::Mfma { cbsz, abid, blgp } => (cbsz, abid, blgp),
            _ => (0, 0, 0),
        };

        let factor = |word: &str, index: u8| match word {
            "f64" => Some(Factor::F64),
            "f32" => Some(Factor::F32),
            "xf32" => Some(Factor::Xf32),
            "i8" => Some(Factor::Integer { bits: 8, is_signed: true }),
            "iu8" | "iu4" => {
                Some(Factor::Integer { bits: word[2..].parse().ok()?, is_signed: inst.modifiers.neg >> index & 1 != 0 })
            }
            "f8f6f4" => {
                let word = ["fp8", "bf8", "fp6", "bf6", "fp4"].get(usize::from([cbsz, blgp][usize::from(index)]))?;
                Fp8Formats::of(inst.target).named(word).map(Factor::Small)
            }
            _ => Fp8Formats::of(inst.target).named(word).map(Factor::Small),
        };
        let mut words = types.split('_');
        let factors = [
            words.clone().find_map(|word| factor(word, 0))?,
            words.rfind(|word| factor(word, 1).is_some()).and_then(|word| factor(word, 1))?,
        ];

        let sum = match sum {
            "f64" => Element::F64,
            "f32" => Element::F32,
            "f16" => Element::F16,
            "bf16" => Element::Bf16,
            "i32" => Element::I32,
            _ => return None,
        };
        let lanes = inst.wave_size.lanes() as usize;
        let result_words = usize::from(inst.results().first()?.reg()?.count);
        let blocks = if family == "mfma" { result_words * lanes / (size * size * sum.words()) } else { 1 };
        let mut negated = 0;
        if types.ends_with("f8f6f4") {
            (cbsz, blgp) = (0, 0);
        } else if sum == Element::F64 {
            (negated, cbsz, blgp) = (blgp, 0, 0);
        }
        let (layout, is_sparse) = (inst.target.facts().matrix_layout, matches!(family, "smfmac" | "swmmac"));
        Some(Self { layout, lanes, size, depth, blocks, factors, sum, is_sparse, cbsz, abid, blgp, negated })
    }
}
