//! The runtime's tables of functions, which a tool reads and patches. `hsa_api_trace.h` declares them.

use std::cmp::Ordering;
use std::ffi::{c_char, c_void};
use std::mem::{MaybeUninit, offset_of};
use std::ptr;

use super::abi::{
    Agent, CodeObjectReader, EventHandler, Executable, ExecutableVisitor, LoadedCodeObject, MemoryPool, PointerInfo,
    QueueCreateDesc, QueueErrorHandler, QueueHandle, SignalHandle, Status, Symbol, Visitor,
};
use super::layout::layout;
use super::packet::Interceptor;

/// Of the two tables below, from ROCm 6.0 on. Entries are only ever added at the end; any other change raises it.
const TABLE_MAJOR_VERSION: u32 = 2;
/// Of the table that points to them.
const NEWEST_ROOT_VERSION: u32 = 3;

pub type GetInfo<Handle> = unsafe extern "C" fn(Handle, u32, *mut c_void) -> Status;
type CreateQueue =
    unsafe extern "C" fn(Agent, u32, u32, Option<QueueErrorHandler>, *mut c_void, u32, u32, *mut QueueHandle) -> Status;
type AcquireQueue =
    unsafe extern "C" fn(Agent, u32, u32, Option<QueueErrorHandler>, *mut c_void, u64, *mut QueueHandle) -> Status;
type LoadIndex = unsafe extern "C" fn(QueueHandle) -> u64;
type AddIndex = unsafe extern "C" fn(QueueHandle, u64) -> u64;
type SwapIndex = unsafe extern "C" fn(QueueHandle, u64, u64) -> u64;

layout! {
    #[derive(Clone, Copy)]
    pub struct ApiTableVersion[16] {
        0 major_id: u32,
        /// The table's size in bytes.
        4 minor_id: u32,
        8 step_id: u32,
        12 reserved: u32,
    }
}

layout! {
    /// As far as it is used, like the others.
    pub struct HsaApiTable[32] {
        0 version: ApiTableVersion,
        16 core: *mut ApiTableVersion,
        24 amd_ext: *mut ApiTableVersion,
    }
}

layout! {
    #[derive(Clone, Copy)]
    pub struct CoreApiTable[984] {
        0 version: ApiTableVersion,
        16 pub hsa_init: unsafe extern "C" fn() -> Status,
        24 unused1: [usize; 4],
        56 pub hsa_iterate_agents: unsafe extern "C" fn(Visitor<Agent>, *mut c_void) -> Status,
        64 pub hsa_agent_get_info: GetInfo<Agent>,
        72 pub hsa_queue_create: CreateQueue,
        80 unused2: usize,
        88 pub hsa_queue_destroy: unsafe extern "C" fn(QueueHandle) -> Status,
        96 unused3: usize,
        104 pub hsa_queue_load_read_index_scacquire: LoadIndex,
        112 unused4: usize,
        120 pub hsa_queue_load_write_index_scacquire: LoadIndex,
        128 unused5: [usize; 3],
        /// One for each memory order, as below.
        152 pub hsa_queue_cas_write_index: [SwapIndex; 4],
        /// `scacq_screl`, `scacquire`, `relaxed` and `screlease`.
        184 pub hsa_queue_add_write_index: [AddIndex; 4],
        216 unused6: [usize; 10],
        296 pub hsa_memory_copy: unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> Status,
        304 unused7: [usize; 6],
        352 pub hsa_signal_store_screlease: unsafe extern "C" fn(SignalHandle, i64),
        360 unused8: [usize; 24],
        552 pub hsa_signal_subtract_screlease: unsafe extern "C" fn(SignalHandle, i64),
        560 unused9: [usize; 16],
        688 pub hsa_executable_destroy: unsafe extern "C" fn(Executable) -> Status,
        696 pub hsa_executable_load_code_object: unsafe extern "C" fn(Executable, Agent, u64, *const c_char) -> Status,
        704 pub hsa_executable_freeze: unsafe extern "C" fn(Executable, *const c_char) -> Status,
        712 unused10: [usize; 6],
        760 pub hsa_executable_symbol_get_info: GetInfo<Symbol>,
        768 pub hsa_executable_iterate_symbols:
            unsafe extern "C" fn(Executable, ExecutableVisitor<Symbol>, *mut c_void) -> Status,
        776 pub hsa_status_string: unsafe extern "C" fn(Status, *mut *const c_char) -> Status,
        784 unused11: [usize; 2],
        800 pub hsa_system_get_major_extension_table: unsafe extern "C" fn(u16, u16, usize, *mut c_void) -> Status,
        808 unused12: [usize; 17],
        944 pub hsa_code_object_reader_create_from_memory:
            unsafe extern "C" fn(*const c_void, usize, *mut CodeObjectReader) -> Status,
        952 pub hsa_code_object_reader_destroy: unsafe extern "C" fn(CodeObjectReader) -> Status,
        960 pub hsa_executable_create_alt: unsafe extern "C" fn(u32, u32, *const c_char, *mut Executable) -> Status,
        968 unused13: usize,
        976 pub hsa_executable_load_agent_code_object:
            unsafe extern "C" fn(Executable, Agent, CodeObjectReader, *const c_char, *mut LoadedCodeObject) -> Status,
    }
}

layout! {
    /// The optional entries are those that ROCm 6 lacks.
    #[derive(Clone, Copy)]
    pub struct AmdExtTable[712] {
        0 version: ApiTableVersion,
        16 unused1: [usize; 2],
        32 pub hsa_amd_profiling_set_profiler_enabled: unsafe extern "C" fn(QueueHandle, i32) -> Status,
        40 unused2: [usize; 7],
        96 pub hsa_amd_queue_cu_set_mask: unsafe extern "C" fn(QueueHandle, u32, *const u32) -> Status,
        104 pub hsa_amd_memory_pool_get_info: GetInfo<MemoryPool>,
        112 pub hsa_amd_agent_iterate_memory_pools:
            unsafe extern "C" fn(Agent, Visitor<MemoryPool>, *mut c_void) -> Status,
        120 pub hsa_amd_memory_pool_allocate: unsafe extern "C" fn(MemoryPool, usize, u32, *mut *mut c_void) -> Status,
        128 pub hsa_amd_memory_pool_free: unsafe extern "C" fn(*mut c_void) -> Status,
        136 unused3: [usize; 4],
        168 pub hsa_amd_agents_allow_access: unsafe extern "C" fn(u32, *const Agent, *const u32, *const c_void) -> Status,
        176 unused4: [usize; 8],
        240 pub hsa_amd_pointer_info:
            unsafe extern "C" fn(u64, *mut PointerInfo, *const c_void, *mut u32, *mut *mut Agent) -> Status,
        248 unused5: usize,
        256 pub hsa_amd_ipc_memory_create: unsafe extern "C" fn(*mut c_void, usize, *mut c_void) -> Status,
        264 unused9: [usize; 5],
        304 pub hsa_amd_register_system_event_handler: unsafe extern "C" fn(EventHandler, *mut c_void) -> Status,
        312 pub hsa_amd_queue_intercept_create: CreateQueue,
        320 pub hsa_amd_queue_intercept_register: unsafe extern "C" fn(QueueHandle, Interceptor, *mut c_void) -> Status,
        328 pub hsa_amd_queue_set_priority: unsafe extern "C" fn(QueueHandle, u32) -> Status,
        336 unused6: [usize; 6],
        384 pub hsa_amd_svm_attributes_set: unsafe extern "C" fn(u64, u64, *mut c_void, usize) -> Status,
        392 unused7: [usize; 29],
        624 pub hsa_amd_counted_queue_acquire: Option<AcquireQueue>,
        632 pub hsa_amd_counted_queue_release: Option<unsafe extern "C" fn(QueueHandle) -> Status>,
        640 unused8: [usize; 8],
        704 pub hsa_amd_queue_create: Option<unsafe extern "C" fn(Agent, *mut QueueCreateDesc, u32) -> Status>,
    }
}

layout! {
    /// `hsa_ven_amd_loader_1_01_pfn_t`.
    #[derive(Default)]
    pub struct LoaderTable[40] {
        0 unused: [usize; 3],
        24 pub hsa_ven_amd_loader_executable_iterate_loaded_code_objects:
            Option<unsafe extern "C" fn(Executable, ExecutableVisitor<LoadedCodeObject>, *mut c_void) -> Status>,
        32 pub hsa_ven_amd_loader_loaded_code_object_get_info: Option<GetInfo<LoadedCodeObject>>,
    }
}

#[derive(Clone, Copy)]
pub struct Tables {
    pub core: CoreApiTable,
    pub amd: AmdExtTable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnknownTable {
    #[error("this runtime is too old: consan needs ROCm 6.0 or later, and a Python wheel may bundle an older one")]
    TooOld,
    #[error("this runtime is too new: its interface for tools has changed, so upgrade consan")]
    TooNew,
}

impl HsaApiTable {
    pub fn read(&self) -> Result<Tables, UnknownTable> {
        if self.version.major_id > NEWEST_ROOT_VERSION {
            return Err(UnknownTable::TooNew);
        }
        // SAFETY: only the runtime makes this table. All that follows `unused7` may be zero.
        unsafe {
            Ok(Tables {
                core: read_table(self.core, size_of::<CoreApiTable>())?,
                amd: read_table(self.amd_ext, offset_of!(AmdExtTable, unused7))?,
            })
        }
    }

    /// Entries that the runtime lacks are left out.
    ///
    /// # Safety
    /// `tables` must derive from [`Self::read`], and no other thread may be using the runtime yet.
    pub unsafe fn write(&mut self, tables: &Tables) {
        // SAFETY: no more is written than each table holds, and the runtime lets its tools write to them.
        unsafe {
            copy_table::<CoreApiTable>((&raw const tables.core).cast(), self.core);
            copy_table::<AmdExtTable>((&raw const tables.amd).cast(), self.amd_ext);
        }
    }
}

/// # Safety
/// `table` must be the runtime's own `T`, whose fields from `least_bytes` on must allow zero.
unsafe fn read_table<T>(table: *const ApiTableVersion, least_bytes: usize) -> Result<T, UnknownTable> {
    // SAFETY: every table starts with its version.
    let version = unsafe { *table };
    match version.major_id.cmp(&TABLE_MAJOR_VERSION) {
        Ordering::Greater => Err(UnknownTable::TooNew),
        Ordering::Equal if version.minor_id as usize >= least_bytes => {
            let mut copy = MaybeUninit::<T>::zeroed();
            // SAFETY: the runtime fills in every entry that its table has room for.
            unsafe {
                copy_table::<T>(table, copy.as_mut_ptr().cast());
                Ok(copy.assume_init())
            }
        }
        _ => Err(UnknownTable::TooOld),
    }
}

/// # Safety
/// Both tables must hold a `T`, or else as many bytes as the version in `from` states.
unsafe fn copy_table<T>(from: *const ApiTableVersion, to: *mut ApiTableVersion) {
    // SAFETY: as the caller promises.
    unsafe { ptr::copy_nonoverlapping(from.cast::<u8>(), to.cast(), size_of::<T>().min((*from).minor_id as usize)) };
}
