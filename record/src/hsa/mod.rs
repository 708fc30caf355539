//! The HSA runtime's interface: its structures, under the names that its headers give them, and safe calls into it.

pub mod abi;
mod code;
mod layout;
mod memory;
pub mod packet;
mod runtime;
pub mod tables;

pub use code::{LoadedKernel, Placement};
pub use memory::{Allocation, Counter, MemoryPools};
pub use runtime::{Hsa, HsaError};
