//! The host's call stack, native and Python, cut down to the user's own frames.
//!
//! [`Stacks::capture`] is cheap enough for every packet: it takes return addresses and Python's lines. [`Stacks::write`]
//! looks up names and source text, and does so once for each distinct stack. Neither needs Python's lock.

mod own;
mod python;
mod stacks;
mod symbols;
mod unwind;

pub use stacks::{Captured, Stacks};
