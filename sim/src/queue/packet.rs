//! What an AQL packet asks for.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU16, Ordering};

use crate::abi::hsa::*;
use crate::dispatch::DispatchPacket;
use crate::foreign::Foreign;
use crate::signal::Signal;

/// One place in a ring. The runtime writes the header last, and from then on the rest is the GPU's to read.
#[repr(C, align(64))]
pub struct Slot {
    header: AtomicU16,
    rest: UnsafeCell<[u8; 62]>,
}

// SAFETY: the header decides who may use the rest.
unsafe impl Sync for Slot {}

/// Each form is 64 bytes of integers, so any may be read.
union Contents {
    dispatch: hsa_kernel_dispatch_packet_t,
    barrier: hsa_barrier_and_packet_t,
    vendor: hsa_amd_barrier_value_packet_t,
}

pub enum PacketKind {
    Dispatch(DispatchPacket),
    Barrier {
        is_open: bool,
    },
    CacheFlush,
    /// With words for what it is.
    Unsupported(String),
}

pub struct Packet {
    slot: Foreign<Slot>,
    contents: Contents,
}

impl Packet {
    /// `None` until the packet has been written.
    pub fn at(slot: Foreign<Slot>) -> Option<Self> {
        let is_written = slot.header.load(Ordering::Acquire) as u8 != HSA_PACKET_TYPE_INVALID;
        // SAFETY: the runtime leaves a written packet alone.
        is_written.then(|| Self { contents: unsafe { (slot.address() as *const Contents).read() }, slot })
    }

    fn forms(&self) -> (&hsa_kernel_dispatch_packet_t, &hsa_barrier_and_packet_t, &hsa_amd_barrier_value_packet_t) {
        // SAFETY: see `Contents`.
        unsafe { (&self.contents.dispatch, &self.contents.barrier, &self.contents.vendor) }
    }

    pub fn waits_for_earlier(&self) -> bool {
        self.forms().0.header >> HSA_PACKET_HEADER_BARRIER & 1 != 0
    }

    /// All forms have it in the same place.
    pub fn completion_signal(&self) -> Option<Signal> {
        signal(self.forms().0.completion_signal)
    }

    pub fn invalidate(&self) {
        self.slot.header.store(HSA_PACKET_TYPE_INVALID.into(), Ordering::Release);
    }

    pub fn kind(&self) -> PacketKind {
        let (dispatch, barrier, vendor) = self.forms();
        let mut satisfied = barrier.dep_signal.into_iter().filter_map(signal).map(|signal| signal.value() == 0);
        let is_met = |signal: Signal| Signal::meets(signal.value() & vendor.mask, vendor.cond, vendor.value);
        match dispatch.header as u8 {
            HSA_PACKET_TYPE_KERNEL_DISPATCH => PacketKind::Dispatch(describe(dispatch, self.slot.address())),
            HSA_PACKET_TYPE_BARRIER_AND => PacketKind::Barrier { is_open: satisfied.all(|is_zero| is_zero) },
            HSA_PACKET_TYPE_BARRIER_OR => {
                PacketKind::Barrier { is_open: satisfied.reduce(|a, b| a || b).unwrap_or(true) }
            }
            HSA_PACKET_TYPE_VENDOR_SPECIFIC => match vendor.amd_format {
                // The runtime sends raw commands only to flush caches after it has loaded code.
                AMD_AQL_FORMAT_PM4_IB => PacketKind::CacheFlush,
                HSA_AMD_PACKET_TYPE_BARRIER_VALUE => {
                    PacketKind::Barrier { is_open: signal(vendor.signal).is_none_or(is_met) }
                }
                HSA_AMD_PACKET_TYPE_EXT_KERNEL_DISPATCH => {
                    PacketKind::Unsupported("vendor packets of format 3, which dispatch clusters of workgroups".into())
                }
                format => PacketKind::Unsupported(format!("vendor packets of format {format}")),
            },
            HSA_PACKET_TYPE_AGENT_DISPATCH => PacketKind::Unsupported("agent dispatch packets".into()),
            other => PacketKind::Unsupported(format!("packets of type {other}")),
        }
    }
}

fn signal(handle: u64) -> Option<Signal> {
    // SAFETY: the signals that a packet names last until it has completed.
    unsafe { Signal::from_handle(handle) }
}

fn describe(packet: &hsa_kernel_dispatch_packet_t, address: u64) -> DispatchPacket {
    let dimensions = usize::from(packet.setup & 3).max(1);
    let used = |sizes: [u32; 3]| std::array::from_fn(|axis| if axis < dimensions { sizes[axis] } else { 1 });
    DispatchPacket {
        address,
        workgroup_size: used(packet.workgroup_size.map(u32::from)),
        grid: used(packet.grid_size),
        private_bytes: packet.private_segment_size,
        lds_bytes: packet.group_segment_size,
        descriptor: packet.kernel_object,
        arguments: packet.kernarg_address,
    }
}
