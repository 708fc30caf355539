//! Loading code objects, and finding out where the program's were loaded.

use std::ops::Range;
use std::ptr;

use super::abi::{Agent, CodeObjectReader, Executable, LoadedCodeObject, Symbol};
use super::runtime::{Hsa, HsaError, push_from_executable};

/// Where a code object came from and where it went.
pub struct Placement {
    /// The ELF file's bytes. They are sure to be there only until the call that loads them returns.
    pub file: *const [u8],
    pub addresses: Range<u64>,
    /// A run-time address minus its ELF address.
    pub load_base: u64,
    /// The name of the agent that it was loaded on, if any.
    pub processor: String,
}

/// A code object with one kernel, unloaded when dropped.
pub struct LoadedKernel {
    hsa: &'static Hsa,
    elf: Vec<u8>,
    reader: Option<CodeObjectReader>,
    executable: Option<Executable>,
    pub kernel_object: u64,
}

impl Hsa {
    /// Describes `code`, or else the code object that was last loaded into the executable.
    pub fn placement(&self, executable: Executable, code: Option<LoadedCodeObject>) -> Result<Placement, HsaError> {
        const AGENT_NAME: u32 = 0;
        const AGENT: u32 = 3;
        const FILE_START: u32 = 5;
        const FILE_BYTES: u32 = 6;
        const LOAD_DELTA: u32 = 8;
        const LOAD_START: u32 = 9;
        const LOAD_BYTES: u32 = 10;
        let missing = || HsaError::Missing("account of a loaded code object");
        let iterate = self.loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects.ok_or_else(missing)?;
        let info = self.loader.hsa_ven_amd_loader_loaded_code_object_get_info.ok_or_else(missing)?;
        // SAFETY: the callback takes what the iterator gives.
        let list = |items| unsafe { iterate(executable, push_from_executable::<LoadedCodeObject>, items) };
        let code = match code {
            Some(code) => code,
            None => self.list(list)?.pop().ok_or_else(missing)?,
        };
        // SAFETY: all of these attributes are 64-bit integers.
        let query = |attribute| unsafe { self.query::<_, u64>(info, code, attribute) };
        let start = query(LOAD_START)?;
        // SAFETY: an agent is a handle, and its name has 64 bytes.
        let name = unsafe {
            self.query(info, code, AGENT).and_then(|agent| self.agent_info::<[[u8; 32]; 2]>(agent, AGENT_NAME))
        };
        Ok(Placement {
            processor: String::from_utf8_lossy(name.unwrap_or_default().as_flattened()).split('\0').take(1).collect(),
            file: ptr::slice_from_raw_parts(query(FILE_START)? as *const u8, query(FILE_BYTES)? as usize),
            addresses: start..start + query(LOAD_BYTES)?,
            load_base: query(LOAD_DELTA)?,
        })
    }
}

impl LoadedKernel {
    pub fn load(hsa: &'static Hsa, agent: Agent, elf: Vec<u8>) -> Result<Self, HsaError> {
        const FULL_PROFILE: u32 = 1;
        const DEFAULT_ROUNDING: u32 = 0;
        let call = &hsa.original.core;
        let mut kernel = Self { hsa, elf, reader: None, executable: None, kernel_object: 0 };
        let (mut reader, mut executable) = Default::default();
        // SAFETY: `kernel` keeps the bytes for as long as the reader, and the reader for as long as the executable.
        unsafe {
            let status = (call.hsa_code_object_reader_create_from_memory)(
                kernel.elf.as_ptr().cast(),
                kernel.elf.len(),
                &mut reader,
            );
            hsa.check("read the rewritten kernel", status)?;
            kernel.reader = Some(reader);
            let status = (call.hsa_executable_create_alt)(FULL_PROFILE, DEFAULT_ROUNDING, ptr::null(), &mut executable);
            hsa.check("create an executable", status)?;
            kernel.executable = Some(executable);
            let status =
                (call.hsa_executable_load_agent_code_object)(executable, agent, reader, ptr::null(), ptr::null_mut());
            hsa.check("load the rewritten kernel", status)?;
            hsa.check("upload the rewritten kernel", (call.hsa_executable_freeze)(executable, ptr::null()))?;
        }
        kernel.kernel_object = find_kernel_object(hsa, executable)?;
        Ok(kernel)
    }
}

fn find_kernel_object(hsa: &Hsa, executable: Executable) -> Result<u64, HsaError> {
    const KIND: u32 = 0;
    const KERNEL_KIND: u32 = 1;
    const KERNEL_OBJECT: u32 = 22;
    let call = &hsa.original.core;
    // SAFETY: the callback takes what the iterator gives.
    let symbols = hsa.list(|items| unsafe {
        (call.hsa_executable_iterate_symbols)(executable, push_from_executable::<Symbol>, items)
    })?;
    for symbol in symbols {
        // SAFETY: the kind is a 32-bit integer, and the kernel object a 64-bit one.
        unsafe {
            if hsa.query::<Symbol, u32>(call.hsa_executable_symbol_get_info, symbol, KIND)? == KERNEL_KIND {
                return hsa.query(call.hsa_executable_symbol_get_info, symbol, KERNEL_OBJECT);
            }
        }
    }
    Err(HsaError::Missing("symbol for the rewritten kernel"))
}

impl Drop for LoadedKernel {
    fn drop(&mut self) {
        // SAFETY: this owns both handles.
        unsafe {
            if let Some(executable) = self.executable {
                (self.hsa.original.core.hsa_executable_destroy)(executable);
            }
            if let Some(reader) = self.reader {
                (self.hsa.original.core.hsa_code_object_reader_destroy)(reader);
            }
        }
    }
}
