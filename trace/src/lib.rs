//! Events, site tables and the trace file.

pub mod table;
pub mod wire;
