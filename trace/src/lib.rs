//! Site tables, the trace file, and the recorder's protocol, in three layers: `model`, `file` and `protocol`.
//!
//! In each process, a [`Packer`] turns what the probes sent into frames, and a [`Writer`] passes them on: to the
//! launcher's [`Receiver`], or straight to the file, between [`start`] and [`finish`]. A [`Trace`] reads it all back.

mod file;
mod model;
mod protocol;
pub mod synthetic;

pub use file::damage::{Damage, DamageKind};
pub use file::read::{
    Batch, Directory, Dispatch, Entries, Entry, Frame, KeptRecord, LoggedCall, OpenError, Records, Trace, Wave,
    Workgroup, WorkgroupReader,
};
pub use file::receive::{Receiver, ReceiverOptions};
pub use file::record::{Record, Tickets};
pub use file::source::Residence;
pub use file::stored::VERSION;
pub use file::write::{WriteError, Writer, WrittenKernel, finish, start};
pub use model::address::{Apertures, Resolved, Stored};
pub use model::checks::{Check, Checks, Scope};
pub use model::footprint::{Footprint, Touch, TouchedBytes};
pub use model::host;
pub use model::kernel::Kernel;
pub use model::metadata::{CallStack, Gpu, Launch, Note, Omitted, PointerArgument, Process, StackId, Tally};
pub use model::rows::Rows;
pub use model::table;
pub use model::validate::Invalid;
pub use model::wide::with_wide_vectors;
pub use model::words::{MAX_LANES, active_lanes};
pub use protocol::pack::{OpenDispatch, PackError, Packed, Packer, WaveId};
pub use protocol::{connection, request, wire};
