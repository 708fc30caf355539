//! The functions that the runtime and the program call.

mod executables;
mod memory;
mod program;
mod queues;
mod reservations;
mod tool;
