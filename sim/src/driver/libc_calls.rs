//! The libc functions through which programs reach the driver. Every descendant of the launcher loads these, so a
//! call that is not about the GPU goes straight on. The variadic ones take their last argument in a register, as fixed
//! ones do.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_uint, c_ulong, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::device_file::DeviceFile;
use super::process::Process;
use super::request::Request;
use super::system::{self, Errno};
use super::{drm, kfd, sysfs};
use crate::abi::drm::DRM_IOCTL_BASE;
use crate::abi::kfd::AMDKFD_IOCTL_BASE;

type Path = *const c_char;
type Pointer = *mut c_void;

/// Calls the definition that comes after this library's.
macro_rules! forward {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty) => {{
        static NEXT: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
        // SAFETY: libc defines the symbol with this signature, and the arguments are the caller's own.
        unsafe {
            if NEXT.load(Ordering::Relaxed).is_null() {
                let name = concat!(stringify!($name), "\0");
                NEXT.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()), Ordering::Relaxed);
            }
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            std::mem::transmute::<*mut c_void, Function>(NEXT.load(Ordering::Relaxed))($($argument),*)
        }
    }};
}

/// # Safety
///
/// `path` is null or a C string.
unsafe fn path_bytes<'a>(path: Path) -> &'a [u8] {
    // SAFETY: as the caller promises.
    if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() }
}

/// To all but `open`, a device file is as good as any other character device.
fn substitute(path: &[u8]) -> Option<CString> {
    DeviceFile::at_path(path).map(|_| c"/dev/null".into()).or_else(|| sysfs::substitute(path))
}

/// Defines functions that go on with the substitute for `$path`. One that `opens` also opens device files.
macro_rules! with_substitute {
    ($($($name:ident)|+: $arguments:tt -> $result:ty, $kind:ident $path:ident;)*) => {
        $($(with_substitute!(@define $name $arguments -> $result, $kind $path);)+)*
    };
    (@define $name:ident($($argument:ident: $type:ty),*) -> $result:ty, $kind:ident $path:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the caller passes a C string.
            let bytes = unsafe { path_bytes($path) };
            with_substitute!(@$kind bytes);
            let substitute = substitute(bytes);
            let $path = substitute.as_ref().map_or($path, |path| path.as_ptr());
            forward!($name($($argument: $type),*) -> $result)
        }
    };
    (@opens $bytes:ident) => {
        if let Some(file) = DeviceFile::at_path($bytes) {
            return file.open().unwrap_or_else(|errno| errno.raise(-1));
        }
    };
    (@reads $bytes:ident) => {};
}

with_substitute! {
    open | open64: (path: Path, flags: c_int, mode: c_int) -> c_int, opens path;
    __open_2 | __open64_2: (path: Path, flags: c_int) -> c_int, opens path;
    openat | openat64: (folder: c_int, path: Path, flags: c_int, mode: c_int) -> c_int, opens path;
    __openat_2 | __openat64_2: (folder: c_int, path: Path, flags: c_int) -> c_int, opens path;
    fopen | fopen64: (path: Path, mode: Path) -> Pointer, reads path;
    opendir: (path: Path) -> Pointer, reads path;
    scandir | scandir64: (path: Path, names: Pointer, filter: Pointer, order: Pointer) -> c_int, reads path;
    access | eaccess | euidaccess: (path: Path, mode: c_int) -> c_int, reads path;
    statx: (folder: c_int, path: Path, flags: c_int, mask: c_uint, status: Pointer) -> c_int, reads path;
    faccessat: (folder: c_int, path: Path, mode: c_int, flags: c_int) -> c_int, reads path;
}

/// glibc has changed the names of these, and `dlsym` finds only some in any one release. So they go to the kernel.
///
/// # Safety
///
/// As for `fstatat`.
unsafe fn status_at(folder: c_int, path: Path, status: Pointer, flags: c_int) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        let substitute = substitute(path_bytes(path));
        let path = substitute.as_ref().map_or(path, |path| path.as_ptr());
        libc::syscall(libc::SYS_newfstatat, c_long::from(folder), path, status, c_long::from(flags)) as c_int
    }
}

macro_rules! status_functions {
    ($($($name:ident)|+: $arguments:tt => $call:tt;)*) => {$($(
        status_functions!(@define $name $arguments => $call);
    )+)*};
    (@define $name:ident($($argument:ident: $type:ty),*) => $call:tt) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the arguments are the caller's own.
            unsafe { status_at $call }
        }
    };
}

status_functions! {
    stat | stat64: (path: Path, status: Pointer) => (libc::AT_FDCWD, path, status, 0);
    __xstat | __xstat64: (_version: c_int, path: Path, status: Pointer) => (libc::AT_FDCWD, path, status, 0);
    lstat | lstat64: (path: Path, status: Pointer) => (libc::AT_FDCWD, path, status, libc::AT_SYMLINK_NOFOLLOW);
    __lxstat | __lxstat64: (_version: c_int, path: Path, status: Pointer)
        => (libc::AT_FDCWD, path, status, libc::AT_SYMLINK_NOFOLLOW);
    fstatat | fstatat64: (folder: c_int, path: Path, status: Pointer, flags: c_int) => (folder, path, status, flags);
    __fxstatat | __fxstatat64: (_version: c_int, folder: c_int, path: Path, status: Pointer, flags: c_int)
        => (folder, path, status, flags);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(at: u64, bytes: u64, access: c_int, flags: c_int, file: c_int, offset: u64) -> u64 {
    // SAFETY: the arguments are the caller's own.
    unsafe { map(at, bytes, access, flags, file, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(at: u64, bytes: u64, access: c_int, flags: c_int, file: c_int, offset: u64) -> u64 {
    // SAFETY: the arguments are the caller's own.
    unsafe { map(at, bytes, access, flags, file, offset) }
}

/// # Safety
///
/// As for `mmap`.
unsafe fn map(at: u64, bytes: u64, access: c_int, flags: c_int, file: c_int, offset: u64) -> u64 {
    let is_device = flags & libc::MAP_ANONYMOUS == 0 && DeviceFile::of(file).is_some();
    // SAFETY: the caller asked for a mapping at this place.
    let mapped = unsafe {
        match is_device.then(Process::current).flatten() {
            Some(process) => process.buffer_objects().map_device_file(at, bytes, flags & libc::MAP_FIXED, offset),
            None => system::mmap(at, bytes, access, flags, file, offset),
        }
    };
    mapped.unwrap_or_else(|errno| errno.raise(libc::MAP_FAILED as u64))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(file: c_int, code: c_ulong, argument: u64) -> c_int {
    // SAFETY: the caller passes the structure that the request calls for.
    let request = unsafe { Request::new(code, argument) };
    let (family, number) = (request.family, request.number);
    if !matches!(family, AMDKFD_IOCTL_BASE | DRM_IOCTL_BASE) || DeviceFile::of(file).is_none() {
        return forward!(ioctl(file: c_int, code: c_ulong, argument: u64) -> c_int);
    }
    let answer = if family == AMDKFD_IOCTL_BASE { kfd::answer } else { drm::answer };
    let result = Process::current().ok_or(Errno(libc::EBADF)).and_then(|process| answer(process, request));
    let level = if result.is_ok() { log::Level::Trace } else { log::Level::Debug };
    log::log!(level, "request {} {number:#04x} gives {result:?}", char::from(family));
    result.map_or_else(|errno| errno.raise(-1), |()| 0)
}
