//! Decides what each probe records, where it goes, and which registers it uses.

mod capture;
mod contexts;
mod policy;
mod recording;
mod registers;
mod room;
mod runs;
mod usage;
mod vector_liveness;
mod workspace;

pub use recording::{Placement, Probe, Recording, Tickets};
pub use registers::Registers;
pub use workspace::{CursorHome, ScalarRegisters, VectorRegisters, Workspace};
