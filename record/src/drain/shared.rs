//! What the drain thread and the program's threads share.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::support::InFlight;

/// Waves cannot interrupt the host, so it polls while a dispatch is in flight, at intervals between these.
pub const SHORTEST_PAUSE: Duration = Duration::from_micros(30);
pub const LONGEST_PAUSE: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Shared {
    pub in_flight: InFlight,
    /// Those of them that were launched since the program last asked for findings.
    pub recent: Mutex<InFlight>,
    pub written_dispatches: AtomicU64,
    /// Grows whenever a dispatch is launched or a wave ends.
    pub progress: AtomicU64,
    pub salvages_requested: AtomicU64,
    pub salvages_done: AtomicU64,
    /// Somebody is stopping the process, and may want to know what it was doing.
    pub is_interrupted: AtomicBool,
    /// The kernel that was launched last, if it was not recorded.
    pub last_unrecorded: Mutex<Option<Arc<str>>>,
}

/// Adds at most a quarter to a wait that has lasted this long.
pub fn pause_after(waited: Duration) -> Duration {
    (waited / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}
