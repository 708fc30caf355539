//! What a program means by each access, read from its data flow: which loads poll, which atomics it relies on, and which
//! loaded bytes it uses. `docs/model.md` states the rules. Where the code does not tell, nothing is claimed.

mod assemble;
mod counters;
mod demand;
mod influence;
mod location;
mod passage;
mod polls;
mod routes;
mod source;
mod stores;
mod trial;

pub use assemble::{Intents, Meaning, is_coherent};
pub use passage::PlannedLanes;
pub use routes::PlannedUse;
pub use source::Source;
