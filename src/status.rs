//! Exit statuses. `report::verdict` decides among them.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status(pub u8);

impl Status {
    pub const CLEAN: Self = Self(0);
    pub const USAGE: Self = Self(2);
    pub const EMPTY: Self = Self(86);
    pub const NO_EXPECTED_RACE: Self = Self(88);
    pub const RACE: Self = Self(89);
    pub const INCOMPLETE: Self = Self(90);
    pub const FAILED: Self = Self(92);
    /// As from the `timeout` command.
    pub const TIMED_OUT: Self = Self(124);
    pub const NOT_EXECUTABLE: Self = Self(126);
    pub const NOT_FOUND: Self = Self(127);

    /// What a shell reports for a process that the signal ended.
    pub fn of_signal(signal: i32) -> Self {
        Self(128u8.wrapping_add(signal as u8))
    }
}

impl From<ExitStatus> for Status {
    fn from(status: ExitStatus) -> Self {
        status.signal().map_or_else(|| status.code().map_or(Self::FAILED, |code| Self(code as u8)), Self::of_signal)
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status.0)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
