//! Reading a trace: its entries, a dispatch's workgroups, and a wave's records. All three are streams.

mod dispatch;
mod entries;
mod frames;
mod trace;
mod wave;

pub use dispatch::{Dispatch, Workgroup, Workgroups};
pub use entries::{Assembler, Entries, Entry, LoggedCall};
pub use frames::{Frame, Key};
pub use trace::{OpenError, Trace};
pub use wave::{KeptRecord, Records, Wave};
