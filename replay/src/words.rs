//! The words by which findings are classed. Each has one spelling, in JSON and in text, and none is ever renamed.

use std::fmt;

pub use consan_trace::Check;
use serde::{Deserialize, Serialize};

macro_rules! words {
    ($($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word,)+
                })
            }
        }
    )+};
}

words! {
    /// Ordered by what has to be mended first.
    Cause {
        /// Lanes of one store write different values to one byte.
        LaneCollision = "lane-collision",
        /// They write the same value, each having accumulated onto the same old one.
        LostUpdate = "lost-update",
        /// Nothing orders the accesses.
        MissingBarrier = "missing-barrier",
        /// They would be ordered if the first had completed in time.
        MissingWait = "missing-wait",
        /// They are ordered, but in different workgroups, and a cache may lie between them.
        MissingFence = "missing-fence",
        UseAfterFree = "use-after-free",
        OutOfBounds = "out-of-bounds",
        UninitialisedRead = "uninitialised-read",
        /// Nothing orders two launches, or a launch and a copy or fill.
        MissingStreamWait = "missing-stream-wait",
        /// Threads of a workgroup do not meet the same barriers.
        DivergentBarrier = "divergent-barrier",
        /// Only lockstep orders two lanes of a wave.
        MissingWaveFence = "missing-wave-fence",
    }

    /// What a finding's accesses do. An atomic that modifies memory counts as a write.
    Kind {
        ReadWrite = "read-write",
        WriteWrite = "write-write",
        Read = "read",
        Write = "write",
        Barrier = "barrier",
    }

    /// Ordered with the gravest first.
    Severity {
        Error = "error",
        /// It may well be harmless, as when both sides of a race agree on the value.
        Warning = "warning",
    }

    /// Who lacks a fence.
    FenceSide {
        Both = "both",
        Writer = "writer",
        Reader = "reader",
    }

    Memory {
        Lds = "lds",
        Global = "global",
    }

    /// Of a line or a column of source.
    Side {
        Before = "before",
        After = "after",
    }

    Operation {
        Read = "read",
        Write = "write",
        Atomic = "atomic",
        Barrier = "barrier",
    }
}

impl Cause {
    pub fn check(self) -> Check {
        match self {
            Self::LaneCollision | Self::LostUpdate | Self::MissingBarrier | Self::MissingWait | Self::MissingFence => {
                Check::Races
            }
            Self::UseAfterFree | Self::OutOfBounds => Check::Bounds,
            Self::UninitialisedRead => Check::Uninit,
            Self::MissingStreamWait => Check::Streams,
            Self::DivergentBarrier => Check::Barriers,
            Self::MissingWaveFence => Check::Lanes,
        }
    }
}
