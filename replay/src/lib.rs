//! Happens-before analysis of a trace.

mod finding;
mod options;

pub use finding::{
    Cause, Checked, DispatchRef, Finding, KernelAnalysis, Kind, Memory, MissingWait, RacingAccess, Severity,
};
pub use options::{Options, Progress, Shard};
