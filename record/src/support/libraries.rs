//! What the dynamic loader knows of libraries.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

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

/// The first whose file's name starts like this.
pub fn loaded_library(start: &str) -> Option<PathBuf> {
    let mut found = None;
    each_module(|module| {
        // SAFETY: the loader gives every module a name.
        let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(module.dlpi_name) }.to_bytes()));
        found = path.file_name().filter(|name| name.as_bytes().starts_with(start.as_bytes())).map(|_| path.to_owned());
        found.is_none()
    });
    found
}

/// Goes on while `visit` returns true.
pub fn each_module<F: FnMut(&libc::dl_phdr_info) -> bool>(mut visit: F) {
    unsafe extern "C" fn call<F: FnMut(&libc::dl_phdr_info) -> bool>(
        module: *mut libc::dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a module, and passes on the closure below.
        c_int::from(!unsafe { (*visit.cast::<F>())(&*module) })
    }
    // SAFETY: the callback takes a pointer to this type.
    unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
}
