//! The descriptors of `/dev/kfd` and of the render nodes.
//!
//! They are files in memory, marked by their modification time. Unlike a descriptor's number, that follows `dup` and
//! does not outlive `close`.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::IntoRawFd;
use std::time::{Duration, SystemTime};

use super::process::Process;
use super::system::{self, Errno};
use super::topology::FIRST_RENDER_MINOR;

const MARK_SECONDS: i64 = 0x636f_6e73;
/// That of `/dev/kfd`. The GPUs follow.
const MARK_NANOSECONDS: i64 = 0x61_6e00;
const MOST_GPUS: i64 = u8::MAX as i64;

#[derive(Clone, Copy)]
pub enum DeviceFile {
    Compute,
    /// With the GPU's index.
    Render(usize),
}

impl DeviceFile {
    pub fn at_path(path: &[u8]) -> Option<Self> {
        if path == b"/dev/kfd" {
            return Some(Self::Compute);
        }
        Self::with_minor(str::from_utf8(path.strip_prefix(b"/dev/dri/renderD")?).ok()?.parse().ok()?)
    }

    /// A real render node of that number stays usable by a process that never opens the compute driver.
    pub fn with_minor(minor: u64) -> Option<Self> {
        let index = minor.checked_sub(FIRST_RENDER_MINOR)? as usize;
        (index < Process::current()?.machine.gpus.len()).then_some(Self::Render(index))
    }

    pub fn of(descriptor: c_int) -> Option<Self> {
        let mut status = MaybeUninit::<libc::stat>::uninit();
        // SAFETY: the call fills the structure in when it succeeds.
        let status = unsafe {
            (libc::syscall(libc::SYS_fstat, descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init())
        }?;
        match (status.st_mtime, status.st_mtime_nsec - MARK_NANOSECONDS) {
            (MARK_SECONDS, 0) => Some(Self::Compute),
            (MARK_SECONDS, number @ 1..=MOST_GPUS) => Some(Self::Render(number as usize - 1)),
            _ => None,
        }
    }

    pub fn open(self) -> Result<c_int, Errno> {
        Process::open().ok_or(Errno::NO_DEVICE)?;
        let number = match self {
            Self::Compute => 0,
            Self::Render(index) => index as u32 + 1,
        };
        let file = system::memory_file(c"consan-gpu")?;
        file.set_modified(
            SystemTime::UNIX_EPOCH + Duration::new(MARK_SECONDS as u64, MARK_NANOSECONDS as u32 + number),
        )?;
        Ok(file.into_raw_fd())
    }
}
