//! The two embedded libraries, and the private folder that holds them while a program runs.

use std::env;
use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::system;
use crate::error::Error;

#[derive(Clone, Copy)]
pub struct Library {
    pub file: &'static str,
    bytes: &'static [u8],
}

pub static SOFTWARE_GPU: Library =
    Library { file: "libconsan_sim.so", bytes: include_bytes!(concat!(env!("OUT_DIR"), "/libconsan_sim.so")) };
pub static HOOK: Library =
    Library { file: "libconsan_record.so", bytes: include_bytes!(concat!(env!("OUT_DIR"), "/libconsan_record.so")) };

/// A new folder for each run, removed on drop: runs cannot disturb each other, and there is no cache to go stale.
pub struct Unpacked(TempDir);

impl Unpacked {
    pub fn new(libraries: &[&Library]) -> Result<Self, Error> {
        let mut refusals = Vec::new();
        for parent in candidates() {
            match unpack_in(&parent, libraries) {
                Ok(folder) => return Ok(Self(folder)),
                Err(error) => refusals.push(format!("{}: {error}", parent.display())),
            }
        }
        Err(Error::Failed(format!("no folder can hold consan's libraries; set TMPDIR ({})", refusals.join("; "))))
    }

    pub fn path(&self, library: &Library) -> PathBuf {
        self.0.path().join(library.file)
    }

    /// A folder that has proved writable.
    pub fn parent(&self) -> &Path {
        self.0.path().parent().unwrap_or(self.0.path())
    }
}

fn candidates() -> impl Iterator<Item = PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let fixed = |path| Some(PathBuf::from(path));
    [
        variable("TMPDIR"),
        fixed("/tmp"),
        variable("XDG_RUNTIME_DIR"),
        fixed("/var/tmp"),
        fixed("/dev/shm"),
        variable("HOME"),
    ]
    .into_iter()
    .flatten()
}

fn unpack_in(parent: &Path, libraries: &[&Library]) -> io::Result<TempDir> {
    let parent = parent.canonicalize()?;
    if let Some(flaw) = flaw(&parent)? {
        return Err(io::Error::other(flaw));
    }
    let folder = private_folder(&parent)?;
    for library in libraries {
        let path = folder.path().join(library.file);
        OpenOptions::new().write(true).create_new(true).mode(0o500).open(path)?.write_all(library.bytes)?;
    }
    Ok(folder)
}

pub fn private_folder(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("consan-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

fn flaw(parent: &Path) -> io::Result<Option<&'static str>> {
    let mode = fs::metadata(parent)?.permissions().mode();
    // LD_PRELOAD cannot quote its separators, and expands `$`; HSA_TOOLS_LIB has quoting of its own.
    let is_special = |byte: &u8| byte.is_ascii_whitespace() || b":$\"\\".contains(byte);
    Ok(if parent.as_os_str().as_bytes().iter().any(is_special) {
        Some("LD_PRELOAD cannot name it")
    } else if mode & libc::S_IWOTH != 0 && mode & libc::S_ISVTX == 0 {
        Some("other users could replace its files")
    } else if !system::allows_execution(parent) {
        Some("it is mounted noexec")
    } else {
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_others_control_or_that_cannot_be_named_is_passed_over() {
        let root = tempfile::tempdir().unwrap();
        for (name, mode, expected) in [
            ("open", 0o777, Some("other users")),
            ("a b", 0o700, Some("LD_PRELOAD")),
            ("a:b", 0o700, Some("LD_PRELOAD")),
        ] {
            let folder = root.path().join(name);
            fs::create_dir(&folder).unwrap();
            fs::set_permissions(&folder, Permissions::from_mode(mode)).unwrap();
            assert!(
                flaw(&folder).unwrap().zip(expected).is_some_and(|(flaw, start)| flaw.starts_with(start)),
                "{name}"
            );
        }
    }
}
