//! Chooses the gap in the source where a barrier mends a race.

use std::cmp::Reverse;
use std::rc::Rc;

use consan_trace::table::SiteId;

use super::passes::Passes;
use super::reach::Reach;
use super::source::{Gap, Location, SourceMap};
use super::trials::{Race, Trials};
use super::window::{Event, EventRef, Window};
use crate::diagnosis::{Barriers, Diagnosis};
use crate::plan::{may_reach, writes};
use crate::words::{Cause, Memory, Side};

/// How many single gaps are tried for a finding, and how many pairs of gaps.
const ATTEMPTS: usize = 6;
/// Around how many other places gaps are sought, besides the finding's own.
const OTHER_PLACES: usize = 16;

struct Candidate<'a> {
    gap: &'a Gap,
    reach: Reach,
    passes: Rc<Passes>,
}

/// `None` if nothing could be tried.
pub fn find(trials: &mut Trials, race: &Race, spans_grid: bool, map: &SourceMap) -> Option<Diagnosis> {
    let [one, other] = race.events.map(|event| location(&trials.window, event, map).filter(|it| !it.gaps.is_empty()));
    let own = [one?, other?];
    let is_local = trials.window.share_workgroup(race.events);
    // A barrier of the workgroup orders accesses of two workgroups only by way of their atomics.
    let is_direct = is_local || spans_grid;
    // A statement that reads and writes may race with itself in one pass, which a guess at the passes would hide.
    let is_one_statement = own[0].gaps.last().map(|gap| &gap.key) == own[1].gaps.last().map(|gap| &gap.key);
    let may_guess = is_local && (!is_one_statement || race.lines.iter().all(|&(_, writes)| writes));
    let mut nearest = None;
    for gap in own.iter().flat_map(|location| &location.gaps) {
        let passes = trials.passes(gap, map)?;
        if !is_direct || passes.separate(race.events) || may_guess && passes.is_guess {
            let reach = trials.reaches.of(gap, map);
            nearest = Some(nearest.map_or(reach, |known: Reach| known.min(reach)));
        }
    }
    match nearest {
        None => return Some(Diagnosis::NoBarrier { obstacle: None, spans_workgroups: !is_local }),
        Some(Reach::Some(scope)) if is_direct => {
            let holds_both = own.iter().all(|location| location.scopes.contains(&scope));
            let obstacle = map.scope(scope).place.clone().filter(|_| holds_both);
            return Some(Diagnosis::NoBarrier { obstacle, spans_workgroups: !is_local });
        }
        _ => {}
    }

    let known = trials.with_barriers(&Rc::new(Passes::none(&trials.window)), false)?;
    known.iter().find(|known| known.is_like(race))?;
    let candidates = candidates(trials, race, own, &known, is_direct, map)?;
    let is_useful = |candidate: &&Candidate| !is_direct || candidate.passes.separate(race.events);
    let singles = candidates.iter().filter(is_useful).take(ATTEMPTS).map(|candidate| vec![candidate]);
    let best = candidates.iter().find(is_useful);
    let others = candidates.iter().filter(|other| best.is_some_and(|best| best.passes != other.passes));
    let pairs = others.take(ATTEMPTS).filter_map(|other| Some(vec![best?, other]));
    let describe = |trials: &Trials, mut chosen: Vec<&Candidate>, passes: &Passes, tried| {
        let (first, through) = match is_direct {
            true => (usize::from(chosen[0].passes.at(race.events[1]) < chosen[0].passes.at(race.events[0])), None),
            false => relay(trials, race.events, passes).map_or((0, None), |(first, site)| (first, Some(site))),
        };
        let crosses_passes = is_direct && !(&own[first].key..&own[1 - first].key).contains(&&chosen[0].gap.key);
        chosen.sort_by_key(|candidate| &candidate.gap.key);
        let places = chosen.iter().map(|candidate| candidate.gap.place.clone()).collect();
        let may_diverge = chosen.iter().any(|candidate| candidate.reach != Reach::All);
        Diagnosis::Barriers(Barriers { places, spans_grid, first, crosses_passes, through, may_diverge, tried })
    };
    let mut spans_workgroups = !is_local;
    for chosen in singles.chain(pairs) {
        let passes = chosen.iter().map(|it| it.passes.clone()).reduce(|sum, more| Rc::new(sum.plus(&more)))?;
        let remaining = trials.with_barriers(&passes, spans_grid)?;
        // A barrier that a spinning wave waits behind shows as a new race.
        let is_new =
            |left: &Race| left.rank.cause == Cause::MissingBarrier && !known.iter().any(|it| it.lines == left.lines);
        match remaining.iter().find(|left| left.is_like(race) || is_new(left)) {
            None => return Some(describe(trials, chosen, &passes, Some(trials.extent()))),
            Some(left) => spans_workgroups |= left.is_like(race) && !trials.window.share_workgroup(left.events),
        }
    }
    Some(match candidates.iter().find(|candidate| may_guess && !spans_workgroups && candidate.passes.is_guess) {
        Some(guess) => describe(trials, vec![guess], &guess.passes, None),
        None => Diagnosis::NoBarrier { obstacle: None, spans_workgroups },
    })
}

fn location<'a>(window: &Window, event: EventRef, map: &'a SourceMap) -> Option<&'a Location> {
    Some(map.location(window.visit(event)?.location?))
}

/// The gaps that all threads reach, the most promising first, and one for each way of dividing the events.
fn candidates<'a>(
    trials: &mut Trials,
    race: &Race,
    own: [&'a Location; 2],
    known: &[Race],
    is_direct: bool,
    map: &'a SourceMap,
) -> Option<Vec<Candidate<'a>>> {
    let window = &trials.window;
    let events = window.waves.iter().flat_map(|wave| &wave.epochs).flat_map(|epoch| &epoch.events);
    let atomics = events.filter(|event| !is_direct && synchronises(event)).filter_map(|event| event.visit?.location);
    let racing = known.iter().flat_map(|known| known.events).filter_map(|event| window.visit(event)?.location);
    let mut others = Vec::new();
    for id in atomics.chain(racing) {
        if others.len() < OTHER_PLACES && !others.contains(&id) {
            others.push(id);
        }
    }
    let mut candidates = Vec::new();
    for gap in own.into_iter().chain(others.into_iter().map(|id| map.location(id))).flat_map(|location| &location.gaps)
    {
        if let reach @ (Reach::All | Reach::AllThisTime) = trials.reaches.of(gap, map) {
            candidates.push(Candidate { gap, reach, passes: trials.passes(gap, map)? });
        }
    }
    let (earliest, latest) = ((&own[0].key).min(&own[1].key), (&own[0].key).max(&own[1].key));
    candidates.sort_by_cached_key(|Candidate { gap, reach, passes }| {
        // One barrier should mend as much as it can, outside helpers, conditions and loops if that will do.
        let mended =
            known.iter().filter(|known| known.rank.cause == Cause::MissingBarrier).filter(|known| match is_direct {
                true => passes.separate(known.events),
                false => relay(trials, known.events, passes).is_some(),
            });
        let is_idle = !is_direct && relay(trials, race.events, passes).is_none();
        // People put one before the statement that needs it, or at the end of a loop's body.
        let usual_side =
            if is_direct && (&gap.key > latest || &gap.key < earliest) { Side::After } else { Side::Before };
        let is_unusual = gap.place.side != usual_side;
        (
            is_idle,
            *reach,
            Reverse(mended.count()),
            gap.place.column.is_some(),
            gap.key.len(),
            gap.scopes.len(),
            is_unusual,
            Reverse(gap.key.clone()),
        )
    });
    let mut distinct: Vec<Candidate> = Vec::new();
    for candidate in candidates {
        if !distinct.iter().any(|kept| kept.passes == candidate.passes) {
            distinct.push(candidate);
        }
    }
    Some(distinct)
}

fn synchronises(event: &Event) -> bool {
    !event.line.is_untimed
        && event.line.accesses().any(|access| access.tickets.is_some() && may_reach(access, Memory::Global))
}

/// For accesses of two workgroups: an atomic that the added barriers put after the one, or a poll that they put before
/// the other, in its own workgroup. Returns which access that makes the first, and the site.
fn relay(trials: &Trials, events: [EventRef; 2], passes: &Passes) -> Option<(usize, SiteId)> {
    let window = &trials.window;
    let find = |side: usize, is_release: bool| {
        let (own_wave, epoch, _) = events[side];
        let waves = (0..window.waves.len())
            .filter(|&wave| wave != own_wave && window.waves[wave].workgroup == window.waves[own_wave].workgroup);
        let mut all =
            waves.filter_map(|wave| Some((wave, window.waves[wave].epochs.get(epoch)?))).flat_map(|(wave, it)| {
                it.events.iter().enumerate().map(move |(index, event)| (passes.at((wave, epoch, index)), event))
            });
        let (_, event) = all.find(|&(pass, event)| {
            synchronises(event)
                && event.line.accesses().any(|access| match is_release {
                    true => pass > passes.at(events[side]) && writes(access),
                    false => pass < passes.at(events[side]) && trials.subject.acquires(access, Memory::Global),
                })
        })?;
        Some((if is_release { side } else { 1 - side }, event.visit?.site))
    };
    find(0, true).or_else(|| find(1, false)).or_else(|| find(1, true)).or_else(|| find(0, false))
}
