//! Turns a pair's example into a finding.

use std::sync::Arc;

use consan_trace::table::{Completion, Counter};

use crate::finding::{DispatchInfo, Finding, MissingFence, MissingWait};
use crate::locate::{self, WaveAt, walk_to};
use crate::plan::{Subject, writes};
use crate::tally::{Occurrence, Rank, Total};
use crate::walk::Event;
use crate::words::{Cause, Kind};

/// No target's wait can name a larger count.
const MAX_OUTSTANDING: u64 = 63;

/// `None` only if the trace has changed under the replay.
pub fn explain(subject: Subject, dispatch: &Arc<DispatchInfo>, total: &Total) -> Option<Finding> {
    let (Rank { cause, memory, .. }, example) = (total.faults.rank, &total.faults.example);
    let [earlier, later] = &example.occurrences[..] else { return None };
    let describe = |occurrence| locate::access(subject, dispatch, occurrence, memory, example.byte);
    let mut accesses = vec![describe(earlier)?, describe(later)?];
    let overlap =
        accesses[0].bytes.start.max(accesses[1].bytes.start)..accesses[0].bytes.end.min(accesses[1].bytes.end);

    if cause == Cause::LaneCollision {
        for (access, occurrence) in accesses.iter_mut().zip([earlier, later]) {
            access.value = locate::stored_value(subject, occurrence, memory, &overlap);
        }
    }

    let order = |side: &Occurrence| (!side.writes, side.site, side.workgroup, side.wave, side.lane);
    let is_swapped = order(later) < order(earlier);
    let missing_wait = (cause == Cause::MissingWait)
        .then(|| missing_wait(subject, earlier, later, accesses[1].barriers_passed, usize::from(is_swapped)))
        .flatten();
    if is_swapped {
        accesses.swap(0, 1);
    }
    let kind = if earlier.writes && later.writes { Kind::WriteWrite } else { Kind::ReadWrite };
    let missing_fence = example.lacks_fence.map(|side| MissingFence { write: usize::from(is_swapped), side });
    Some(Finding { missing_wait, missing_fence, ..total.finding(kind, accesses, overlap) })
}

/// Finds the last point at which a wait for the earlier access would order it before the later.
fn missing_wait(
    subject: Subject,
    earlier: &Occurrence,
    later: &Occurrence,
    later_barriers: u32,
    access: usize,
) -> Option<MissingWait> {
    let WaveAt { mut walker, accesses, .. } = walk_to(subject, earlier)?;
    let completion =
        accesses.iter().map(|(access, _)| access.completion).find(|&it| it != Completion::BeforeBarrier)?;
    let counter = match completion {
        Completion::With(counter) => counter,
        _ => Counter::Lds,
    };
    let issued = walker.issued(counter);
    let is_own_wave = earlier.wave == later.wave;
    let is_across_barrier = later_barriers > walker.barriers_passed() + u32::from(walker.is_signalled());
    let mut issued_before = issued;
    let before = loop {
        let event = walker.next_event();
        let site = match event {
            Event::Instruction(instruction) if is_own_wave => {
                (instruction.time == later.time).then_some(instruction.site)
            }
            Event::Instruction(instruction) => {
                let releases = instruction.accesses().any(|access| writes(access) && access.tickets.is_some());
                (releases && !is_across_barrier).then_some(instruction.site)
            }
            Event::Signal(site) => (!is_own_wave && walker.barriers_passed() + 1 >= later_barriers).then_some(site),
            Event::Pass | Event::GridArrival | Event::Use(_) | Event::WriteBack | Event::Invalidate => None,
            Event::End | Event::Cut(_) => return None,
        };
        // An instruction has been counted by the time it is seen, so a wait before it goes by the count before.
        if !matches!(event, Event::Instruction(_)) || site.is_none() {
            issued_before = walker.issued(counter);
        }
        if let Some(site) = site {
            break site;
        }
    };
    let younger = if completion == Completion::AtLdsZero { 0 } else { issued_before - issued };
    Some(MissingWait { access, counter, outstanding: younger.min(MAX_OUTSTANDING) as u32, before })
}
