//! Turns the records of one dispatch into blocks. Several packers can share its workgroups.

mod calls;
mod dispatch;
mod packer;
mod raw;
mod reach;
mod spin;
mod waiting;

pub use dispatch::{OpenDispatch, PackError, Packed, WaveId};
pub use packer::Packer;
