//! The calls that lead to an instruction in a function that was not inlined.

use std::iter;

use consan_trace::table::{ContextId, Frame, KernelTable, PointId, SiteId};

/// Innermost first.
pub fn calls(table: &KernelTable, context: Option<ContextId>) -> impl Iterator<Item = PointId> {
    let contexts = iter::successors(context, |context| table.contexts[context.index()].caller);
    contexts.filter_map(|context| table.contexts[context.index()].call)
}

/// The site's own frames, and then those of its callers.
pub fn frames(table: &KernelTable, site: SiteId, context: Option<ContextId>) -> impl Iterator<Item = &Frame> {
    let callers = calls(table, context).map(|call| &table.points[call.index()]);
    iter::once(&table.sites[site.index()]).chain(callers).flat_map(|site| &site.frames)
}
