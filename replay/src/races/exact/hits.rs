//! The races of one wave's access, gathered by the other site.

use consan_trace::table::SiteId;
use rustc_hash::FxHashMap;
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

/// So many are searched one by one.
const FEW: usize = 4;

#[derive(Default)]
pub struct Hits {
    pub hits: SmallVec<[Hit; FEW]>,
    /// Of the later ones.
    places: FxHashMap<SiteId, usize>,
}

impl Hits {
    #[inline]
    pub fn add(&mut self, lane: u8, cell: u64, other: Role, race: Race) {
        let new = Hit { lanes: 1 << lane, lane, cell, other, race };
        let count = self.hits.len();
        let place = match self.hits.iter().take(FEW).position(|hit| hit.other.site == other.site) {
            None if count >= FEW => *self.places.entry(other.site).or_insert(count),
            place => place.unwrap_or(count),
        };
        match self.hits.get_mut(place) {
            Some(hit) if hit.race.rank() <= race.rank() => hit.lanes |= new.lanes,
            Some(hit) => *hit = Hit { lanes: hit.lanes | new.lanes, ..new },
            None => self.hits.push(new),
        }
    }

    /// `lane` does just what `previous` did.
    pub fn repeat(&mut self, lane: usize, previous: usize) {
        self.hits.iter_mut().for_each(|hit| hit.lanes |= (hit.lanes >> previous & 1) << lane);
    }
}
