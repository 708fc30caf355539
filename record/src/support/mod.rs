//! Small helpers that know nothing of GPUs.

mod in_flight;
mod libraries;
mod panics;
mod signal_mask;

pub use in_flight::{InFlight, InFlightGuard};
pub use libraries::{is_runtime_library, library_at, own_library};
pub use panics::{catch_panic, lock};
pub use signal_mask::{spawn, with_signals_blocked, without_file_size_signal};
