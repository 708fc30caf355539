//! How often each wave would have met a barrier in some gap of the source, by each of its events.
//!
//! The trace has no branches, so a loop's passes are told from the order of the sites. That leaves two doubts.
//! The compiler may swap two accesses, so a step back in the source is a new pass only with further evidence; a trial
//! puts swapped accesses back, as a barrier would make the compiler do. And a wave that skips every access of a pass
//! leaves no sign of it, so it is given the passes that it lacks beside the others of its workgroup.

use consan_trace::table::SiteId;
use rustc_hash::FxHashMap;

use super::source::{Gap, Location, LocationId, ScopeId, SourceMap};
use super::window::{Action, Epoch, EventRef, Visit, Window};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Passes {
    /// For each wave, epoch and event: how many added barriers come before the event in its epoch.
    pub counts: Vec<Vec<Vec<u32>>>,
    /// Whether a wave made some of a loop's passes but skipped others, so that it is a guess which.
    pub is_guess: bool,
}

impl Passes {
    pub fn none(window: &Window) -> Self {
        let wave = |epochs: &[Epoch]| Vec::from_iter(epochs.iter().map(|epoch| vec![0; epoch.events.len()]));
        Self { counts: window.waves.iter().map(|it| wave(&it.epochs)).collect(), is_guess: false }
    }

    pub fn of(gap: &Gap, window: &Window, map: &SourceMap) -> Self {
        let (mut all, mut is_guess) = (Vec::new(), false);
        for waves in window.waves.chunk_by(|a, b| a.workgroup == b.workgroup) {
            let mut passes = vec![Vec::new(); waves.len()];
            // Stands in for a barrier whose line is unknown.
            let mut furthest = None;
            for number in 0..waves.iter().map(|wave| wave.epochs.len()).max().unwrap_or(0) {
                let epochs =
                    waves.iter().enumerate().filter_map(|(index, wave)| Some((index, wave.epochs.get(number)?)));
                let counts =
                    Vec::from_iter(epochs.map(|(index, epoch)| (index, Counter::run(gap, epoch, furthest, map))));
                let key = |count: &Count| count.last.and_then(|visit| visit.location).map(|id| &map.location(id).key);
                let Some((_, longest)) = counts.iter().max_by_key(|(_, count)| (count.most, key(count))) else { break };
                furthest = longest.last;
                for (index, count) in &counts {
                    passes[*index].push(count.padded(longest.most, longest.widens));
                    is_guess |= (1..longest.most).contains(&count.most);
                }
            }
            all.extend(passes);
        }
        Self { counts: all, is_guess }
    }

    pub fn at(&self, (wave, epoch, event): EventRef) -> u32 {
        self.counts[wave][epoch][event]
    }

    /// Whether an added barrier lies between two events of one epoch.
    pub fn separate(&self, [one, other]: [EventRef; 2]) -> bool {
        one.1 == other.1 && self.at(one) != self.at(other)
    }

    /// With the barriers of both.
    pub fn plus(&self, other: &Self) -> Self {
        let mut sum = Self { is_guess: self.is_guess || other.is_guess, ..self.clone() };
        let counts = sum.counts.iter_mut().flatten().flatten();
        counts.zip(other.counts.iter().flatten().flatten()).for_each(|(sum, more)| *sum += more);
        sum
    }
}

/// One wave's epoch, as far as its own events show.
#[derive(Default)]
struct Count {
    /// For each event.
    passes: Vec<u32>,
    most: u32,
    /// The events before which the wave may have met the gap unnoticed.
    doubts: Vec<usize>,
    is_closed: bool,
    /// Whether more lanes take part from pass to pass, as in the down-sweep of a scan. Idle waves then join late.
    widens: bool,
    last: Option<Visit>,
}

impl Count {
    fn padded(&self, total: u32, joins_late: bool) -> Vec<u32> {
        let mut passes = self.passes.clone();
        let start = if joins_late { self.doubts.first() } else { self.doubts.last() };
        passes.iter_mut().skip(start.map_or(usize::MAX, |&start| start)).for_each(|pass| *pass += total - self.most);
        if let Some(closing) = passes.last_mut().filter(|_| self.is_closed) {
            *closing = total;
        }
        passes
    }
}

struct Counter<'a> {
    gap: &'a Gap,
    map: &'a SourceMap<'a>,
    /// Where the epoch begins, and whether that is its barrier's own place.
    start: &'a Location,
    is_start_exact: bool,
    /// By index of event: when each loop's present pass began, and when each point and site was last visited.
    pass_starts: FxHashMap<ScopeId, usize>,
    points: FxHashMap<(LocationId, bool), usize>,
    sites: FxHashMap<SiteId, usize>,
}

impl Counter<'_> {
    fn run(gap: &Gap, epoch: &Epoch, furthest: Option<Visit>, map: &SourceMap) -> Count {
        let entry = Location::default();
        let opening = epoch.opening.filter(|barrier| barrier.location.is_some());
        let mut count = Count { last: opening.or(furthest), is_closed: epoch.closing().is_some(), ..Count::default() };
        let start = count.last.and_then(|visit| visit.location).map_or(&entry, |id| map.location(id));
        let (pass_starts, points, sites) = Default::default();
        let mut counter = Counter { gap, map, start, is_start_exact: opening.is_some(), pass_starts, points, sites };
        let (mut previous, mut passes) = (start, 0i64);
        let mut first_lanes = FxHashMap::default();
        for (index, event) in epoch.events.iter().enumerate() {
            let Some((visit, id)) = event.visit.and_then(|visit| Some((visit, visit.location?))) else {
                // What has no line stays behind all that came before it.
                count.passes.push(count.most);
                continue;
            };
            let next = map.location(id);
            let (met, is_doubtful) = counter.step(count.last, previous, visit, next, index);
            passes += met;
            // A call that was not inlined comes after the gap that directly follows the access before it.
            if met > 0 && previous.gaps.last().is_some_and(|own| own.key == gap.key) {
                let calls =
                    epoch.events[..index].iter().rev().take_while(|it| it.visit.is_none_or(|it| it.location.is_none()));
                count.passes[index - calls.count()..].fill(count.most.max(passes.max(0) as u32));
            }
            count.passes.push(passes.max(0) as u32);
            count.most = count.most.max(passes.max(0) as u32);
            count.doubts.extend(is_doubtful.then_some(index));
            if counter.holds_gap(next) {
                count.widens |= *first_lanes.entry(id).or_insert(visit.lanes) < visit.lanes;
            }
            (count.last, previous) = (Some(visit), next);
        }
        if !gap.scopes.is_empty()
            && counter.holds_gap(previous)
            && epoch.closing().is_none_or(|it| it.location.is_none())
        {
            count.doubts.push(epoch.events.len());
        }
        count
    }

    /// Whether the innermost scope around the gap is around this too.
    fn holds_gap(&self, location: &Location) -> bool {
        location.scopes.starts_with(&self.gap.scopes)
    }

    /// How often the wave meets the gap between two visits, which is negative if the compiler has swapped them; and
    /// whether it may have met it more often.
    fn step(
        &mut self,
        last: Option<Visit>,
        previous: &Location,
        visit: Visit,
        next: &Location,
        index: usize,
    ) -> (i64, bool) {
        let shared = previous.scopes.iter().zip(&next.scopes).take_while(|(a, b)| a == b).count();
        let mut loops = next.scopes[..shared].iter().copied().filter(|&scope| self.map.scope(scope).is_loop);
        let (outermost, innermost) = (loops.clone().next(), loops.next_back());
        let laps = self.laps(innermost, last, previous, visit, next);
        let restarted = innermost.filter(|_| laps > 0);
        self.pass_starts.extend(next.scopes[shared..].iter().chain(&restarted).map(|&scope| (scope, index)));
        self.points.extend(point(visit).map(|point| (point, index)));
        self.sites.insert(visit.site, index);

        let is_past = |location: &Location| i64::from(location.key > self.gap.key);
        let is_around_gap = |scope: Option<ScopeId>| scope.is_some_and(|scope| self.gap.scopes.contains(&scope));
        let mut met = is_past(next) - is_past(previous);
        if is_around_gap(innermost) {
            met += laps;
        } else if laps > 0 {
            // A loop that the outline lacks, made by a macro or a template.
            met = met.max(0);
        }
        let is_doubtful =
            met > 0 || laps > 0 && is_around_gap(outermost) || self.holds_gap(previous) != self.holds_gap(next);
        (if self.holds_gap(previous) || self.holds_gap(next) { met } else { 0 }, is_doubtful)
    }

    /// How many times the wave goes round the innermost loop that holds both visits: 1, 0, or -1 if it goes back to
    /// finish the pass before.
    fn laps(
        &self,
        scope: Option<ScopeId>,
        last: Option<Visit>,
        previous: &Location,
        visit: Visit,
        next: &Location,
    ) -> i64 {
        let is_barrier = visit.action == Action::Barrier;
        // Each pass has the epoch's own barrier, and the compiler moves nothing across that.
        if self.is_start_exact && scope.is_some() && self.start.scopes.last() == scope.as_ref() {
            let has_lapped = next.key < self.start.key || is_barrier && next.key == self.start.key;
            return i64::from(has_lapped) - i64::from(previous.key < self.start.key);
        }
        let pass_start = scope.and_then(|scope| self.pass_starts.get(&scope));
        let is_in_first_pass = scope.is_some_and(|scope| self.start.scopes.contains(&scope)) && pass_start.is_none();
        if is_in_first_pass && next.key <= self.start.key && (next.key <= previous.key || previous.key > self.start.key)
        {
            return 1;
        }
        let Some(last) = last else { return 0 };
        let is_in_pass = |seen: Option<&usize>| seen.is_some_and(|seen| Some(seen) >= pass_start);
        // One expression may take several instructions, and one statement's may be mixed.
        let is_one_statement = previous.gaps.last().map(|gap| &gap.key) == next.gaps.last().map(|gap| &gap.key);
        let may_be_part =
            is_one_statement && (!point(last).is_some_and(|it| it.1) || point(visit).is_some_and(|it| it.1));
        let repeats = is_in_pass(self.sites.get(&visit.site))
            || !may_be_part && is_in_pass(point(visit).and_then(|point| self.points.get(&point)));
        // Sites are in the order of their addresses.
        let goes_back = scope.is_some() && next.key < previous.key && (is_barrier || visit.site < last.site);
        i64::from(repeats || goes_back)
    }
}

/// Its place in the source, and whether it writes.
fn point(visit: Visit) -> Option<(LocationId, bool)> {
    Some((visit.location?, matches!(visit.action, Action::Access { writes: true, .. })))
}
