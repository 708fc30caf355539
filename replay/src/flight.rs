//! Which of a wave's LDS accesses are still in flight (rule 3).

use std::collections::VecDeque;

use consan_trace::table::{Completion, Counter, CounterCapacity};

use crate::clock::{Class, Cutoff};

pub struct InFlight {
    lds: Queue,
    vector_memory: Queue,
    /// The time of the oldest flat access that no wait for zero has retired.
    oldest_flat: Option<u32>,
}

/// The operations on one counter, which retire in order.
struct Queue {
    capacity: Option<u8>,
    issued: u64,
    /// For each access in flight, `issued` and the wave's time when it began.
    accesses: VecDeque<(u64, u32)>,
}

impl Queue {
    fn new(capacity: Option<u8>) -> Self {
        Self { capacity, issued: 0, accesses: VecDeque::new() }
    }

    fn retire_all_but(&mut self, youngest: u8) {
        while self.accesses.front().is_some_and(|&(number, _)| self.issued - number >= u64::from(youngest)) {
            self.accesses.pop_front();
        }
    }

    fn oldest(&self) -> Option<u32> {
        self.accesses.front().map(|&(_, time)| time)
    }
}

impl InFlight {
    pub fn new(capacity: CounterCapacity) -> Self {
        Self { lds: Queue::new(capacity.lds), vector_memory: Queue::new(capacity.vector_memory), oldest_flat: None }
    }

    fn queue(&mut self, counter: Counter) -> &mut Queue {
        match counter {
            Counter::Lds => &mut self.lds,
            Counter::VectorMemory => &mut self.vector_memory,
        }
    }

    pub fn issue(&mut self, counter: Counter) {
        let queue = self.queue(counter);
        queue.issued += 1;
        if let Some(capacity) = queue.capacity {
            queue.retire_all_but(capacity);
        }
    }

    pub fn wait(&mut self, counter: Counter, outstanding: u8) {
        self.queue(counter).retire_all_but(outstanding);
        if counter == Counter::Lds && outstanding == 0 {
            self.oldest_flat = None;
        }
    }

    pub fn begin(&mut self, completion: Completion, time: u32) {
        match completion {
            Completion::BeforeBarrier => {}
            Completion::AtLdsZero => self.oldest_flat = self.oldest_flat.or(Some(time)),
            Completion::With(counter) => {
                let queue = self.queue(counter);
                queue.accesses.push_back((queue.issued, time));
            }
        }
    }

    pub fn issued(&self, counter: Counter) -> u64 {
        match counter {
            Counter::Lds => self.lds.issued,
            Counter::VectorMemory => self.vector_memory.issued,
        }
    }

    /// What a barrier orders: the accesses that have completed.
    pub fn completed(&self, now: u32) -> Cutoff {
        self.released(now)
            .with(Class::Counted, self.lds.oldest().unwrap_or(now))
            .with(Class::Flat, self.oldest_flat.unwrap_or(now))
    }

    /// What an atomic releases, and what the wave's own accesses follow: all but direct loads in flight.
    pub fn released(&self, now: u32) -> Cutoff {
        Cutoff::at(now).with(Class::Direct, self.vector_memory.oldest().unwrap_or(now))
    }
}

/// The class of an access's LDS lanes.
pub fn class_of(completion: Completion) -> Class {
    match completion {
        Completion::BeforeBarrier => Class::Settled,
        Completion::With(Counter::Lds) => Class::Counted,
        Completion::AtLdsZero => Class::Flat,
        Completion::With(Counter::VectorMemory) => Class::Direct,
    }
}
