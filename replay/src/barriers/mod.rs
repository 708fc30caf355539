//! The check `barriers`: every thread that goes on must meet the same barriers. `docs/checks.md` has the rules.
//!
//! `arrivals` reads a wave's barriers, `meetings` compares those of a workgroup, and `explain` describes a fault.

mod arrivals;
mod calls;
mod explain;
mod meetings;

pub use arrivals::Barriers;
pub use explain::explain;
pub use meetings::check;
