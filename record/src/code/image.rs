//! Keeps a code object's bytes after the program has freed them, and finds out which file they belong to.

use std::ffi::OsStr;
use std::fs;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memmap2::{Mmap, MmapOptions};

use crate::support::{Mapping, is_runtime_library, library_at, own_library};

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
        let Some(origin) = Mapping::find(&maps, bytes.as_ptr() as u64, bytes.len() as u64) else {
            return Self { bytes: Bytes::Copied(bytes.into()), library: calling_library() };
        };
        // Any other file may be overwritten while its code is loaded, as compilers' caches are.
        let is_stable = origin.is_read_only && library_at(bytes.as_ptr().cast()).is_some();
        let mapped = if is_stable && bytes.len() >= SMALLEST_MAPPED { map(&origin, bytes.len()) } else { None };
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

fn map(origin: &Mapping, bytes: usize) -> Option<Mmap> {
    // SAFETY: the file is a loaded library, so a change to it would break the program itself.
    unsafe { MmapOptions::new().offset(origin.offset).len(bytes).map_copy_read_only(&origin.open()?) }.ok()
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
