//! The functions of HIP that the watcher calls. None may be called before HIP has started, but for the first two.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use crate::support::loaded_library;

pub type TracerCallback = unsafe extern "C" fn(domain: u32, id: u32, data: *mut c_void) -> c_int;
pub type HostFunction = extern "C" fn(u64);
type Status = c_int;

const SUCCESS: Status = 0;
/// Larger than the parameters of any node that is asked for them.
pub type NodeParameters = [u64; 32];

#[derive(Debug, thiserror::Error)]
pub enum LibraryError {
    #[error("the program started ROCm without HIP")]
    Absent,
    #[error("this HIP lacks `{0}`")]
    Lacks(&'static str),
}

macro_rules! functions {
    ($($name:ident: fn($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case, reason = "they are HIP's names")]
        pub struct Library {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Library {
            /// Python loads HIP privately, so it is found by its file and not by its symbols.
            pub fn find() -> Result<Self, LibraryError> {
                let path = loaded_library("libamdhip64").ok_or(LibraryError::Absent)?;
                let path = CString::new(path.as_os_str().as_bytes()).map_err(|_| LibraryError::Absent)?;
                // SAFETY: this only takes a library that is loaded, and keeps it so.
                let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
                if handle.is_null() {
                    return Err(LibraryError::Absent);
                }
                Ok(Self {$(
                    // SAFETY: the name ends in a zero, and HIP's headers give the function this type.
                    $name: unsafe {
                        let symbol = libc::dlsym(handle, concat!(stringify!($name), "\0").as_ptr().cast());
                        std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn($($parameter),*) $(-> $result)?>>(symbol)
                    }.ok_or(LibraryError::Lacks(stringify!($name)))?,
                )*})
            }
        }
    };
}

functions! {
    hipApiName: fn(u32) -> *const c_char;
    hipRegisterTracerCallback: fn(TracerCallback);
    hipRuntimeGetVersion: fn(&mut c_int) -> Status;
    hipGetDevice: fn(&mut c_int) -> Status;
    hipGetSymbolAddress: fn(&mut u64, u64) -> Status;
    hipStreamIsCapturing: fn(u64, &mut c_int) -> Status;
    hipStreamGetCaptureInfo_v2: fn(u64, &mut c_int, &mut u64, &mut u64, &mut *const u64, &mut usize) -> Status;
    hipStreamQuery: fn(u64) -> Status;
    hipEventQuery: fn(u64) -> Status;
    hipLaunchHostFunc: fn(u64, HostFunction, u64) -> Status;
    hipKernelNameRefByPtr: fn(u64, u64) -> *const c_char;
    hipGraphGetNodes: fn(u64, *mut u64, &mut usize) -> Status;
    hipGraphGetEdges: fn(u64, *mut u64, *mut u64, &mut usize) -> Status;
    hipGraphNodeGetType: fn(u64, &mut c_int) -> Status;
    hipGraphKernelNodeGetParams: fn(u64, &mut NodeParameters) -> Status;
    hipGraphMemcpyNodeGetParams: fn(u64, &mut NodeParameters) -> Status;
    hipGraphMemsetNodeGetParams: fn(u64, &mut NodeParameters) -> Status;
}

pub enum Node {
    Kernel(NodeParameters),
    Copy(NodeParameters),
    Fill(NodeParameters),
    /// It touches no device memory.
    Idle,
    /// It orders the graph with something outside.
    Synchronises,
    Unknown,
}

/// Calls a function that gives one result through a pointer.
fn ask<T: Default>(call: impl FnOnce(&mut T) -> Status) -> Option<T> {
    let mut result = T::default();
    (call(&mut result) == SUCCESS).then_some(result)
}

/// # Safety
/// `text` must be null, or end in a zero.
unsafe fn text(text: *const c_char) -> Option<String> {
    // SAFETY: as the caller promises.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

// HIP checks each handle that it is given, and these are the ones that the program has just passed to it.
impl Library {
    pub fn name_of_call(&self, id: u32) -> Option<String> {
        // SAFETY: it gives a static string for any number.
        unsafe { text((self.hipApiName)(id)) }
    }

    pub fn register(&self, callback: TracerCallback) {
        // SAFETY: the recorder is never unloaded.
        unsafe { (self.hipRegisterTracerCallback)(callback) }
    }

    pub fn major_version(&self) -> Option<c_int> {
        // SAFETY: it writes one integer.
        ask(|version| unsafe { (self.hipRuntimeGetVersion)(version) }).map(|version| version / 10_000_000)
    }

    pub fn device(&self) -> u32 {
        // SAFETY: it writes one integer.
        ask(|device| unsafe { (self.hipGetDevice)(device) }).unwrap_or(0) as u32
    }

    pub fn symbol_address(&self, symbol: u64) -> Option<u64> {
        // SAFETY: it writes one pointer.
        ask(|address| unsafe { (self.hipGetSymbolAddress)(address, symbol) })
    }

    pub fn is_capturing(&self, stream: u64) -> bool {
        // SAFETY: it writes one integer.
        ask(|status| unsafe { (self.hipStreamIsCapturing)(stream, status) }).is_some_and(|status| status != 0)
    }

    /// The node that a capturing stream has just gained.
    pub fn last_captured_node(&self, stream: u64) -> Option<u64> {
        let mut nodes = ptr::null();
        // SAFETY: it writes one value to each, and `nodes` then leads to so many handles.
        unsafe {
            let count =
                ask(|count| (self.hipStreamGetCaptureInfo_v2)(stream, &mut 0, &mut 0, &mut 0, &mut nodes, count))?;
            nodes.as_ref().filter(|_| count == 1).copied()
        }
    }

    pub fn is_stream_done(&self, stream: u64) -> bool {
        // SAFETY: as above.
        unsafe { (self.hipStreamQuery)(stream) == SUCCESS }
    }

    pub fn is_event_done(&self, event: u64) -> bool {
        // SAFETY: as above.
        unsafe { (self.hipEventQuery)(event) == SUCCESS }
    }

    pub fn call_in_stream(&self, stream: u64, function: HostFunction, argument: u64) {
        // SAFETY: the recorder is never unloaded.
        unsafe { (self.hipLaunchHostFunc)(stream, function, argument) };
    }

    /// `None` for a kernel of a module that the program loaded itself.
    pub fn kernel_name(&self, function: u64) -> Option<String> {
        // SAFETY: it only looks the pointer up, and gives null or a string.
        unsafe { text((self.hipKernelNameRefByPtr)(function, 0)) }
    }

    pub fn nodes(&self, graph: u64) -> Option<Vec<u64>> {
        // SAFETY: the first call gives the count, and the second writes no more than that.
        unsafe {
            let mut count = ask(|count| (self.hipGraphGetNodes)(graph, ptr::null_mut(), count))?;
            let mut nodes = vec![0; count];
            (count == 0 || (self.hipGraphGetNodes)(graph, nodes.as_mut_ptr(), &mut count) == SUCCESS).then_some(nodes)
        }
    }

    pub fn edges(&self, graph: u64) -> Option<Vec<(u64, u64)>> {
        // SAFETY: as in `nodes`.
        unsafe {
            let mut count = ask(|count| (self.hipGraphGetEdges)(graph, ptr::null_mut(), ptr::null_mut(), count))?;
            let (mut from, mut to) = (vec![0; count], vec![0; count]);
            (count == 0 || (self.hipGraphGetEdges)(graph, from.as_mut_ptr(), to.as_mut_ptr(), &mut count) == SUCCESS)
                .then(|| from.into_iter().zip(to).collect())
        }
    }

    pub fn node(&self, node: u64) -> Option<Node> {
        // SAFETY: each call writes an integer, or the parameters of a node of its own type.
        unsafe {
            Some(match ask(|kind| (self.hipGraphNodeGetType)(node, kind))? {
                0 => Node::Kernel(ask(|parameters| (self.hipGraphKernelNodeGetParams)(node, parameters))?),
                1 => Node::Copy(ask(|parameters| (self.hipGraphMemcpyNodeGetParams)(node, parameters))?),
                2 => Node::Fill(ask(|parameters| (self.hipGraphMemsetNodeGetParams)(node, parameters))?),
                // Calls to the host, empty nodes, allocations and frees.
                3 | 5 | 10 | 11 => Node::Idle,
                // Events, semaphores and waits for values.
                6..=9 | 14 => Node::Synchronises,
                _ => Node::Unknown,
            })
        }
    }
}
