//! What is written is what is read, whatever happens to the file in between.

mod addresses;
mod damage;
mod packing;
mod receiving;
mod round_trip;
mod versions;
mod writing;

use consan_trace::{Dispatch, Entry, Trace, Wave};

fn only_dispatch(trace: &Trace) -> Dispatch {
    let [dispatch] = trace.dispatches().collect::<Vec<_>>().try_into().ok().expect("one dispatch");
    Dispatch::clone(&dispatch)
}

fn first_wave(trace: &Trace) -> Wave {
    only_dispatch(trace).workgroups().next().expect("a workgroup").waves.swap_remove(0)
}

fn is_damaged(trace: &Trace) -> bool {
    trace.entries().any(|entry| matches!(entry, Entry::Damage(_)))
}
