//! Remembers who launched each packet.
//!
//! Streams share queues, so the thread whose doorbell brings a packet to the intercept callback may not be the one that
//! wrote it. A stack is therefore taken when its thread reserves the packet's place in the ring.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::hip::Call;
use crate::stack::Captured;
use crate::support::lock;

pub struct Caller {
    pub stack: Captured,
    /// `None` unless HIP is watched, and launches a kernel.
    pub call: Option<Arc<Call>>,
}

#[derive(Default)]
pub struct Callers(Mutex<Vec<(Range<u64>, Arc<Caller>)>>);

impl Callers {
    pub fn add(&self, packets: Range<u64>, caller: Caller) {
        lock(&self.0).push((packets, Arc::new(caller)));
    }

    /// `None` if the program moved the write index itself, as only a queue's sole writer can.
    pub fn of(&self, packet: u64) -> Option<Arc<Caller>> {
        lock(&self.0).iter().find(|(packets, _)| packets.contains(&packet)).map(|(_, caller)| caller.clone())
    }

    pub fn forget_before(&self, packet: u64) {
        lock(&self.0).retain(|(packets, _)| packets.end > packet);
    }
}
