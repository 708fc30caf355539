//! Floating-point arithmetic on single values, as the hardware does it.

pub mod division;
pub mod ieee;
mod minifloat;
pub mod soft;
pub mod transcendental;

pub use minifloat::{Minifloat, Rounding, bf16_to_f32, f16_to_f32, f32_to_bf16, f32_to_f16};
