//! Floating-point formats of 16 bits and fewer.

use super::ieee::power_of_two;

/// How a format spells values that are not finite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    /// The largest exponent holds infinity and the NaNs.
    Ieee,
    /// The largest magnitude is NaN, and there is no infinity.
    LargestIsNan,
    /// Negative zero is the only NaN, and there is no infinity.
    NegativeZeroIsNan,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    Up,
    Down,
    TowardZero,
    /// Adds this fraction of the last place, in units of 2^-32, and truncates.
    Stochastic(u32),
}

impl Rounding {
    /// Reads a two-bit field of the MODE register.
    pub fn from_field(field: u32) -> Self {
        [Self::NearestEven, Self::Up, Self::Down, Self::TowardZero][field as usize % 4]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Minifloat {
    exponent_bits: u32,
    mantissa_bits: u32,
    bias: i32,
    specials: Specials,
}

impl Minifloat {
    pub const F16: Self = Self::new(5, 10, 15, Specials::Ieee);
    pub const BF16: Self = Self::new(8, 7, 127, Specials::Ieee);
    pub const FP8: Self = Self::new(4, 3, 7, Specials::LargestIsNan);
    pub const BF8: Self = Self::new(5, 2, 15, Specials::Ieee);
    pub const FP8_FNUZ: Self = Self::new(4, 3, 8, Specials::NegativeZeroIsNan);
    pub const BF8_FNUZ: Self = Self::new(5, 2, 16, Specials::NegativeZeroIsNan);
    pub const FP6: Self = Self::new(2, 3, 1, Specials::None);
    pub const BF6: Self = Self::new(3, 2, 3, Specials::None);
    pub const FP4: Self = Self::new(2, 1, 1, Specials::None);

    const fn new(exponent_bits: u32, mantissa_bits: u32, bias: i32, specials: Specials) -> Self {
        Self { exponent_bits, mantissa_bits, bias, specials }
    }

    pub const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.mantissa_bits
    }

    const fn sign_bit(self) -> u32 {
        1 << (self.bits() - 1)
    }

    fn largest_finite(self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - (1 << self.mantissa_bits) - 1,
            Specials::LargestIsNan => self.sign_bit() - 2,
            Specials::NegativeZeroIsNan | Specials::None => self.sign_bit() - 1,
        }
    }

    /// The magnitudes, to be joined with a sign, of a NaN and of an overflow.
    fn nan_and_overflow(self) -> (u32, u32) {
        let largest = self.largest_finite();
        match self.specials {
            Specials::Ieee => ((largest + 1) | 1 << (self.mantissa_bits - 1), largest + 1),
            Specials::LargestIsNan => (largest + 1, largest + 1),
            Specials::NegativeZeroIsNan => (self.sign_bit(), self.sign_bit()),
            Specials::None => (largest, largest),
        }
    }

    #[inline]
    pub fn codec(self) -> Codec {
        let (largest, (nan, overflow)) = (self.largest_finite(), self.nan_and_overflow());
        Codec {
            sign_bit: self.sign_bit(),
            sign_shift: 32 - self.bits(),
            mantissa_shift: 23 - self.mantissa_bits,
            rebias: ((127 - self.bias) as u32) << 23,
            least_denormal: power_of_two(1 - self.bias - self.mantissa_bits as i32) as f32,
            largest,
            infinity: if self.specials == Specials::Ieee { largest + 1 } else { u32::MAX },
            nan,
            overflow,
        }
    }

    /// The value of the low [`bits`](Self::bits) of `code`.
    pub fn decode(self, code: u32) -> f32 {
        self.codec().decode(code)
    }

    /// Rounds `value`. With `saturates`, a finite value that is too large becomes the largest one.
    pub fn encode(self, value: f64, rounding: Rounding, saturates: bool) -> u32 {
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        let largest = self.largest_finite();
        let (nan, overflow) = self.nan_and_overflow();
        if !value.is_finite() {
            return sign | if value.is_nan() { nan } else { overflow };
        }

        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).max(1 - self.bias);
        let last_places = value.abs() * power_of_two(self.mantissa_bits as i32 - exponent);
        let (rounded, truncates) = match (rounding, sign != 0) {
            (Rounding::NearestEven, _) => (last_places.round_ties_even(), false),
            (Rounding::Stochastic(noise), _) => (last_places + f64::from(noise) * power_of_two(-32), false),
            (Rounding::Up, false) | (Rounding::Down, true) => (last_places.ceil(), false),
            _ => (last_places, true),
        };
        // A carry out of the mantissa runs into the exponent, as it should.
        match (((exponent + self.bias - 1) as u32) << self.mantissa_bits) + rounded as u32 {
            0 if self.specials == Specials::NegativeZeroIsNan => 0,
            magnitude if magnitude <= largest => sign | magnitude,
            _ if saturates || truncates => sign | largest,
            _ => sign | overflow,
        }
    }
}

/// A format's constants, for conversions that have no branches, so that loops over them vectorise.
#[derive(Clone, Copy)]
pub struct Codec {
    sign_bit: u32,
    sign_shift: u32,
    mantissa_shift: u32,
    rebias: u32,
    least_denormal: f32,
    largest: u32,
    infinity: u32,
    nan: u32,
    overflow: u32,
}

impl Codec {
    #[inline(always)]
    pub fn decode(self, code: u32) -> f32 {
        let (sign, magnitude) = (code & self.sign_bit, code & self.sign_bit.wrapping_sub(1));
        let lifted = magnitude << (self.mantissa_shift & 31);
        let denormal = (magnitude as i32 as f32 * self.least_denormal).to_bits();
        let finite = if lifted < 1 << 23 { denormal } else { lifted.wrapping_add(self.rebias) };
        let is_special = (magnitude > self.largest) | ((sign | magnitude == self.nan) & (magnitude == 0));
        let special = if magnitude == self.infinity { f32::INFINITY } else { f32::NAN }.to_bits();
        f32::from_bits(if is_special { special } else { finite } | sign << (self.sign_shift & 31))
    }

    /// [`Minifloat::encode`] to the nearest even value, for formats whose range is less than f32's.
    #[inline(always)]
    pub fn encode(self, value: f32, saturates: bool) -> u32 {
        let shift = self.mantissa_shift & 31;
        let rebiased = value.abs().to_bits().wrapping_sub(self.rebias);
        let normal = rebiased.wrapping_add((u32::MAX >> 1 >> (31 - shift) >> 1) + (rebiased >> shift & 1)) >> shift;
        // The addition rounds, since this number's last place is the least denormal.
        let shifter = self.least_denormal * (1 << 23) as f32;
        let denormal = (value.abs() + shifter).to_bits().wrapping_sub(shifter.to_bits());
        let rounded = if (rebiased as i32) < 1 << 23 { denormal } else { normal };
        let too_large = if saturates & value.is_finite() { self.largest } else { self.overflow };
        let number = if rounded > self.largest { too_large } else { rounded };
        let code = if value.is_nan() { self.nan } else { number };
        let has_sign = value.is_sign_negative() & ((code != 0) | (self.nan != self.sign_bit));
        code | if has_sign { self.sign_bit } else { 0 }
    }
}

#[inline(always)]
pub fn f16_to_f32(half: u16) -> f32 {
    let magnitude = u32::from(half & 0x7fff);
    let denormal = (magnitude as i32 as f32 / (1 << 24) as f32).to_bits();
    let rebias = if magnitude >= 0x7c00 { 224 << 23 } else { 112 << 23 };
    let bits = if magnitude < 0x400 { denormal } else { (magnitude << 13) + rebias };
    f32::from_bits(bits | u32::from(half & 0x8000) << 16)
}

pub fn f32_to_f16(value: f32) -> u16 {
    Minifloat::F16.encode(value.into(), Rounding::NearestEven, false) as u16
}

#[inline(always)]
pub fn bf16_to_f32(half: u16) -> f32 {
    f32::from_bits(u32::from(half) << 16)
}

#[inline(always)]
pub fn f32_to_bf16(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = if value.is_nan() { bits | 1 << 22 } else { bits.wrapping_add(0x7fff + (bits >> 16 & 1)) };
    (rounded >> 16) as u16
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGEST: [(Minifloat, f32); 8] = [
        (Minifloat::F16, 65504.0),
        (Minifloat::FP8, 448.0),
        (Minifloat::BF8, 57344.0),
        (Minifloat::FP8_FNUZ, 240.0),
        (Minifloat::BF8_FNUZ, 57344.0),
        (Minifloat::FP6, 7.5),
        (Minifloat::BF6, 28.0),
        (Minifloat::FP4, 6.0),
    ];

    #[test]
    fn every_code_survives_a_round_trip() {
        for (format, _) in LARGEST {
            for code in (0..1 << format.bits()).filter(|&code| !format.decode(code).is_nan()) {
                assert_eq!(format.encode(format.decode(code).into(), Rounding::NearestEven, false), code);
            }
        }
    }

    #[test]
    fn saturation_gives_the_largest_value() {
        for (format, largest) in LARGEST {
            assert_eq!(format.decode(format.encode(-1e30, Rounding::NearestEven, true)), -largest);
        }
    }

    #[test]
    fn ties_go_to_even_and_directed_modes_follow_the_sign() {
        let round = |value, rounding| Minifloat::FP4.decode(Minifloat::FP4.encode(value, rounding, false));
        assert_eq!([0.25, 0.75, 2.5, 3.5].map(|value| round(value, Rounding::NearestEven)), [0.0, 1.0, 2.0, 4.0]);
        let directed = [Rounding::Up, Rounding::Down, Rounding::TowardZero];
        assert_eq!(directed.map(|rounding| round(-2.5, rounding)), [-2.0, -3.0, -2.0]);
    }

    #[test]
    fn the_codec_rounds_as_the_general_encoder_does() {
        for (format, _) in LARGEST {
            for value in (0..1 << 16).flat_map(|top| [top << 16, top << 16 | 1]).map(f32::from_bits) {
                let saturates = value.to_bits() & 1 << 17 != 0;
                let expected = format.encode(value.into(), Rounding::NearestEven, saturates);
                assert_eq!(format.codec().encode(value, saturates), expected, "{value:e} in {format:?}");
            }
        }
    }

    #[test]
    fn the_quick_conversions_equal_the_general_ones() {
        let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
        for half in 0..=u16::MAX {
            assert!(same(f16_to_f32(half), Minifloat::F16.decode(half.into())));
            let tie = f32::from_bits(u32::from(half) << 16 | 0x8000);
            let general = Minifloat::BF16.encode(tie.into(), Rounding::NearestEven, false);
            assert!(same(bf16_to_f32(f32_to_bf16(tie)), Minifloat::BF16.decode(general)));
        }
    }
}
