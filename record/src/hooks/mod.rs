//! The functions that the runtime and the program call.

mod executables;
mod memory;
mod queues;
mod reservations;
mod tool;
