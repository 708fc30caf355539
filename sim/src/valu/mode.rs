//! The MODE register, and the host's counterpart.

use std::arch::asm;

use super::float::Rounding;
use super::kernel::Kernel;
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

fn set_mxcsr(value: u32) {
    // SAFETY: exceptions stay masked. A value other than the default lasts only for one call through a pointer, so
    // no arithmetic can be folded or moved across it.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &value, options(nostack)) }
}

/// Call this on each thread that runs waves. Threads inherit the program's settings, and `-ffast-math` changes them.
pub fn reset_host_float_mode() {
    set_mxcsr(DEFAULT_MXCSR);
}

pub fn with_rounding(kernel: Kernel, rounding: Rounding) -> Kernel {
    let control = match rounding {
        Rounding::Down => 1,
        Rounding::Up => 2,
        Rounding::TowardZero => 3,
        Rounding::NearestEven | Rounding::Stochastic(_) => return kernel,
    };
    Box::new(move |file, inputs, to, lanes| {
        set_mxcsr(DEFAULT_MXCSR | control << 13);
        std::hint::black_box(&kernel)(file, inputs, to, lanes);
        reset_host_float_mode();
    })
}
