//! The lines that tell the launcher what happened. With no launcher, messages go to standard error.

use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::io::Write;
use std::sync::Mutex;

use crate::sync::Unpoisoned;

pub fn note_first_dispatch() {
    append(&format!("queue {}\n", std::process::id()));
}

/// The first of the program's kernels on a queue, by which the launcher learns of queues that its hook has missed.
pub fn note_first_kernel(queue: u64, symbol: &str) {
    append(&format!("kernel {} {queue} {}\n", std::process::id(), symbol.replace(char::is_control, " ")));
}

/// The software GPU could not do its job.
pub fn note_unsupported(text: &str) {
    note("unsupported", text);
}

/// The program did something wrong.
pub fn note_fault(text: &str) {
    note("fault", text);
}

/// Something that may explain a failure of the program's, but is none itself.
pub fn note_remark(text: &str) {
    static MADE: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if MADE.lock().unpoisoned().insert(text.to_owned()) {
        note("remark", text);
    }
}

fn note(kind: &str, text: &str) {
    let text = text.replace(char::is_control, " ");
    log::warn!("{text}");
    if !append(&format!("{kind} {} {text}\n", std::process::id())) {
        // Nowhere is left to complain if this fails too.
        let _ = std::io::stderr().write_all(format!("consan: software GPU: {text}\n").as_bytes());
    }
}

fn append(line: &str) -> bool {
    std::env::var_os("CONSAN_SIM_LOG").is_some_and(|path| {
        let file = OpenOptions::new().append(true).create(true).open(path);
        file.and_then(|mut file| file.write_all(line.as_bytes())).is_ok()
    })
}
