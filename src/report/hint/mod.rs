//! What to change to mend a finding, in the terms of the kernel's own language.

mod barriers;
mod context;
mod cures;
mod lanes;
mod language;
mod memory;
mod places;
mod race;
mod streams;
mod values;

pub use barriers::divergent_barrier;
pub use context::{Context, Siblings};
pub use cures::cures;
pub use lanes::missing_wave_fence;
pub use memory::{bounds, uninit};
pub use race::race;
pub use streams::streams;
