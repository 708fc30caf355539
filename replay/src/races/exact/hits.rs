//! The races of one wave's access, gathered by the other site.

use smallvec::SmallVec;

use super::access::{Race, Role};

/// The gravest race with one site, and the lanes that race with that site.
#[derive(Clone, Copy)]
pub struct Hit {
    pub lanes: u64,
    pub lane: u8,
    pub cell: u64,
    pub other: Role,
    pub race: Race,
}

#[derive(Default)]
pub struct Hits(pub SmallVec<[Hit; 4]>);

impl Hits {
    #[inline]
    pub fn add(&mut self, lane: u8, cell: u64, other: Role, race: Race) {
        let new = Hit { lanes: 1 << lane, lane, cell, other, race };
        match self.0.iter_mut().find(|hit| hit.other.site == other.site) {
            Some(hit) if hit.race.rank() <= race.rank() => hit.lanes |= new.lanes,
            Some(hit) => *hit = Hit { lanes: hit.lanes | new.lanes, ..new },
            None => self.0.push(new),
        }
    }

    /// `lane` does just what `previous` did.
    pub fn repeat(&mut self, lane: usize, previous: usize) {
        self.0.iter_mut().for_each(|hit| hit.lanes |= (hit.lanes >> previous & 1) << lane);
    }
}
