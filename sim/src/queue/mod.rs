//! AQL queues.

mod packet;
mod processor;

pub use processor::Queue;
