//! The types of a lane's operands, and how they lie in staged rows.
//!
//! Narrow values are staged at full width: integers extended, and floats as `f32`. So one kernel serves both widths.

use crate::registers::Row;

/// Half a wave64's worth of one row of a result.
pub type HalfRow = [u32; 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    U16,
    I16,
    F16,
    Bf16,
    /// An f16 that is staged as its bits.
    F16Bits,
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
    U128,
    /// The lane's bit in a scalar mask, staged as all ones or zero.
    Flag,
    /// No operand, but the lane's own number.
    LaneId,
}

impl Element {
    pub const fn words(self) -> usize {
        match self {
            Self::U64 | Self::I64 | Self::F64 => 2,
            Self::U128 => 4,
            _ => 1,
        }
    }

    pub fn is_16_bit(self) -> bool {
        matches!(self, Self::U16 | Self::I16 | Self::F16 | Self::Bf16 | Self::F16Bits)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    pub fn narrowed(self) -> Self {
        match self {
            Self::U32 => Self::U16,
            Self::I32 => Self::I16,
            Self::F32 => Self::F16,
            other => other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub element: Element,
    /// Two 16-bit elements in one register, staged in a row each.
    pub is_pair: bool,
}

impl Type {
    pub const fn single(element: Element) -> Self {
        Self { element, is_pair: false }
    }

    pub const fn rows(self) -> usize {
        if self.is_pair { 2 } else { self.element.words() }
    }
}

pub trait Value: Copy + 'static {
    const TYPE: Type;

    /// `inputs` starts with the numbers of this value's rows.
    fn read(file: &[Row], inputs: &[u16], lane: usize) -> Self;
    fn write(self, out: &mut [HalfRow], lane: usize);
}

#[derive(Clone, Copy)]
pub struct F16(pub f32);

#[derive(Clone, Copy)]
pub struct Bf16(pub f32);

#[derive(Clone, Copy)]
pub struct F16Bits(pub u16);

#[derive(Clone, Copy)]
pub struct LaneId(pub u32);

macro_rules! values_of_one_word {
    ($($type:ty: $element:ident, |$word:ident| $read:expr, |$value:ident| $write:expr;)*) => {$(
        impl Value for $type {
            const TYPE: Type = Type::single(Element::$element);

            #[inline(always)]
            fn read(file: &[Row], inputs: &[u16], lane: usize) -> Self {
                let $word = file[inputs[0] as usize][lane];
                $read
            }

            #[inline(always)]
            fn write(self, out: &mut [HalfRow], lane: usize) {
                let $value = self;
                out[0][lane % 32] = $write;
            }
        }
    )*};
}

values_of_one_word! {
    u16: U16, |word| word as u16, |value| value as u32;
    i16: I16, |word| word as i16, |value| value as u32;
    F16: F16, |word| F16(f32::from_bits(word)), |value| value.0.to_bits();
    Bf16: Bf16, |word| Bf16(f32::from_bits(word)), |value| value.0.to_bits();
    F16Bits: F16Bits, |word| F16Bits(word as u16), |value| value.0 as u32;
    u32: U32, |word| word, |value| value;
    i32: I32, |word| word as i32, |value| value as u32;
    f32: F32, |word| f32::from_bits(word), |value| value.to_bits();
    bool: Flag, |word| (word as i32) < 0, |value| -(value as i32) as u32;
    LaneId: LaneId, |word| LaneId(word), |value| value.0;
}

macro_rules! values_of_two_parts {
    ($($type:ty: $description:expr, $part:ty, |$low:ident, $high:ident| $join:expr,
        |$value:ident| $split:expr;)*) => {$(
        impl Value for $type {
            const TYPE: Type = $description;

            #[inline(always)]
            fn read(file: &[Row], inputs: &[u16], lane: usize) -> Self {
                let $low = <$part>::read(file, inputs, lane);
                let $high = <$part>::read(file, &inputs[<$part>::TYPE.rows()..], lane);
                $join
            }

            #[inline(always)]
            fn write(self, out: &mut [HalfRow], lane: usize) {
                let $value = self;
                let [low, high]: [$part; 2] = $split;
                low.write(out, lane);
                high.write(&mut out[<$part>::TYPE.rows()..], lane);
            }
        }
    )*};
}

#[inline(always)]
fn join(low: u32, high: u32) -> u64 {
    low as u64 | (high as u64) << 32
}

#[inline(always)]
fn split(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

const fn pair(element: Element) -> Type {
    Type { element, is_pair: true }
}

values_of_two_parts! {
    u64: Type::single(Element::U64), u32, |low, high| join(low, high), |value| split(value);
    i64: Type::single(Element::I64), u32, |low, high| join(low, high) as i64, |value| split(value as u64);
    f64: Type::single(Element::F64), u32, |low, high| f64::from_bits(join(low, high)), |value| split(value.to_bits());
    u128: Type::single(Element::U128), u64, |low, high| low as u128 | (high as u128) << 64,
        |value| [value as u64, (value >> 64) as u64];
    [u16; 2]: pair(Element::U16), u16, |low, high| [low, high], |value| value;
    [i16; 2]: pair(Element::I16), i16, |low, high| [low, high], |value| value;
    [F16; 2]: pair(Element::F16), F16, |low, high| [low, high], |value| value;
    [Bf16; 2]: pair(Element::Bf16), Bf16, |low, high| [low, high], |value| value;
}

/// What a lane function returns: a value, or a value and a carry.
pub trait Outcome {
    const TYPES: &'static [Type];

    fn store(self, out: &mut [HalfRow], lane: usize);
}

impl<V: Value> Outcome for V {
    const TYPES: &'static [Type] = &[V::TYPE];

    #[inline(always)]
    fn store(self, out: &mut [HalfRow], lane: usize) {
        self.write(out, lane);
    }
}

impl<V: Value> Outcome for (V, bool) {
    const TYPES: &'static [Type] = &[V::TYPE, bool::TYPE];

    #[inline(always)]
    fn store(self, out: &mut [HalfRow], lane: usize) {
        self.0.write(out, lane);
        self.1.write(&mut out[V::TYPE.rows()..], lane);
    }
}
