//! A hooked queue: from the packets that the program submits to the ring that the GPU reads.

mod arguments;
mod callers;
mod hooked;
mod memory;
mod rewrite;
mod ring;

pub use hooked::{ErrorHandler, Queue};
