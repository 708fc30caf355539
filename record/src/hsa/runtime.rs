//! Safe calls into the runtime. They go to the functions from before the hook, so none is intercepted.

use std::ffi::{CStr, c_void};
use std::ptr;

use super::abi::{Agent, AmdSignal, Executable, PointerInfo, SUCCESS, SignalHandle, Status};
use super::tables::{GetInfo, LoaderTable, Tables, UnknownTable};

#[derive(Clone, Debug, thiserror::Error)]
pub enum HsaError {
    #[error("the HSA runtime could not {action}: {cause}")]
    Call { action: &'static str, cause: String },
    #[error("the HSA runtime has no {0}")]
    Missing(&'static str),
    #[error(transparent)]
    Table(#[from] UnknownTable),
}

pub struct Hsa {
    pub original: Tables,
    pub(super) loader: LoaderTable,
    /// In the order in which the runtime lists them.
    pub gpus: Vec<Agent>,
}

impl Hsa {
    pub fn new(original: Tables) -> Result<Self, HsaError> {
        const EXTENSION_AMD_LOADER: u16 = 0x201;
        const INFO_DEVICE: u32 = 17;
        const DEVICE_TYPE_GPU: u32 = 1;
        let mut hsa = Self { original, loader: LoaderTable::default(), gpus: Vec::new() };
        let (get_table, table) = (original.core.hsa_system_get_major_extension_table, (&raw mut hsa.loader).cast());
        // SAFETY: the runtime fills in no more than the size that it is given.
        let status = unsafe { get_table(EXTENSION_AMD_LOADER, 1, size_of::<LoaderTable>(), table) };
        hsa.check("provide its loader extension", status)?;
        for agent in hsa.agents()? {
            // SAFETY: the attribute is a 32-bit integer.
            if unsafe { hsa.agent_info::<u32>(agent, INFO_DEVICE) }? == DEVICE_TYPE_GPU {
                hsa.gpus.push(agent);
            }
        }
        Ok(hsa)
    }

    pub fn check(&self, action: &'static str, status: Status) -> Result<(), HsaError> {
        if status == SUCCESS { Ok(()) } else { Err(HsaError::Call { action, cause: self.describe(status) }) }
    }

    pub fn describe(&self, status: Status) -> String {
        let mut text = ptr::null();
        // SAFETY: on success, `text` points to a static string.
        unsafe {
            match (self.original.core.hsa_status_string)(status, &mut text) {
                SUCCESS => CStr::from_ptr(text).to_string_lossy().into_owned(),
                _ => format!("status {status:#x}"),
            }
        }
    }

    /// How many waves the device can hold at once.
    pub fn resident_waves(&self, agent: Agent) -> Result<u32, HsaError> {
        const INFO_COMPUTE_UNIT_COUNT: u32 = 0xa002;
        const INFO_MAX_WAVES_PER_CU: u32 = 0xa00a;
        // SAFETY: both attributes are 32-bit integers.
        unsafe {
            let units: u32 = self.agent_info(agent, INFO_COMPUTE_UNIT_COUNT)?;
            Ok(units.saturating_mul(self.agent_info(agent, INFO_MAX_WAVES_PER_CU)?))
        }
    }

    pub fn product_name(&self, agent: Agent) -> Result<String, HsaError> {
        const INFO_PRODUCT_NAME: u32 = 0xa009;
        // SAFETY: the attribute is 64 characters.
        let halves: [[u8; 32]; 2] = unsafe { self.agent_info(agent, INFO_PRODUCT_NAME) }?;
        let name = halves.as_flattened().split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(name).into_owned())
    }

    /// `None` if the address is in no allocation of the runtime's.
    pub fn pointer_info(&self, address: u64) -> Option<PointerInfo> {
        let mut info = PointerInfo::default();
        info.size = size_of::<PointerInfo>() as u32;
        let query = self.original.amd.hsa_amd_pointer_info;
        // SAFETY: the runtime only looks the address up, and writes no more than the size that it is given.
        let status = unsafe { query(address, &mut info, ptr::null(), ptr::null_mut(), ptr::null_mut()) };
        (status == SUCCESS && info.pointer_type != 0).then_some(info)
    }

    pub fn is_device_memory(&self, address: u64) -> bool {
        self.pointer_info(address).is_some_and(|info| self.gpus.contains(&info.agent_owner))
    }

    /// Stops `hsa_shut_down` from ever unloading the runtime.
    pub fn keep_loaded(&self) -> Result<(), HsaError> {
        // SAFETY: on a running runtime, this only counts a reference.
        self.check("stay loaded", unsafe { (self.original.core.hsa_init)() })
    }

    /// Does to a dispatch's own signal what the packet processor did to its stand-in. It never blocks.
    ///
    /// # Safety
    /// `signal` must lie in host memory, and be the completion signal of a packet that the program counts as running.
    pub unsafe fn complete(&self, signal: SignalHandle, stand_in: &AmdSignal) {
        // SAFETY: a handle is the address of its signal, which outlives the packets that name it.
        unsafe {
            (*(signal.0 as *const AmdSignal)).copy_timestamps(stand_in);
            (self.original.core.hsa_signal_subtract_screlease)(signal, 1);
        }
    }

    pub(super) fn agents(&self) -> Result<Vec<Agent>, HsaError> {
        // SAFETY: the callback takes what the iterator gives.
        self.list(|items| unsafe { (self.original.core.hsa_iterate_agents)(push::<Agent>, items) })
    }

    /// # Safety
    /// The attribute must have the type `T`.
    pub(super) unsafe fn agent_info<T: Default>(&self, agent: Agent, attribute: u32) -> Result<T, HsaError> {
        // SAFETY: as the caller promises.
        unsafe { self.query(self.original.core.hsa_agent_get_info, agent, attribute) }
    }

    /// # Safety
    /// The attribute must have the type `T`.
    pub(super) unsafe fn query<Handle, T: Default>(
        &self,
        function: GetInfo<Handle>,
        handle: Handle,
        attribute: u32,
    ) -> Result<T, HsaError> {
        let mut value = T::default();
        // SAFETY: the runtime writes one `T`.
        self.check("answer a query", unsafe { function(handle, attribute, (&raw mut value).cast()) })?;
        Ok(value)
    }

    /// Runs one of the runtime's iterators, which must hand its argument to [`push`] or [`push_from_executable`].
    pub(super) fn list<T>(&self, iterate: impl FnOnce(*mut c_void) -> Status) -> Result<Vec<T>, HsaError> {
        let mut items = Vec::new();
        self.check("list its objects", iterate((&raw mut items).cast()))?;
        Ok(items)
    }
}

pub(super) unsafe extern "C" fn push<T>(item: T, items: *mut c_void) -> Status {
    // SAFETY: `Hsa::list` passes a vector of this type.
    unsafe { (*items.cast::<Vec<T>>()).push(item) };
    SUCCESS
}

pub(super) unsafe extern "C" fn push_from_executable<T>(_: Executable, item: T, items: *mut c_void) -> Status {
    // SAFETY: as for `push`.
    unsafe { push(item, items) }
}
