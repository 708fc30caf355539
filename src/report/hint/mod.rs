//! What to change to mend a finding, in the terms of the kernel's own language.

mod context;
mod cures;
mod language;
mod race;
mod values;

pub use context::{Context, Siblings};
pub use cures::cures;
pub use race::race;
