//! Checks one dispatch, with no more work than its workgroups need.
//!
//! 1. Every workgroup is screened, in parallel.
//! 2. One that is suspected is replayed alone. That sees fewer edges than there are, so a clean result stands, and so
//!    does any result of a workgroup that acquires nothing through global memory.
//! 3. Only if doubt remains, or workgroups conflict in global memory, are all of them replayed together.

use std::sync::Arc;

use consan_trace::Workgroup;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::bytes::ByteSet;
use crate::finding::Checked;
use crate::options::Shard;
use crate::parallel::batches;
use crate::plan::Subject;
use crate::races::exact::{self, GlobalInput, Lookahead, SyncBytes, WorkgroupInput};
use crate::races::screen::{Contested, Footprint, Screen, Screened, Suspicion};
use crate::tally::Tally;
use crate::words::Memory;

/// Shards take the workgroups of a dispatch in runs of this many, which mostly lie in the same blocks.
const SHARD_WORKGROUPS: u64 = 256;

/// What some workgroups of a dispatch have shown.
#[derive(Default)]
struct Partial {
    checked: Checked,
    tally: Tally,
    /// By index, the workgroups whose races in LDS other workgroups may yet order.
    undecided: FxHashMap<u64, Arc<Suspicion>>,
    cut: FxHashSet<u64>,
    footprint: Footprint,
    /// Global bytes in conflict within a workgroup, and between workgroups.
    within: Contested,
    between: ByteSet,
}

impl Partial {
    fn add_workgroup(&mut self, subject: Subject, workgroup: &Workgroup, screen: &mut Screen) {
        let Screened { suspicion, checked } = screen.workgroup(workgroup);
        self.checked.add(&checked);
        self.footprint.absorb(&mut screen.footprint, &mut self.between);
        self.within.add_all(&suspicion.contested.global);
        let is_cut = checked.cut_workgroups > 0;
        if is_cut {
            self.cut.insert(workgroup.index);
        }
        if suspicion.is_empty() {
            return;
        }
        let Lookahead { sync, first_ticket } = Lookahead::new(subject, &workgroup.waves);
        let input = WorkgroupInput {
            workgroup: workgroup.clone(),
            suspicion: &suspicion,
            sync_lds: &sync.lds,
            first_ticket,
            is_cut,
        };
        let contested = &suspicion.contested.global;
        let global = GlobalInput { contested, sync: &sync.global, spans_workgroups: false, lacks_workgroups: false };
        let outcome = exact::replay(subject, vec![input], global);
        if outcome.has_acquired_globally && !outcome.tally.is_empty() {
            self.undecided.insert(workgroup.index, suspicion);
        } else {
            self.tally.add(outcome.tally);
        }
    }

    fn merge(mut self, mut other: Self) -> Self {
        self.checked.add(&other.checked);
        self.tally.add(other.tally);
        self.undecided.extend(other.undecided);
        self.cut.extend(other.cut);
        self.footprint.absorb(&mut other.footprint, &mut self.between);
        self.within.add_all(&other.within);
        self.between.add_all(&other.between);
        self
    }
}

/// `unit` numbers the dispatch for sharding. `advance` is told of workgroups that are done.
pub fn check(subject: Subject, shard: Shard, unit: u64, advance: &(dyn Fn(u64) + Sync)) -> (Tally, Checked) {
    let launch = &subject.dispatch.launch;
    let is_indivisible = subject.couples_workgroups();
    if is_indivisible && !shard.owns(unit) {
        advance(launch.selected_workgroup_count());
        return Default::default();
    }
    let is_mine = |workgroup: &&Workgroup| is_indivisible || shard.owns(unit + workgroup.index / SHARD_WORKGROUPS);
    let mut partial = batches(subject)
        .par_bridge()
        .fold(
            || (Partial::default(), Screen::new(subject)),
            |(mut partial, mut screen), batch| {
                batch
                    .iter()
                    .filter(is_mine)
                    .for_each(|workgroup| partial.add_workgroup(subject, workgroup, &mut screen));
                advance(batch.len() as u64);
                (partial, screen)
            },
        )
        .map(|(partial, _)| partial)
        .reduce(Partial::default, Partial::merge);
    partial.footprint = Footprint::default();

    // A trial takes nothing on trust from the workgroups that it leaves out.
    let lacks_workgroups = subject.script.is_none() && partial.checked.workgroups < launch.workgroup_count();
    let may_lack_polls = subject.plan.synchronises && (lacks_workgroups || !partial.cut.is_empty());
    let doubts_global = !partial.between.is_empty() || may_lack_polls && !partial.within.bytes.is_empty();
    if doubts_global || !partial.undecided.is_empty() {
        partial.tally.forget(Memory::Global);
        let together = replay_together(subject, &mut partial, lacks_workgroups);
        partial.tally.add(together);
    }
    (partial.tally, partial.checked)
}

/// Checks global memory, and the LDS of the undecided workgroups.
fn replay_together(subject: Subject, partial: &mut Partial, lacks_workgroups: bool) -> Tally {
    let mut lookaheads: FxHashMap<u64, Lookahead> = FxHashMap::default();
    if subject.plan.synchronises {
        let lookahead = |workgroup: Workgroup| (workgroup.index, Lookahead::new(subject, &workgroup.waves));
        lookaheads = batches(subject).par_bridge().flat_map_iter(|batch| batch.into_iter().map(lookahead)).collect();
    }
    let mut sync = SyncBytes::default();
    lookaheads.values_mut().for_each(|lookahead| sync.add_all(&std::mem::take(&mut lookahead.sync.global)));
    let mut contested = std::mem::take(&mut partial.within);
    contested.bytes.add_all(&partial.between);

    let (no_suspicion, no_lookahead) = (Suspicion::default(), Lookahead::default());
    let mut seen = FxHashSet::default();
    // A workgroup that a damaged trace holds twice must not race with itself.
    let workgroups = subject.workgroups().filter(|workgroup| seen.insert(workgroup.index));
    let inputs = workgroups.map(|workgroup| {
        let lookahead = lookaheads.get(&workgroup.index).unwrap_or(&no_lookahead);
        WorkgroupInput {
            suspicion: partial.undecided.get(&workgroup.index).map_or(&no_suspicion, Arc::as_ref),
            sync_lds: &lookahead.sync.lds,
            first_ticket: lookahead.first_ticket,
            is_cut: partial.cut.contains(&workgroup.index),
            workgroup,
        }
    });
    let global = GlobalInput { contested: &contested, sync: &sync, spans_workgroups: true, lacks_workgroups };
    exact::replay(subject, inputs.collect(), global).tally
}
