//! The libc functions through which the runtime reaches the driver. Every descendant of the launcher loads these, so
//! a call that is not about the GPU goes straight on. The variadic ones take their last argument in a register, as
//! fixed ones do.

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use libc::{DIR, FILE, dirent64};

use super::{Errno, allocations, ioctl, topology};
use crate::device::Device;
use crate::foreign::Foreign;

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

fn fail<T>(Errno(code): Errno, result: T) -> T {
    // SAFETY: the pointer is this thread's `errno`.
    unsafe { *libc::__errno_location() = code };
    result
}

/// # Safety
///
/// `path` is null or a C string.
unsafe fn path_bytes<'a>(path: *const c_char) -> &'a [u8] {
    // SAFETY: as the caller promises.
    if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() }
}

/// Device files are anonymous files with this modification time. Unlike a descriptor's number, it follows `dup` and
/// does not outlive `close`.
const DEVICE_MARK: libc::timespec = libc::timespec { tv_sec: 0x636f_6e73, tv_nsec: 0x616e };

pub fn open_device_file() -> c_int {
    if Device::open().is_none() {
        return fail(Errno(libc::ENODEV), -1);
    }
    // SAFETY: the name is a C string, and `futimens` gets two times.
    unsafe {
        let file = libc::memfd_create(c"consan-gpu".as_ptr(), libc::MFD_CLOEXEC);
        if file >= 0 {
            libc::futimens(file, [DEVICE_MARK; 2].as_ptr());
        }
        file
    }
}

fn is_device_file(file: c_int) -> bool {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: `fstat` fills the structure in when it succeeds.
    let status = unsafe { (file >= 0 && libc::fstat(file, status.as_mut_ptr()) == 0).then(|| status.assume_init()) };
    status.is_some_and(|status| (status.st_mtime, status.st_mtime_nsec) == (DEVICE_MARK.tv_sec, DEVICE_MARK.tv_nsec))
}

fn is_device_path(path: &[u8]) -> bool {
    let minor = path.strip_prefix(b"/dev/dri/renderD").and_then(|minor| str::from_utf8(minor).ok()?.parse().ok());
    // A real render node of that number stays usable by a process that never opens the compute driver.
    path == b"/dev/kfd" || minor == Some(topology::RENDER_MINOR) && Device::current().is_some()
}

fn open_topology_file(path: &str) -> *mut FILE {
    let Some(text) = Device::open().and_then(|device| topology::file(&device.config, path)) else {
        return fail(Errno(libc::ENOENT), null_mut());
    };
    // SAFETY: the stream owns a buffer with room for the text and a terminator.
    unsafe {
        let stream = libc::fmemopen(null_mut(), text.len() + 1, c"w+".as_ptr());
        if !stream.is_null() {
            libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream);
            libc::rewind(stream);
        }
        stream
    }
}

/// The stream that lists the topology's nodes, and how many entries it has given.
static NODE_LISTING: AtomicPtr<DIR> = AtomicPtr::new(null_mut());
static NODES_LISTED: AtomicUsize = AtomicUsize::new(0);

fn next_node() -> *mut dirent64 {
    const fn entry(name: &str) -> dirent64 {
        let mut d_name = [0; 256];
        d_name[0] = name.as_bytes()[0] as c_char;
        dirent64 { d_ino: 1, d_off: 0, d_reclen: size_of::<dirent64>() as u16, d_type: libc::DT_DIR, d_name }
    }
    static ENTRIES: [dirent64; 2] = [entry(topology::NODES[0]), entry(topology::NODES[1])];
    let next = ENTRIES.get(NODES_LISTED.fetch_add(1, Ordering::Relaxed));
    next.map_or(null_mut(), |entry| std::ptr::from_ref(entry).cast_mut())
}

/// An allocator may call `mmap` from inside `dlsym`, so this one goes to the kernel.
///
/// # Safety
///
/// As for `mmap`.
pub unsafe fn system_mmap(at: u64, bytes: u64, protection: c_int, flags: c_int, file: c_int, offset: i64) -> i64 {
    let [protection, flags, file] = [protection, flags, file].map(i64::from);
    // SAFETY: as the caller promises.
    unsafe { libc::syscall(libc::SYS_mmap, at, bytes, protection, flags, file, offset) }
}

/// Defines the functions that have a second name for large files.
macro_rules! file_functions {
    ($open:ident, $fopen:ident, $readdir:ident, $mmap:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
            // SAFETY: the caller passes a C string.
            if is_device_path(unsafe { path_bytes(path) }) {
                return open_device_file();
            }
            forward!($open(path: *const c_char, flags: c_int, mode: c_int) -> c_int)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $fopen(path: *const c_char, mode: *const c_char) -> *mut FILE {
            // SAFETY: the caller passes a C string.
            match topology::relative(unsafe { path_bytes(path) }) {
                Some(path) => open_topology_file(path),
                None => forward!($fopen(path: *const c_char, mode: *const c_char) -> *mut FILE),
            }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $readdir(stream: *mut DIR) -> *mut dirent64 {
            if stream == NODE_LISTING.load(Ordering::Relaxed) {
                return next_node();
            }
            forward!($readdir(stream: *mut DIR) -> *mut dirent64)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $mmap(at: u64, bytes: u64, access: c_int, flags: c_int, file: c_int, offset: i64) -> i64 {
            // SAFETY: the caller asked for a mapping at this place.
            unsafe {
                if flags & libc::MAP_ANONYMOUS == 0 && is_device_file(file) {
                    return allocations::map_device_memory(at, bytes, flags & libc::MAP_FIXED, offset as u64);
                }
                system_mmap(at, bytes, access, flags, file, offset)
            }
        }
    };
}

file_functions!(open, fopen, readdir, mmap);
file_functions!(open64, fopen64, readdir64, mmap64);

#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut DIR {
    // SAFETY: the caller passes a C string.
    let lists_nodes = matches!(topology::relative(unsafe { path_bytes(path) }), Some("nodes" | "nodes/"));
    // A real stream keeps the rest of libc's directory functions safe to call.
    let path = if lists_nodes { c"/".as_ptr() } else { path };
    let stream = forward!(opendir(path: *const c_char) -> *mut DIR);
    if lists_nodes {
        NODES_LISTED.store(0, Ordering::Relaxed);
        NODE_LISTING.store(stream, Ordering::Relaxed);
    }
    stream
}

#[unsafe(no_mangle)]
unsafe extern "C" fn closedir(stream: *mut DIR) -> c_int {
    // Failure means that this is some other stream.
    let _ = NODE_LISTING.compare_exchange(stream, null_mut(), Ordering::Relaxed, Ordering::Relaxed);
    forward!(closedir(stream: *mut DIR) -> c_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(file: c_int, request: c_ulong, argument: u64) -> c_int {
    let [number, family, ..] = request.to_le_bytes();
    if family != b'K' || !is_device_file(file) {
        return forward!(ioctl(file: c_int, request: c_ulong, argument: u64) -> c_int);
    }
    // SAFETY: the caller passes the structure that the request calls for.
    let argument = unsafe { Foreign::new(argument) };
    let device = Device::current().ok_or(Errno(libc::EBADF));
    device.and_then(|device| ioctl::answer(device, number, argument)).map_or_else(|errno| fail(errno, -1), |()| 0)
}
