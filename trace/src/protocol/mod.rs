//! What passes between the launcher, the recorder and the probes. None of it is stored, so any release may change it.

pub mod connection;
mod filter;
pub mod pack;
pub mod request;
pub mod wire;
