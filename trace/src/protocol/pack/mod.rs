//! Turns the records of one dispatch into blocks.

mod packer;
mod raw;
mod reach;
mod refute;
mod spin;
mod waiting;

pub use packer::{PackError, Packer, WaveId};
