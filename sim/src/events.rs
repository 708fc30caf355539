//! The driver's events, on which the runtime's threads block.

use std::sync::Mutex;
use std::thread::Thread;
use std::time::{Duration, Instant};

use crate::abi::kfd::{KFD_IOC_EVENT_MEMORY, KFD_IOC_EVENT_SIGNAL, kfd_event_data, kfd_hsa_memory_exception_data};
use crate::sync::Unpoisoned;

/// An event's id is also its slot in the runtime's page of mailboxes.
const MAX_EVENTS: usize = 4096;

struct Event {
    kind: u32,
    resets_itself: bool,
    is_set: bool,
    /// One more than the number of times that it was set.
    age: u64,
    fault: kfd_hsa_memory_exception_data,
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
struct Awaited<'a> {
    entry: &'a mut kfd_event_data,
    /// The event counts once its age is another.
    stale_age: u64,
}

#[derive(Default)]
pub struct Events(Mutex<Table>);

impl Events {
    pub fn create(&self, kind: u32, resets_itself: bool) -> Option<u32> {
        let mut table = self.0.lock().unpoisoned();
        let id = table.free_ids.pop().map_or(table.events.len().max(1), |id| id as usize);
        if id >= MAX_EVENTS {
            return None;
        }
        if id >= table.events.len() {
            table.events.resize_with(id + 1, || None);
        }
        let waiters = Vec::new();
        table.events[id] =
            Some(Event { kind, resets_itself, is_set: false, age: 1, fault: Default::default(), waiters });
        Some(id as u32)
    }

    pub fn destroy(&self, id: u32) {
        let mut table = self.0.lock().unpoisoned();
        if let Some(mut event) = table.events.get_mut(id as usize).and_then(Option::take) {
            event.set();
            table.free_ids.push(id);
        }
    }

    pub fn set(&self, id: u32) {
        if let Some(event) = self.0.lock().unpoisoned().get(id).filter(|event| event.kind == KFD_IOC_EVENT_SIGNAL) {
            event.set();
        }
    }

    pub fn reset(&self, id: u32) {
        if let Some(event) = self.0.lock().unpoisoned().get(id) {
            event.is_set = false;
        }
    }

    pub fn report_memory_fault(&self, gpu_id: u32, page: u64) {
        let mut table = self.0.lock().unpoisoned();
        for event in table.events.iter_mut().flatten().filter(|event| event.kind == KFD_IOC_EVENT_MEMORY) {
            event.fault = kfd_hsa_memory_exception_data { not_present: 1, va: page, gpu_id, ..Default::default() };
            event.set();
        }
    }

    /// Gives `false` if the time runs out, and `None` if there is no such event.
    pub fn wait(&self, entries: &mut [kfd_event_data], wants_all: bool, limit: Option<Duration>) -> Option<bool> {
        let deadline = limit.map(|limit| Instant::now() + limit);
        let me = std::thread::current();
        let mut table = self.0.lock().unpoisoned();
        if entries.iter().any(|entry| table.get(entry.event_id).is_none()) {
            return None;
        }
        let awaited: Vec<_> = entries.iter_mut().filter_map(|entry| begin_waiting(&mut table, entry, &me)).collect();
        let has_ended = loop {
            let counts = |awaited: &&Awaited| {
                table.get(awaited.entry.event_id).is_none_or(|event| event.age != awaited.stale_age)
            };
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
        awaited.into_iter().for_each(|awaited| end_waiting(&mut table, awaited, &me));
        Some(has_ended)
    }
}

fn begin_waiting<'a>(table: &mut Table, entry: &'a mut kfd_event_data, thread: &Thread) -> Option<Awaited<'a>> {
    let event = table.get(entry.event_id)?;
    let known_age = Some(entry.last_event_age()).filter(|age| event.kind == KFD_IOC_EVENT_SIGNAL && *age != 0);
    let stale_age = if event.is_set { 0 } else { known_age.unwrap_or(event.age) };
    event.is_set &= !event.resets_itself;
    event.waiters.push(thread.clone());
    Some(Awaited { entry, stale_age })
}

fn end_waiting(table: &mut Table, awaited: Awaited, thread: &Thread) {
    let Some(event) = table.get(awaited.entry.event_id) else { return };
    event.waiters.retain(|waiter| waiter.id() != thread.id());
    match event.kind {
        _ if event.age == awaited.stale_age => {}
        KFD_IOC_EVENT_SIGNAL if awaited.entry.last_event_age() != 0 => awaited.entry.payload.last_event_age = event.age,
        KFD_IOC_EVENT_MEMORY => awaited.entry.payload.memory_exception_data = event.fault,
        _ => {}
    }
}
