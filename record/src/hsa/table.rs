//! The runtime's tables of entry points, which a tool reads and patches.

use std::ffi::{c_char, c_void};

use super::abi::{
    Agent, CodeReader, EventHandler, Executable, ExecutableVisitor, Interceptor, LoadedCode, MemoryPool,
    QueueErrorHandler, QueueHandle, SignalHandle, Status, Symbol, Visitor,
};

#[repr(C)]
struct Version {
    major: u32,
    table_bytes: u32,
    step: u32,
    reserved: u32,
}

/// `HsaApiTable`, as far as it is used.
#[repr(C)]
pub struct ApiTable {
    version: Version,
    core: *mut Version,
    amd: *mut Version,
}

/// Declares each entry point by its table, its byte offset there, and its parameters.
macro_rules! entry_points {
    ($($table:ident[$offset:literal] $name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[derive(Clone, Copy)]
        pub struct EntryPoints {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl ApiTable {
            /// `None` if a table is too short or lacks an entry.
            pub fn entry_points(&self) -> Option<EntryPoints> {
                // SAFETY: an `ApiTable` only ever comes from the runtime. Each offset is inside its table, and
                // holds null or a function with these parameters.
                unsafe {
                    Some(EntryPoints {$($name: {
                        if ((*self.$table).table_bytes as usize) < $offset + size_of::<usize>() {
                            return None;
                        }
                        self.$table.byte_add($offset).cast::<Option<_>>().read()?
                    },)*})
                }
            }

            /// # Safety
            /// [`Self::entry_points`] must have succeeded, and no other thread may be using the runtime yet.
            pub unsafe fn replace(&mut self, entry_points: &EntryPoints) {
                // SAFETY: the tables are long enough, and the runtime lets its tools write to them.
                unsafe {$(self.$table.byte_add($offset).cast::<usize>().write(entry_points.$name as usize);)*}
            }
        }
    };
}

entry_points! {
    core[16] init() -> Status;
    core[56] iterate_agents(Visitor<Agent>, *mut c_void) -> Status;
    core[64] agent_info(Agent, u32, *mut c_void) -> Status;
    core[72] create_queue(Agent, u32, u32, Option<QueueErrorHandler>, *mut c_void, u32, u32, *mut QueueHandle) -> Status;
    core[88] destroy_queue(QueueHandle) -> Status;
    core[296] copy_memory(*mut c_void, *const c_void, usize) -> Status;
    core[552] subtract_from_signal(SignalHandle, i64);
    core[688] destroy_executable(Executable) -> Status;
    core[696] load_legacy_code(Executable, Agent, u64, *const c_char) -> Status;
    core[704] freeze_executable(Executable, *const c_char) -> Status;
    core[760] symbol_info(Symbol, u32, *mut c_void) -> Status;
    core[768] iterate_symbols(Executable, ExecutableVisitor<Symbol>, *mut c_void) -> Status;
    core[776] status_text(Status, *mut *const c_char) -> Status;
    core[800] extension_table(u16, u16, usize, *mut c_void) -> Status;
    core[944] create_reader(*const c_void, usize, *mut CodeReader) -> Status;
    core[952] destroy_reader(CodeReader) -> Status;
    core[960] create_executable(u32, u32, *const c_char, *mut Executable) -> Status;
    core[976] load_code(Executable, Agent, CodeReader, *const c_char, *mut LoadedCode) -> Status;
    amd[104] pool_info(MemoryPool, u32, *mut c_void) -> Status;
    amd[112] iterate_pools(Agent, Visitor<MemoryPool>, *mut c_void) -> Status;
    amd[120] allocate(MemoryPool, usize, u32, *mut *mut c_void) -> Status;
    amd[128] free(*mut c_void) -> Status;
    amd[168] allow_access(u32, *const Agent, *const u32, *const c_void) -> Status;
    amd[304] register_event_handler(EventHandler, *mut c_void) -> Status;
    amd[312] create_intercept_queue(Agent, u32, u32, Option<QueueErrorHandler>, *mut c_void, u32, u32, *mut QueueHandle) -> Status;
    amd[320] register_interceptor(QueueHandle, Interceptor, *mut c_void) -> Status;
}

/// `hsa_ven_amd_loader_1_01_pfn_t`.
#[repr(C)]
#[derive(Default)]
pub struct LoaderTable {
    unused: [usize; 3],
    pub iterate_loaded_code:
        Option<unsafe extern "C" fn(Executable, ExecutableVisitor<LoadedCode>, *mut c_void) -> Status>,
    pub loaded_code_info: Option<unsafe extern "C" fn(LoadedCode, u32, *mut c_void) -> Status>,
}
