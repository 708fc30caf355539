//! What the dynamic loader knows of an address.

use std::ffi::{CStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Libraries that load and launch code on behalf of others.
const RUNTIME_LIBRARIES: [&str; 4] = ["libamdhip64", "libhsa-runtime64", "libhiprtc", "libamdocl64"];

/// The name under which the dynamic loader knows the executable or library at this address.
pub fn library_at(address: *const c_void) -> Option<&'static CStr> {
    // SAFETY: `Dl_info` is plain data. Its name lasts while the library is loaded, and callers use it at once.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname))
    }
}

pub fn own_library() -> Option<&'static CStr> {
    library_at(own_library as *const c_void)
}

pub fn is_runtime_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    RUNTIME_LIBRARIES.iter().any(|runtime| name.starts_with(runtime.as_bytes()))
}
