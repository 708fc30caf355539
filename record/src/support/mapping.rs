//! Which file some memory of this process comes from.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The place in a file that some memory is mapped from.
#[derive(Debug, PartialEq)]
pub struct Mapping<'a> {
    pub path: &'a Path,
    inode: u64,
    pub offset: u64,
    pub is_read_only: bool,
}

impl<'a> Mapping<'a> {
    /// `maps` is the content of `/proc/self/maps`.
    pub fn find(maps: &'a [u8], address: u64, bytes: u64) -> Option<Self> {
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

    /// `None` if the file has been replaced.
    pub fn open(&self) -> Option<File> {
        File::open(self.path).ok().filter(|file| file.metadata().is_ok_and(|facts| facts.ino() == self.inode))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_traced_to_its_file() {
        let maps = b"1000-3000 rw-p 00000000 00:00 0     [heap]\n\
                     5000-9000 r--p 00002000 08:01 77    /my libs/libx.so\n";
        let mapping = Mapping { path: Path::new("/my libs/libx.so"), inode: 77, offset: 0x2100, is_read_only: true };
        assert_eq!(Mapping::find(maps, 0x5100, 0x100), Some(mapping));
        assert_eq!(Mapping::find(maps, 0x8f00, 0x101), None);
        assert_eq!(Mapping::find(maps, 0x1000, 0x100), None);
    }
}
