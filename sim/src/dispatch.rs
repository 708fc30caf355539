//! One launch of a kernel.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::code::{Kernel, KernelCache};
use crate::device::Device;
use crate::observe::Totals;
use crate::stop::{Failure, Stop};
use crate::sync::OwnLine;

/// The room in one processor. A workgroup takes the share that its occupancy implies.
pub const PROCESSOR_ROOM: i64 = 1 << 30;
const MAX_PRIVATE_BYTES: u32 = 1 << 20;
/// On hardware, other waves run on for a while after one has stopped, and what they do may explain it.
const TIME_AFTER_FAILURE: Duration = Duration::from_millis(100);
const TURNS_AFTER_FAILURE: u64 = 256;

/// What a packet asks for.
#[derive(Clone, Copy)]
pub struct DispatchPacket {
    pub address: u64,
    pub workgroup_size: [u32; 3],
    /// In threads.
    pub grid: [u32; 3],
    pub private_bytes: u32,
    pub lds_bytes: u32,
    pub descriptor: u64,
    pub arguments: u64,
}

struct FirstFailure {
    failure: Failure,
    time: Instant,
    turn: u64,
}

pub struct Dispatch {
    pub device: &'static Device,
    pub kernel: Arc<Kernel>,
    pub packet: DispatchPacket,
    pub queue_address: u64,
    pub id: u64,
    pub workgroups: [u32; 3],
    pub room: i64,
    /// The workgroups that have started and not ended, and those of them whose last turn ended in a wait. These
    /// change only under the scheduler's lock.
    pub resident: AtomicU32,
    pub waiting: AtomicU32,
    /// How often its workgroups have come back to the scheduler.
    pub turns: AtomicU64,
    /// How many of those were cut short, to keep its workgroups in step.
    pub lockstep_turns: AtomicU32,
    pub totals: Totals,
    workgroup_count: u64,
    claimed: OwnLine<AtomicU64>,
    /// The most workgroups that a thread claims at once.
    longest_claim: u32,
    has_waited: AtomicBool,
    is_cancelled: AtomicBool,
    failure: OnceLock<FirstFailure>,
    name: OnceLock<String>,
}

fn name_of(device: &Device, descriptor: u64) -> String {
    device.loaded_objects.kernel_name(&device.address_space, descriptor).unwrap_or_else(|| format!("{descriptor:#x}"))
}

impl Dispatch {
    pub fn new(
        device: &'static Device,
        kernels: &mut KernelCache,
        packet: DispatchPacket,
        queue_address: u64,
        id: u64,
    ) -> Result<Self, Failure> {
        let refuse = |stop| Failure::new(stop, format!("kernel {}", name_of(device, packet.descriptor)));
        let kernel = kernels.get(device, packet.descriptor).map_err(refuse)?;
        let threads: u64 = packet.workgroup_size.iter().copied().map(u64::from).product();
        let fitting = kernel.descriptor.occupancy(threads.try_into().unwrap_or(u32::MAX), packet.lds_bytes).workgroups;
        if fitting == 0 || threads == 0 {
            let (vgprs, lds_bytes) = (kernel.descriptor.vgprs, packet.lds_bytes);
            return Err(refuse(Stop::DoesNotFit { threads, vgprs, lds_bytes }));
        }
        if packet.private_bytes > MAX_PRIVATE_BYTES {
            return Err(refuse(Stop::TooMuchScratch(packet.private_bytes)));
        }
        let workgroups = std::array::from_fn(|axis| packet.grid[axis].div_ceil(packet.workgroup_size[axis]));
        log::debug!(
            "dispatch {id} on GPU {} is {}, with {workgroups:?} workgroups, of which a processor holds {fitting}",
            device.index,
            name_of(device, packet.descriptor),
        );
        Ok(Self {
            device,
            kernel,
            packet,
            queue_address,
            id,
            workgroups,
            room: PROCESSOR_ROOM / i64::from(fitting),
            resident: AtomicU32::new(0),
            waiting: AtomicU32::new(0),
            turns: AtomicU64::new(0),
            lockstep_turns: AtomicU32::new(0),
            totals: Totals::default(),
            workgroup_count: workgroups.iter().fold(1, |total: u64, count| total.saturating_mul((*count).into())),
            claimed: OwnLine::default(),
            longest_claim: if device.config.jobs == 1 || device.config.interleaves_finely() { 1 } else { fitting },
            has_waited: AtomicBool::new(false),
            is_cancelled: AtomicBool::new(false),
            failure: OnceLock::new(),
            name: OnceLock::new(),
        })
    }

    pub fn name(&self) -> &str {
        self.name.get_or_init(|| name_of(self.device, self.packet.descriptor))
    }

    /// HIP's own kernels are never checked, and ROCm 6 sets up the device's heap with one that races.
    pub fn interleaves_finely(&self) -> bool {
        self.device.config.interleaves_finely()
            && !self.kernel.is_of_runtime.get_or_init(|| self.name().starts_with("__amd_rocclr_"))
    }

    /// The numbers of the next workgroups to start, with x fastest. There may be fewer than are wanted.
    pub fn claim(&self, wanted: u64) -> Range<u64> {
        if self.is_cancelled() {
            return 0..0;
        }
        // Workgroups that wait for each other start strictly in order.
        let count = if self.has_waited() { 1 } else { wanted.clamp(1, self.longest_claim.into()) };
        let first = self.claimed.0.fetch_add(count, Ordering::Relaxed);
        first..self.workgroup_count.min(first + count)
    }

    /// Whether any of its workgroups has had to wait for something outside it.
    pub fn has_waited(&self) -> bool {
        self.has_waited.load(Ordering::Relaxed)
    }

    pub fn note_wait(&self) {
        if !self.has_waited() {
            self.has_waited.store(true, Ordering::Relaxed);
        }
    }

    pub fn unstarted(&self) -> u64 {
        if self.is_cancelled() {
            0
        } else {
            self.workgroup_count.saturating_sub(self.claimed.0.load(Ordering::Relaxed))
        }
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    /// Only the first failure is reported.
    pub fn fail(&self, failure: impl FnOnce() -> Failure) {
        let turn = self.turns.load(Ordering::Relaxed);
        self.failure.get_or_init(|| FirstFailure { failure: failure(), time: Instant::now(), turn });
    }

    pub fn count_turn(&self) {
        let turn = self.turns.fetch_add(1, Ordering::Relaxed);
        let is_over =
            |first: &FirstFailure| turn > first.turn + TURNS_AFTER_FAILURE && first.time.elapsed() > TIME_AFTER_FAILURE;
        if self.failure.get().is_some_and(is_over) {
            self.cancel();
        }
    }

    /// Whether it has ended and the host can see all that it wrote. Once that is so, do not ask again.
    pub fn conclude(&self) -> Result<bool, Failure> {
        if self.unstarted() != 0 || self.resident.load(Ordering::Relaxed) != 0 {
            return Ok(false);
        }
        if let Some(first) = self.failure.get() {
            return Err(first.failure.clone());
        }
        let is_visible = self.device.held_stores.release();
        if is_visible {
            log::debug!("dispatch {} of {} has ended", self.id, self.name());
            self.device.logs.note_dispatch(&self.totals, || self.name());
        }
        Ok(is_visible)
    }
}
