//! The trace of a run, from before the program starts until its fate is decided.

use std::fs::{File, TryLockError};
use std::path::{self, Path, PathBuf};
use std::{env, io};

use tempfile::TempPath;

use crate::error::Error;

pub struct TraceFile {
    /// It holds the lock.
    file: File,
    /// Absolute, since the program may change its folder.
    path: PathBuf,
    /// Deletes a trace that nobody asked for.
    temporary: Option<TempPath>,
}

impl TraceFile {
    pub fn create(path: &Path) -> Result<Self, Error> {
        let failed = || Error::file("write the trace", path);
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(failed()(io::Error::other("it is not a regular file")));
        }
        // It is emptied only under the lock. Some cluster file systems have no locks, which is no reason to refuse.
        let file = File::options().create(true).read(true).append(true).open(path).map_err(failed())?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            let advice = "another run is writing it, or a replay is reading it; put %p or %q{VAR} in its name";
            return Err(failed()(io::Error::other(advice)));
        }
        file.set_len(0).and_then(|()| consan_trace::start(&file)).map_err(failed())?;
        Ok(Self { file, path: path::absolute(path).map_err(failed())?, temporary: None })
    }

    /// In `TMPDIR` if that works, since a trace may be large; else in `fallback`.
    pub fn temporary(fallback: &Path) -> Result<Self, Error> {
        let create_in = |folder: &Path| tempfile::Builder::new().prefix("consan-").suffix(".trace").tempfile_in(folder);
        let file = create_in(&env::temp_dir()).or_else(|_| create_in(fallback));
        let path = file.map_err(Error::file("create a trace in", fallback))?.into_temp_path();
        let created = Self::create(&path)?;
        Ok(Self { temporary: Some(path), ..created })
    }

    /// Keeps a run from emptying a trace while it is mapped. One that is still being written can be read all the same.
    pub fn hold_for_reading(path: &Path) -> Option<File> {
        let file = path.is_file().then(|| File::open(path).ok())??;
        file.try_lock_shared().is_ok().then_some(file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// For reading and appending.
    pub fn share(&self) -> Result<File, Error> {
        self.file.try_clone().map_err(Error::file("write the trace", &self.path))
    }

    pub fn finish(&self, note: &str) -> Result<(), Error> {
        consan_trace::finish(&self.file, note).map_err(Error::file("finish the trace", &self.path))
    }

    /// Returns its path, unless the user chose it.
    pub fn keep(self) -> Option<PathBuf> {
        self.temporary?.keep().ok()
    }
}
