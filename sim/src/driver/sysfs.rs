//! Stands a folder of ordinary files in for the driver's part of `/sys`, so that any way of reading those works.
//!
//! The first process that asks writes it beside this library, in the folder that the launcher removes in the end.

use std::ffi::{CStr, CString, OsStr};
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use rustc_hash::FxBuildHasher;

use super::topology::{self, Files};
use crate::config::Config;
use crate::launcher;

/// Folders of `/sys`, and their names in [`topology::files`].
const REPLACED: [(&str, &str); 3] =
    [("/sys/devices/virtual/kfd/kfd", "kfd"), ("/sys/class/kfd/kfd", "kfd"), ("/sys/module/amdgpu", "module")];

/// What to use in place of this path, if anything.
pub fn substitute(path: &[u8]) -> Option<CString> {
    let (folder, rest) = REPLACED.into_iter().find_map(|(original, folder)| {
        let rest = path.strip_prefix(original.as_bytes())?;
        matches!(rest, [] | [b'/', ..]).then_some((folder, rest))
    })?;
    static ROOT: OnceLock<PathBuf> = OnceLock::new();
    let root = ROOT.get_or_init(|| {
        // Nothing lies below a device, so the machine's own GPUs stay hidden.
        create().inspect_err(|error| launcher::note_unsupported(error)).unwrap_or_else(|_| "/dev/null".into())
    });
    CString::new([root.join(folder).as_os_str().as_bytes(), rest].concat()).ok()
}

fn create() -> Result<PathBuf, String> {
    let files = topology::files(&Config::from_environment().map_err(|error| error.to_string())?);
    let library = this_library().ok_or("cannot find its own library")?;
    // A descendant may have other settings.
    let root = library.with_file_name(format!("sys-{:016x}", FxBuildHasher.hash_one(&files)));
    if !root.exists() {
        write(&files, &root).map_err(|error| format!("cannot write {}: {error}", root.display()))?;
    }
    Ok(root)
}

/// Other processes see all of it or none.
fn write(files: &Files, root: &Path) -> io::Result<()> {
    let draft = root.with_extension(std::process::id().to_string());
    for (name, text) in files {
        let path = draft.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&draft))?;
        fs::write(path, text)?;
    }
    fs::rename(&draft, root).or_else(|error| if root.exists() { fs::remove_dir_all(&draft) } else { Err(error) })
}

fn this_library() -> Option<PathBuf> {
    // SAFETY: zeros are a valid `Dl_info`, and after a success its name is a C string.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(this_library as *const _, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?
    };
    std::path::absolute(OsStr::from_bytes(name.to_bytes())).ok()
}
