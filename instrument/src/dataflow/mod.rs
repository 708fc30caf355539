//! Where each value comes from and where it goes, in machine code: through registers, lanes, spills, EXEC and calls.
//!
//! The result is a [`Graph`] in static single assignment form, seen from one lane. Calls are expanded in place, so that
//! unoptimised code, which keeps everything on the stack and calls a function for each `threadIdx.x`, gives much the
//! same graph as optimised code. Copies, spills and reloads leave no trace in it.
//!
//! It errs towards too many uses: whatever it cannot follow becomes a [`Sink`]. Nothing here knows of races.

mod algebra;
mod build;
mod control;
mod expansion;
mod graph;
mod machine;
mod memory;
mod operations;
mod scopes;
mod semantics;
mod state;
mod value;

pub use control::Control;
pub use expansion::{BlockId, ContextId, Expansion, Loop};
pub use graph::{Access, AccessId, Gate, GateLanes, Graph, SinkKind};
pub use value::{At, Crossing, Input, Kind, Operator, Relation, ScopeId, Value, ValueId};
