//! The checks that a recording can serve.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A trace stores these by position, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Races,
    Bounds,
    Uninit,
    Barriers,
    Streams,
    Lanes,
}

impl Check {
    pub const ALL: &[Self] = &[Self::Races, Self::Bounds, Self::Uninit, Self::Barriers, Self::Streams, Self::Lanes];

    pub fn name(self) -> &'static str {
        match self {
            Self::Races => "races",
            Self::Bounds => "bounds",
            Self::Uninit => "uninit",
            Self::Barriers => "barriers",
            Self::Streams => "streams",
            Self::Lanes => "lanes",
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A set of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Checks(pub(crate) u32);

impl Checks {
    pub const NONE: Self = Self(0);

    pub fn contains(self, check: Check) -> bool {
        self.0 >> check as u32 & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = Check> {
        Check::ALL.iter().copied().filter(move |&check| self.contains(check))
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Default for Checks {
    fn default() -> Self {
        Self::from_iter([Check::Races])
    }
}

impl FromIterator<Check> for Checks {
    fn from_iter<T: IntoIterator<Item = Check>>(checks: T) -> Self {
        Self(checks.into_iter().fold(0, |bits, check| bits | 1 << check as u32))
    }
}

/// What a run was asked to check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scope {
    pub checks: Checks,
    /// Whether global memory counts for the checks other than `streams`, which always records it.
    pub includes_global: bool,
}

impl Scope {
    pub fn records_global(self) -> bool {
        self.includes_global || self.checks.contains(Check::Streams)
    }

    /// Whether this check is among them, and covers global memory.
    pub fn has_global(self, check: Check) -> bool {
        self.checks.contains(check) && (self.includes_global || check == Check::Streams)
    }

    /// Whether any check needs the program's calls to HIP.
    pub fn watches_host(self) -> bool {
        [Check::Bounds, Check::Uninit, Check::Streams].into_iter().any(|check| self.has_global(check))
    }

    /// Whether global memory is in the trace only for `streams`.
    pub fn ignores_global(self) -> bool {
        self.records_global() && !self.includes_global
    }

    /// What replay can check in the dispatches of such a recording.
    pub fn serves(self) -> Checks {
        self.checks.or(Checks::default())
    }

    /// For a replay that asks for `checks`, or else for what was recorded.
    pub fn narrowed(self, checks: Option<Checks>) -> Self {
        Self { checks: checks.map_or(self.checks, |checks| checks.and(self.serves())), ..self }
    }
}
