//! The library that the HSA runtime loads as a tool. `docs/recording.md` describes the whole.
//!
//! Each module uses only those below it:
//!
//! | Module | Job |
//! |---|---|
//! | [`hooks`] | The functions that the runtime and the program call |
//! | [`session`] | The queues of one life of the runtime |
//! | [`queue`] | Points each selected dispatch at a clone of its kernel |
//! | [`context`], [`code`], [`device`] | Loaded code objects, their kernels' clones, and each GPU's memory |
//! | [`fatal_signals`], [`process`] | What lasts as long as the process, and how it ends |
//! | [`drain`] | Moves the clones' records into the trace, on threads of its own |
//! | [`hip`] | Logs the program's allocations, copies and waits |
//! | [`stack`] | The host's call stack at a launch |
//! | [`selection`], [`journal`], [`status`] | The filters, and what the program's threads write |
//! | [`hsa`], [`support`] | The runtime's interface, and the system's |

mod code;
mod context;
mod device;
mod drain;
mod fatal_signals;
mod hip;
mod hooks;
mod hsa;
mod journal;
mod process;
mod queue;
mod selection;
mod session;
mod stack;
mod status;
mod support;
