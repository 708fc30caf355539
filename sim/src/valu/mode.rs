//! The MODE register, and the host's counterpart.

use std::arch::asm;

use consan_isa::Target;

use super::float::Rounding;
use super::float::ieee::SignallingNan;
use super::value::Element;

/// All exceptions masked, rounding to nearest, and denormals kept.
const DEFAULT_MXCSR: u32 = 0x1f80;

const DX10_CLAMP: u32 = 1 << 8;
const IEEE: u32 = 1 << 9;
const FP16_OVERFLOW: u32 = 1 << 23;
/// With the fields for rounding and denormals.
const MODELLED: u32 = 0xff | DX10_CLAMP | IEEE | FP16_OVERFLOW;

#[derive(Clone, Copy, Debug)]
pub struct Mode {
    bits: u32,
    /// Whether the target has the `IEEE` and `DX10_CLAMP` bits.
    has_ieee_mode: bool,
}

impl Mode {
    pub fn new(target: Target, register: u32) -> Self {
        Self { bits: register & MODELLED, has_ieee_mode: target.facts().has_ieee_mode }
    }

    /// Whether arithmetic is the same under this value of the register.
    #[inline(always)]
    pub fn is_like(self, register: u32) -> bool {
        self.bits == register & MODELLED
    }

    /// f32 has fields of its own; f16 and f64 share the next ones.
    fn field(self, element: Element, first_bit: u32) -> u32 {
        self.bits >> (first_bit + if element == Element::F32 { 0 } else { 2 }) & 3
    }

    pub fn rounding(self, element: Element) -> Rounding {
        match element {
            Element::F16 | Element::F32 | Element::F64 => Rounding::from_field(self.field(element, 0)),
            _ => Rounding::NearestEven,
        }
    }

    pub fn flushes_inputs(self, element: Element) -> bool {
        self.field(element, 4) & 1 == 0
    }

    pub fn flushes_outputs(self, element: Element) -> bool {
        self.field(element, 4) & 2 == 0
    }

    /// Whether an overflow of 16 or 8 bits gives the largest finite value.
    pub fn saturates_narrow_floats(self) -> bool {
        self.bits & FP16_OVERFLOW != 0
    }

    pub fn applies_omod(self, element: Element) -> bool {
        !self.has_ieee_mode || (self.bits & IEEE == 0 && self.flushes_outputs(element))
    }

    pub fn clamps_nan_to_zero(self) -> bool {
        !self.has_ieee_mode || self.bits & DX10_CLAMP != 0
    }

    pub fn signalling_nan(self) -> SignallingNan {
        match (self.has_ieee_mode, self.bits & IEEE != 0) {
            (true, true) => SignallingNan::Wins,
            (true, false) => SignallingNan::IsLikeQuiet,
            (false, _) => SignallingNan::LosesToNumber,
        }
    }
}

/// Call this first on each thread that runs waves. Rust assumes the default settings, but a thread inherits the
/// program's, which `-ffast-math` changes. Nothing else touches MXCSR: other modes are computed in software.
pub fn reset_host_float_mode() {
    // SAFETY: this is the state that compiled code expects.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &DEFAULT_MXCSR, options(nostack, readonly)) }
}
