//! Replays the workgroups of a dispatch as one, in *slices* of global memory.
//!
//! The order between accesses does not depend on which bytes are checked. So each slice is a replay of its own, with a
//! shadow for its bytes alone, and slices run in parallel. A lane's access counts in the slice in which it starts, and the
//! example is the one that a single replay would have met first. How the slices are cut therefore changes no result.

use std::ops::Range;
use std::sync::Arc;

use consan_trace::{Wave, Workgroup};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::bytes::{Alignment, ByteSet};
use crate::parallel::{Batches, deal};
use crate::plan::Subject;
use crate::races::exact::{self, GlobalInput, Inputs, Lookahead, Outcome, SyncBytes, WorkgroupInput};
use crate::races::screen::{Contested, Suspicion};
use crate::races::window::Extent;
use crate::tally::Tally;

/// Each slice may have to walk the whole dispatch, so more threads would gain little,
const MOST_THREADS: usize = 16;
/// and nor would a thread for a smaller shadow.
const LEAST_SHADOW_BYTES: usize = 4 << 20;
/// What a replay takes for each workgroup, running or not.
const WORKGROUP_BYTES: usize = 32;

/// What the screen leaves open.
#[derive(Default)]
pub struct Doubts {
    /// By index, the workgroups whose races in LDS other workgroups may yet order.
    pub undecided: FxHashMap<u64, Arc<Suspicion>>,
    pub cut: FxHashSet<u64>,
    pub lacks_workgroups: bool,
    /// Of the global accesses.
    pub alignment: Alignment,
}

impl Doubts {
    pub fn add(&mut self, other: Self) {
        self.undecided.extend(other.undecided);
        self.cut.extend(other.cut);
        self.alignment.add(other.alignment);
    }

    pub fn is_partial(&self) -> bool {
        self.lacks_workgroups || !self.cut.is_empty()
    }
}

#[derive(Clone)]
struct Slice<'c> {
    lines: Range<u64>,
    /// Each line's number and mask, in order, from the first of `lines` on.
    contested: &'c [(u64, u64)],
    checks_lds: bool,
}

impl Slice<'_> {
    fn contested_below(&self, end: u64) -> &[(u64, u64)] {
        &self.contested[..self.contested.partition_point(|&(line, _)| line < end)]
    }

    /// Parts whose shadows take at most this much, or else have one line.
    fn split(mut self, bytes: usize, alignment: Alignment) -> Vec<Self> {
        let (mut parts, mut taken, mut start) = (Vec::new(), 0, 0);
        let (all, length) = (self.contested, self.contested_below(self.lines.end).len());
        for (index, &(line, mask)) in all[..length].iter().enumerate() {
            let more = exact::bytes_for_line(mask, alignment);
            if index > start && taken + more > bytes {
                parts.push(Self { lines: self.lines.start..line, ..self });
                self = Self { lines: line..self.lines.end, contested: &all[index..], checks_lds: false };
                (taken, start) = (0, index);
            }
            taken += more;
        }
        parts.push(self);
        parts
    }

    fn shadow_bytes(&self, alignment: Alignment) -> usize {
        self.contested_below(self.lines.end).iter().map(|&(_, mask)| exact::bytes_for_line(mask, alignment)).sum()
    }
}

/// What has to be known of all workgroups before any is replayed.
#[derive(Default)]
struct Lookaheads {
    /// In the order of the trace. Empty for a kernel that does not synchronise.
    each: Vec<Lookahead>,
    global: SyncBytes,
    /// They stand for the workgroups that have none.
    no_lookahead: Lookahead,
    no_suspicion: Suspicion,
}

pub struct Together<'a> {
    subject: Subject<'a>,
    batches: &'a Batches<'a>,
    /// By batch, if global memory is checked.
    extents: &'a [Extent],
    doubts: &'a Doubts,
    bytes: usize,
    /// `None` until there is something to replay.
    lookaheads: Option<Lookaheads>,
    outcome: Outcome,
}

impl<'a> Together<'a> {
    /// All slices in progress take about `bytes`.
    pub fn new(
        subject: Subject<'a>,
        batches: &'a Batches,
        extents: &'a [Extent],
        doubts: &'a Doubts,
        bytes: usize,
    ) -> Self {
        Self { subject, batches, extents, doubts, bytes, lookaheads: None, outcome: Outcome::default() }
    }

    /// Checks the accesses that start in `lines`. `contested` must reach a line further. The first call also checks LDS.
    pub fn check(&mut self, lines: Range<u64>, contested: &[(u64, u64)]) {
        let checks_lds = self.lookaheads.is_none() && !self.doubts.undecided.is_empty();
        if contested.is_empty() && !checks_lds {
            return;
        }
        let lookaheads = self.lookaheads.take().unwrap_or_else(|| self.look_ahead());
        let workgroups: usize = (0..self.batches.count()).map(|batch| self.batches.workgroup_count(batch)).sum();
        let affordable = self.bytes / (WORKGROUP_BYTES * workgroups).max(1);
        let threads = rayon::current_num_threads().min(affordable).clamp(1, MOST_THREADS);
        // Half is for the empty shadow, and half for what it grows by.
        let allowance = self.bytes / threads / 2;
        let (whole, alignment) = (Slice { lines, contested, checks_lds }, self.doubts.alignment);
        let share =
            (whole.shadow_bytes(alignment) / threads + exact::bytes_for_line(!0, alignment)).max(LEAST_SHADOW_BYTES);
        let slices = whole.split(share.min(allowance), alignment);
        let outcomes = deal(slices.len(), threads, |numbers| {
            let mut all = Outcome::default();
            numbers.for_each(|number| self.replay(slices[number].clone(), &lookaheads, allowance, &mut all));
            all
        });
        outcomes.into_iter().for_each(|outcome| self.outcome.add(outcome));
        self.lookaheads = Some(lookaheads);
    }

    pub fn into_tally(self) -> Tally {
        self.outcome.tally
    }

    fn look_ahead(&self) -> Lookaheads {
        let mut all = Lookaheads::default();
        if self.subject.plan.synchronises {
            let of_batch = |batch| {
                let (mut each, mut global) = (Vec::new(), SyncBytes::default());
                for workgroup in self.batches.workgroups(batch) {
                    let mut lookahead = Lookahead::new(self.subject, &workgroup.waves);
                    global.add_all(&std::mem::take(&mut lookahead.sync.global));
                    lookahead.first_ticket.take_if(|_| self.doubts.cut.contains(&workgroup.index));
                    each.push(lookahead);
                }
                (each, global)
            };
            for (each, global) in (0..self.batches.count()).into_par_iter().map(of_batch).collect::<Vec<_>>() {
                all.each.extend(each);
                all.global.add_all(&global);
            }
        }
        all
    }

    /// A slice whose shadow grows by more than `allowance` is given up, and done in parts.
    fn replay(&self, slice: Slice, lookaheads: &Lookaheads, allowance: usize, all: &mut Outcome) {
        let alignment = self.doubts.alignment;
        // No access is longer than a line.
        let reach = slice.lines.start..slice.lines.end + 1;
        let mut contested = Contested { bytes: ByteSet::default(), alignment };
        slice.contested_below(reach.end).iter().for_each(|&(line, mask)| contested.bytes.add_line(line, mask));
        let global = GlobalInput {
            contested: &contested,
            counted_lines: (slice.lines.start, slice.lines.end),
            most_growth: if slice.contested_below(slice.lines.end).len() > 1 { allowance } else { usize::MAX },
            sync: &lookaheads.global,
            spans_workgroups: true,
            lacks_workgroups: self.doubts.lacks_workgroups,
            is_partial: self.doubts.is_partial(),
        };
        let mut inputs = SliceInputs::new(self, lookaheads, &reach, slice.checks_lds);
        match exact::replay(self.subject, &mut inputs, global) {
            Some(outcome) => all.add(outcome),
            None => {
                drop(inputs);
                let bytes = slice.shadow_bytes(alignment) / 4;
                slice
                    .split(bytes, alignment)
                    .into_iter()
                    .for_each(|part| self.replay(part, lookaheads, allowance, all));
            }
        }
    }
}

/// A batch that a slice needs.
struct Needed {
    batch: usize,
    /// The number of its first workgroup in the replay, and in the dispatch.
    first_number: u32,
    first_place: u32,
}

/// Reads a slice's workgroups as they begin.
struct SliceInputs<'a> {
    together: &'a Together<'a>,
    lookaheads: &'a Lookaheads,
    checks_lds: bool,
    needed: Vec<Needed>,
    count: u32,
    /// By batch, how many workgroups have yet to begin, and which.
    waiting: FxHashMap<usize, (usize, Vec<Option<Workgroup>>)>,
    /// By index.
    begun: ByteSet,
    /// The last batch that an example came from.
    revisited: Option<(usize, Vec<Workgroup>)>,
}

impl<'a> SliceInputs<'a> {
    fn new(together: &'a Together<'a>, lookaheads: &'a Lookaheads, lines: &Range<u64>, checks_lds: bool) -> Self {
        let (mut needed, mut count, mut place) = (Vec::new(), 0, 0);
        for batch in 0..together.batches.count() {
            let length = together.batches.workgroup_count(batch) as u32;
            // A workgroup that can order nothing matters only where it touches the slice.
            if !together.subject.has_only_barriers() || together.extents[batch].meets(lines) {
                needed.push(Needed { batch, first_number: count, first_place: place });
                count += length;
            }
            place += length;
        }
        let (waiting, begun) = Default::default();
        Self { together, lookaheads, checks_lds, needed, count, waiting, begun, revisited: None }
    }

    /// The workgroup's batch, its place there, and its place in the dispatch.
    fn find(&self, number: u32) -> (usize, usize, u32) {
        let needed = &self.needed[self.needed.partition_point(|needed| needed.first_number <= number) - 1];
        let offset = number - needed.first_number;
        (needed.batch, offset as usize, needed.first_place + offset)
    }

    fn lookahead(&self, number: u32) -> &'a Lookahead {
        self.lookaheads.each.get(number as usize).unwrap_or(&self.lookaheads.no_lookahead)
    }
}

impl<'a> Inputs<'a> for SliceInputs<'a> {
    fn count(&self) -> u32 {
        self.count
    }

    fn first_ticket(&self, number: u32) -> Option<u64> {
        self.lookahead(number).first_ticket
    }

    fn begin(&mut self, number: u32) -> Option<WorkgroupInput<'a>> {
        let (Together { subject, batches, doubts, .. }, (batch, offset, place)) = (self.together, self.find(number));
        let read = || (batches.workgroup_count(batch), batches.workgroups(batch).into_iter().map(Some).collect());
        let (left, workgroups) = self.waiting.entry(batch).or_insert_with(read);
        let workgroup = workgroups.get_mut(offset).and_then(Option::take);
        *left -= 1;
        if *left == 0 {
            self.waiting.remove(&batch);
        }
        // A workgroup that a damaged trace holds twice must not race with itself.
        let workgroup = workgroup.filter(|workgroup| !self.begun.contains(workgroup.index))?;
        self.begun.add_range(workgroup.index..workgroup.index + 1);
        let suspicion = doubts.undecided.get(&workgroup.index).filter(|_| self.checks_lds);
        Some(WorkgroupInput {
            suspicion: suspicion.map_or(&self.lookaheads.no_suspicion, Arc::as_ref),
            sync_lds: &self.lookahead(number).sync.lds,
            is_cut: doubts.cut.contains(&workgroup.index),
            place: subject.has_only_barriers().then_some(place),
            workgroup,
        })
    }

    fn revisit(&mut self, number: u32, wave: u8) -> Option<(u64, Wave)> {
        let (batch, offset, _) = self.find(number);
        self.revisited.take_if(|(last, _)| *last != batch);
        let (_, workgroups) = self.revisited.get_or_insert_with(|| (batch, self.together.batches.workgroups(batch)));
        let workgroup = workgroups.get(offset)?;
        Some((workgroup.index, workgroup.waves.get(usize::from(wave))?.clone()))
    }
}
