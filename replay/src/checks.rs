//! Runs the checks that need only one dispatch.

use consan_trace::Scope;

use crate::finding::Checked;
use crate::options::Shard;
use crate::plan::Subject;
use crate::races;
use crate::tally::Tally;
use crate::words::{Check, Memory};

/// `unit` numbers the dispatch for sharding. `advance` is told of workgroups that are done.
pub fn check(
    subject: Subject,
    scope: Scope,
    shard: Shard,
    unit: u64,
    advance: &(dyn Fn(u64) + Sync),
) -> (Tally, Checked) {
    let counts_only = !scope.checks.contains(Check::Races);
    let (mut tally, checked) = races::check(subject, shard, unit, advance);
    if counts_only {
        tally = Tally::default();
    }
    if scope.ignores_global() {
        tally.forget(Memory::Global);
    }
    (tally, checked)
}
