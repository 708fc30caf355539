//! Events, site tables and the trace file. `docs/trace-format.md` specifies the file.
//!
//! The launcher calls [`start`] and [`finish`]. In between, each process appends through a [`Writer`], and a
//! [`Packer`] turns what the probes sent into frames. A [`Trace`] reads it all back.

mod address;
mod block;
mod frame;
mod kernel;
mod metadata;
mod pack;
mod read;
mod record;
pub mod request;
pub mod synthetic;
pub mod table;
mod validate;
pub mod wire;
mod words;
mod write;

pub use address::{Apertures, Resolved, Stored};
pub use frame::VERSION;
pub use kernel::Kernel;
pub use metadata::{Launch, Note, Process, Tally};
pub use pack::{PackError, Packer, WaveId};
pub use read::{
    Damage, DamageKind, Dispatch, Entries, Entry, KeptRecord, OpenError, Records, Trace, Wave, Workgroup, Workgroups,
};
pub use record::{Record, Tickets};
pub use validate::Invalid;
pub use words::{MAX_LANES, active_lanes};
pub use write::{WriteError, Writer, WrittenKernel, finish, start};
