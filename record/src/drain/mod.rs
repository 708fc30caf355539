//! Moves records from every queue's pool into the trace.
//!
//! One *drain thread* watches the pools. It posts free chunks, and hands each closed one to the *worker* that has its
//! workgroup, after reading a single cache line of it. Workers pack, compress and write, and give the chunks back.
//!
//! Waves that wait for chunks can fill the GPU, and a launching thread can wait for the GPU while it loads a clone.
//! So none of these threads takes a lock that the program's threads hold for long, or makes an HSA call that can block.

mod handle;
mod memory;
mod output;
mod pool;
mod queue;
mod recording;
mod recordings;
mod shared;
mod slots;
mod task;
#[cfg(test)]
mod tests;
mod thread;
mod workers;

pub use handle::Drain;
pub use memory::PoolMemory;
pub use queue::{Feed, QueueState};
pub use recording::{Completion, Recording};
pub use slots::Slots;
