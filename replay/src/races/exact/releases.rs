//! What has been released to each cell, and who acquires it (rule 4).

use consan_trace::table::CounterKind;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::clock::{Clock, Clocks};

#[derive(Default)]
pub struct Releases {
    cells: FxHashMap<u64, Released>,
}

#[derive(Default)]
struct Released {
    /// By everything but counters.
    clock: Clock,
    counted: Option<Box<Counted>>,
}

#[derive(Default)]
struct Counted {
    clocks: SmallVec<[(CounterKind, Clock); 1]>,
    /// The tests that the first arrival passed. Tickets cannot tell which of those that overlapped was the first, so these
    /// are the tests that all passed that began before any had ended.
    first: SmallVec<[u32; 2]>,
    has_ended: bool,
}

/// A lane's execution of a counter, with the tests of its result that it goes on to pass.
pub struct Count {
    pub kind: CounterKind,
    pub conditions: SmallVec<[u32; 2]>,
}

impl Releases {
    pub fn release(&mut self, cell: u64, clock: &Clock, clocks: &mut Clocks) {
        clocks.join(&mut self.cells.entry(cell).or_default().clock, clock);
    }

    pub fn release_count(&mut self, cell: u64, count: &Count, clock: &Clock, clocks: &mut Clocks) {
        let begin = || Box::new(Counted { first: count.conditions.clone(), ..Counted::default() });
        let counted = self.cells.entry(cell).or_default().counted.get_or_insert_with(begin);
        if !counted.has_ended {
            counted.first.retain(|condition| count.conditions.contains(condition));
        }
        match counted.clocks.iter_mut().find(|(kind, _)| *kind == count.kind) {
            Some((_, released)) => clocks.join(released, clock),
            None => counted.clocks.push((count.kind, clock.clone())),
        }
    }

    /// A counter takes the releases of its own kind only if it passes a test that the first arrival did not.
    pub fn acquire(&mut self, cell: u64, count: Option<&Count>, clock: &mut Clock, clocks: &mut Clocks) {
        let Some(released) = self.cells.get_mut(&cell) else { return };
        clocks.join(clock, &released.clock);
        let Some(counted) = &mut released.counted else { return };
        counted.has_ended |= count.is_some();
        let idle = count.filter(|count| count.conditions.iter().all(|condition| counted.first.contains(condition)));
        for (_, released) in counted.clocks.iter().filter(|(kind, _)| idle.is_none_or(|count| count.kind != *kind)) {
            clocks.join(clock, released);
        }
    }
}
