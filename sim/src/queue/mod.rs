//! The packet processor of one AQL queue. A doorbell is a plain store, so the scheduler polls.

mod packet;
mod signal;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use packet::DispatchPacket;
use packet::{Packet, PacketKind};
pub use signal::Signal;

use crate::code::KernelCache;
use crate::device::Device;
use crate::foreign::Foreign;
use crate::schedule::Dispatch;
use crate::stop::{Failure, Stop};
use crate::{clock, launcher};

// Places in the runtime's `amd_queue_t`.
const WRITE_INDEX: u64 = 56;
const READ_INDEX: u64 = 128;

/// A packet that has started.
struct Started {
    packet: Packet,
    start_time: u64,
    dispatch: Option<Arc<Dispatch>>,
    is_complete: bool,
}

pub struct Queue {
    ring: Foreign,
    slots: u64,
    header: Foreign,
    /// The context-save area, whose header says how to report an exception.
    context: Option<Foreign>,
    /// Those from the read index on. A packet stays in the ring while its kernel may read it.
    started: VecDeque<Started>,
    has_failed: bool,
}

type Launch<'a> = &'a mut dyn FnMut(Arc<Dispatch>);

impl Queue {
    pub fn new(ring: Foreign, ring_bytes: u32, read_index: Foreign, context: Option<Foreign>) -> Option<Self> {
        let slots = Some(u64::from(ring_bytes) / Packet::BYTES).filter(|slots| *slots != 0)?;
        // SAFETY: the read index is a field of the queue's structure.
        let header = unsafe { Foreign::new(read_index.address() - READ_INDEX) };
        Some(Self { ring, slots, header, context, started: VecDeque::new(), has_failed: false })
    }

    /// Completes and starts what it can, and says whether it did either.
    pub fn advance(&mut self, device: &Device, kernels: &mut KernelCache, launch: Launch) -> bool {
        let mut has_advanced = false;
        while !self.has_failed {
            match self.complete(device).and_then(|some| Ok(self.start_next(device, kernels, launch)? || some)) {
                Ok(true) => has_advanced = true,
                Ok(false) => break,
                Err(failure) => self.fail(device, &failure),
            }
        }
        has_advanced
    }

    pub fn cancel(&self) {
        self.started.iter().filter_map(|started| started.dispatch.as_ref()).for_each(|dispatch| dispatch.cancel());
    }

    fn complete(&mut self, device: &Device) -> Result<bool, Failure> {
        let mut has_completed = false;
        let mut position = 0;
        while let Some(started) = self.started.get_mut(position) {
            let completes = match &started.dispatch {
                _ if started.is_complete => false,
                Some(dispatch) => dispatch.conclude(device)?,
                None => true,
            };
            let signal = started.packet.completion_signal().filter(|_| completes);
            let start_time = started.start_time;
            has_completed |= completes;
            started.is_complete |= completes;
            if started.is_complete && position == 0 {
                started.packet.invalidate();
                self.header.atomic64(READ_INDEX).fetch_add(1, Ordering::Release);
                self.started.pop_front();
            } else {
                position += 1;
            }
            if let Some(signal) = signal {
                signal.complete(&device.events, start_time);
            }
        }
        Ok(has_completed)
    }

    fn start_next(&mut self, device: &Device, kernels: &mut KernelCache, launch: Launch) -> Result<bool, Failure> {
        let ahead = self.started.len() as u64;
        let index = self.header.atomic64(READ_INDEX).load(Ordering::Relaxed) + ahead;
        if ahead == self.slots || index >= self.header.atomic64(WRITE_INDEX).load(Ordering::Acquire) {
            return Ok(false);
        }
        let Some(packet) = Packet::at(self.ring.at(index % self.slots * Packet::BYTES)) else { return Ok(false) };
        if packet.waits_for_earlier() && ahead != 0 {
            return Ok(false);
        }
        let mut dispatch = None;
        match packet.kind() {
            PacketKind::Barrier { is_open: false } => return Ok(false),
            PacketKind::Barrier { is_open: true } => {}
            PacketKind::CacheFlush => kernels.suspect_all(),
            PacketKind::Dispatch(fields) => {
                let started = Arc::new(Dispatch::new(device, kernels, fields, self.header.address(), index)?);
                launch(Arc::clone(dispatch.insert(started)));
            }
            PacketKind::Unknown(header) => {
                return Err(Failure { stop: Stop::UnknownPacket(header), place: format!("packet {index}") });
            }
        }
        self.started.push_back(Started { packet, start_time: clock::now(), dispatch, is_complete: false });
        Ok(true)
    }

    /// Stops the queue for good, and tells the runtime as the driver would, so that its handlers and tools' run.
    fn fail(&mut self, device: &Device, failure: &Failure) {
        // Bits of the driver's exception mask.
        const TRAP: u64 = 1 << 1;
        const ILLEGAL_INSTRUCTION: u64 = 1 << 3;
        self.has_failed = true;
        self.cancel();
        device.held_stores.land_all();
        let is_unsupported = failure.stop.is_unsupported();
        let note = if is_unsupported { launcher::note_unsupported } else { launcher::note_fault };
        note(&failure.to_string());
        if let Stop::BadAddress(address) = failure.stop {
            return device.events.report_memory_fault(address);
        }
        let Some((context, reason)) = self.context.and_then(|context| Some((context, context.follow(24)?))) else {
            std::process::abort();
        };
        reason.atomic64(0).store(if is_unsupported { ILLEGAL_INSTRUCTION } else { TRAP }, Ordering::Release);
        device.events.set(context.read(32));
    }
}
