//! What `/proc` says about the program's processes.

use std::collections::HashMap;
use std::{fs, process};

/// Every live process below this one.
pub fn descendants() -> Vec<u32> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        if let Some(parent) = parent(&read(pid, "stat")) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut found = children.remove(&process::id()).unwrap_or_default();
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// Its parent, and so on up to this process.
pub fn ancestors(pid: u32) -> Vec<u32> {
    let parent_of = |&pid: &u32| parent(&read(pid, "stat")).filter(|&parent| parent > 1 && parent != process::id());
    std::iter::successors(parent_of(&pid), parent_of).collect()
}

pub fn has_ended(pid: u32) -> bool {
    read(pid, "stat").rsplit_once(") ").is_none_or(|(_, state)| state.starts_with(['Z', 'X']))
}

/// Whether the process has loaded ROCm's runtime, and so may yet launch a kernel.
pub fn has_runtime(pid: u32) -> bool {
    read(pid, "maps").contains("libhsa-runtime64")
}

/// Whether the process has a queue on a real GPU. Tools that only list devices have none.
/// WSL2 shows no queues, so there it is enough to have opened the GPU through ROCm.
pub fn has_hardware_queue(pid: u32) -> bool {
    read(pid, "maps").lines().any(|mapping| is_doorbell(mapping) || mapping.contains("/librocdxg"))
}

/// Empty if the process has gone.
fn read(pid: u32, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned()
}

/// The name in parentheses may itself hold spaces and parentheses.
fn parent(stat: &str) -> Option<u32> {
    stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
}

/// The driver keeps the kind of a mapping in the top two bits of its offset.
fn is_doorbell(mapping: &str) -> bool {
    const DOORBELL: u64 = 3;
    let offset = mapping.split_whitespace().nth(2).and_then(|offset| u64::from_str_radix(offset, 16).ok());
    mapping.ends_with(" /dev/kfd") && offset.is_some_and(|offset| offset >> 62 == DOORBELL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parent_follows_any_name() {
        assert_eq!(parent("12 (a) S 9 (b) R 34 12 12"), Some(34));
    }

    #[test]
    fn only_a_doorbell_is_a_queue() {
        assert!(is_doorbell("7f00-7f02 rw-s f2d5400000000000 00:05 812      /dev/kfd"));
        assert!(!is_doorbell("7f00-7f02 rw-s 32d5400000000000 00:05 812      /dev/kfd"));
        assert!(!is_doorbell("7f00-7f02 rw-s f2d5400000000000 00:05 812      /dev/dri/renderD128"));
    }
}
