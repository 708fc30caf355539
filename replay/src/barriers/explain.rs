//! Turns a fault's example into a finding.

use std::sync::Arc;

use super::arrivals::Barriers;
use super::calls::{calls, frames};
use crate::cure::parting;
use crate::diagnosis::Diagnosis;
use crate::finding::{Access, DispatchInfo, Finding};
use crate::plan::Subject;
use crate::tally::Total;
use crate::words::{Kind, Operation};

/// `None` only if the trace has changed under the replay.
pub fn explain(subject: Subject, dispatch: &Arc<DispatchInfo>, total: &Total) -> Option<Finding> {
    let (table, launch) = (subject.table(), &subject.dispatch.launch);
    let barriers = Barriers::new(table);
    let (mut accesses, mut all_frames) = (Vec::new(), Vec::new());
    for occurrence in &total.faults.example.occurrences {
        let barrier = barriers.arrivals(&occurrence.records).nth(occurrence.time as usize)?.barrier;
        let workgroup = launch.workgroup_position(occurrence.workgroup);
        all_frames.push(frames(table, barrier.site, barrier.context).cloned().collect());
        accesses.push(Access {
            dispatch: dispatch.clone(),
            site: barrier.site,
            calls: calls(table, barrier.context).collect(),
            operation: Operation::Barrier,
            workgroup,
            wave: occurrence.wave.into(),
            lane: occurrence.lane.into(),
            thread: launch.thread(workgroup, occurrence.wave.into(), occurrence.lane.into(), table.wave_size),
            bytes: 0..0,
            value: None,
            wave_bytes: Vec::new(),
            barriers_passed: occurrence.time,
            barrier_before: None,
            barrier_after: None,
            used_at: None,
        });
    }
    let diagnosis = parting(table, &all_frames).map(Diagnosis::Parting).unwrap_or_default();
    Some(Finding { diagnosis, ..total.finding(Kind::Barrier, accesses, 0..0) })
}
