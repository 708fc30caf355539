//! The packet processor of one AQL queue. A doorbell is a plain store, so the scheduler polls.

use std::collections::VecDeque;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::packet::{Packet, PacketKind, Slot};
use crate::abi::hsa::amd_queue_t;
use crate::abi::kfd::*;
use crate::address_space::LAST_ADDRESS;
use crate::code::KernelCache;
use crate::device::Device;
use crate::dispatch::Dispatch;
use crate::foreign::Foreign;
use crate::stop::{Failure, Stop};
use crate::{clock, launcher};

/// A page fault tells only the page.
const PAGE_BYTES: u64 = 4096;

/// A packet that has started.
struct Started {
    packet: Packet,
    start_time: u64,
    dispatch: Option<Arc<Dispatch>>,
    is_complete: bool,
}

pub struct Queue {
    device: &'static Device,
    /// All the machine's, including that one.
    gpus: &'static [Device],
    ring: u64,
    slots: u64,
    header: Foreign<amd_queue_t>,
    /// It says how to report an exception.
    context: Option<Foreign<kfd_context_save_area_header>>,
    /// Those from the read index on. A packet stays in the ring while its kernel may read it.
    started: VecDeque<Started>,
    has_failed: bool,
    has_run_program: bool,
}

type Launch<'a> = &'a mut dyn FnMut(Arc<Dispatch>);

impl Queue {
    /// # Safety
    ///
    /// The memory that the request names lasts as long as the queue.
    pub unsafe fn new(
        device: &'static Device,
        gpus: &'static [Device],
        args: &kfd_ioctl_create_queue_args,
    ) -> Option<Self> {
        let ring = Some(args.ring_base_address).filter(|ring| ring.is_multiple_of(align_of::<Slot>() as u64))?;
        let slots = Some((args.ring_size as usize / size_of::<Slot>()) as u64).filter(|slots| *slots != 0)?;
        let header = args.read_pointer_address.checked_sub(offset_of!(amd_queue_t, read_dispatch_id) as u64)?;
        // SAFETY: as the caller promises.
        let (header, context) = unsafe { (Foreign::new(header)?, Foreign::new(args.ctx_save_restore_address)) };
        Some(Self {
            device,
            gpus,
            ring,
            slots,
            header,
            context,
            started: VecDeque::new(),
            has_failed: false,
            has_run_program: false,
        })
    }

    /// Completes and starts what it can, and says whether it did either.
    pub fn advance(&mut self, kernels: &mut KernelCache, launch: Launch) -> bool {
        let mut has_advanced = false;
        while !self.has_failed {
            match self.complete().and_then(|some| Ok(self.start_next(kernels, launch)? || some)) {
                Ok(true) => has_advanced = true,
                Ok(false) => break,
                Err(failure) => self.fail(&failure),
            }
        }
        has_advanced
    }

    pub fn cancel(&self) {
        self.started.iter().filter_map(|started| started.dispatch.as_ref()).for_each(|dispatch| dispatch.cancel());
    }

    fn complete(&mut self) -> Result<bool, Failure> {
        let mut has_completed = false;
        let mut position = 0;
        while let Some(started) = self.started.get_mut(position) {
            let completes = match &started.dispatch {
                _ if started.is_complete => false,
                Some(dispatch) => dispatch.conclude()?,
                None => true,
            };
            let signal = started.packet.completion_signal().filter(|_| completes);
            let start_time = started.start_time;
            has_completed |= completes;
            started.is_complete |= completes;
            if started.is_complete && position == 0 {
                started.packet.invalidate();
                self.header.read_dispatch_id.fetch_add(1, Ordering::Release);
                self.started.pop_front();
            } else {
                position += 1;
            }
            if let Some(signal) = signal {
                signal.complete(&self.device.events, start_time);
            }
        }
        Ok(has_completed)
    }

    fn start_next(&mut self, kernels: &mut KernelCache, launch: Launch) -> Result<bool, Failure> {
        let ahead = self.started.len() as u64;
        let index = self.header.read_dispatch_id.load(Ordering::Relaxed) + ahead;
        if ahead == self.slots || index >= self.header.write_dispatch_id.load(Ordering::Acquire) {
            return Ok(false);
        }
        // SAFETY: the slot lies in the ring.
        let slot = unsafe { Foreign::new(self.ring + index % self.slots * size_of::<Slot>() as u64) };
        let Some(packet) = slot.and_then(Packet::at) else { return Ok(false) };
        if packet.waits_for_earlier() && ahead != 0 {
            return Ok(false);
        }
        let mut dispatch = None;
        match packet.kind() {
            PacketKind::Barrier { is_open: false } => return Ok(false),
            PacketKind::Barrier { is_open: true } => {}
            PacketKind::CacheFlush => kernels.suspect_all(),
            PacketKind::Dispatch(fields) => {
                let started = Arc::new(Dispatch::new(self.device, kernels, fields, self.header.address(), index)?);
                // The runtime keeps its own copy kernels in host memory.
                let code = || self.device.address_space.find(fields.descriptor);
                if !self.has_run_program && code().is_some_and(|region| !region.is_host) {
                    self.has_run_program = true;
                    launcher::note_first_kernel(self.header.address(), started.name());
                }
                launch(Arc::clone(dispatch.insert(started)));
            }
            PacketKind::Unsupported(what) => {
                return Err(Failure::new(Stop::UnsupportedPacket(what), format!("packet {index}")));
            }
        }
        self.started.push_back(Started { packet, start_time: clock::now(), dispatch, is_complete: false });
        Ok(true)
    }

    fn describe(&self, failure: &Failure) -> String {
        if self.gpus.len() == 1 {
            return failure.to_string();
        }
        let has_address =
            |gpu: &&Device| matches!(failure.stop, Stop::BadAddress(at) if gpu.address_space.find(at).is_some());
        let peer = self.gpus.iter().find(has_address).map(|gpu| gpu.index);
        let hint = peer.map(|peer| format!(" of this GPU; GPU {peer} has it, and peer access is not enabled"));
        format!("GPU {}, {failure}{}", self.device.index, hint.unwrap_or_default())
    }

    /// Stops the queue for good, and tells the runtime as the driver would, so that its handlers and tools' run.
    fn fail(&mut self, failure: &Failure) {
        let device = self.device;
        self.has_failed = true;
        self.cancel();
        device.held_stores.land_all();
        let note = if failure.stop.is_unsupported() { launcher::note_unsupported } else { launcher::note_fault };
        note(&self.describe(failure));
        let exception = match failure.stop {
            Stop::BadAddress(address @ ..=LAST_ADDRESS) => {
                return device.events.report_memory_fault(device.id(), address - address % PAGE_BYTES);
            }
            // These never get as far as the page tables: the wave traps.
            Stop::BadAddress(_) | Stop::MisalignedAtomic(_) => EC_QUEUE_WAVE_APERTURE_VIOLATION,
            Stop::UnsupportedPacket(_) => EC_QUEUE_PACKET_UNSUPPORTED,
            Stop::Unsupported | Stop::Undecodable(_) => EC_QUEUE_WAVE_ILLEGAL_INSTRUCTION,
            _ => EC_QUEUE_WAVE_TRAP,
        };
        let Some(context) = &self.context else { std::process::abort() };
        // SAFETY: the payload is the value of a signal that lasts as long as the queue.
        let Some(payload) = (unsafe { Foreign::<AtomicU64>::new(context.err_payload_addr) }) else {
            std::process::abort()
        };
        payload.store(1 << (exception - 1), Ordering::Release);
        device.events.set(context.err_event_id);
    }
}
