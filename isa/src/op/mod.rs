//! The operations, and what each does whatever its operands. Nothing here uses the rest of the crate.

mod access;
mod define;
mod names;
mod stated;
mod traits;

pub use access::{Atomic, AtomicOp, AtomicType, Half, MemoryKind};
pub use names::Op;
pub(crate) use traits::{Unit, property};
