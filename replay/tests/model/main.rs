//! Replay against the ordering rules.

mod barriers;
mod generate;
mod hand_overs;
mod intents;
mod lanes;
mod one_check;
mod properties;
mod reference;
mod rules;
mod scale;
mod script;
mod wide;
