//! Finds each dispatch's kernel, whatever its process or trace.

use std::num::NonZeroU32;
use std::sync::Arc;

use consan_trace::Kernel;
use consan_trace::table::KernelTable;
use rustc_hash::FxHashMap;

use crate::plan::Plan;

/// What the dispatches with equal tables share.
pub struct PlannedKernel {
    /// How many were found before it.
    pub number: usize,
    pub table: Arc<KernelTable>,
    pub plan: Plan,
}

#[derive(Default)]
pub struct Kernels {
    count: usize,
    by_name: FxHashMap<String, Vec<Arc<PlannedKernel>>>,
    /// By the address of a trace's kernel, which is held so that the address stays its own.
    by_address: FxHashMap<usize, (Arc<Kernel>, Arc<PlannedKernel>)>,
}

impl Kernels {
    pub fn find(&mut self, kernel: &Arc<Kernel>, drop_barrier: Option<NonZeroU32>) -> Arc<PlannedKernel> {
        let table = kernel.table();
        let add = || {
            let namesakes = self.by_name.entry(table.name.clone()).or_default();
            let planned = namesakes.iter().find(|known| *known.table == *table).cloned().unwrap_or_else(|| {
                let plan = Plan::new(table, drop_barrier);
                let planned = Arc::new(PlannedKernel { number: self.count, table: Arc::new(table.clone()), plan });
                self.count += 1;
                namesakes.push(planned.clone());
                planned
            });
            (kernel.clone(), planned)
        };
        self.by_address.entry(Arc::as_ptr(kernel).addr()).or_insert_with(add).1.clone()
    }
}
