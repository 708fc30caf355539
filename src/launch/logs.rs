//! What the two libraries tell the launcher, outside the trace.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::Read;

use consan_trace::request;

use super::system;
use crate::error::Error;

/// A file in memory, to which every process appends lines.
pub struct Log {
    file: File,
    pub path: String,
}

impl Log {
    pub fn new() -> Result<Self, Error> {
        let (file, path) =
            system::memory_file().map_err(|error| Error::Failed(format!("cannot create a log: {error}")))?;
        Ok(Self { file, path })
    }

    pub fn read(mut self) -> Result<String, Error> {
        let mut bytes = Vec::new();
        self.file.read_to_end(&mut bytes).map_err(Error::file("read", self.path.as_ref()))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Messages {
    /// Processes that dispatched a kernel. Here and in `hooked`, an id comes again after `exec`.
    pub gpu_users: Vec<u32>,
    pub hooked: Vec<u32>,
    /// Why consan could not do its job.
    pub failures: BTreeSet<String>,
    /// What the software GPU stopped the program for.
    pub faults: BTreeSet<String>,
    /// What the software GPU could not give the program, which may have coped.
    pub remarks: BTreeSet<String>,
}

impl Messages {
    pub fn add_software_gpu_log(&mut self, log: &str) {
        for line in log.lines() {
            let mut words = line.splitn(3, ' ');
            match (words.next(), words.next().and_then(|pid| pid.parse().ok()), words.next()) {
                (Some("queue"), Some(pid), _) => self.gpu_users.push(pid),
                (Some("unsupported"), _, Some(text)) => {
                    self.failures.insert(format!("the software GPU stopped: {text}"));
                }
                (Some("fault"), _, Some(text)) => {
                    self.faults.insert(format!("the software GPU stopped the program: {text}"));
                }
                (Some("remark"), _, Some(text)) => drop(self.remarks.insert(text.to_owned())),
                _ => {}
            }
        }
    }

    pub fn add_hook_log(&mut self, log: &str) {
        for status in log.lines().filter_map(request::Status::parse) {
            match status {
                request::Status::Hooked { pid } => self.hooked.push(pid),
                request::Status::Failed { reason, .. } => drop(self.failures.insert(reason)),
            }
        }
    }

    /// How many processes used the GPU without the hook.
    pub fn escaped(&self) -> u64 {
        let mut uses: HashMap<u32, u64> = HashMap::new();
        self.gpu_users.iter().for_each(|&pid| *uses.entry(pid).or_default() += 1);
        for &pid in &self.hooked {
            uses.entry(pid).and_modify(|count| *count = count.saturating_sub(1));
        }
        uses.values().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_with_a_queue_and_no_hook_has_escaped() {
        let mut messages = Messages::default();
        messages.add_software_gpu_log("queue 7\nqueue 8\nunsupported 8 v_new at +0x4\nfault 7 a bad address\n");
        messages.add_hook_log("hooked 7\nhooked 9\nfailed 9 no room\n");
        assert_eq!(messages.escaped(), 1);
        messages.add_software_gpu_log("queue 7\n");
        assert_eq!(messages.escaped(), 2, "the hook was lost in an exec");
        assert_eq!(Vec::from_iter(&messages.failures), ["no room", "the software GPU stopped: v_new at +0x4"]);
        assert_eq!(Vec::from_iter(&messages.faults), ["the software GPU stopped the program: a bad address"]);
    }
}
