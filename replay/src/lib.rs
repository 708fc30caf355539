//! The checks that run on a trace. `docs/model.md` states the rules, which the comments here cite by number.
//!
//! [`analyse`] is the way in. A check is a folder, such as `races`: it counts what it finds in a dispatch in a `tally`,
//! and later turns each example into a [`Finding`]. The other files serve every check. `walk` reads a wave's events,
//! `clock` orders them, and `locate` describes one. `cure` looks for what would mend a finding, and has the check try it.
//! The tests hold a plain per-byte checker that the whole must equal.

mod analyse;
mod bytes;
mod clock;
mod cure;
mod diagnosis;
mod explain;
mod finding;
mod flight;
mod labels;
mod locate;
mod options;
mod plan;
mod races;
mod script;
mod tally;
mod walk;
mod words;

pub use analyse::{Error, analyse};
pub use diagnosis::{Barriers, Diagnosis, Extent, SourcePlace};
pub use finding::{Access, Checked, DispatchInfo, DispatchRef, Finding, KernelAnalysis, MOST_FINDINGS, MissingWait};
pub use labels::Labels;
pub use options::{Options, Progress, Shard};
pub use words::{Cause, Check, Kind, Memory, Operation, Severity, Side};
