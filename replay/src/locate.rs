//! Finds an example's instruction again, by walking its wave, and describes it.

use std::ops::Range;
use std::sync::Arc;

use consan_trace::table::{self, SiteId};
use consan_trace::{Resolved, Stored, active_lanes};

use crate::bytes::join;
use crate::finding::{Access, DispatchInfo};
use crate::plan::{Subject, lanes_in, writes};
use crate::tally::Occurrence;
use crate::usage::first_use;
use crate::walk::{Event, Walker};
use crate::words::{Memory, Operation};

/// A wave just after one of its instructions.
pub struct WaveAt<'a> {
    pub walker: Walker<'a>,
    pub accesses: Vec<(&'a table::Access, Resolved)>,
    barrier_before: Option<SiteId>,
}

pub fn walk_to<'a>(subject: Subject<'a>, occurrence: &Occurrence) -> Option<WaveAt<'a>> {
    let mut walker = Walker::new(subject, &occurrence.records);
    let (mut signalled, mut barrier_before) = (None, None);
    loop {
        match walker.next_event() {
            Event::Instruction(instruction) if instruction.time == occurrence.time => {
                let record = walker.record().get();
                let accesses = instruction.accesses().filter(|access| writes(access) == occurrence.writes);
                let accesses = accesses.map(|access| (access, subject.resolve(record, access))).collect();
                return Some(WaveAt { walker, accesses, barrier_before });
            }
            Event::Signal(site) => signalled = Some(site),
            Event::Pass => barrier_before = signalled,
            Event::End | Event::Cut(_) => return None,
            _ => {}
        }
    }
}

/// The lane's access that holds `byte`. `None` only if the trace has changed under the replay.
pub fn access(
    subject: Subject,
    dispatch: &Arc<DispatchInfo>,
    occurrence: &Occurrence,
    memory: Memory,
    byte: u64,
) -> Option<Access> {
    describe(subject, dispatch, occurrence, walk_to(subject, occurrence)?, memory, byte)
}

/// Likewise for an access to LDS, whose bytes may lie beyond its end.
pub fn unclipped_access(
    subject: Subject,
    dispatch: &Arc<DispatchInfo>,
    occurrence: &Occurrence,
    byte: u64,
) -> Option<Access> {
    let mut wave = walk_to(subject, occurrence)?;
    for (access, resolved) in &mut wave.accesses {
        *resolved = wave.walker.record().get().resolve_unclipped(access);
    }
    describe(subject, dispatch, occurrence, wave, Memory::Lds, byte)
}

fn describe(
    subject: Subject,
    dispatch: &Arc<DispatchInfo>,
    occurrence: &Occurrence,
    WaveAt { mut walker, accesses, barrier_before }: WaveAt,
    memory: Memory,
    byte: u64,
) -> Option<Access> {
    let lane = usize::from(occurrence.lane);
    let (access, resolved) = holding(&accesses, lane, memory, byte)?;
    let ranges = accesses
        .iter()
        .flat_map(|(_, resolved)| active_lanes(lanes_in(resolved, memory)).map(|lane| resolved.range(lane)));
    let mut wave_bytes = Vec::from_iter(ranges);
    join(&mut wave_bytes);
    let barriers_passed = walker.barriers_passed();
    let barrier_after = loop {
        match walker.next_event() {
            Event::Signal(site) => break Some(site),
            Event::End | Event::Cut(_) => break None,
            _ => {}
        }
    };
    let launch = &subject.dispatch.launch;
    let workgroup = launch.workgroup_position(occurrence.workgroup);
    Some(Access {
        dispatch: dispatch.clone(),
        site: occurrence.site,
        calls: Vec::new(),
        operation: match access.operation {
            table::Operation::Read => Operation::Read,
            table::Operation::Write => Operation::Write,
            table::Operation::Atomic { .. } => Operation::Atomic,
        },
        workgroup,
        wave: occurrence.wave.into(),
        lane: occurrence.lane.into(),
        thread: launch.thread(workgroup, occurrence.wave.into(), lane, subject.table().wave_size),
        bytes: resolved.range(lane),
        value: None,
        wave_bytes,
        barriers_passed,
        barrier_before,
        barrier_after,
        used_at: first_use(walk_to(subject, occurrence)?.walker, access, lane, byte - resolved.addresses[lane]),
    })
}

/// What the lane stores in `bytes`, as a little-endian number.
pub fn stored_value(subject: Subject, occurrence: &Occurrence, memory: Memory, bytes: &Range<u64>) -> Option<u128> {
    let WaveAt { walker, accesses, .. } = walk_to(subject, occurrence)?;
    let lane = usize::from(occurrence.lane);
    let (access, resolved) = holding(&accesses, lane, memory, bytes.start)?;
    let Stored::Bytes(stored) = walker.record().get().stored(access)[lane] else { return None };
    let skipped = (bytes.start - resolved.addresses[lane]) as usize;
    let stored = stored.iter().skip(skipped).take(bytes.clone().count());
    Some(stored.rev().fold(0, |value, &byte| value << 8 | u128::from(byte)))
}

fn holding<T>(accesses: &[(T, Resolved)], lane: usize, memory: Memory, byte: u64) -> Option<&(T, Resolved)> {
    accesses
        .iter()
        .find(|(_, resolved)| lanes_in(resolved, memory) >> lane & 1 == 1 && resolved.range(lane).contains(&byte))
}
