//! The MODE register, and the host's counterpart.

use std::arch::asm;

use super::float::Rounding;
use super::value::Element;

/// All exceptions masked, rounding to nearest, and denormals kept.
const DEFAULT_MXCSR: u32 = 0x1f80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(u32);

impl Mode {
    /// Keeps only the bits that we model.
    #[inline(always)]
    pub fn new(register: u32) -> Self {
        Self(register & (0xff | 1 << 23))
    }

    /// f32 has fields of its own; f16 and f64 share the next ones.
    fn field(self, element: Element, first_bit: u32) -> u32 {
        self.0 >> (first_bit + if element == Element::F32 { 0 } else { 2 }) & 3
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
        self.0 & 1 << 23 != 0
    }
}

/// Call this first on each thread that runs waves. Rust assumes the default settings, but a thread inherits the
/// program's, which `-ffast-math` changes. Nothing else touches MXCSR: other modes are computed in software.
pub fn reset_host_float_mode() {
    // SAFETY: this is the state that compiled code expects.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &DEFAULT_MXCSR, options(nostack, readonly)) }
}
