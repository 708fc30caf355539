//! The condition or the loop at which threads that meet different barriers part.

use consan_trace::table::{Frame, KernelTable};

use super::source::{ScopeId, SourceMap};
use crate::diagnosis::SourcePlace;

/// Each of `barriers` is one's frames. It goes by the look of the source, so it is a guess.
pub fn parting(table: &KernelTable, barriers: &[Vec<Frame>]) -> Option<SourcePlace> {
    let mut map = SourceMap::new(table);
    let scopes = Vec::from_iter(barriers.iter().map(|frames| map.location_of(frames).scopes));
    let placed = || scopes.iter().flatten().filter(|&&scope| map.scope(scope).place.is_some());
    let is_unshared = |scope: &&ScopeId| scopes.iter().any(|own| !own.contains(scope));
    let is_varying = |scope: &&ScopeId| map.scope(**scope).is_varying;
    let scope = placed().filter(is_unshared).find(is_varying);
    let scope = scope.or_else(|| placed().rfind(is_varying)).or_else(|| placed().find(is_unshared))?;
    map.scope(*scope).place.clone()
}
