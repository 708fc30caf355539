//! Where the fences belong that a finding lacks: after the write, and before the other access.

use super::source::{Gap, SourceMap};
use super::trials::{Race, Trials};
use super::window::{Action, Event, EventRef, Window};
use crate::diagnosis::Diagnosis;
use crate::finding::MissingFence;
use crate::plan::may_reach;
use crate::words::{FenceSide, Memory, Side};

/// `None` if a side has no place.
pub fn find(trials: &mut Trials, race: &Race, fence: MissingFence, map: &SourceMap) -> Option<Diagnosis> {
    let after = (fence.side != FenceSide::Reader).then_some((race.events[fence.write], Side::After));
    let before = (fence.side != FenceSide::Writer).then_some((race.events[1 - fence.write], Side::Before));
    let (mut places, mut sites) = (Vec::new(), Vec::new());
    for (event, side) in after.into_iter().chain(before) {
        places.push(gap(&trials.window, event, side, map)?.place.clone());
        sites.push((trials.window.visit(event)?.site, side));
    }
    Some(Diagnosis::Fences { places, tried: trials.fences_mend(race, &sites).then(|| trials.extent()) })
}

/// Beside the largest statement that holds the access and nothing else that synchronises, so that no loop repeats the fence.
fn gap<'m>(window: &Window, event: EventRef, side: Side, map: &'m SourceMap) -> Option<&'m Gap> {
    let own = window.visit(event)?.location?;
    let events = window.waves.iter().flat_map(|wave| &wave.epochs).flat_map(|epoch| &epoch.events);
    let mut others = Vec::from_iter(events.filter(|it| synchronises(it)).filter_map(|it| it.visit?.location));
    others.sort_unstable();
    others.dedup();
    others.retain(|&other| other != own);
    let is_shared = |gap: &Gap| others.iter().any(|&other| map.location(other).gaps.iter().any(|it| it.key == gap.key));
    map.location(own).gaps.iter().find(|gap| gap.place.side == side && !is_shared(gap))
}

fn synchronises(Event { line, visit }: &Event) -> bool {
    visit.is_some_and(|visit| visit.action == Action::Barrier)
        || !line.is_untimed && line.accesses().any(|it| it.tickets.is_some() && may_reach(it, Memory::Global))
}
