//! The driver's events, on which the runtime's threads block.

use std::sync::Mutex;
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::{Errno, GPU_ID};
use crate::foreign::Foreign;
use crate::sync::Unpoisoned;

const SIGNAL: u32 = 0;
const MEMORY_FAULT: u32 = 8;
/// An event's id is also its slot in the runtime's page of mailboxes.
const MAX_EVENTS: usize = 4096;
/// The size of a `kfd_event_data`, and the place of its id.
const ENTRY_BYTES: u64 = 48;
const ENTRY_ID: u64 = 40;

struct Event {
    kind: u32,
    resets_itself: bool,
    is_set: bool,
    /// One more than the number of times that it was set.
    age: u64,
    fault_address: u64,
    waiters: Vec<Thread>,
}

impl Event {
    fn set(&mut self) {
        self.is_set = !self.resets_itself || self.waiters.is_empty();
        self.age += 1;
        self.waiters.iter().for_each(Thread::unpark);
    }
}

#[derive(Default)]
struct Table {
    /// Indexed by id. No event has id 0.
    events: Vec<Option<Event>>,
    free_ids: Vec<u32>,
}

impl Table {
    fn get(&mut self, id: u32) -> Option<&mut Event> {
        self.events.get_mut(id as usize)?.as_mut()
    }
}

/// One of the events that a thread waits for.
struct Awaited {
    entry: Foreign,
    id: u32,
    /// The event counts once its age is another.
    stale_age: u64,
}

#[derive(Default)]
pub struct Events(Mutex<Table>);

impl Events {
    pub(super) fn create(&self, kind: u32, resets_itself: bool) -> Result<u32, Errno> {
        let mut table = self.0.lock().unpoisoned();
        let id = table.free_ids.pop().map_or(table.events.len().max(1), |id| id as usize);
        if id >= MAX_EVENTS {
            return Err(Errno::NO_MEMORY);
        }
        if id >= table.events.len() {
            table.events.resize_with(id + 1, || None);
        }
        let waiters = Vec::new();
        table.events[id] = Some(Event { kind, resets_itself, is_set: false, age: 1, fault_address: 0, waiters });
        Ok(id as u32)
    }

    pub(super) fn destroy(&self, id: u32) {
        let mut table = self.0.lock().unpoisoned();
        if let Some(mut event) = table.events.get_mut(id as usize).and_then(Option::take) {
            event.set();
            table.free_ids.push(id);
        }
    }

    pub fn set(&self, id: u32) {
        if let Some(event) = self.0.lock().unpoisoned().get(id).filter(|event| event.kind == SIGNAL) {
            event.set();
        }
    }

    pub(super) fn reset(&self, id: u32) {
        if let Some(event) = self.0.lock().unpoisoned().get(id) {
            event.is_set = false;
        }
    }

    pub fn report_memory_fault(&self, address: u64) {
        let mut table = self.0.lock().unpoisoned();
        for event in table.events.iter_mut().flatten().filter(|event| event.kind == MEMORY_FAULT) {
            event.fault_address = address;
            event.set();
        }
    }

    /// Returns `false` if the time runs out.
    pub(super) fn wait(&self, entries: Foreign, count: u32, wants_all: bool, milliseconds: u32) -> Result<bool, Errno> {
        let deadline = (milliseconds != u32::MAX).then(|| Instant::now() + Duration::from_millis(milliseconds.into()));
        let me = std::thread::current();
        let mut table = self.0.lock().unpoisoned();
        let entries = (0..u64::from(count)).map(|index| entries.at(index * ENTRY_BYTES));
        if entries.clone().any(|entry| table.get(entry.read(ENTRY_ID)).is_none()) {
            return Err(Errno::INVALID);
        }
        let awaited: Vec<Awaited> = entries.filter_map(|entry| begin_waiting(&mut table, entry, &me)).collect();
        let has_ended = loop {
            let counts = |awaited: &&Awaited| table.get(awaited.id).is_none_or(|event| event.age != awaited.stale_age);
            let happened = awaited.iter().filter(counts).count();
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let has_ended = happened >= if wants_all { awaited.len() } else { 1 };
            if has_ended || left == Some(Duration::ZERO) {
                break has_ended;
            }
            drop(table);
            left.map_or_else(std::thread::park, std::thread::park_timeout);
            table = self.0.lock().unpoisoned();
        };
        awaited.iter().for_each(|awaited| end_waiting(&mut table, awaited, &me));
        Ok(has_ended)
    }
}

fn begin_waiting(table: &mut Table, entry: Foreign, thread: &Thread) -> Option<Awaited> {
    let id = entry.read(ENTRY_ID);
    let event = table.get(id)?;
    let known_age = Some(entry.read::<u64>(0)).filter(|age| event.kind == SIGNAL && *age != 0);
    let stale_age = if event.is_set { 0 } else { known_age.unwrap_or(event.age) };
    event.is_set &= !event.resets_itself;
    event.waiters.push(thread.clone());
    Some(Awaited { entry, id, stale_age })
}

fn end_waiting(table: &mut Table, awaited: &Awaited, thread: &Thread) {
    let Some(event) = table.get(awaited.id) else { return };
    event.waiters.retain(|waiter| waiter.id() != thread.id());
    match event.kind {
        _ if event.age == awaited.stale_age => {}
        SIGNAL if awaited.entry.read::<u64>(0) != 0 => awaited.entry.write(0, event.age),
        // The first word says that the page is not present.
        MEMORY_FAULT => awaited.entry.write(0, [1, 0, event.fault_address, GPU_ID.into()]),
        _ => {}
    }
}
