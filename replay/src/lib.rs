//! Happens-before analysis of a trace. `docs/model.md` states the rules, which the comments here cite by number.
//!
//! [`analyse`] is the way in. Each dispatch goes through a quick screen that works on bitmaps (`screen`), and what that
//! suspects goes through an exact replay with vector clocks (`exact`). `dispatch` decides how much of each is needed.
//! The tests hold a plain per-byte checker that the whole must equal.

mod analyse;
mod bytes;
mod clock;
mod dispatch;
mod exact;
mod explain;
mod finding;
mod flight;
mod options;
mod plan;
mod screen;
mod tally;
mod walk;

pub use analyse::{Error, analyse};
pub use finding::{
    Cause, Checked, DispatchRef, Finding, KernelAnalysis, Kind, Memory, MissingWait, RacingAccess, Severity,
};
pub use options::{Options, Progress, Shard};
