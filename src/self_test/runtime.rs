//! Finds the HSA runtime's library, and starts consan as a program that loads it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::error::Error;

/// PyTorch's wheels have only the second.
const NAMES: [&str; 2] = ["libhsa-runtime64.so.1", "libhsa-runtime64.so"];
const FOLDERS: [&str; 3] = ["lib", "lib64", "lib/x86_64-linux-gnu"];
const LOADER: &str = "ld-linux-x86-64.so.2";

pub struct Runtime {
    pub library: PathBuf,
}

/// Where ROCm may be installed.
pub fn prefixes() -> impl Iterator<Item = PathBuf> {
    ["ROCM_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from).chain(["/opt/rocm".into()])
}

impl Runtime {
    /// If no prefix has one, the loader is left to find it.
    pub fn installed() -> Self {
        let folders = prefixes().flat_map(|prefix| FOLDERS.map(|folder| prefix.join(folder)));
        let mut paths = folders.flat_map(|folder| NAMES.map(|name| folder.join(name)));
        Self { library: paths.find_map(|path| path.canonicalize().ok()).unwrap_or(NAMES[0].into()) }
    }

    /// The words of a command that starts the runtime, and launches a built-in kernel if one is named.
    pub fn command(&self, kernel: Option<&str>) -> Result<Vec<OsString>, Error> {
        let mut words: Vec<OsString> = Vec::new();
        // A runtime that was unpacked with a newer C library needs the loader of that one.
        if let Some(folder) =
            self.library.parent().filter(|folder| folder.is_absolute() && folder.join(LOADER).exists())
        {
            words.extend([folder.join(LOADER).into(), "--library-path".into(), folder.into()]);
        }
        words.extend([consan()?.into(), "doctor".into(), "--start-runtime".into(), self.library.clone().into()]);
        words.extend(kernel.into_iter().flat_map(|kernel| ["--launch".into(), kernel.into()]));
        Ok(words)
    }
}

pub fn consan() -> Result<PathBuf, Error> {
    env::current_exe().map_err(Error::file("find", "consan".as_ref()))
}

/// The loader's account of a command and its descendants, which tells what runtime they loaded, even with `dlopen`.
pub struct LoaderLog(TempDir);

impl LoaderLog {
    pub fn of(command: &mut Command, scratch: &Path) -> Result<Self, Error> {
        let folder = tempfile::tempdir_in(scratch).map_err(Error::file("create a folder in", scratch))?;
        command.env("LD_DEBUG", "libs").env("LD_DEBUG_OUTPUT", folder.path().join("log"));
        Ok(Self(folder))
    }

    pub fn runtime(&self) -> Option<Runtime> {
        let is_runtime = |path: &&Path| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libhsa-runtime64"))
        };
        fs::read_dir(self.0.path()).ok()?.flatten().find_map(|file| {
            let log = String::from_utf8_lossy(&fs::read(file.path()).ok()?).into_owned();
            let mut started = log.lines().filter_map(|line| Some(Path::new(line.split_once("calling init: ")?.1)));
            Some(Runtime { library: started.find(is_runtime)?.canonicalize().ok()? })
        })
    }
}
