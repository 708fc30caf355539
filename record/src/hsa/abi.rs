//! Handles, queues and signals. They are the same in every runtime from ROCm 6 on.

use std::ffi::c_void;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use super::layout::layout;

pub type Status = u32;
pub const SUCCESS: Status = 0;
pub const ERROR: Status = 0x1000;
pub const ERROR_INVALID_ARGUMENT: Status = 0x1001;

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub u64);
    )*};
}

handles!(Agent, CodeObjectReader, Executable, LoadedCodeObject, MemoryPool, QueueHandle, SignalHandle, Symbol);

pub const QUEUE_TYPE_MULTI: u32 = 0;
pub const QUEUE_TYPE_COOPERATIVE: u32 = 2;
pub const QUEUE_PRIORITY_NORMAL: u32 = 1;

pub const MEMORY_FAULT: u32 = 0;
/// The kinds of `hsa_amd_event_t` after which no kernel of the process runs again.
pub const FATAL_EVENTS: [(u32, &str); 2] = [(MEMORY_FAULT, "a memory access fault"), (1, "a hardware exception")];

pub type Visitor<T> = unsafe extern "C" fn(T, *mut c_void) -> Status;
pub type ExecutableVisitor<T> = unsafe extern "C" fn(Executable, T, *mut c_void) -> Status;
pub type QueueErrorHandler = unsafe extern "C" fn(Status, QueueHandle, *mut c_void);
pub type EventHandler = unsafe extern "C" fn(*const Event, *mut c_void) -> Status;

layout! {
    /// `hsa_amd_event_t`, with the fields of a memory fault.
    #[derive(Clone, Copy)]
    pub struct Event[24] {
        0 pub event_type: u32,
        8 pub agent: Agent,
        16 pub virtual_address: u64,
    }
}

layout! {
    /// `hsa_queue_t`, to which a [`QueueHandle`] points.
    pub struct HsaQueue[40] {
        0 queue_type: u32,
        4 features: u32,
        8 pub base_address: u64,
        16 pub doorbell_signal: SignalHandle,
        /// In packets.
        24 pub size: u32,
        28 reserved1: u32,
        32 id: u64,
    }
}

layout! {
    /// `hsa_amd_queue_create_desc_t`, with the member of its union that is for compute queues.
    pub struct QueueCreateDesc[96] {
        0 pub version: u16,
        2 flags: u16,
        4 pub engine_type: u8,
        5 reserved1: [u8; 3],
        8 pub queue_size_bytes: u32,
        12 pub priority: u32,
        16 pub callback: Option<QueueErrorHandler>,
        24 pub callback_data: *mut c_void,
        32 pub queue: QueueHandle,
        40 pub cu_mask: *const u32,
        48 pub queue_type: u32,
        52 pub private_segment_size: u32,
        /// In bits.
        56 pub cu_mask_count: u32,
        60 reserved2: [u32; 9],
    }
}

impl QueueCreateDesc {
    pub const VERSION: u16 = 1;
    pub const ENGINE_COMPUTE: u8 = 0;
}

layout! {
    /// `hsa_amd_pointer_info_t`, as far as it is used.
    #[derive(Default)]
    pub struct PointerInfo[48] {
        0 pub size: u32,
        /// Zero if the runtime does not know the address.
        4 pub pointer_type: u32,
        8 pub agent_base_address: u64,
        16 pub host_base_address: u64,
        24 pub size_in_bytes: u64,
        32 user_data: u64,
        40 pub agent_owner: Agent,
    }
}

layout! {
    /// `amd_signal_t`. The packet processor accepts any such structure in memory that it can reach.
    #[repr(align(64))]
    #[derive(Debug, Default)]
    pub struct AmdSignal[64] {
        0 kind: AtomicU64,
        8 value: AtomicI64,
        /// Zero, so that completion raises no interrupt.
        16 event_mailbox_ptr: u64,
        24 event_id: u32,
        28 reserved1: u32,
        32 start_ts: AtomicU64,
        40 end_ts: AtomicU64,
    }
}

impl AmdSignal {
    const KIND_USER: u64 = 1;
    const ARMED: i64 = 1;

    pub fn handle(&self) -> SignalHandle {
        SignalHandle(std::ptr::from_ref(self) as u64)
    }

    pub fn arm(&self) {
        self.kind.store(Self::KIND_USER, Ordering::Relaxed);
        self.value.store(Self::ARMED, Ordering::Release);
    }

    pub fn fire(&self) {
        self.value.store(0, Ordering::Release);
    }

    /// Also true of one that was overwritten, which would otherwise never fire.
    pub fn has_fired(&self) -> bool {
        self.value.load(Ordering::Acquire) != Self::ARMED
    }

    pub fn copy_timestamps(&self, from: &Self) {
        self.start_ts.store(from.start_ts.load(Ordering::Relaxed), Ordering::Relaxed);
        self.end_ts.store(from.end_ts.load(Ordering::Relaxed), Ordering::Relaxed);
    }
}
