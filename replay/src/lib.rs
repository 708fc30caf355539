//! The checks that run on a trace. `docs/model.md` states the rules, which the comments here cite by number.
//!
//! [`analyse`] is the way in for stored traces. It feeds an [`Analysis`], as `consan run` does while its program runs.
//!
//! A check is a folder, such as `races`: it counts what it finds in a dispatch in a `tally`,
//! and later turns each example into a [`Finding`]. The other files serve every check. `walk` reads a wave's events,
//! `clock` orders them, `usage` says which loaded bytes count, and `locate` describes one. `cure` looks for what would mend a finding, and has the check try it.
//! The tests hold a plain per-byte checker that the whole must equal.

mod analyse;
mod analysis;
mod bytes;
mod checks;
mod clock;
mod cure;
mod diagnosis;
mod explain;
mod finding;
mod flight;
mod kernels;
mod labels;
mod locate;
mod options;
mod parallel;
mod plan;
mod races;
mod results;
mod script;
mod tally;
mod usage;
mod walk;
mod words;

pub use analyse::analyse;
pub use analysis::{Analysis, Error, Task};
pub use diagnosis::{Barriers, Diagnosis, Extent, SourcePlace};
pub use finding::{
    Access, Checked, DispatchInfo, DispatchRef, Finding, KernelAnalysis, MOST_FINDINGS, MissingFence, MissingWait,
};
pub use labels::Labels;
pub use options::{Options, Progress, Shard};
pub use results::{Outcome, Results};
pub use words::{Cause, Check, FenceSide, Kind, Memory, Operation, Severity, Side};
