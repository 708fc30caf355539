//! Strict mode: a wave must wait for what it loads, and the host sees stores as late as hardware may show them.

mod guard;
mod host_memory;

pub use guard::guard;
pub use host_memory::{at_barrier, at_end, before_atomic, load, store};
