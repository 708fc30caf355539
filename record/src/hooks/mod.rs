//! The functions that the runtime and the program call.

mod executables;
mod queues;
mod tool;
