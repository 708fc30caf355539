//! Races with a barrier between the accesses in the source: the waves pair it wrongly, or the compiler has moved code.

use consan_trace::table::{KernelTable, SiteId};

use super::source::{Location, SourceMap};
use super::window::{EventRef, Visit, Window};
use crate::diagnosis::Diagnosis;

pub struct Pairing<'a> {
    pub table: &'a KernelTable,
    pub window: &'a Window<'a>,
    pub map: &'a SourceMap<'a>,
    /// The finding's accesses, which are of one epoch of one workgroup.
    pub events: [EventRef; 2],
}

impl Pairing<'_> {
    fn location(&self, visit: Option<Visit>) -> Option<&Location> {
        Some(self.map.location(visit?.location?)).filter(|location| location.merged_up_to.is_none())
    }

    /// Whether two waves' barriers are different statements, and not the two arms' of one condition.
    fn differ(&self, barriers: [Option<Visit>; 2]) -> bool {
        let [Some(one), Some(other)] = barriers.map(|barrier| self.location(barrier)) else { return false };
        let parting = one.scopes.iter().zip(&other.scopes).find(|(a, b)| a != b);
        one.key != other.key && parting.is_none_or(|(&a, &b)| self.map.scope(a).start != self.map.scope(b).start)
    }

    pub fn mispaired(&self) -> Option<Diagnosis> {
        let epoch = self.events[0].1;
        let openings = |epoch: usize| self.events.map(|(wave, ..)| self.window.waves[wave].epochs[epoch].opening);
        let diagnosis = |epoch: usize, barriers: [Option<Visit>; 2]| Diagnosis::Mispaired {
            number: self.window.first_epoch + epoch as u32,
            barriers: barriers.map(|barrier| barrier.map(|barrier| barrier.site)),
        };
        if let Some(first) = (0..=epoch).rev().take_while(|&epoch| self.differ(openings(epoch))).last() {
            return Some(diagnosis(first, openings(first)));
        }
        // One wave stops at a barrier that the other has gone past by the time of its access.
        let closings = self.events.map(|event| self.window.epoch(event).closing());
        let is_skipped = |side: usize| {
            let [barrier, access] =
                [closings[side], self.window.visit(self.events[1 - side])].map(|it| self.location(it));
            barrier.zip(access).is_some_and(|(barrier, access)| barrier.key < access.key)
        };
        let is_unpaired = self.differ(closings) || self.window.is_whole && closings.iter().any(Option::is_none);
        (is_unpaired && (is_skipped(0) || is_skipped(1))).then(|| diagnosis(epoch + 1, closings))
    }

    /// Without the barriers' lines, a difference in their numbers is the only sign that they may be mispaired.
    pub fn uneven_counts(&self) -> Option<[u32; 2]> {
        let waves = self.events.map(|(wave, ..)| &self.window.waves[wave]);
        let lacks_lines =
            waves.iter().flat_map(|wave| &wave.epochs).filter_map(|it| it.opening).any(|it| it.location.is_none());
        let counts = waves.map(|wave| wave.epochs.len() as u32 - 1);
        (lacks_lines && self.window.is_whole && counts[0] != counts[1]).then_some(counts)
    }

    pub fn moved(&self) -> Option<Diagnosis> {
        (0..2).find_map(|access| Some(Diagnosis::Moved { access, barrier: self.crossed_by(self.events[access])? }))
    }

    /// The barrier before or after an access, if the source has no way from the earlier of the two to the later.
    fn crossed_by(&self, event: EventRef) -> Option<SiteId> {
        let (epoch, access) = (self.window.epoch(event), self.window.visit(event)?);
        let pairs = [epoch.opening.map(|it| (it, [it, access])), epoch.closing().map(|it| (it, [access, it]))];
        let is_impossible = |[earlier, later]: [Visit; 2]| {
            let (from, to) = (self.location(Some(earlier))?, self.location(Some(later))?);
            let shared = from.scopes.iter().zip(&to.scopes).take_while(|(a, b)| a == b).count();
            let innermost_loop = from.scopes[..shared].iter().rposition(|&scope| self.map.scope(scope).is_loop);
            let barriers = || self.window.waves[event.0].epochs.iter().filter_map(|it| self.location(it.opening));
            let is_barred = match innermost_loop {
                // Any way round a loop meets the barriers that stand directly in it.
                Some(depth) => {
                    barriers().any(|it| it.scopes == from.scopes[..=depth] && (it.key > from.key || it.key < to.key))
                }
                // A macro or a template may repeat lines where the outline shows no loop.
                None => barriers().filter(|it| it.key == from.key || it.key == to.key).count() == 1,
            };
            let offset = |visit: Visit| self.table.sites[visit.site.index()].offset;
            Some(to.key < from.key && offset(earlier) < offset(later) && is_barred)
        };
        pairs
            .into_iter()
            .flatten()
            .find(|&(_, pair)| is_impossible(pair) == Some(true))
            .map(|(barrier, _)| barrier.site)
    }
}
