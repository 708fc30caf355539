//! What the parts of the exact replay say to each other about an access.

use std::hash::BuildHasher;

use consan_trace::table::{Access, SiteId};
use consan_trace::{Record, Resolved, Stored};
use rustc_hash::FxBuildHasher;

use crate::clock::{Class, Clock, Cutoff, Stamp};
use crate::plan::Subject;
use crate::words::{Cause, FenceSide, Severity};

/// One access of a whole wave.
pub struct WaveAccess<'a> {
    pub subject: Subject<'a>,
    pub record: Record<'a>,
    pub access: &'a Access,
    pub resolved: &'a Resolved,
}

/// What a write puts in a cell. For a read, what its own wave has put there since its last barrier (rule 7).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Content(u64);

impl Content {
    pub const UNKNOWN: Self = Self(u64::MAX);
    const OUT_OF_RANGE: Self = Self(1 << 62);

    /// What a lane stores in the cell that starts `offset` bytes into its access.
    #[inline]
    pub fn of(stored: &Stored, offset: usize, cell_bytes: usize) -> Self {
        match *stored {
            Stored::Unknown => Self::UNKNOWN,
            Stored::Bytes(bytes) => {
                let from_cell = u128::from_le_bytes(bytes).unbounded_shr(8 * offset as u32) as u32;
                Self(1 << 63 | u64::from(from_cell << (32 - 8 * cell_bytes)))
            }
            Stored::Loaded { address, bytes } if offset < bytes.into() => Self((address + offset as u64) % (1 << 62)),
            Stored::Loaded { .. } => Self::OUT_OF_RANGE,
        }
    }

    pub fn agrees_with(self, other: Self) -> bool {
        self == other && self != Self::UNKNOWN
    }

    pub fn disagrees_with(self, other: Self) -> bool {
        self != other && self != Self::UNKNOWN && other != Self::UNKNOWN
    }

    /// Never zero.
    pub fn fingerprint(self) -> u16 {
        FxBuildHasher.hash_one(self) as u16 | 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomicity {
    Plain,
    /// A store that is atomic only because its bytes are polled.
    PolledStore,
    Atomic,
    /// It would be lost to an unordered store.
    Accumulates,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role {
    pub site: SiteId,
    pub writes: bool,
    pub atomicity: Atomicity,
}

impl Role {
    pub fn is_atomic(self) -> bool {
        self.atomicity != Atomicity::Plain
    }

    pub fn conflicts_with(self, other: Self) -> bool {
        use Atomicity::{Accumulates, Plain, PolledStore};

        let pair = (self.atomicity, other.atomicity);
        (self.writes || other.writes)
            && matches!(pair, (Plain, _) | (_, Plain) | (PolledStore, Accumulates) | (Accumulates, PolledStore))
    }
}

/// One lane's access to one cell.
#[derive(Clone, Copy)]
pub struct LaneAccess {
    pub lane: u8,
    pub role: Role,
    pub content: Content,
}

/// An instruction that is being checked, and what its wave knows.
pub struct CurrentAccess<'a> {
    pub stamp: Stamp,
    pub clock: &'a Clock,
    /// Which of its own wave's accesses it follows.
    pub own: Cutoff,
    /// What the waves of its workgroup knew at the last invalidations that it follows.
    pub fresh: &'a [&'a Clock],
    /// For each workgroup, whether it has ended without releasing anything to the others.
    pub is_isolated: &'a [bool],
}

impl CurrentAccess<'_> {
    /// Why the earlier access is not ordered before this one, if it is not.
    #[inline]
    pub fn gap(&self, earlier: Stamp) -> Option<Cause> {
        if earlier.is_same_wave(self.stamp) {
            let is_ordered = self.stamp.class == Class::Direct || self.own.covers(earlier.class, earlier.time);
            return (!is_ordered).then_some(Cause::MissingWait);
        }
        let cutoff = self.clock.cutoff(earlier);
        if cutoff.covers(earlier.class, earlier.time) {
            None
        } else if cutoff.covers(Class::Settled, earlier.time) {
            Some(Cause::MissingWait)
        } else {
            Some(Cause::MissingBarrier)
        }
    }
}

/// The earlier side of a race.
#[derive(Clone, Copy, Debug)]
pub struct Race {
    pub severity: Severity,
    pub cause: Cause,
    pub stamp: Stamp,
    pub lane: u8,
    pub lacks_fence: Option<FenceSide>,
}

impl Race {
    pub fn new(severity: Severity, cause: Cause, stamp: Stamp, lane: u8) -> Self {
        Self { severity, cause, stamp, lane, lacks_fence: None }
    }

    /// Less is graver.
    pub fn rank(&self) -> (Severity, Cause) {
        (self.severity, self.cause)
    }
}
