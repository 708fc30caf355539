//! Puts packets into the ring that the GPU reads, and holds back those that do not fit.
//!
//! The runtime would hold them back itself, but ROCm 7 then aborts if one submission has overfilled an empty ring: it
//! takes its own retry barrier for done, and finds no room for another. It would also run later callbacks on its
//! event thread, long after their launches. So the runtime is only ever given what fits. The rest waits here, and a
//! thread writes it to the ring as any producer of packets would.

use std::arch::x86_64::_mm_sfence;
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;
use std::{ptr, thread};

use crate::context::Context;
use crate::hsa::abi::{HsaQueue, QueueHandle};
use crate::hsa::packet::{InterceptMarker, Packet, PacketKind, PacketWriter};
use crate::hsa::tables::CoreApiTable;
use crate::support::{lock, spawn};

/// The runtime keeps one slot free for its retry barrier, and may take one for a command of its own.
const SPARE_SLOTS: u64 = 2;
/// A ring's read index raises no interrupt, so it is polled while packets wait.
const POLL: Duration = Duration::from_micros(200);

pub struct Ring {
    context: &'static Context,
    state: Mutex<State>,
    backlog_shrank: Condvar,
}

#[derive(Default)]
struct State {
    /// Found at the first submission.
    hardware: Option<HardwareQueue>,
    has_dispatched: bool,
    is_closed: bool,
    backlog: VecDeque<Packet>,
}

/// The queue that lies behind the one that the program sees.
#[derive(Clone, Copy)]
struct HardwareQueue {
    handle: QueueHandle,
    call: &'static CoreApiTable,
}

impl Ring {
    pub fn new(context: &'static Context) -> Arc<Self> {
        Arc::new(Self { context, state: Mutex::default(), backlog_shrank: Condvar::new() })
    }

    /// It waits only once the program has a whole ring of packets outstanding, when it would have to wait anyway.
    ///
    /// # Safety
    /// `writer` must be that of this queue's intercept callback, which must not have returned.
    pub unsafe fn submit(self: &Arc<Self>, packets: &[Packet], writer: PacketWriter) {
        // SAFETY: the runtime copies the packets before it returns.
        let write = |packets: &[Packet]| unsafe { writer(packets.as_ptr(), packets.len() as u64) };
        let mut state = lock(&self.state);
        if state.hardware.is_none() {
            state.hardware = HardwareQueue::find(&self.context.hsa.original.core, write);
        }
        let Some(hardware) = state.hardware else { return write(packets) };
        if !state.has_dispatched && packets.iter().any(|packet| !matches!(packet.kind(), PacketKind::Other)) {
            state.has_dispatched = true;
            self.context.process.journal.announce_queue(hardware.handle.0);
        }
        if state.backlog.is_empty() && packets.len() as u64 <= hardware.free_slots() {
            return write(packets);
        }
        if state.is_closed {
            return;
        }
        let has_thread = !state.backlog.is_empty();
        state.backlog.extend(packets);
        if !has_thread {
            let ring = self.clone();
            if let Err(error) = spawn("consan-ring", move || ring.feed(hardware)) {
                self.context.process.journal.fail_and_exit(&format!("cannot start a thread: {error}"));
            }
        }
        // Of the packets that the recorder submits, at least one in three is the program's.
        let limit = 2 * hardware.fields().size as usize + SPARE_SLOTS as usize;
        let is_long = |state: &mut State| state.backlog.len() > limit;
        drop(self.backlog_shrank.wait_while(state, is_long).unwrap_or_else(PoisonError::into_inner));
    }

    /// Drops the packets that wait, since the GPU will take no more.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        state.is_closed = true;
        state.backlog.clear();
        self.backlog_shrank.notify_all();
    }

    /// Returns once the backlog is empty, or the ring closed.
    fn feed(&self, hardware: HardwareQueue) {
        loop {
            let mut state = lock(&self.state);
            while let Some(packet) = state.backlog.pop_front_if(|_| hardware.free_slots() > 0) {
                hardware.write(&packet);
            }
            self.backlog_shrank.notify_all();
            if state.backlog.is_empty() {
                return;
            }
            drop(state);
            thread::sleep(POLL);
        }
    }
}

impl HardwareQueue {
    /// A marker's callback is the one place where the runtime names that queue.
    fn find(call: &'static CoreApiTable, write: impl FnOnce(&[Packet])) -> Option<Self> {
        thread_local!(static FOUND: Cell<Option<QueueHandle>> = const { Cell::new(None) });
        extern "C" fn keep_queue(_marker: *const InterceptMarker, queue: QueueHandle, _index: u64) {
            FOUND.set(Some(queue));
        }
        write(&[Packet::marker(keep_queue)]);
        FOUND.take().map(|handle| Self { handle, call })
    }

    fn fields(&self) -> &HsaQueue {
        // SAFETY: the queue exists during its callbacks, and for as long as packets wait for it.
        unsafe { &*(self.handle.0 as *const HsaQueue) }
    }

    fn free_slots(self) -> u64 {
        // SAFETY: as in `fields`. The read index comes first, so that it cannot have passed the other.
        let used = unsafe {
            let read = (self.call.hsa_queue_load_read_index_scacquire)(self.handle);
            (self.call.hsa_queue_load_write_index_scacquire)(self.handle).wrapping_sub(read)
        };
        u64::from(self.fields().size).saturating_sub(used.saturating_add(SPARE_SLOTS))
    }

    /// There must be a free slot.
    fn write(self, packet: &Packet) {
        let (queue, header) = (self.fields(), size_of_val(&packet.header));
        // SAFETY: as in `fields`. The slot is free and in the ring, and the GPU ignores it until it has its header.
        unsafe {
            if let PacketKind::Marker(marker) = packet.kind() {
                let index = (self.call.hsa_queue_load_write_index_scacquire)(self.handle);
                return marker.callback.map_or((), |callback| callback(&marker, self.handle, index));
            }
            let index = self.call.hsa_queue_add_write_index[0](self.handle, 1);
            let slot = (queue.base_address as *mut Packet).add((index % u64::from(queue.size)) as usize).cast::<u8>();
            let body = ptr::from_ref(packet).cast::<u8>().add(header);
            ptr::copy_nonoverlapping(body, slot.add(header), size_of::<Packet>() - header);
            // The ring may lie in device memory, to which the processor combines and reorders its stores.
            _mm_sfence();
            AtomicU16::from_ptr(slot.cast()).store(packet.header, Ordering::Release);
            (self.call.hsa_signal_store_screlease)(queue.doorbell_signal, index as i64);
        }
    }
}
