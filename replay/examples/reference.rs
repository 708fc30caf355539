//! Times replay and the reference checker on a trace, and checks that they agree.
//!
//! `cargo run --release -p consan-replay --example reference -- TRACE`

#[path = "../tests/model/reference/mod.rs"]
mod reference;

use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;
use std::time::Instant;

use consan_replay::{Options, analyse};
use consan_trace::Trace;

fn main() -> Result<(), Box<dyn Error>> {
    let path: PathBuf = std::env::args_os().nth(1).ok_or("usage: reference TRACE")?.into();
    let traces = [Trace::open(&path)?];

    let start = Instant::now();
    let kernels = analyse(&traces, &Options::default())?;
    println!("replay_seconds={:.6}", start.elapsed().as_secs_f64());
    let accesses: u64 = kernels.iter().map(|kernel| kernel.checked.lds_accesses + kernel.checked.global_accesses).sum();
    println!("accesses={accesses}");

    let start = Instant::now();
    let mut expected: BTreeMap<usize, reference::Verdicts> = BTreeMap::new();
    for dispatch in traces[0].dispatches() {
        let kernel = kernels.iter().position(|kernel| *kernel.table == *dispatch.table()).ok_or("a kernel is lost")?;
        reference::check(&dispatch, None, expected.entry(kernel).or_default());
    }
    println!("reference_seconds={:.6}", start.elapsed().as_secs_f64());
    println!("findings={}", expected.values().map(BTreeMap::len).sum::<usize>());
    for (kernel, expected) in expected {
        if reference::verdicts(&kernels[kernel].findings) != expected {
            return Err(format!("the two disagree on {}", kernels[kernel].table.demangled).into());
        }
    }
    Ok(())
}
