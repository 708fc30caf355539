//! The graphics driver's requests, after Linux's `drm.h` and `amdgpu_drm.h`, and the structures of libdrm's `amdgpu.h`.

pub const DRM_IOCTL_BASE: u8 = b'd';

pub const DRM_IOCTL_VERSION: u8 = 0x00;
pub const DRM_IOCTL_AMDGPU_GEM_MMAP: u8 = 0x41;
pub const DRM_IOCTL_AMDGPU_GEM_VA: u8 = 0x48;
pub const DRM_IOCTL_SYNCOBJ_CREATE: u8 = 0xbf;
pub const DRM_IOCTL_SYNCOBJ_DESTROY: u8 = 0xc0;
pub const DRM_IOCTL_SYNCOBJ_WAIT: u8 = 0xc3;
pub const DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT: u8 = 0xca;

#[repr(C)]
pub struct drm_version {
    pub version_major: i32,
    pub version_minor: i32,
    pub version_patchlevel: i32,
    pub name_len: u64,
    pub name: u64,
    pub date_len: u64,
    pub date: u64,
    pub desc_len: u64,
    pub desc: u64,
}
assert_layout!(drm_version: 64, name_len at 16, date_len at 32, desc_len at 48);

#[repr(C)]
pub struct drm_syncobj_create {
    pub handle: u32,
    pub flags: u32,
}
assert_layout!(drm_syncobj_create: 8);

#[repr(C)]
pub union drm_amdgpu_gem_mmap {
    pub handle: u32,
    pub addr_ptr: u64,
}
assert_layout!(drm_amdgpu_gem_mmap: 8);

pub const AMDGPU_VA_OP_MAP: u32 = 1;
pub const AMDGPU_VA_OP_UNMAP: u32 = 2;

#[repr(C)]
pub struct drm_amdgpu_gem_va {
    pub handle: u32,
    pub _pad: u32,
    pub operation: u32,
    pub flags: u32,
    pub va_address: u64,
    pub offset_in_bo: u64,
    pub map_size: u64,
}
assert_layout!(drm_amdgpu_gem_va: 40, operation at 8, va_address at 16, offset_in_bo at 24, map_size at 32);

pub const AMDGPU_IDS_FLAGS_FUSION: u64 = 1;

#[repr(C)]
#[derive(Default)]
pub struct amdgpu_gpu_info {
    pub asic_id: u32,
    pub chip_rev: u32,
    pub chip_external_rev: u32,
    pub family_id: u32,
    pub ids_flags: u64,
    pub max_engine_clk: u64,
    pub max_memory_clk: u64,
    pub num_shader_engines: u32,
    pub num_shader_arrays_per_engine: u32,
    pub avail_quad_shader_pipes: u32,
    pub max_quad_shader_pipes: u32,
    pub cache_entries_per_quad_pipe: u32,
    pub num_hw_gfx_contexts: u32,
    pub rb_pipes: u32,
    pub enabled_rb_pipes_mask: u32,
    /// In kilohertz.
    pub gpu_counter_freq: u32,
}
assert_layout!(amdgpu_gpu_info: 80, family_id at 12, ids_flags at 16, gpu_counter_freq at 72);

// The values of `amdgpu_bo_handle_type`.
pub const AMDGPU_BO_HANDLE_TYPE_KMS: u32 = 1;
pub const AMDGPU_BO_HANDLE_TYPE_DMA_BUF_FD: u32 = 2;
pub const AMDGPU_BO_HANDLE_TYPE_KMS_NOIMPORT: u32 = 3;

pub const AMDGPU_GEM_DOMAIN_GTT: u32 = 2;
pub const AMDGPU_GEM_DOMAIN_VRAM: u32 = 4;

#[repr(C)]
pub struct amdgpu_bo_import_result {
    pub buf_handle: u64,
    pub alloc_size: u64,
}
assert_layout!(amdgpu_bo_import_result: 16);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct amdgpu_bo_metadata {
    pub flags: u64,
    pub tiling_info: u64,
    pub size_metadata: u32,
    pub umd_metadata: [u32; 64],
}
assert_layout!(amdgpu_bo_metadata: 280, size_metadata at 16, umd_metadata at 20);

#[repr(C)]
pub struct amdgpu_bo_info {
    pub alloc_size: u64,
    pub phys_alignment: u64,
    pub preferred_heap: u32,
    pub alloc_flags: u64,
    pub metadata: amdgpu_bo_metadata,
}
assert_layout!(amdgpu_bo_info: 312, preferred_heap at 16, metadata at 32);
