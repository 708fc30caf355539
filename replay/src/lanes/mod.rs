//! The check `lanes`: lanes of one wave that share bytes of LDS with only lockstep to order them. `docs/checks.md` has
//! the rules.
//!
//! `stretches` cuts a wave's accesses at whatever orders its lanes, `screen` finds the stretches in which lanes share a
//! word, and `exact` the bytes and the instructions. `workgroups` skips repeats, and `explain` describes a fault.

mod exact;
mod explain;
mod screen;
mod stretches;
mod workgroups;

pub use explain::explain;
pub use workgroups::Lanes;
