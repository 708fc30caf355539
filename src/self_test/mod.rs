//! `consan doctor --self-test`: built-in kernels whose outputs and verdicts are known.
//!
//! `cases` lists them. `program` launches one through `hsa`, in a process of its own. `trial` runs that process with and
//! without `consan run`, and `judge` compares what came of it with the case.

mod cases;
mod hsa;
mod judge;
mod page;
mod program;
mod runtime;
mod trial;

pub use self::cases::Case;
pub use self::page::run;
pub use self::program::launch;
pub use self::runtime::{LoaderLog, Runtime, prefixes};
pub use self::trial::Setting;
