//! The check `streams`: launches, copies and fills that touch the same global bytes with nothing to order them.
//!
//! `order` gives each piece of work a vector clock from what the program asked for. `shadow` keeps, for each stream, the
//! latest work that touched each byte in each way. That is enough: if any earlier work of a stream is unordered, its
//! latest is too. So memory follows the bytes that are touched, and not the length of the run.

mod explain;
mod order;
mod shadow;

pub use explain::StreamTotals;
pub use order::{Order, Place};
pub use shadow::{Shadow, Work};
