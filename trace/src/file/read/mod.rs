//! Reading a trace: its entries, a dispatch's workgroups, and a wave's records. All three are streams.

mod dispatch;
mod entries;
mod frames;
mod trace;
mod wave;
mod workgroups;

pub use dispatch::Dispatch;
pub use entries::{Assembler, Entries, Entry, LoggedCall};
pub use frames::{Frame, Key};
pub use trace::{OpenError, Trace};
pub use wave::{KeptRecord, Records, Wave};
pub use workgroups::{Batch, Directory, Workgroup, WorkgroupReader};
