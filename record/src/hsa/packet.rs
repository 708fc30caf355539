//! AQL packets.

use std::ffi::c_void;
use std::mem::transmute;

use super::abi::{QueueHandle, SignalHandle};
use super::layout::layout;

pub type PacketWriter = unsafe extern "C" fn(*const Packet, u64);
pub type Interceptor = unsafe extern "C" fn(*const Packet, u64, u64, *mut c_void, PacketWriter);
/// It gets the marker, the hardware's own queue, and the index there of the next packet.
pub type MarkerHandler = unsafe extern "C" fn(*const InterceptMarker, QueueHandle, u64);

const TYPE_MASK: u16 = 0xff;
const TYPE_VENDOR_SPECIFIC: u16 = 0;
const TYPE_KERNEL_DISPATCH: u16 = 2;
const TYPE_BARRIER_AND: u16 = 3;
const HEADER_BARRIER: u16 = 1 << 8;
const HEADER_FENCES: u16 = 0b1111 << 9;
const HEADER_SYSTEM_FENCES: u16 = 0b1010 << 9;

const FORMAT_PM4_IB: u8 = 1;
const FORMAT_BARRIER_VALUE: u8 = 2;
const FORMAT_INTERCEPT_MARKER: u8 = 0xfe;

layout! {
    /// What packets of every type have in common.
    #[derive(Clone, Copy, Debug)]
    pub struct Packet[64] {
        0 pub header: u16,
        /// Only vendor-specific packets have one.
        2 amd_format: u8,
        3 body: [u8; 53],
        56 completion_signal: SignalHandle,
    }
}

layout! {
    /// `hsa_kernel_dispatch_packet_t`.
    #[derive(Clone, Copy, Debug)]
    pub struct KernelDispatchPacket[64] {
        0 header: u16,
        2 setup: u16,
        4 pub workgroup_size: [u16; 3],
        10 reserved0: u16,
        /// In threads.
        12 pub grid_size: [u32; 3],
        24 pub private_segment_size: u32,
        28 pub group_segment_size: u32,
        32 pub kernel_object: u64,
        40 pub kernarg_address: u64,
        48 reserved2: u64,
        56 pub completion_signal: SignalHandle,
    }
}

layout! {
    /// `hsa_barrier_and_packet_t`.
    #[derive(Default)]
    pub struct BarrierAndPacket[64] {
        0 header: u16,
        2 reserved0: u16,
        4 reserved1: u32,
        8 dep_signal: [SignalHandle; 5],
        48 reserved2: u64,
        56 completion_signal: SignalHandle,
    }
}

layout! {
    /// `amd_aql_intercept_marker_t`. It is for tools, and never reaches the GPU.
    #[derive(Clone, Copy)]
    pub struct InterceptMarker[64] {
        0 header: u16,
        2 format: u8,
        3 reserved: [u8; 5],
        8 pub callback: Option<MarkerHandler>,
        16 user_data: [u64; 6],
    }
}

pub enum PacketKind {
    Dispatch(KernelDispatchPacket),
    Marker(InterceptMarker),
    /// A vendor's format that may start a kernel, as format 3 does.
    UnknownFormat(u8),
    /// A barrier, or a command to the packet processor.
    Other,
}

impl Packet {
    /// It holds back all later packets until `dependency` is zero.
    pub fn barrier(dependency: SignalHandle, completion_signal: SignalHandle) -> Self {
        let mut barrier = BarrierAndPacket { header: TYPE_BARRIER_AND, completion_signal, ..Default::default() };
        barrier.dep_signal[0] = dependency;
        // SAFETY: both are 64 bytes of integers, with no padding.
        unsafe { transmute(barrier) }
    }

    pub fn marker(callback: MarkerHandler) -> Self {
        let marker = InterceptMarker {
            header: TYPE_VENDOR_SPECIFIC,
            format: FORMAT_INTERCEPT_MARKER,
            reserved: [0; 5],
            callback: Some(callback),
            user_data: [0; 6],
        };
        // SAFETY: a marker has no padding, and any bytes make a packet.
        unsafe { transmute(marker) }
    }

    pub fn kind(&self) -> PacketKind {
        // SAFETY: none of these types has padding, and any bytes are valid in each.
        unsafe {
            match (self.header & TYPE_MASK, self.amd_format) {
                (TYPE_KERNEL_DISPATCH, _) => PacketKind::Dispatch(transmute::<Self, KernelDispatchPacket>(*self)),
                (TYPE_VENDOR_SPECIFIC, FORMAT_INTERCEPT_MARKER) => {
                    PacketKind::Marker(transmute::<Self, InterceptMarker>(*self))
                }
                (TYPE_VENDOR_SPECIFIC, FORMAT_PM4_IB | FORMAT_BARRIER_VALUE) => PacketKind::Other,
                (TYPE_VENDOR_SPECIFIC, format) => PacketKind::UnknownFormat(format),
                _ => PacketKind::Other,
            }
        }
    }

    /// Whether it starts only after all earlier packets of its queue have completed.
    pub fn waits_for_earlier(&self) -> bool {
        self.header & HEADER_BARRIER != 0
    }

    pub fn completion_signal(&self) -> Option<SignalHandle> {
        Some(self.completion_signal).filter(|signal| signal.0 != 0 && !matches!(self.kind(), PacketKind::Marker(_)))
    }

    /// Makes it see all earlier stores to memory, and makes its own visible when it completes.
    pub fn with_system_fences(self) -> Self {
        Self { header: self.header & !HEADER_FENCES | HEADER_SYSTEM_FENCES, ..self }
    }
}

impl From<KernelDispatchPacket> for Packet {
    fn from(dispatch: KernelDispatchPacket) -> Self {
        // SAFETY: both are 64 bytes of integers, with no padding.
        unsafe { transmute(dispatch) }
    }
}
