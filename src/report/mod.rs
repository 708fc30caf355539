//! The result of a run, a replay or a merge.
//!
//! A [`Report`] is the JSON report, and every other format is drawn from it alone. It holds the facts that the
//! verdict follows from, so `merge` can add reports up and judge the sum afresh.
//!
//! Read `finding` and `document` first, which are that data. `assemble` makes a report, with `survey`, `describe` and
//! `wording`. `suppressions` and `verdict` judge it, and `format` shows it.

mod assemble;
pub mod describe;
mod document;
pub mod english;
mod finding;
pub mod format;
mod hint;
mod id;
mod in_flight;
pub mod merge;
#[cfg(test)]
mod sample;
pub mod source;
pub mod suppressions;
mod survey;
pub mod verdict;
mod wording;

pub use self::assemble::{Selection, assemble, combine};
pub use self::document::*;
pub use self::finding::*;
pub use self::survey::{LaunchNote, Survey};
