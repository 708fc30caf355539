//! The checks that run on a trace. `docs/model.md` states the rules, which the comments here cite by number.
//!
//! [`analyse`] is the way in for stored traces. It feeds an [`Analysis`], as `consan run` does while its program runs.
//!
//! A check is a folder, such as `races`: it counts what it finds in a dispatch in a `tally`, and later turns each example
//! into a [`Finding`]. `checks` runs those that need one dispatch, and `timeline` those that span several, from each
//! one's `footprint`. The other files serve every check. `walk` reads a wave's events, `clock` orders them, `usage` says
//! which loaded bytes count, and `locate` describes one. `cure` looks for what would mend a race, and tries it.
//! The tests hold a plain per-byte version of each check, which it must equal.

mod allocations;
mod analyse;
mod analysis;
mod barriers;
mod bounds;
mod bytes;
mod checks;
mod clock;
mod cure;
mod diagnosis;
mod dispatch_info;
mod explain;
mod finding;
mod flight;
mod footprint;
mod kernels;
mod labels;
mod lanes;
mod lds_screen;
mod locate;
mod lone;
mod memo;
mod options;
mod parallel;
mod plan;
mod races;
mod results;
mod script;
mod spans;
mod stream_race;
mod streams;
mod tally;
mod timeline;
mod touches;
mod uninit;
mod usage;
mod walk;
mod words;

pub use allocations::{BadBytes, Block};
pub use analyse::analyse;
pub use analysis::{Analysis, Error, Task};
pub use diagnosis::{Barriers, Diagnosis, Extent, SourcePlace};
pub use finding::{
    Access, Checked, DispatchInfo, DispatchRef, Finding, KernelAnalysis, MOST_FINDINGS, MissingFence, MissingWait,
};
pub use labels::Labels;
pub use options::{Options, Progress, Shard};
pub use results::{Concluded, Outcome, Results};
pub use stream_race::{Actor, StreamAccess, StreamRace};
pub use timeline::{Arrival, Timeline};
pub use words::{Cause, Check, FenceSide, Kind, Memory, Operation, Severity, Side};
