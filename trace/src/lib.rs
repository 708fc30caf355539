//! Events, site tables and the trace file.

pub mod request;
pub mod table;
pub mod wire;
