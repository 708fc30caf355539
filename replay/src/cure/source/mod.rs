//! As much of a kernel's source as placing a barrier needs: statements, loops and conditions.
//!
//! It reads the text as written, with no preprocessor and no types. What it cannot make out is a plain statement.

mod braces;
mod indents;
mod map;
mod merged;
mod statement;
mod tokens;
mod varying;

pub use map::{Gap, Key, Location, LocationId, ScopeId, SourceMap};
