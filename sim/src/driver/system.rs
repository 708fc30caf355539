//! The system calls that the standard library lacks.

use std::ffi::{CStr, c_int};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

pub const PAGE_BYTES: u64 = 4096;
pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
const UNBACKED: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// A failed request's `errno`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

impl Errno {
    pub const INVALID: Self = Self(libc::EINVAL);
    pub const NO_MEMORY: Self = Self(libc::ENOMEM);
    pub const NO_DEVICE: Self = Self(libc::ENODEV);

    /// Sets `errno`, as a function of libc does when it returns `result`.
    pub fn raise<T>(self, result: T) -> T {
        // SAFETY: the pointer is this thread's `errno`.
        unsafe { *libc::__errno_location() = self.0 };
        result
    }
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or(Self::INVALID, Self)
    }
}

/// Goes straight to the kernel, since an allocator may call `mmap` from inside `dlsym`.
///
/// # Safety
///
/// With `MAP_FIXED`, the range is the caller's to replace.
pub unsafe fn mmap(at: u64, bytes: u64, access: c_int, flags: c_int, file: c_int, offset: u64) -> Result<u64, Errno> {
    let [access, flags, file] = [access, flags, file].map(i64::from);
    // SAFETY: as the caller promises.
    match unsafe { libc::syscall(libc::SYS_mmap, at, bytes, access, flags, file, offset) } {
        -1 => Err(io::Error::last_os_error().into()),
        address => Ok(address as u64),
    }
}

/// Zeros, which take room only where they are touched. `placement` is `MAP_FIXED` or nothing.
///
/// # Safety
///
/// As for [`mmap`].
pub unsafe fn map_fresh(at: u64, bytes: u64, placement: c_int) -> Result<u64, Errno> {
    const HUGE_PAGE_BYTES: u64 = 2 << 20;
    // SAFETY: as the caller promises. The advice changes no contents.
    unsafe {
        let address = mmap(at, bytes, READ_WRITE, UNBACKED | placement, -1, 0)?;
        if bytes > 2 * HUGE_PAGE_BYTES {
            libc::madvise(address as *mut _, bytes as usize, libc::MADV_HUGEPAGE);
        }
        Ok(address)
    }
}

/// Keeps the addresses, with nothing behind them.
///
/// # Safety
///
/// The range is the caller's to replace.
pub unsafe fn reserve(at: u64, bytes: u64) -> Result<(), Errno> {
    // SAFETY: as the caller promises.
    unsafe { mmap(at, bytes, libc::PROT_NONE, UNBACKED | libc::MAP_FIXED, -1, 0) }.map(drop)
}

fn own(descriptor: c_int) -> Result<File, Errno> {
    // SAFETY: the descriptor has just been made, so nothing else owns it.
    if descriptor < 0 { Err(io::Error::last_os_error().into()) } else { Ok(unsafe { File::from_raw_fd(descriptor) }) }
}

pub fn memory_file(name: &CStr) -> Result<File, Errno> {
    // SAFETY: the name is a C string.
    own(unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) })
}

/// A duplicate to keep. A program may hold thousands of buffers, which cost it no descriptor on hardware, so the limit
/// is raised and the low numbers, which `select` needs, are left alone.
pub fn duplicate_to_keep(file: &impl AsRawFd) -> Result<File, Errno> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are to a live value, and the kernel checks the descriptor.
    own(unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        let lowest = (limit.rlim_max / 2).min(libc::FD_SETSIZE as u64);
        libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest as c_int)
    })
}
