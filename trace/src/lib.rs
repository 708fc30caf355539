//! Site tables, the trace file, and the recorder's protocol, in three layers: `model`, `file` and `protocol`.
//!
//! The launcher calls [`start`] and [`finish`]. In between, each process appends through a [`Writer`], and a
//! [`Packer`] turns what the probes sent into frames. A [`Trace`] reads it all back.

mod file;
mod model;
mod protocol;
pub mod synthetic;

pub use file::damage::{Damage, DamageKind};
pub use file::read::{Dispatch, Entries, Entry, KeptRecord, OpenError, Records, Trace, Wave, Workgroup, Workgroups};
pub use file::record::{Record, Tickets};
pub use file::stored::VERSION;
pub use file::write::{WriteError, Writer, WrittenKernel, finish, start};
pub use model::address::{Apertures, Resolved, Stored};
pub use model::kernel::Kernel;
pub use model::metadata::{CallStack, Gpu, Launch, Note, PointerArgument, Process, StackId, Tally};
pub use model::table;
pub use model::validate::Invalid;
pub use model::words::{MAX_LANES, active_lanes};
pub use protocol::pack::{OpenDispatch, PackError, Packed, Packer, WaveId};
pub use protocol::{request, wire};
