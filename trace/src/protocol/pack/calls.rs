//! Follows a wave's calls, so that a function's accesses are stored with what they mean to its present caller.

use crate::model::table::{ContextId, KernelTable, RunId};

/// The context that the wave last entered. Returns are not recorded: a run of a caller shows that it is back.
pub struct Calls(ContextId);

impl Default for Calls {
    fn default() -> Self {
        Self(ContextId(0))
    }
}

impl Calls {
    /// The run to store in place of the one that the probe named.
    #[inline]
    pub fn follow(&mut self, table: &KernelTable, run: RunId) -> RunId {
        let mut context = table.contexts.get(self.0.index());
        while let Some(current) = context {
            if let Ok(found) = current.copies.binary_search_by_key(&run, |copy| copy.run) {
                self.0 = current.copies[found].callee.unwrap_or(self.0);
                return current.copies[found].copy;
            }
            context = current.caller.map(|caller| &table.contexts[caller.index()]);
        }
        run
    }
}
