//! Decides what each probe records, where it goes, and which registers it uses.

mod capture;
mod policy;
mod registers;
mod room;
mod runs;

pub use registers::{Registers, ScalarRegisters, VectorRegisters};
pub use runs::{Placement, Probe, Recording, Tickets};
