//! What replay needs to know about a kernel before it reads any record.

use std::hash::Hash;
use std::num::NonZeroU32;

use consan_trace::table::{Access, Address, KernelTable, Operation, Origin, Site, SiteId, SiteKind, Step};
use consan_trace::{Dispatch, Record, Resolved, Rows, active_lanes};
use rustc_hash::FxHashMap;

use crate::script::Script;
use crate::words::Memory;

#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    pub dropped_barrier: Option<SiteId>,
    pub has_split_barrier: bool,
    pub has_compare_swap: bool,
    /// Whether any instruction polls or takes tickets.
    pub synchronises: bool,
    pub may_poll_lds: bool,
    /// Whether some loads count only in the lanes that use them, and whether counters decide any access.
    pub has_routes: bool,
    pub has_guards: bool,
    pub has_grid_arrival: bool,
}

impl Plan {
    pub fn new(table: &KernelTable, drop_barrier: Option<NonZeroU32>) -> Self {
        let mut barriers = (0..).zip(&table.sites).filter(|(_, site)| site.kind == SiteKind::Barrier);
        let dropped = drop_barrier.and_then(|number| barriers.nth(number.get() as usize - 1));
        let mut plan = Self { dropped_barrier: dropped.map(|(index, _)| SiteId(index)), ..Self::default() };
        for step in table.runs.iter().flat_map(|run| &run.steps) {
            match step {
                Step::Access(access) if access.intent.origin != Origin::HostCall => {
                    let may_poll = access.intent.is_poll;
                    plan.has_routes |= !access.intent.routes.is_empty();
                    plan.has_guards |= !access.intent.guards.is_empty();
                    plan.has_compare_swap |= is_compare_swap(access);
                    plan.synchronises |= may_poll || access.is_coherent || access.tickets.is_some();
                    plan.may_poll_lds |= may_poll && may_reach(access, Memory::Lds);
                }
                Step::BarrierSignal(_) => plan.has_split_barrier = true,
                Step::GridArrival(_) => plan.has_grid_arrival = true,
                _ => {}
            }
        }
        plan
    }
}

/// For each site, the first with the same lines of source and the same `detail`. Without lines, it is the site itself.
pub fn first_copies<'a, T: Eq + Hash>(table: &'a KernelTable, detail: impl Fn(&'a Site) -> T) -> Vec<usize> {
    let mut firsts = FxHashMap::default();
    let first_copy = |(index, site): (usize, &'a Site)| {
        let lines = Vec::from_iter(site.frames.iter().map(|frame| (&frame.function, &frame.file, frame.line)));
        if lines.is_empty() { index } else { *firsts.entry((detail(site), lines)).or_insert(index) }
    };
    table.sites.iter().enumerate().map(first_copy).collect()
}

pub fn may_reach(access: &Access, memory: Memory) -> bool {
    match access.address {
        _ if access.intent.origin == Origin::HostCall => false,
        _ if access.intent.origin == Origin::Heap && memory == Memory::Lds => false,
        Address::Lds { .. } | Address::LdsByLane { .. } => memory == Memory::Lds,
        Address::Flat { .. } => true,
        _ => memory == Memory::Global,
    }
}

/// The device library's own accesses at most synchronise.
pub fn is_checked(access: &Access) -> bool {
    access.intent.origin == Origin::Program
}

pub fn lanes_in(resolved: &Resolved, memory: Memory) -> u64 {
    match memory {
        Memory::Lds => resolved.lds,
        Memory::Global => resolved.global,
    }
}

pub fn writes(access: &Access) -> bool {
    access.operation != Operation::Read
}

pub fn is_compare_swap(access: &Access) -> bool {
    matches!(access.operation, Operation::Atomic { is_compare_swap: true, .. })
}

pub fn is_returning_atomic(access: &Access) -> bool {
    matches!(access.operation, Operation::Atomic { returns: true, .. })
}

/// A dispatch and its kernel's plan.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub dispatch: &'a Dispatch,
    pub plan: &'a Plan,
    /// In a trial, what is checked in place of the dispatch's own workgroups.
    pub script: Option<&'a Script<'a>>,
}

impl<'a> Subject<'a> {
    pub fn table(self) -> &'a KernelTable {
        self.dispatch.table()
    }

    pub fn has_grid_barrier(self) -> bool {
        self.plan.has_grid_arrival || self.dispatch.launch.grid_sync_word.is_some()
    }

    /// Whether nothing but a workgroup's own barriers can order two accesses.
    pub fn has_only_barriers(self) -> bool {
        !self.plan.synchronises && !self.has_grid_barrier()
    }

    /// Whether the verdict on one workgroup can depend on another.
    pub fn couples_workgroups(self) -> bool {
        self.table().checks_global || !self.has_only_barriers()
    }

    /// Whether data can pass between workgroups by anything but `grid.sync`, and the trace has the fences.
    pub fn checks_fences(self) -> bool {
        let table = self.table();
        table.checks_global && table.has_tickets && table.has_intents
    }

    pub fn polls(self, access: &Access, memory: Memory) -> bool {
        let is_coherent_load = memory == Memory::Global && access.is_coherent && !writes(access);
        is_coherent_load || access.intent.is_poll
    }

    pub fn acquires(self, access: &Access, memory: Memory) -> bool {
        is_returning_atomic(access) || self.polls(access, memory) || access.intent.is_atomic && !writes(access)
    }

    /// Whether the access is atomic whatever else happens to its bytes.
    pub fn is_always_atomic(self, access: &Access, memory: Memory) -> bool {
        matches!(access.operation, Operation::Atomic { .. })
            || memory == Memory::Global && access.is_coherent
            || access.intent.is_poll
            || access.intent.is_atomic
            || access.intent.is_first_guess
    }

    /// Each lane's bytes. The word on which `grid.sync` counts is left out: it only makes arrivals (rule 6).
    pub fn resolve(self, record: Record, access: &Access) -> Resolved {
        let mut resolved = record.resolve(access);
        if !is_checked(access) {
            resolved.lds = 0;
            resolved.global &= if may_reach(access, Memory::Global) { !0 } else { 0 };
        }
        resolved.global &= !self.lanes_on_grid_word(&resolved);
        resolved
    }

    /// The same bytes, if there is a shorter way to them.
    pub fn rows(self, record: Record, access: &Access) -> Option<Rows> {
        (is_checked(access) && self.dispatch.launch.grid_sync_word.is_none()).then(|| record.rows(access))?
    }

    pub fn arrives_at_grid(self, record: Record, access: &Access) -> bool {
        self.dispatch.launch.grid_sync_word.is_some()
            && is_returning_atomic(access)
            && self.lanes_on_grid_word(&record.resolve(access)) != 0
    }

    fn lanes_on_grid_word(self, resolved: &Resolved) -> u64 {
        let Some(word) = self.dispatch.launch.grid_sync_word else { return 0 };
        active_lanes(resolved.global).filter(|&lane| resolved.addresses[lane] == word).map(|lane| 1 << lane).sum()
    }
}
