//! What has to be known of a workgroup's future before its accesses can be judged in order (rule 5).

use consan_trace::table::Operation;
use consan_trace::{Wave, active_lanes};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::bytes::{Alignment, ByteSet, MEMORIES, PerMemory, for_each_span};
use crate::plan::{Subject, is_checked, is_compare_swap, lanes_in, may_reach, writes};
use crate::walk::{Event, Walker};
use crate::words::Memory;

/// The bytes through which waves may synchronise.
#[derive(Default)]
pub struct SyncBytes {
    /// Stores to these are atomic.
    pub polled: ByteSet,
    /// A release to any others reaches nobody.
    pub acquired: ByteSet,
    pub alignment: Alignment,
}

impl SyncBytes {
    pub fn add_all(&mut self, other: &Self) {
        self.polled.add_all(&other.polled);
        self.acquired.add_all(&other.acquired);
        self.alignment.add(other.alignment);
    }
}

#[derive(Default)]
pub struct Lookahead {
    pub sync: PerMemory<SyncBytes>,
    pub first_ticket: Option<u64>,
}

impl Lookahead {
    pub fn new(subject: Subject, waves: &[Wave]) -> Self {
        let mut lookahead = Self::default();
        if subject.plan.synchronises {
            waves.iter().for_each(|wave| lookahead.add_wave(subject, wave));
        }
        lookahead
    }

    fn add_wave(&mut self, subject: Subject, wave: &Wave) {
        let mut walker = Walker::new(subject, wave);
        loop {
            let instruction = match walker.next_event() {
                Event::Instruction(instruction) => instruction,
                Event::End | Event::Cut(_) => return,
                _ => continue,
            };
            let record = walker.record().get();
            if let Some(tickets) = walker.tickets() {
                self.first_ticket = Some(self.first_ticket.unwrap_or(u64::MAX).min(tickets.before));
            }
            for access in instruction.accesses() {
                for memory in MEMORIES {
                    let acquires = subject.acquires(access, memory);
                    let may_initialise = memory == Memory::Lds && subject.plan.may_poll_lds && writes(access);
                    if !may_reach(access, memory) || !acquires && !may_initialise {
                        continue;
                    }
                    let resolved = subject.resolve(record, access);
                    let (sync, lanes) = (&mut self.sync[memory], lanes_in(&resolved, memory));
                    sync.alignment.add(Alignment::of(&resolved, lanes));
                    for_each_span(&resolved, if acquires { lanes } else { 0 }, |span| {
                        sync.acquired.add_range(span.clone());
                        if subject.polls(access, memory) {
                            sync.polled.add_range(span);
                        }
                    });
                }
            }
        }
    }
}

/// The loads of one wave that are atomic because a compare-and-swap follows, by time, memory and cell.
///
/// `cells` gives the size of a memory's cells, and which of them are checked after so many barriers.
pub fn loads_before_swaps<'a>(
    subject: Subject,
    wave: &Wave,
    cells: impl Fn(Memory, u32) -> Option<(usize, &'a ByteSet)>,
) -> FxHashSet<(u32, Memory, u64)> {
    let mut atomic = FxHashSet::default();
    if !subject.plan.has_compare_swap {
        return atomic;
    }
    let mut last_loads = FxHashMap::default();
    let mut walker = Walker::new(subject, wave);
    loop {
        let instruction = match walker.next_event() {
            Event::Instruction(instruction) => instruction,
            Event::Signal(_) | Event::GridArrival | Event::Use(_) | Event::WriteBack | Event::Invalidate => continue,
            Event::Pass => {
                last_loads = FxHashMap::default();
                continue;
            }
            Event::End => return atomic,
            Event::Cut(_) => {
                // The compare-and-swap may be among what was lost.
                atomic.extend(last_loads.into_iter().map(|((memory, cell), time)| (time, memory, cell)));
                return atomic;
            }
        };
        for (access, memory) in instruction.accesses().flat_map(|access| MEMORIES.map(|memory| (access, memory))) {
            let checked =
                cells(memory, walker.barriers_passed()).filter(|_| may_reach(access, memory) && is_checked(access));
            let Some((cell_bytes, contested)) = checked else { continue };
            let resolved = subject.resolve(walker.record().get(), access);
            let touched =
                active_lanes(lanes_in(&resolved, memory)).flat_map(|lane| resolved.range(lane).step_by(cell_bytes));
            for cell in touched.filter(|&cell| contested.contains(cell)) {
                if access.operation == Operation::Read {
                    last_loads.insert((memory, cell), instruction.time);
                } else if let Some(time) = last_loads.remove(&(memory, cell))
                    && is_compare_swap(access)
                {
                    atomic.insert((time, memory, cell));
                }
            }
        }
    }
}
