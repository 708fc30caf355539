//! Turns a pair's example into a finding.

use std::sync::Arc;

use crate::finding::{DispatchInfo, Finding};
use crate::locate;
use crate::plan::Subject;
use crate::tally::Total;
use crate::words::{Kind, Memory};

/// The earlier access comes first. `None` only if the trace has changed under the replay.
pub fn explain(subject: Subject, dispatch: &Arc<DispatchInfo>, total: &Total) -> Option<Finding> {
    let example = &total.faults.example;
    let [earlier, later] = &example.occurrences[..] else { return None };
    let kind = if earlier.writes && later.writes { Kind::WriteWrite } else { Kind::ReadWrite };
    let describe = |occurrence| locate::access(subject, dispatch, occurrence, Memory::Lds, example.byte);
    let (earlier, later) = (describe(earlier)?, describe(later)?);
    let overlap = earlier.bytes.start.max(later.bytes.start)..earlier.bytes.end.min(later.bytes.end);
    Some(total.finding(kind, vec![earlier, later], overlap))
}
