//! Replay against the ordering rules.

mod generate;
mod properties;
mod reference;
