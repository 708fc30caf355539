//! The check `bounds`: accesses beyond the LDS that a launch asked for, beside an allocation, or in a freed one.

mod global;
mod lds;

pub use global::{check_global, faulted_page};
pub use lds::{check_lds, overruns_lds};
