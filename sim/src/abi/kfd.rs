//! The compute driver's requests, after Linux's `kfd_ioctl.h`. The two for IPC exist only in AMD's own driver.

pub const AMDKFD_IOCTL_BASE: u8 = b'K';

pub const AMDKFD_IOC_GET_VERSION: u8 = 0x01;
pub const AMDKFD_IOC_CREATE_QUEUE: u8 = 0x02;
pub const AMDKFD_IOC_DESTROY_QUEUE: u8 = 0x03;
pub const AMDKFD_IOC_SET_MEMORY_POLICY: u8 = 0x04;
pub const AMDKFD_IOC_GET_CLOCK_COUNTERS: u8 = 0x05;
pub const AMDKFD_IOC_UPDATE_QUEUE: u8 = 0x07;
pub const AMDKFD_IOC_CREATE_EVENT: u8 = 0x08;
pub const AMDKFD_IOC_DESTROY_EVENT: u8 = 0x09;
pub const AMDKFD_IOC_SET_EVENT: u8 = 0x0a;
pub const AMDKFD_IOC_RESET_EVENT: u8 = 0x0b;
pub const AMDKFD_IOC_WAIT_EVENTS: u8 = 0x0c;
pub const AMDKFD_IOC_SET_SCRATCH_BACKING_VA: u8 = 0x11;
pub const AMDKFD_IOC_GET_TILE_CONFIG: u8 = 0x12;
pub const AMDKFD_IOC_SET_TRAP_HANDLER: u8 = 0x13;
pub const AMDKFD_IOC_GET_PROCESS_APERTURES_NEW: u8 = 0x14;
pub const AMDKFD_IOC_ACQUIRE_VM: u8 = 0x15;
pub const AMDKFD_IOC_ALLOC_MEMORY_OF_GPU: u8 = 0x16;
pub const AMDKFD_IOC_FREE_MEMORY_OF_GPU: u8 = 0x17;
pub const AMDKFD_IOC_MAP_MEMORY_TO_GPU: u8 = 0x18;
pub const AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU: u8 = 0x19;
pub const AMDKFD_IOC_SET_CU_MASK: u8 = 0x1a;
pub const AMDKFD_IOC_GET_QUEUE_WAVE_STATE: u8 = 0x1b;
pub const AMDKFD_IOC_GET_DMABUF_INFO: u8 = 0x1c;
pub const AMDKFD_IOC_IMPORT_DMABUF: u8 = 0x1d;
pub const AMDKFD_IOC_ALLOC_QUEUE_GWS: u8 = 0x1e;
pub const AMDKFD_IOC_SMI_EVENTS: u8 = 0x1f;
pub const AMDKFD_IOC_SVM: u8 = 0x20;
pub const AMDKFD_IOC_SET_XNACK_MODE: u8 = 0x21;
pub const AMDKFD_IOC_CRIU_OP: u8 = 0x22;
pub const AMDKFD_IOC_AVAILABLE_MEMORY: u8 = 0x23;
pub const AMDKFD_IOC_EXPORT_DMABUF: u8 = 0x24;
pub const AMDKFD_IOC_RUNTIME_ENABLE: u8 = 0x25;
pub const AMDKFD_IOC_DBG_TRAP: u8 = 0x26;
pub const AMDKFD_IOC_IPC_IMPORT_HANDLE: u8 = 0x80;
pub const AMDKFD_IOC_IPC_EXPORT_HANDLE: u8 = 0x81;
pub const AMDKFD_IOC_RLC_SPM: u8 = 0x84;
pub const AMDKFD_IOC_PC_SAMPLE: u8 = 0x85;

#[repr(C)]
pub struct kfd_ioctl_get_version_args {
    pub major_version: u32,
    pub minor_version: u32,
}
assert_layout!(kfd_ioctl_get_version_args: 8);

#[repr(C)]
pub struct kfd_ioctl_get_clock_counters_args {
    pub gpu_clock_counter: u64,
    pub cpu_clock_counter: u64,
    pub system_clock_counter: u64,
    pub system_clock_freq: u64,
}
assert_layout!(kfd_ioctl_get_clock_counters_args: 32, system_clock_freq at 24);

#[repr(C)]
pub struct kfd_ioctl_get_process_apertures_new_args {
    pub kfd_process_device_apertures_ptr: u64,
    pub num_of_nodes: u32,
}
assert_layout!(kfd_ioctl_get_process_apertures_new_args: 16, num_of_nodes at 8);

#[repr(C)]
pub struct kfd_process_device_apertures {
    pub lds_base: u64,
    pub lds_limit: u64,
    pub scratch_base: u64,
    pub scratch_limit: u64,
    pub gpuvm_base: u64,
    pub gpuvm_limit: u64,
    pub gpu_id: u32,
}
assert_layout!(kfd_process_device_apertures: 56, gpu_id at 48);

#[repr(C)]
pub struct kfd_ioctl_get_tile_config_args {
    pub tile_config_ptr: u64,
    pub macro_tile_config_ptr: u64,
    pub num_tile_configs: u32,
    pub num_macro_tile_configs: u32,
    pub gpu_id: u32,
    pub gb_addr_config: u32,
    pub num_banks: u32,
    pub num_ranks: u32,
}
assert_layout!(kfd_ioctl_get_tile_config_args: 40, num_tile_configs at 16, gb_addr_config at 28);

#[repr(C)]
pub struct kfd_ioctl_set_xnack_mode_args {
    /// A negative value is a query.
    pub xnack_enabled: i32,
}

pub const KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK: u32 = 1;
pub const KFD_RUNTIME_ENABLE_CAPS_SUPPORTS_CORE_DUMP_MASK: u32 = 1 << 31;

#[repr(C)]
pub struct kfd_ioctl_runtime_enable_args {
    pub r_debug: u64,
    pub mode_mask: u32,
    pub capabilities_mask: u32,
}
assert_layout!(kfd_ioctl_runtime_enable_args: 16, mode_mask at 8, capabilities_mask at 12);

// Queues

pub const KFD_IOC_QUEUE_TYPE_COMPUTE: u32 = 0;
pub const KFD_IOC_QUEUE_TYPE_COMPUTE_AQL: u32 = 2;

#[repr(C)]
pub struct kfd_ioctl_create_queue_args {
    pub ring_base_address: u64,
    pub write_pointer_address: u64,
    pub read_pointer_address: u64,
    pub doorbell_offset: u64,
    pub ring_size: u32,
    pub gpu_id: u32,
    pub queue_type: u32,
    pub queue_percentage: u32,
    pub queue_priority: u32,
    pub queue_id: u32,
    pub eop_buffer_address: u64,
    pub eop_buffer_size: u64,
    pub ctx_save_restore_address: u64,
}
assert_layout!(
    kfd_ioctl_create_queue_args: 80, read_pointer_address at 16, doorbell_offset at 24, ring_size at 32, gpu_id at 36,
    queue_type at 40, queue_id at 52, ctx_save_restore_address at 72
);

#[repr(C)]
pub struct kfd_ioctl_destroy_queue_args {
    pub queue_id: u32,
}

#[repr(C)]
pub struct kfd_ioctl_alloc_queue_gws_args {
    pub queue_id: u32,
    pub num_gws: u32,
    pub first_gws: u32,
}
assert_layout!(kfd_ioctl_alloc_queue_gws_args: 12, first_gws at 8);

#[repr(C)]
pub struct kfd_context_save_area_header {
    pub wave_state: [u32; 4],
    pub debug_offset: u32,
    pub debug_size: u32,
    pub err_payload_addr: u64,
    pub err_event_id: u32,
}
assert_layout!(kfd_context_save_area_header: 40, err_payload_addr at 24, err_event_id at 32);

// Exception N is bit N - 1 of the payload.
pub const EC_QUEUE_WAVE_TRAP: u32 = 2;
pub const EC_QUEUE_WAVE_ILLEGAL_INSTRUCTION: u32 = 4;
pub const EC_QUEUE_WAVE_APERTURE_VIOLATION: u32 = 6;
pub const EC_QUEUE_PACKET_UNSUPPORTED: u32 = 20;

// Events

pub const KFD_IOC_EVENT_SIGNAL: u32 = 0;
pub const KFD_IOC_EVENT_MEMORY: u32 = 8;
pub const KFD_IOC_WAIT_RESULT_COMPLETE: u32 = 0;
pub const KFD_IOC_WAIT_RESULT_TIMEOUT: u32 = 1;

#[repr(C)]
pub struct kfd_ioctl_create_event_args {
    pub event_page_offset: u64,
    pub event_trigger_data: u32,
    pub event_type: u32,
    pub auto_reset: u32,
    pub node_id: u32,
    pub event_id: u32,
    pub event_slot_index: u32,
}
assert_layout!(kfd_ioctl_create_event_args: 32, event_trigger_data at 8, event_type at 12, auto_reset at 16, event_id at 24);

/// Also the arguments that reset and destroy one.
#[repr(C)]
pub struct kfd_ioctl_set_event_args {
    pub event_id: u32,
}

#[repr(C)]
pub struct kfd_ioctl_wait_events_args {
    pub events_ptr: u64,
    pub num_events: u32,
    pub wait_for_all: u32,
    /// In milliseconds. All ones is for ever.
    pub timeout: u32,
    pub wait_result: u32,
}
assert_layout!(kfd_ioctl_wait_events_args: 24, num_events at 8, timeout at 16, wait_result at 20);

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct kfd_hsa_memory_exception_data {
    pub not_present: u32,
    pub read_only: u32,
    pub no_execute: u32,
    pub imprecise: u32,
    pub va: u64,
    pub gpu_id: u32,
    pub error_type: u32,
}
assert_layout!(kfd_hsa_memory_exception_data: 32, va at 16, gpu_id at 24);

#[repr(C)]
pub union kfd_event_payload {
    pub memory_exception_data: kfd_hsa_memory_exception_data,
    pub last_event_age: u64,
}

#[repr(C)]
pub struct kfd_event_data {
    pub payload: kfd_event_payload,
    pub kfd_event_data_ext: u64,
    pub event_id: u32,
}
assert_layout!(kfd_event_data: 48, event_id at 40);

impl kfd_event_data {
    pub fn last_event_age(&self) -> u64 {
        // SAFETY: both forms start with eight bytes of integers.
        unsafe { self.payload.last_event_age }
    }
}

// Memory

pub const KFD_IOC_ALLOC_MEM_FLAGS_VRAM: u32 = 1;
pub const KFD_IOC_ALLOC_MEM_FLAGS_GTT: u32 = 1 << 1;
pub const KFD_IOC_ALLOC_MEM_FLAGS_USERPTR: u32 = 1 << 2;

#[repr(C)]
pub struct kfd_ioctl_alloc_memory_of_gpu_args {
    pub va_addr: u64,
    pub size: u64,
    pub handle: u64,
    pub mmap_offset: u64,
    pub gpu_id: u32,
    pub flags: u32,
}
assert_layout!(kfd_ioctl_alloc_memory_of_gpu_args: 40, handle at 16, mmap_offset at 24, gpu_id at 32, flags at 36);

#[repr(C)]
pub struct kfd_ioctl_free_memory_of_gpu_args {
    pub handle: u64,
}

/// Also `kfd_ioctl_unmap_memory_from_gpu_args`.
#[repr(C)]
pub struct kfd_ioctl_map_memory_to_gpu_args {
    pub handle: u64,
    pub device_ids_array_ptr: u64,
    pub n_devices: u32,
    pub n_success: u32,
}
assert_layout!(kfd_ioctl_map_memory_to_gpu_args: 24, device_ids_array_ptr at 8, n_devices at 16, n_success at 20);

#[repr(C)]
pub struct kfd_ioctl_get_available_memory_args {
    pub available: u64,
    pub gpu_id: u32,
}
assert_layout!(kfd_ioctl_get_available_memory_args: 16, gpu_id at 8);

#[repr(C)]
pub struct kfd_ioctl_export_dmabuf_args {
    pub handle: u64,
    pub flags: u32,
    pub dmabuf_fd: i32,
}
assert_layout!(kfd_ioctl_export_dmabuf_args: 16, dmabuf_fd at 12);

#[repr(C)]
pub struct kfd_ioctl_get_dmabuf_info_args {
    pub size: u64,
    pub metadata_ptr: u64,
    pub metadata_size: u32,
    pub gpu_id: u32,
    pub flags: u32,
    pub dmabuf_fd: i32,
}
assert_layout!(kfd_ioctl_get_dmabuf_info_args: 32, metadata_size at 16, gpu_id at 20, dmabuf_fd at 28);

#[repr(C)]
pub struct kfd_ioctl_import_dmabuf_args {
    pub va_addr: u64,
    pub handle: u64,
    pub gpu_id: u32,
    pub dmabuf_fd: i32,
}
assert_layout!(kfd_ioctl_import_dmabuf_args: 24, gpu_id at 16, dmabuf_fd at 20);

#[repr(C)]
pub struct kfd_ioctl_ipc_export_handle_args {
    pub handle: u64,
    pub share_handle: [u32; 4],
    pub gpu_id: u32,
    pub flags: u32,
}
assert_layout!(kfd_ioctl_ipc_export_handle_args: 32, share_handle at 8, flags at 28);

#[repr(C)]
pub struct kfd_ioctl_ipc_import_handle_args {
    pub handle: u64,
    pub va_addr: u64,
    pub mmap_offset: u64,
    pub share_handle: [u32; 4],
    pub gpu_id: u32,
    pub flags: u32,
}
assert_layout!(kfd_ioctl_ipc_import_handle_args: 48, mmap_offset at 16, share_handle at 24, gpu_id at 40);

pub const KFD_IOCTL_SVM_OP_SET_ATTR: u32 = 0;
pub const KFD_IOCTL_SVM_ATTR_ACCESS: u32 = 2;
pub const KFD_IOCTL_SVM_ATTR_NO_ACCESS: u32 = 4;

/// `nattr` attributes follow it.
#[repr(C)]
pub struct kfd_ioctl_svm_args {
    pub start_addr: u64,
    pub size: u64,
    pub op: u32,
    pub nattr: u32,
}
assert_layout!(kfd_ioctl_svm_args: 24, op at 16, nattr at 20);

#[repr(C)]
pub struct kfd_ioctl_svm_attribute {
    pub r#type: u32,
    pub value: u32,
}
assert_layout!(kfd_ioctl_svm_attribute: 8);
