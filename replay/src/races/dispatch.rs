//! Checks one dispatch, with no more work than its workgroups need.
//!
//! 1. Every workgroup is screened, in parallel.
//! 2. One that is suspected is replayed alone. That sees fewer edges than there are, so a clean result stands, and so
//!    does any result of a workgroup that acquires nothing through global memory. If it would add no example, its races
//!    are only counted.
//! 3. Only if doubt remains, or workgroups conflict in global memory, are all of them replayed together.

use std::sync::{Mutex, PoisonError};

use consan_trace::Workgroup;

use crate::finding::Checked;
use crate::options::Shard;
use crate::parallel::Batches;
use crate::plan::Subject;
use crate::races::count::RaceCounts;
use crate::races::exact;
use crate::races::screen::{Contested, Screen, Screened};
use crate::races::together::{Doubts, Together};
use crate::races::window::{Extent, UsedLines, Window};
use crate::tally::Tally;
use crate::words::Memory;

/// Shards take the workgroups of a dispatch in runs of this many, which mostly lie in the same blocks.
const SHARD_WORKGROUPS: u64 = 256;
/// The parts of the memory for global bytes that one thread's used lines may take, and one workgroup's replay.
const THREAD_SHARE: usize = 512;
const WORKGROUP_SHARE: usize = 64;

/// What some workgroups of a dispatch have shown.
#[derive(Default)]
struct Partial {
    checked: Checked,
    tally: Tally,
    doubts: Doubts,
    /// Whether any workgroup conflicts with itself in global memory, and whether on too much to be replayed alone.
    has_conflict_within: bool,
    has_large_conflict: bool,
    /// By batch.
    extents: Vec<(usize, Extent)>,
}

impl Partial {
    fn add_workgroup(&mut self, check: &Check, workgroup: &Workgroup, screened: Screened, counts: &mut RaceCounts) {
        let Screened { suspicion, checked } = screened;
        let mut global = &suspicion.contested.global;
        self.checked.add(&checked);
        self.doubts.alignment.add(global.alignment);
        let is_cut = checked.cut_workgroups > 0;
        if is_cut {
            self.doubts.cut.insert(workgroup.index);
        }
        if suspicion.is_empty() {
            return;
        }
        let counts = if is_cut { None } else { counts.workgroup(workgroup, &suspicion) };
        if counts.as_ref().is_some_and(|counts| self.tally.add_counts(workgroup.index, counts)) {
            return;
        }
        self.has_conflict_within |= !global.bytes.is_empty();
        let nothing = Contested::default();
        let bytes = global.bytes.masks().map(|(_, mask)| exact::bytes_for_line(mask, global.alignment));
        if bytes.sum::<usize>() > check.global_bytes / WORKGROUP_SHARE {
            (self.has_large_conflict, global) = (true, &nothing);
        }
        let outcome = exact::replay_alone(check.subject, workgroup, &suspicion, global, is_cut);
        debug_assert!(counts.is_none_or(|counts| outcome.tally.equals_counts(&counts)));
        if outcome.has_acquired_globally && !outcome.tally.is_empty() {
            self.doubts.undecided.insert(workgroup.index, suspicion);
        } else {
            self.tally.add(outcome.tally);
        }
    }

    fn merge(mut self, other: Self) -> Self {
        self.checked.add(&other.checked);
        self.tally.add(other.tally);
        self.doubts.add(other.doubts);
        self.has_conflict_within |= other.has_conflict_within;
        self.has_large_conflict |= other.has_large_conflict;
        self.extents.extend(other.extents);
        self
    }
}

struct Check<'a> {
    subject: Subject<'a>,
    batches: Batches<'a>,
    global_bytes: usize,
}

/// Whether any of the dispatch is for this shard. `unit` numbers it for sharding.
pub fn has_share(subject: Subject, shard: Shard, unit: u64) -> bool {
    !subject.couples_workgroups() || shard.owns(unit)
}

/// The shard must have a share. `visit` is given each of the dispatch's workgroups once, on any thread, while its records
/// are at hand.
pub fn check(
    subject: Subject,
    shard: Shard,
    unit: u64,
    global_bytes: usize,
    visit: &(dyn Fn(&[Workgroup]) + Sync),
) -> (Tally, Checked) {
    let (launch, is_indivisible) = (&subject.dispatch.launch, subject.couples_workgroups());
    let is_mine = |workgroup: &Workgroup| is_indivisible || shard.owns(unit + workgroup.index / SHARD_WORKGROUPS);
    let check = Check { subject, batches: Batches::new(subject), global_bytes };
    let window = Mutex::new(Window::new(global_bytes / 2));
    let partials = check.batches.deal(|batches| {
        let (mut partial, mut screen, mut counts) =
            (Partial::default(), Screen::new(subject), RaceCounts::new(subject));
        for batch in batches {
            let mut workgroups = check.batches.workgroups(batch);
            visit(&workgroups);
            workgroups.retain(is_mine);
            let extent = check.screen(&workgroups, &mut screen, &window, |workgroup, screened| {
                partial.add_workgroup(&check, workgroup, screened, &mut counts);
            });
            partial.extents.extend(subject.table().checks_global.then_some((batch, extent)));
        }
        partial
    });
    let mut partial = partials.into_iter().reduce(Partial::merge).unwrap_or_default();
    let window = window.into_inner().unwrap_or_else(PoisonError::into_inner);

    // A trial takes nothing on trust from the workgroups that it leaves out.
    partial.doubts.lacks_workgroups = subject.script.is_none() && partial.checked.workgroups < launch.workgroup_count();
    let may_lack_polls = subject.plan.synchronises && partial.doubts.is_partial();
    let doubts_global = window.has_conflict_between_workgroups()
        || window.next().is_some()
        || partial.has_large_conflict
        || may_lack_polls && partial.has_conflict_within;
    if doubts_global || !partial.doubts.undecided.is_empty() {
        partial.extents.sort_unstable_by_key(|&(batch, _)| batch);
        let extents = Vec::from_iter(partial.extents.into_iter().map(|(_, extent)| extent));
        partial.tally.forget(Memory::Global);
        partial.tally.add(check.replay_together(window, &extents, &partial.doubts));
    }
    (partial.tally, partial.checked)
}

impl Check<'_> {
    /// Screens the workgroups, and adds their global bytes to the window.
    fn screen(
        &self,
        workgroups: &[Workgroup],
        screen: &mut Screen,
        window: &Mutex<Window>,
        mut visit: impl FnMut(&Workgroup, Screened),
    ) -> Extent {
        let (mut used, mut extent) = (UsedLines::default(), Extent::default());
        for (done, workgroup) in (1..).zip(workgroups) {
            let screened = screen.workgroup(workgroup, |line, masks| used.add(line, masks));
            used.contest(&screened.suspicion.contested.global.bytes);
            visit(workgroup, screened);
            let allowed = if done == workgroups.len() { 0 } else { self.global_bytes / THREAD_SHARE };
            if used.bytes() > allowed {
                extent.add(&used);
                window.lock().unwrap_or_else(PoisonError::into_inner).add(&mut used);
            }
        }
        extent
    }

    /// Checks global memory, a window at a time, and the LDS of the undecided workgroups.
    fn replay_together(&self, mut window: Window, extents: &[Extent], doubts: &Doubts) -> Tally {
        let mut together = Together::new(self.subject, &self.batches, extents, doubts, self.global_bytes / 2);
        loop {
            let (lines, next) = (window.lines(), window.next());
            together.check(lines, &window.into_contested());
            let Some(next) = next else { return together.into_tally() };
            let (lines, next) = (next.lines(), Mutex::new(next));
            self.batches.deal(|batches| {
                let mut screen = Screen::new(self.subject);
                for batch in batches.filter(|&batch| extents[batch].meets(&lines)) {
                    self.screen(&self.batches.workgroups(batch), &mut screen, &next, |_, _| {});
                }
            });
            window = next.into_inner().unwrap_or_else(PoisonError::into_inner);
        }
    }
}
