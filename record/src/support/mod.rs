//! Small helpers that know nothing of GPUs.

mod in_flight;
mod libraries;
mod mapping;
mod panics;
mod signal_mask;
mod source;
mod threads;

pub use in_flight::{InFlight, InFlightGuard};
pub use libraries::{each_module, is_runtime_library, library_at, loaded_library, own_library};
pub use mapping::Mapping;
pub use panics::{catch_panic, lock};
pub use signal_mask::without_file_size_signal;
pub use source::quote_lines;
pub use threads::{on_own_stack, share_out, spawn};
