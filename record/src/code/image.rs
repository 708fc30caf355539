//! Keeps a code object's bytes after the program has freed them, and finds out which file they belong to.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use memmap2::{Mmap, MmapOptions};

use crate::support::{is_runtime_library, library_at, own_library};

/// Smaller code objects are cheaper to copy than to map.
const SMALLEST_MAPPED: usize = 64 << 10;

pub struct Image {
    bytes: Bytes,
    /// The file that holds the code object. If none does, as after decompression, the one that asked for the load.
    pub library: Option<PathBuf>,
}

enum Bytes {
    Mapped(Mmap),
    Copied(Box<[u8]>),
}

impl Image {
    pub fn keep(bytes: &[u8]) -> Self {
        let maps = fs::read("/proc/self/maps").unwrap_or_default();
        let Some(origin) = Origin::find(&maps, bytes.as_ptr() as u64, bytes.len() as u64) else {
            return Self { bytes: Bytes::Copied(bytes.into()), library: calling_library() };
        };
        // Any other file may be overwritten while its code is loaded, as compilers' caches are.
        let is_stable = origin.is_read_only && library_at(bytes.as_ptr().cast()).is_some();
        let mapped = if is_stable && bytes.len() >= SMALLEST_MAPPED { origin.map(bytes.len()) } else { None };
        Self {
            bytes: mapped.map_or_else(|| Bytes::Copied(bytes.into()), Bytes::Mapped),
            library: Some(origin.path.to_owned()),
        }
    }
}

impl Deref for Image {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Mapped(bytes) => bytes,
            Bytes::Copied(bytes) => bytes,
        }
    }
}

/// The place in a file that some memory is mapped from.
#[derive(Debug, PartialEq)]
struct Origin<'a> {
    path: &'a Path,
    inode: u64,
    offset: u64,
    is_read_only: bool,
}

impl<'a> Origin<'a> {
    fn find(maps: &'a [u8], address: u64, bytes: u64) -> Option<Self> {
        maps.split(|&byte| byte == b'\n').find_map(|line| {
            let mut fields = line.splitn(6, |&byte| byte == b' ');
            let mut next_text = || str::from_utf8(fields.next()?).ok();
            let hex = |digits| u64::from_str_radix(digits, 16).ok();
            let (start, end) = next_text()?.split_once('-')?;
            let skipped = address.checked_sub(hex(start)?)?;
            if address + bytes > hex(end)? {
                return None;
            }
            let is_read_only = !next_text()?.contains('w');
            let offset = hex(next_text()?)? + skipped;
            let _device = next_text()?;
            let inode = next_text()?.parse().ok().filter(|&inode| inode != 0)?;
            let path = Path::new(OsStr::from_bytes(fields.next()?.trim_ascii_start()));
            Some(Self { path, inode, offset, is_read_only })
        })
    }

    fn map(&self, bytes: usize) -> Option<Mmap> {
        let file = File::open(self.path).ok()?;
        if file.metadata().ok()?.ino() != self.inode {
            return None;
        }
        // SAFETY: the file is a loaded library, so a change to it would break the program itself.
        unsafe { MmapOptions::new().offset(self.offset).len(bytes).map_copy_read_only(&file) }.ok()
    }
}

/// The nearest caller outside the runtime. HIP loads a library's code when that library first launches a kernel.
fn calling_library() -> Option<PathBuf> {
    let mut frames = [std::ptr::null_mut(); 64];
    // SAFETY: the array has the length that is passed.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    let own = own_library();
    let libraries = frames.iter().take(depth as usize).filter_map(|&frame| library_at(frame));
    let caller = libraries
        .filter(|&name| Some(name) != own)
        .map(|name| Path::new(OsStr::from_bytes(name.to_bytes())))
        .find(|path| !is_runtime_library(path))?;
    // The executable goes by its first argument, which need not be a path.
    let is_executable = std::env::args_os().next().is_some_and(|name| name == caller);
    if is_executable { std::env::current_exe().ok() } else { caller.canonicalize().ok() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_traced_to_its_file() {
        let maps = b"1000-3000 rw-p 00000000 00:00 0     [heap]\n\
                     5000-9000 r--p 00002000 08:01 77    /my libs/libx.so\n";
        let origin = Origin { path: Path::new("/my libs/libx.so"), inode: 77, offset: 0x2100, is_read_only: true };
        assert_eq!(Origin::find(maps, 0x5100, 0x100), Some(origin));
        assert_eq!(Origin::find(maps, 0x8f00, 0x101), None);
        assert_eq!(Origin::find(maps, 0x1000, 0x100), None);
    }

    #[test]
    fn an_embedded_object_is_mapped_and_any_other_is_copied() {
        static EMBEDDED: [u8; SMALLEST_MAPPED] = [7; SMALLEST_MAPPED];
        let image = Image::keep(&EMBEDDED);
        assert!(matches!(image.bytes, Bytes::Mapped(_)));
        assert_eq!(*image, EMBEDDED);
        assert_eq!(image.library, std::env::current_exe().ok());

        let image = Image::keep(&vec![9; SMALLEST_MAPPED]);
        assert!(matches!(image.bytes, Bytes::Copied(_)));
        assert_eq!(*image, [9; SMALLEST_MAPPED]);
    }
}
