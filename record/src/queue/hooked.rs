//! What the recorder keeps for one queue of the program.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::callers::{Caller, Callers};
use super::rewrite::PacketRewriter;
use super::ring::Ring;
use crate::context::Context;
use crate::drain::QueueState;
use crate::hip::Call;
use crate::hsa::abi::{Agent, QueueErrorHandler};
use crate::hsa::packet::{Packet, PacketWriter};
use crate::support::lock;

/// The program's own.
#[derive(Clone, Copy)]
pub struct ErrorHandler {
    pub function: QueueErrorHandler,
    pub data: usize,
}

pub struct Queue {
    context: &'static Context,
    pub agent: Agent,
    pub is_cooperative: bool,
    pub error_handler: Option<ErrorHandler>,
    state: Arc<QueueState>,
    callers: Callers,
    rewriter: Mutex<PacketRewriter>,
    ring: Arc<Ring>,
}

impl Queue {
    pub fn new(
        context: &'static Context,
        agent: Agent,
        is_cooperative: bool,
        error_handler: Option<ErrorHandler>,
    ) -> Self {
        let state = Arc::<QueueState>::default();
        let rewriter = Mutex::new(PacketRewriter::new(context, agent, is_cooperative, state.clone()));
        Self {
            context,
            agent,
            is_cooperative,
            error_handler,
            state,
            callers: Callers::default(),
            rewriter,
            ring: Ring::new(context),
        }
    }

    /// The calling thread is about to write the packets with these indices.
    pub fn reserve(&self, packets: Range<u64>) {
        let caller = self.caller(packets.end - packets.start);
        self.callers.add(packets, caller);
    }

    fn caller(&self, packets: u64) -> Caller {
        Caller { stack: self.context.process.stacks.capture(), call: Call::reserving(packets) }
    }

    /// It never waits long for a dispatch, which may itself be waiting for the program.
    pub fn rewrite(&self, packets: &[Packet], first_index: u64) -> Vec<Packet> {
        self.context.process.drain.wait_for_room();
        let caller = |position: usize| {
            let known = self.callers.of(first_index + position as u64);
            known.unwrap_or_else(|| Arc::new(self.caller(1)))
        };
        let rewritten =
            if self.state.is_dead() { packets.to_vec() } else { lock(&self.rewriter).rewrite(packets, caller) };
        // A later tool may have added packets, so only the first index is sure to be the program's.
        self.callers.forget_before(first_index);
        rewritten
    }

    /// # Safety
    /// `writer` must be that of this queue's intercept callback, which must not have returned.
    pub unsafe fn submit(&self, packets: &[Packet], writer: PacketWriter) {
        // SAFETY: as the caller promises.
        unsafe { self.ring.submit(packets, writer) };
    }

    /// Call this before the runtime's queue goes.
    pub fn close_ring(&self) {
        self.ring.close();
    }

    pub fn mark_dead(&self) {
        self.state.mark_dead();
        self.ring.close();
    }

    pub fn is_idle(&self) -> bool {
        self.state.is_idle()
    }

    /// Returns whether the drain thread has let go of the queue's memory.
    pub fn detach(&self) -> bool {
        self.state.mark_dead();
        !lock(&self.rewriter).has_memory() || self.context.process.drain.salvage()
    }
}
