//! Replay against the ordering rules.

mod generate;
mod hand_overs;
mod intents;
mod properties;
mod reference;
mod rules;
mod scale;
mod script;
