//! The exact replay: vector clocks and a shadow, for the bytes that the screen suspects.
//!
//! `schedule` gives the waves their turns, and `checker` applies the rules to each instruction.

mod access;
mod alone;
mod barrier;
mod checker;
mod decisions;
mod fences;
mod first_writes;
mod history;
mod hits;
mod input;
mod lookahead;
mod memory;
mod own;
mod releases;
mod rounding;
mod schedule;
mod shadow;
mod workgroup;

pub use alone::replay_alone;
pub use input::{GlobalInput, Inputs, Outcome, WorkgroupInput};
pub use lookahead::{Lookahead, SyncBytes};
pub use memory::bytes_for_line;
pub use schedule::replay;
