//! Watches the program's calls to HIP, for the checks that need its allocations, copies and streams.
//!
//! Packets show none of that: two streams may share a queue, and a wait for a finished event sends nothing. So the
//! [`Watcher`] takes HIP's callback for tracers, and writes what each call asks for to the trace.

mod arguments;
mod call;
mod calls;
mod graph;
mod library;
mod log;
mod memory;
mod streams;
mod transfer;
mod watcher;

pub use arguments::Arguments;
pub use call::{Call, Launched};
pub use log::Log;
pub use watcher::Watcher;
