//! An empty folder for one run, whose path later runs use again.
//!
//! ROCm compiles its copy kernels at each start unless its cache has them, and `TMPDIR` is part of that cache's key.
//! With random names every run would take three times as long, and leave another entry there.

use std::fs::{self, File};
use std::path::PathBuf;

use crate::machine::cache;

pub(crate) struct Scratch {
    folder: PathBuf,
    /// Held until the folder is gone.
    _lock: File,
}

impl Scratch {
    /// The first that no thread or process holds.
    pub fn new() -> Self {
        let home = cache().join("runs");
        fs::create_dir_all(&home).unwrap();
        let take = |number: u32| {
            let lock = File::create(home.join(format!("{number}.lock"))).unwrap();
            lock.try_lock().ok()?;
            let folder = home.join(number.to_string());
            // A test that was killed left its files.
            let _ = fs::remove_dir_all(&folder);
            fs::create_dir(&folder).ok()?;
            Some(Self { folder, _lock: lock })
        };
        (0..1000).find_map(take).unwrap_or_else(|| panic!("no folder in {} is free", home.display()))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}
