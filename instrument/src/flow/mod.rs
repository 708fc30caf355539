//! The code that a kernel can reach, as a graph of blocks, and what can be known about it without running it.

mod explore;
mod liveness;
mod pending;
mod program;
mod reg_set;
mod targets;

pub use liveness::live_scalars;
pub use pending::Pending;
pub use program::{Block, BlockId, Edge, Exit, Node, NodeId, Program, Targets};
pub use reg_set::{RegSet, scalar_bits};
