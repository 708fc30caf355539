//! Turns the records of one dispatch into blocks. Several packers can share its workgroups.

mod dispatch;
mod packer;
mod raw;
mod reach;
mod refute;
mod spin;
mod waiting;

pub use dispatch::{OpenDispatch, PackError, Packed, WaveId};
pub use packer::Packer;
