//! Decides what each probe records, where it goes, and which registers it uses.

mod capture;
mod contexts;
mod policy;
mod recording;
mod registers;
mod room;
mod runs;

pub use recording::{Placement, Probe, Recording, Tickets};
pub use registers::{Registers, ScalarRegisters, VectorRegisters};
