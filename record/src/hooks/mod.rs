//! The functions that the runtime and the program call.

mod allocations;
mod executables;
mod hip;
mod memory;
mod program;
mod queues;
mod reservations;
mod tool;
