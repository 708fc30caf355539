//! Decides [`Poll::UnlessRefuted`], while the records of private and unchecked memory are still at hand.

use std::collections::BTreeSet;

use super::raw::RawRecord;
use super::reach::Reach;
use crate::model::address::{Resolved, resolve};
use crate::model::table::{Access, KernelTable, LoopId, Operation, Poll, RunId, SiteId};
use crate::model::words::active_lanes;

/// The accesses that one wave has made in the loops that it is still in.
pub type Watches = Vec<Watch>;

pub struct Watch {
    /// The run, and which of its accesses.
    access: (RunId, usize),
    site: SiteId,
    spin_loop: LoopId,
    last_pass: Box<Resolved>,
    has_seen_store: bool,
}

#[derive(Default)]
pub struct Refuter {
    refuted: BTreeSet<SiteId>,
    /// The stores that have reached memory that is not private, in any wave.
    shared_stores: BTreeSet<SiteId>,
}

impl Refuter {
    pub fn observe(&mut self, table: &KernelTable, watches: &mut Watches, record: &RawRecord) {
        if table.loops.is_empty() {
            return;
        }
        watches.retain(|watch| table.loops[watch.spin_loop.index()].runs.binary_search(&record.run_id).is_ok());
        for (position, access) in record.run.accesses().enumerate() {
            // A failed compare-and-swap stores nothing, and one that succeeds ends a spin.
            let stores =
                matches!(access.operation, Operation::Write | Operation::Atomic { is_compare_swap: false, .. });
            if stores && Reach::of(access, record).is_shared() {
                self.shared_stores.insert(access.site);
                watches.iter_mut().for_each(|watch| watch.has_seen_store |= watch.site != access.site);
            }
            if let Poll::UnlessRefuted(spin_loop) = access.poll
                && !self.refuted.contains(&access.site)
            {
                self.watch(watches, record, position, access, spin_loop);
            }
        }
    }

    fn watch(&mut self, watches: &mut Watches, record: &RawRecord, position: usize, access: &Access, id: LoopId) {
        if !Reach::of(access, record).is_shared() {
            return;
        }
        let now = resolve(&access.address, access.bytes, record, u32::MAX);
        let key = (record.run_id, position);
        let Some(watch) = watches.iter_mut().find(|watch| watch.access == key) else {
            let last_pass = Box::new(now);
            return watches.push(Watch {
                access: key,
                site: access.site,
                spin_loop: id,
                last_pass,
                has_seen_store: false,
            });
        };
        let before = &*watch.last_pass;
        let mut both = active_lanes((before.lds | before.global) & (now.lds | now.global));
        if watch.has_seen_store || both.any(|lane| before.addresses[lane] != now.addresses[lane]) {
            self.refuted.insert(access.site);
        }
        *watch.last_pass = now;
    }

    /// Adds what was seen in other workgroups of the dispatch.
    pub fn merge(&mut self, mut other: Self) {
        self.refuted.append(&mut other.refuted);
        self.shared_stores.append(&mut other.shared_stores);
    }

    /// Sorted.
    pub fn into_refuted(mut self, table: &KernelTable) -> Vec<SiteId> {
        if !self.shared_stores.is_empty() {
            for access in table.runs.iter().flat_map(|run| run.accesses()) {
                let refutes = |store: &SiteId| *store != access.site && self.shared_stores.contains(store);
                if matches!(access.poll, Poll::UnlessRefuted(id) if table.loops[id.index()].stores.iter().any(refutes))
                {
                    self.refuted.insert(access.site);
                }
            }
        }
        self.refuted.into_iter().collect()
    }
}
