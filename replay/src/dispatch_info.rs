//! What a finding says of a dispatch.

use std::fmt;
use std::sync::Arc;

use consan_trace::table::KernelTable;
use consan_trace::{CallStack, Launch};

/// Positions in the list of traces, and in that trace's list of dispatches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DispatchRef {
    pub trace: usize,
    pub dispatch: usize,
}

/// The dispatch in which an access was made.
#[derive(Clone, PartialEq)]
pub struct DispatchInfo {
    pub position: DispatchRef,
    /// The access's sites are indices into this.
    pub table: Arc<KernelTable>,
    /// Equal for the dispatches of one analysis that have equal tables.
    pub kernel_number: usize,
    pub launch: Launch,
    pub launched_from: Option<Arc<CallStack>>,
    /// The file that the kernel was loaded from. Empty if there was none.
    pub library: String,
}

/// A whole table would drown the rest of a finding.
impl fmt::Debug for DispatchInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.position.fmt(f)
    }
}
