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

/// A process, and an address in it.
type QueueKey = (u32, u64);

#[derive(Debug, Default, PartialEq)]
pub struct Messages {
    /// Processes that dispatched a kernel. Here and in `hooked`, an id comes again after `exec`.
    pub gpu_users: Vec<u32>,
    pub hooked: Vec<u32>,
    /// Those whose hook has failed, and said why.
    failed: BTreeSet<u32>,
    /// Each queue on which the software GPU ran a kernel, with the first one's symbol.
    used_queues: Vec<(QueueKey, String)>,
    /// Those for which the hook saw a dispatch. Here too a key may come again, once its queue is gone.
    hooked_queues: Vec<QueueKey>,
    /// Why consan could not do its job.
    pub failures: BTreeSet<String>,
    /// What the software GPU stopped the program for.
    pub faults: BTreeSet<String>,
    /// What the software GPU could not give the program, which may have coped.
    pub remarks: BTreeSet<String>,
}

impl Messages {
    pub fn new(gpu_users: impl IntoIterator<Item = u32>) -> Self {
        Self { gpu_users: Vec::from_iter(gpu_users), ..Self::default() }
    }

    pub fn add_software_gpu_log(&mut self, log: &str) {
        for line in log.lines() {
            let mut words = line.splitn(3, ' ');
            match (words.next(), words.next().and_then(|pid| pid.parse().ok()), words.next()) {
                (Some("queue"), Some(pid), _) => self.gpu_users.push(pid),
                (Some("kernel"), Some(pid), Some(text)) => {
                    let (address, symbol) = text.split_once(' ').unwrap_or_default();
                    self.used_queues.push(((pid, address.parse().unwrap_or(0)), symbol.to_owned()));
                }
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
                request::Status::Queue { pid, address } => self.hooked_queues.push((pid, address)),
                request::Status::Failed { pid, reason } => {
                    self.failed.insert(pid);
                    self.failures.insert(reason);
                }
            }
        }
    }

    /// How many processes used the GPU without the hook, for no reason that is known.
    pub fn escaped(&self) -> u64 {
        let mut uses: HashMap<u32, u64> = HashMap::new();
        self.gpu_users.iter().for_each(|&pid| *uses.entry(pid).or_default() += 1);
        for &pid in &self.hooked {
            uses.entry(pid).and_modify(|count| *count = count.saturating_sub(1));
        }
        uses.retain(|pid, _| !self.failed.contains(pid));
        uses.values().sum()
    }

    /// The symbols of kernels that ran in a hooked process, but on a queue that the hook did not know.
    pub fn unseen_kernels(&self) -> impl Iterator<Item = &str> {
        let mut seen: HashMap<QueueKey, u64> = HashMap::new();
        self.hooked_queues.iter().for_each(|&queue| *seen.entry(queue).or_default() += 1);
        self.used_queues.iter().filter_map(move |(queue @ (pid, _), symbol)| {
            let was_seen = seen.get_mut(queue).filter(|count| **count > 0).map(|count| *count -= 1).is_some();
            (!was_seen && self.hooked.contains(pid)).then_some(symbol.as_str())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_on_a_queue_that_the_hook_never_saw_is_named() {
        let mut messages = Messages::default();
        messages.add_software_gpu_log("kernel 7 64 a\nkernel 7 128 b\nkernel 7 64 c\nkernel 8 64 d\n");
        messages.add_hook_log("hooked 7\nqueue 7 64\nqueue 9 128\n");
        assert_eq!(Vec::from_iter(messages.unseen_kernels()), ["b", "c"]);
    }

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
        messages.add_hook_log("failed 8 too old\n");
        assert_eq!(messages.escaped(), 1, "the hook said why it gave up");
    }
}
