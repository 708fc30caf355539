//! What to change to mend a finding, in the terms of the kernel's own language.

mod context;
mod cures;
mod language;
mod memory;
mod race;
mod streams;
mod values;

pub use context::{Context, Siblings};
pub use cures::cures;
pub use memory::{bounds, uninit};
pub use race::race;
pub use streams::streams;
