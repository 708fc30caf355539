//! How an instruction is prepared once and then run many times.
//!
//! Each family of instructions has a `compile` function, which turns an instruction into a [`Handler`]: a closure that
//! has captured its resolved operands. By then its registers are known to lie inside the kernel's allocation.

pub use crate::setup::Setup;
pub use crate::wave::Flow;
use crate::wave::Wave;

pub type Handler = Box<dyn Fn(&mut Wave) -> Flow + Send + Sync>;

/// The software GPU lacks an instruction, or this form of it. A wave that reaches it stops the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsupported;

/// Whether the host has the instructions that vectorised handlers use.
pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("f16c")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
}
