//! The check `uninit`: used reads of bytes that nothing has written.
//!
//! It errs towards silence where only an order could tell: a write counts for a read of another wave in the same epoch,
//! or of another workgroup in the same dispatch, whichever came first. If nothing orders them, that is a race. But a
//! write never counts for others if its own wave or workgroup read the bytes first, as in `x[i] += 1`.

mod global;
mod lds;
mod workgroup;

pub use global::Unwritten;
pub use lds::check_lds;
