//! Builds HIP programs and runs consan, for tests. Every failure is a panic that says what was run.
//!
//! ```text
//! let program = Build::fixture("demo/lds_reduce.hip").compile();
//! let outcome = Consan::run("gfx942").program(&program).exits(RACE);
//! assert_eq!(outcome.findings().len(), 1);
//! ```

mod build;
mod cases;
mod consan;
mod machine;
mod matrix;
mod python;
mod scratch;

pub use build::{Build, assemble, cached};
pub use cases::Case;
pub use consan::{Consan, Outcome, Running, consan_binary};
pub use machine::{Toolchain, fixture, repository, succeed, tool};
pub use matrix::{Config, TARGETS, all_targets, is_full_matrix};
pub use python::Python;

pub const CLEAN: i32 = 0;
pub const USAGE: i32 = 2;
pub const EMPTY: i32 = 86;
pub const NO_EXPECTED_RACE: i32 = 88;
pub const RACE: i32 = 89;
pub const INCOMPLETE: i32 = 90;
pub const FAILED: i32 = 92;
