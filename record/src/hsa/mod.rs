//! Safe calls into the HSA runtime. They go to the entry points from before the hook, so none is intercepted.

pub mod abi;
mod code;
mod memory;
pub mod table;

use std::ffi::{CStr, c_void};
use std::ptr;

use abi::{Agent, Executable, SUCCESS, Signal, SignalHandle, Status};
pub use code::{LoadedKernel, Placement};
pub use memory::{Allocation, Memories};
use table::{EntryPoints, LoaderTable};

#[derive(Clone, Debug, thiserror::Error)]
pub enum HsaError {
    #[error("the HSA runtime could not {action}: {cause}")]
    Call { action: &'static str, cause: String },
    #[error("the HSA runtime has no {0}")]
    Missing(&'static str),
}

pub struct Hsa {
    pub original: EntryPoints,
    loader: LoaderTable,
}

impl Hsa {
    pub fn new(original: EntryPoints) -> Result<Self, HsaError> {
        const LOADER_EXTENSION: u16 = 0x201;
        let mut hsa = Self { original, loader: LoaderTable::default() };
        let table = (&raw mut hsa.loader).cast();
        // SAFETY: the runtime fills in no more than the size that it is given.
        let status = unsafe { (original.extension_table)(LOADER_EXTENSION, 1, size_of::<LoaderTable>(), table) };
        hsa.check("provide its loader extension", status)?;
        Ok(hsa)
    }

    pub fn check(&self, action: &'static str, status: Status) -> Result<(), HsaError> {
        if status == SUCCESS { Ok(()) } else { Err(HsaError::Call { action, cause: self.describe(status) }) }
    }

    pub fn describe(&self, status: Status) -> String {
        let mut text = ptr::null();
        // SAFETY: on success, `text` points to a static string.
        unsafe {
            match (self.original.status_text)(status, &mut text) {
                SUCCESS => CStr::from_ptr(text).to_string_lossy().into_owned(),
                _ => format!("status {status:#x}"),
            }
        }
    }

    /// How many waves the device can hold at once.
    pub fn resident_waves(&self, agent: Agent) -> Result<u32, HsaError> {
        const COMPUTE_UNITS: u32 = 0xa002;
        const WAVES_PER_UNIT: u32 = 0xa00a;
        // SAFETY: both attributes are 32-bit integers.
        unsafe {
            let units: u32 = self.query(self.original.agent_info, agent, COMPUTE_UNITS)?;
            let waves: u32 = self.query(self.original.agent_info, agent, WAVES_PER_UNIT)?;
            Ok(units.saturating_mul(waves))
        }
    }

    /// Stops `hsa_shut_down` from ever unloading the runtime.
    pub fn keep_loaded(&self) -> Result<(), HsaError> {
        // SAFETY: on a running runtime, this only counts a reference.
        self.check("stay loaded", unsafe { (self.original.init)() })
    }

    /// Does to a dispatch's own signal what the packet processor did to its stand-in. It never blocks.
    ///
    /// # Safety
    /// `signal` must be the completion signal of a packet that the program still counts as running.
    pub unsafe fn complete(&self, signal: SignalHandle, stand_in: &Signal) {
        // SAFETY: a handle is the address of its signal, which outlives the packets that name it.
        unsafe {
            (*(signal.0 as *const Signal)).copy_timestamps(stand_in);
            (self.original.subtract_from_signal)(signal, 1);
        }
    }

    /// # Safety
    /// The attribute must have the type `T`.
    unsafe fn query<Handle, T: Default>(
        &self,
        function: unsafe extern "C" fn(Handle, u32, *mut c_void) -> Status,
        handle: Handle,
        attribute: u32,
    ) -> Result<T, HsaError> {
        let mut value = T::default();
        // SAFETY: the runtime writes one `T`.
        self.check("answer a query", unsafe { function(handle, attribute, (&raw mut value).cast()) })?;
        Ok(value)
    }

    /// Runs one of the runtime's iterators, which must hand its argument to [`push`] or [`push_from_executable`].
    fn list<T>(&self, iterate: impl FnOnce(*mut c_void) -> Status) -> Result<Vec<T>, HsaError> {
        let mut items = Vec::new();
        self.check("list its objects", iterate((&raw mut items).cast()))?;
        Ok(items)
    }
}

unsafe extern "C" fn push<T>(item: T, items: *mut c_void) -> Status {
    // SAFETY: `Hsa::list` passes a vector of this type.
    unsafe { (*items.cast::<Vec<T>>()).push(item) };
    SUCCESS
}

unsafe extern "C" fn push_from_executable<T>(_: Executable, item: T, items: *mut c_void) -> Status {
    // SAFETY: as for `push`.
    unsafe { push(item, items) }
}
