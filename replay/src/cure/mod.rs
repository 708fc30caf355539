//! Finds what would mend a race, and tries it before a report proposes it.
//!
//! `source` knows the statements around each site. A `window` holds the events of the example's workgroups. `passes`
//! works out where in them each wave would have met a barrier at some place in the source, and `trials` checks them
//! again with it. `reach` says whether every thread would get there. `barriers` and `fences` choose among the places, `pairing`
//! spots barriers that are there already, and `search` is the way in.
//!
//! `parting` and `wave_fences` read the source for the checks `barriers` and `lanes`.

mod barriers;
mod fences;
mod pairing;
mod parting;
mod passes;
mod reach;
mod search;
mod source;
mod trials;
mod wave_fences;
mod window;

pub use parting::parting;
pub use search::Search;
pub use wave_fences::{FencedSite, WaveFences};
