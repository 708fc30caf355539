//! Signals, queues and packets, after ROCr's `hsa.h`, `hsa_ext_amd.h`, `amd_hsa_queue.h` and `amd_hsa_signal.h`.

use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

#[repr(C)]
pub struct amd_signal_t {
    pub kind: i64,
    pub value: AtomicI64,
    pub event_mailbox_ptr: u64,
    pub event_id: u32,
    pub reserved1: u32,
    pub start_ts: AtomicU64,
    pub end_ts: AtomicU64,
}
assert_layout!(amd_signal_t: 48, value at 8, event_mailbox_ptr at 16, event_id at 24, start_ts at 32, end_ts at 40);

pub const HSA_SIGNAL_CONDITION_EQ: u32 = 0;
pub const HSA_SIGNAL_CONDITION_NE: u32 = 1;
pub const HSA_SIGNAL_CONDITION_LT: u32 = 2;
pub const HSA_WAIT_STATE_ACTIVE: u32 = 1;

#[repr(C)]
pub struct amd_queue_t {
    pub hsa_queue: [AtomicU64; 5],
    pub caps: u32,
    pub reserved1: [u32; 3],
    pub write_dispatch_id: AtomicU64,
    pub group_segment_aperture_base_hi: u32,
    pub private_segment_aperture_base_hi: u32,
    pub max_cu_id: u32,
    pub max_wave_id: u32,
    pub max_legacy_doorbell_dispatch_id_plus_1: AtomicU64,
    pub legacy_doorbell_lock: AtomicU32,
    pub reserved2: [u32; 9],
    pub read_dispatch_id: AtomicU64,
}
assert_layout!(amd_queue_t: 136, write_dispatch_id at 56, read_dispatch_id at 128);

pub const HSA_PACKET_TYPE_VENDOR_SPECIFIC: u8 = 0;
pub const HSA_PACKET_TYPE_INVALID: u8 = 1;
pub const HSA_PACKET_TYPE_KERNEL_DISPATCH: u8 = 2;
pub const HSA_PACKET_TYPE_BARRIER_AND: u8 = 3;
pub const HSA_PACKET_TYPE_AGENT_DISPATCH: u8 = 4;
pub const HSA_PACKET_TYPE_BARRIER_OR: u8 = 5;
/// The place of a bit in `header`, whose low byte is the type.
pub const HSA_PACKET_HEADER_BARRIER: u32 = 8;

pub const AMD_AQL_FORMAT_PM4_IB: u8 = 1;
pub const HSA_AMD_PACKET_TYPE_BARRIER_VALUE: u8 = 2;
pub const HSA_AMD_PACKET_TYPE_EXT_KERNEL_DISPATCH: u8 = 3;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct hsa_kernel_dispatch_packet_t {
    pub header: u16,
    pub setup: u16,
    pub workgroup_size: [u16; 3],
    pub reserved0: u16,
    pub grid_size: [u32; 3],
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: u64,
    pub reserved2: u64,
    pub completion_signal: u64,
}
assert_layout!(
    hsa_kernel_dispatch_packet_t: 64, workgroup_size at 4, grid_size at 12, private_segment_size at 24,
    group_segment_size at 28, kernel_object at 32, kernarg_address at 40, completion_signal at 56
);

/// Also `hsa_barrier_or_packet_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hsa_barrier_and_packet_t {
    pub header: u16,
    pub reserved0: u16,
    pub reserved1: u32,
    pub dep_signal: [u64; 5],
    pub reserved2: u64,
    pub completion_signal: u64,
}
assert_layout!(hsa_barrier_and_packet_t: 64, dep_signal at 8, completion_signal at 56);

/// Every vendor packet starts with `header` and `amd_format`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hsa_amd_barrier_value_packet_t {
    pub header: u16,
    pub amd_format: u8,
    pub reserved: u8,
    pub reserved0: u32,
    pub signal: u64,
    pub value: i64,
    pub mask: i64,
    pub cond: u32,
    pub reserved1: u32,
    pub reserved2: u64,
    pub reserved3: u64,
    pub completion_signal: u64,
}
assert_layout!(
    hsa_amd_barrier_value_packet_t: 64, amd_format at 2, signal at 8, value at 16, mask at 24, cond at 32,
    completion_signal at 56
);
