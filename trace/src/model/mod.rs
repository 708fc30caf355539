//! What a trace means, in the types that the rewriter and replay work with. They know nothing of how they are stored.

pub mod address;
pub mod bytes;
pub mod checks;
pub mod footprint;
pub mod host;
mod ids;
mod intent;
pub mod kernel;
pub mod metadata;
pub mod ranges;
pub mod rows;
pub mod table;
pub mod validate;
pub mod wide;
pub mod words;
