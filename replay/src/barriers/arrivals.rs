//! The barriers of a kernel, and a wave's arrivals at them. No address is ever expanded.

use std::slice;

use consan_trace::table::{ContextId, KernelTable, SiteId, Step};
use consan_trace::{Records, Wave};

use super::calls::frames;
use crate::words::Severity;

/// Unless it is inlined, one instruction serves every `__syncthreads`, so the calls that lead to it count too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Barrier {
    pub site: SiteId,
    pub context: Option<ContextId>,
    /// That of a fault in which it has a part.
    pub severity: Severity,
}

/// The barriers of each run. `None` stands for code that was not recorded, which may hold any.
pub struct Barriers(Vec<Box<[Option<Barrier>]>>);

impl Barriers {
    pub fn new(table: &KernelTable) -> Self {
        let of_step = |step: &Step, context| match *step {
            Step::Barrier(site) | Step::BarrierSignal(site) => {
                let is_promised = frames(table, site, context).any(|frame| frame.function.starts_with("__syncthreads"));
                Some(Some(Barrier {
                    site,
                    context,
                    severity: if is_promised { Severity::Error } else { Severity::Warning },
                }))
            }
            Step::Unchecked(_) => Some(None),
            _ => None,
        };
        Self(
            table
                .runs
                .iter()
                .map(|run| run.steps.iter().filter_map(|step| of_step(step, run.context)).collect())
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().flatten().all(Option::is_none)
    }

    pub fn arrivals(&self, wave: &Wave) -> Arrivals<'_> {
        Arrivals { barriers: self, records: wave.records(), rest: [].iter(), lanes: 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Arrival {
    pub barrier: Barrier,
    /// It may be zero, where the compiler has not bothered to branch round a short block.
    pub lanes: u64,
}

/// They end where the wave does, or what is known of it.
pub struct Arrivals<'a> {
    barriers: &'a Barriers,
    records: Records,
    /// Of the latest record.
    rest: slice::Iter<'a, Option<Barrier>>,
    lanes: u64,
}

impl Iterator for Arrivals<'_> {
    type Item = Arrival;

    fn next(&mut self) -> Option<Arrival> {
        loop {
            match self.rest.next() {
                Some(&Some(barrier)) => return Some(Arrival { barrier, lanes: self.lanes }),
                Some(None) => (self.records, self.rest) = (Wave::default().records(), [].iter()),
                None => {
                    let record = self.records.next_record()?;
                    (self.rest, self.lanes) = (self.barriers.0[record.run_id().index()].iter(), record.exec());
                }
            }
        }
    }
}
