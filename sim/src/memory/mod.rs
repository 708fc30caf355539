//! Instructions that reach memory, and the rest of those that the memory units run.
//!
//! [`general`] carries out any vector access, a lane at a time. [`fast`] takes the common ones, checks their bounds
//! once for the wave, and falls back on [`general`] for anything unusual, errors included.

mod access;
mod atomic;
mod buffer;
mod compile;
mod contiguous;
mod exchange;
mod fast;
mod general;
mod global;
mod global_barrier;
mod movers;
mod poll;
mod scalar;
mod survey;

pub use buffer::{SCRATCH_RESOURCE, SCRATCH_WAVE_OFFSET};
pub use compile::compile;
