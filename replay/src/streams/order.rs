//! The order that streams, events, graphs, pools and waits on the host put work in.

use std::ops::Range;

use consan_trace::host::{Awaited, Stream, Work};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

/// For each lane, how much of its work has come before. A *lane* is a stream, or a branch of the graphs launched in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clock(Vec<u64>);

impl Clock {
    pub fn of(&self, lane: usize) -> u64 {
        self.0.get(lane).copied().unwrap_or(0)
    }

    fn raise(&mut self, lane: usize, time: u64) {
        if self.0.len() <= lane {
            self.0.resize(lane + 1, 0);
        }
        self.0[lane] = self.0[lane].max(time);
    }

    fn join(&mut self, other: &Self) {
        other.0.iter().enumerate().rev().for_each(|(lane, &time)| self.raise(lane, time));
    }
}

/// One piece of work's. Its own time is in its clock.
pub struct Place {
    pub lane: usize,
    pub clock: Clock,
}

#[derive(Default)]
struct StreamState {
    clock: Clock,
    lanes: Vec<usize>,
}

#[derive(Default)]
struct DeviceState {
    null: Clock,
    blocking: Clock,
    all: Clock,
}

#[derive(Default)]
pub struct Order {
    /// What the host has waited for. All later work comes after it.
    pub host: Clock,
    /// All work so far.
    latest: Clock,
    lane_count: usize,
    /// Those of destroyed streams.
    spare_lanes: Vec<usize>,
    streams: FxHashMap<Stream, StreamState>,
    devices: FxHashMap<u32, DeviceState>,
    events: FxHashMap<u64, Clock>,
    /// The frees of bytes that a pool may lend again.
    freed: RangeMap<u64, Clock>,
}

impl Order {
    /// A place for each piece of work.
    pub fn submit(&mut self, stream: Stream, work: &[Work]) -> Vec<Place> {
        let start = self.start(stream);
        let (mut places, mut end) = (Vec::<Place>::with_capacity(work.len()), start.clone());
        for work in work {
            let mut clock = start.clone();
            work.after.iter().filter_map(|&earlier| places.get(earlier as usize)).for_each(|it| clock.join(&it.clock));
            let lane = self.lane_after(stream, &clock);
            let time = self.latest.of(lane) + 1;
            self.latest.raise(lane, time);
            clock.raise(lane, time);
            end.join(&clock);
            places.push(Place { lane, clock });
        }
        self.advance(stream, end);
        places
    }

    pub fn record_event(&mut self, event: u64, stream: Stream) {
        let clock = self.start(stream);
        self.events.insert(event, clock.clone());
        self.advance(stream, clock);
    }

    pub fn destroy_event(&mut self, event: u64) {
        self.events.remove(&event);
    }

    /// HIP waits for the stream first.
    pub fn destroy_stream(&mut self, stream: Stream) {
        if let Some(StreamState { clock, lanes }) = self.streams.remove(&stream) {
            self.host.join(&clock);
            self.spare_lanes.extend(lanes);
        }
    }

    pub fn wait(&mut self, waiter: Option<Stream>, awaited: Awaited) {
        let clock = match awaited {
            Awaited::Stream(stream) if stream.number == 0 => Some(self.start(stream)),
            Awaited::Stream(stream) => self.streams.get(&stream).map(|state| state.clock.clone()),
            Awaited::Event(event) => self.events.get(&event).cloned(),
            Awaited::Device(device) => self.devices.get(&device).map(|state| state.all.clone()),
            Awaited::Everything => Some(self.latest.clone()),
        };
        let clock = clock.unwrap_or_default();
        match waiter {
            Some(stream) => self.follow(stream, &clock),
            None => self.host.join(&clock),
        }
    }

    /// What follows in either stream comes after all that both hold.
    pub fn tie(&mut self, one: Stream, other: Stream) {
        self.wait(Some(one), Awaited::Stream(other));
        self.wait(Some(other), Awaited::Stream(one));
    }

    /// The bytes go back to their pool once the stream has got this far.
    pub fn free(&mut self, stream: Stream, bytes: Range<u64>) {
        let clock = self.start(stream);
        self.freed.insert(bytes, clock);
    }

    /// A pool lends bytes only once their free has happened, or is sure to happen first.
    pub fn allocate(&mut self, stream: Option<Stream>, bytes: Range<u64>) {
        let mut clock = Clock::default();
        self.freed.overlapping(&bytes).for_each(|(_, freed)| clock.join(freed));
        self.freed.remove(bytes);
        match stream {
            Some(stream) => self.follow(stream, &clock),
            None => self.host.join(&clock),
        }
    }

    fn follow(&mut self, stream: Stream, earlier: &Clock) {
        let mut clock = self.start(stream);
        clock.join(earlier);
        self.advance(stream, clock);
    }

    /// What the stream's next command comes after.
    fn start(&mut self, stream: Stream) -> Clock {
        let mut clock = self.streams.entry(stream).or_default().clock.clone();
        let device = self.devices.entry(stream.device).or_default();
        clock.join(&self.host);
        match stream {
            Stream { number: 0, .. } => clock.join(&device.blocking),
            Stream { is_blocking: true, .. } => clock.join(&device.null),
            _ => {}
        }
        clock
    }

    fn advance(&mut self, stream: Stream, clock: Clock) {
        let device = self.devices.entry(stream.device).or_default();
        device.all.join(&clock);
        match stream {
            Stream { number: 0, .. } => device.null.join(&clock),
            Stream { is_blocking: true, .. } => device.blocking.join(&clock),
            _ => {}
        }
        self.streams.entry(stream).or_default().clock = clock;
    }

    /// One of the stream's lanes, all of whose work is in `clock`.
    fn lane_after(&mut self, stream: Stream, clock: &Clock) -> usize {
        let lanes = &mut self.streams.entry(stream).or_default().lanes;
        lanes.iter().copied().find(|&lane| clock.of(lane) == self.latest.of(lane)).unwrap_or_else(|| {
            let lane = self.spare_lanes.pop().unwrap_or(self.lane_count);
            self.lane_count = self.lane_count.max(lane + 1);
            lanes.push(lane);
            lane
        })
    }
}
