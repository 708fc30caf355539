//! Replay against the ordering rules.

mod generate;
mod properties;
mod reference;
mod rules;
mod scale;
mod script;
