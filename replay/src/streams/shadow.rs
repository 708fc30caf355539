//! Who last touched each byte, in each lane and in each way.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use consan_trace::host::Stream;
use consan_trace::{Footprint, Touch};
use rangemap::RangeMap;

use super::order::{Clock, Place};
use crate::stream_race::{Actor, StreamAccess, StreamRace};
use crate::words::Operation;

/// A lane's work is entered in its maps only when another lane needs them, or once this many spans wait.
const MOST_WAITING_SPANS: usize = 4096;

pub struct Work {
    pub actor: Arc<Actor>,
    pub footprint: Arc<Footprint>,
}

/// How a piece of work meets earlier ones that no call has ordered before it.
#[derive(Default)]
pub struct Meetings {
    /// One for each earlier access and each of its own.
    pub races: Vec<StreamRace>,
    /// The streams with which it shares a flag or a lock. Footprints do not say what such a hand-over orders, so it is
    /// taken to order all that both streams hold.
    pub partners: Vec<Stream>,
}

#[derive(Default)]
pub struct Shadow {
    lanes: Vec<Lane>,
}

#[derive(Default)]
struct Lane {
    /// Of its latest work.
    time: u64,
    /// With their times.
    waiting: Vec<(u64, Work)>,
    waiting_spans: usize,
    latest: BTreeMap<Way, RangeMap<u64, Mark>>,
    /// Bytes on which its work may have waited for another lane.
    acquired: RangeMap<u64, Mark>,
    /// How many entries it had when what is ordered before everything was last taken out.
    pruned_entries: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Way {
    writes: bool,
    is_atomic: bool,
    is_launch: bool,
}

impl Way {
    fn of(actor: &Actor, touch: Touch) -> Self {
        Self { writes: touch.writes, is_atomic: touch.is_atomic, is_launch: actor.dispatch.is_some() }
    }

    fn conflicts_with(self, other: Self) -> bool {
        (self.writes || other.writes) && !(self.is_atomic && other.is_atomic) && (self.is_launch || other.is_launch)
    }
}

#[derive(Clone)]
struct Mark {
    time: u64,
    actor: Arc<Actor>,
    touch: Touch,
}

impl PartialEq for Mark {
    fn eq(&self, other: &Self) -> bool {
        (self.time, self.touch) == (other.time, other.touch)
    }
}

impl Eq for Mark {}

impl Shadow {
    pub fn add(&mut self, Place { lane, clock }: &Place, work: Work) -> Meetings {
        let mut meetings = Meetings::default();
        for (other, theirs) in self.lanes.iter_mut().enumerate().filter(|(other, it)| it.time > clock.of(*other)) {
            theirs.enter_waiting();
            match theirs.hands_over(&work, clock.of(other)) {
                Some(stream) => meetings.partners.push(stream),
                None => meetings.races.extend(theirs.races_with(&work, clock.of(other))),
            }
        }
        if self.lanes.len() <= *lane {
            self.lanes.resize_with(lane + 1, Lane::default);
        }
        self.lanes[*lane].add(clock.of(*lane), work);
        meetings
    }

    /// Drops what the host has waited for.
    pub fn forget(&mut self, host: &Clock) {
        self.lanes.iter_mut().enumerate().for_each(|(lane, it)| it.forget(host.of(lane)));
    }
}

impl Lane {
    fn add(&mut self, time: u64, work: Work) {
        self.time = time;
        self.waiting_spans += 1 + work.footprint.parts.iter().map(|part| part.spans.len()).sum::<usize>();
        self.waiting.push((time, work));
        if self.waiting_spans > MOST_WAITING_SPANS && self.waiting.len() > 1 {
            self.enter_waiting();
        }
    }

    fn enter_waiting(&mut self) {
        self.waiting_spans = 0;
        for (time, Work { actor, footprint }) in self.waiting.drain(..) {
            for part in &footprint.parts {
                let mark = Mark { time, actor: actor.clone(), touch: part.touch };
                let latest = self.latest.entry(Way::of(&actor, part.touch)).or_default();
                latest.extend(part.ranges().map(|range| (range, mark.clone())));
                if part.touch.acquires {
                    self.acquired.extend(part.ranges().map(|range| (range, mark.clone())));
                }
            }
        }
    }

    fn forget(&mut self, time: u64) {
        if self.time <= time {
            return *self = Self::default();
        }
        let entries = |lane: &Self| lane.latest.values().map(RangeMap::len).sum::<usize>() + lane.acquired.len();
        if entries(self) > 2 * self.pruned_entries + 256 {
            for latest in self.latest.values_mut().chain([&mut self.acquired]) {
                *latest = std::mem::take(latest).into_iter().filter(|(_, mark)| mark.time > time).collect();
            }
            self.pruned_entries = entries(self);
        }
    }

    /// `known` is the time up to which the lane is ordered before the work.
    fn races_with(&self, work: &Work, known: u64) -> Vec<StreamRace> {
        let mut races = BTreeMap::new();
        for part in &work.footprint.parts {
            let own = Way::of(&work.actor, part.touch);
            for (_, latest) in self.latest.iter().filter(|(way, _)| way.conflicts_with(own)) {
                for range in part.ranges() {
                    for (earlier, mark) in latest.overlapping(&range).filter(|(_, mark)| mark.time > known) {
                        races.entry((mark.time, mark.touch, part.touch)).or_insert_with(|| StreamRace {
                            accesses: [
                                access(&mark.actor, mark.touch, earlier),
                                access(&work.actor, part.touch, &range),
                            ],
                            overlap: range.start.max(earlier.start)..range.end.min(earlier.end),
                            block: None,
                        });
                    }
                }
            }
        }
        races.into_values().collect()
    }

    /// The lane's stream, if its unordered work writes what this acquires, or the other way round.
    fn hands_over(&self, work: &Work, known: u64) -> Option<Stream> {
        work.footprint.parts.iter().find_map(|part| {
            let written =
                self.latest.iter().filter(|(way, _)| way.writes && part.touch.acquires).map(|(_, marks)| marks);
            let acquired = Some(&self.acquired).filter(|marks| part.touch.writes && !marks.is_empty());
            let mut marks =
                written.chain(acquired).flat_map(|marks| part.ranges().flat_map(|it| marks.overlapping(it)));
            marks.find(|(_, mark)| mark.time > known).map(|(_, mark)| mark.actor.stream)
        })
    }
}

fn access(actor: &Arc<Actor>, touch: Touch, bytes: &Range<u64>) -> StreamAccess {
    let operation = match touch {
        Touch { writes: false, .. } => Operation::Read,
        Touch { is_atomic: false, .. } => Operation::Write,
        _ => Operation::Atomic,
    };
    StreamAccess { actor: actor.clone(), site: touch.site, operation, bytes: bytes.clone() }
}
