//! Options that several commands share.

mod output_path;

pub use output_path::output_path;
