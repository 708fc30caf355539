//! Turns a pair's example into a finding, by walking its two waves again.

use std::ops::Range;

use consan_trace::table::{Access, Completion, Counter, SiteId};
use consan_trace::{Resolved, active_lanes};

use crate::finding::{Cause, Finding, Kind, Memory, MissingWait, RacingAccess};
use crate::plan::{Plan, Subject, lanes_in, writes};
use crate::tally::{Example, Side, Total};
use crate::walk::{Event, Walker};

/// No target's wait can name a larger count.
const MAX_OUTSTANDING: u64 = 63;

/// `None` only if the trace has changed under the replay.
pub fn explain(total: &Total, plan: &Plan) -> Option<Finding> {
    let (place, dispatch) = &total.dispatch;
    let subject = Subject { dispatch, plan };
    let (severity, cause, memory) = total.races.rank;
    let example @ Example { earlier, later, cell } = &total.races.example;
    let mut accesses = [describe(subject, earlier, memory, *cell)?, describe(subject, later, memory, *cell)?];
    let overlap =
        accesses[0].bytes.start.max(accesses[1].bytes.start)..accesses[0].bytes.end.min(accesses[1].bytes.end);

    let order = |side: &Side| (!side.writes, side.site, side.workgroup, side.wave, side.lane);
    let is_swapped = order(later) < order(earlier);
    let missing_wait = (cause == Cause::MissingWait)
        .then(|| missing_wait(subject, example, accesses[1].barriers_passed, usize::from(is_swapped)))
        .flatten();
    if is_swapped {
        accesses.swap(0, 1);
    }
    Some(Finding {
        kind: if earlier.writes && later.writes { Kind::WriteWrite } else { Kind::ReadWrite },
        cause,
        severity,
        memory,
        count: total.races.count,
        dispatch: *place,
        launch: dispatch.launch.clone(),
        library: dispatch.kernel.library().to_owned(),
        traces: total.traces.iter().copied().collect(),
        ranks: total.ranks.clone(),
        waves: dispatch.launch.waves_in_workgroup([0; 3], subject.table().wave_size) as u32,
        accesses,
        overlap,
        missing_wait,
    })
}

/// A wave just after one of its instructions.
struct Stop<'a> {
    walker: Walker<'a>,
    accesses: Vec<(&'a Access, Resolved)>,
    barrier_before: Option<SiteId>,
}

fn walk_to<'a>(subject: Subject<'a>, side: &Side) -> Option<Stop<'a>> {
    let mut walker = Walker::new(subject, &side.records);
    let (mut signalled, mut barrier_before) = (None, None);
    loop {
        match walker.next_event() {
            Event::Instruction(instruction) if instruction.time == side.time => {
                let record = walker.record().get();
                let accesses = instruction.accesses().filter(|access| writes(access) == side.writes);
                let accesses = accesses.map(|access| (access, subject.resolve(record, access))).collect();
                return Some(Stop { walker, accesses, barrier_before });
            }
            Event::Signal(site) => signalled = Some(site),
            Event::Pass => barrier_before = signalled,
            Event::Instruction(_) | Event::GridArrival => {}
            Event::End | Event::Cut(_) => return None,
        }
    }
}

fn describe(subject: Subject, side: &Side, memory: Memory, cell: u64) -> Option<RacingAccess> {
    let Stop { mut walker, accesses, barrier_before } = walk_to(subject, side)?;
    let lane = usize::from(side.lane);
    let (access, resolved) = accesses
        .iter()
        .find(|(_, resolved)| lanes_in(resolved, memory) >> lane & 1 == 1 && resolved.range(lane).contains(&cell))?;
    let ranges = accesses
        .iter()
        .flat_map(|(_, resolved)| active_lanes(lanes_in(resolved, memory)).map(|lane| resolved.range(lane)));
    let barriers_passed = walker.barriers_passed();
    let barrier_after = loop {
        match walker.next_event() {
            Event::Signal(site) => break Some(site),
            Event::End | Event::Cut(_) => break None,
            _ => {}
        }
    };
    let launch = &subject.dispatch.launch;
    let workgroup = launch.workgroup_position(side.workgroup);
    Some(RacingAccess {
        site: side.site,
        operation: access.operation,
        workgroup,
        wave: side.wave.into(),
        lane: side.lane.into(),
        thread: launch.thread(workgroup, side.wave.into(), lane, subject.table().wave_size),
        bytes: resolved.range(lane),
        wave_bytes: union(ranges.collect()),
        barriers_passed,
        barrier_before,
        barrier_after,
    })
}

fn union(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}

/// Finds the last point at which a wait for the earlier access would order it before the later.
fn missing_wait(subject: Subject, example: &Example, later_barriers: u32, access: usize) -> Option<MissingWait> {
    let Example { earlier, later, .. } = example;
    let Stop { mut walker, accesses, .. } = walk_to(subject, earlier)?;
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
            Event::Pass | Event::GridArrival => None,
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
