//! Finds each dispatch's kernel, whatever its process or trace.

use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

use consan_trace::table::KernelTable;
use consan_trace::{Dispatch, Kernel};
use rustc_hash::FxHashMap;

use crate::barriers::Barriers;
use crate::cure::WaveFences;
use crate::dispatch_info::{DispatchInfo, DispatchRef};
use crate::plan::Plan;

/// What the dispatches with equal tables share.
pub struct PlannedKernel {
    /// How many were found before it.
    pub number: usize,
    pub table: Arc<KernelTable>,
    pub plan: Plan,
    barriers: OnceLock<Barriers>,
    wave_fences: OnceLock<WaveFences>,
}

impl PlannedKernel {
    fn new(number: usize, table: &KernelTable, plan: Plan) -> Self {
        Self { number, table: Arc::new(table.clone()), plan, barriers: OnceLock::new(), wave_fences: OnceLock::new() }
    }

    /// Of one of its dispatches.
    pub fn info(&self, position: DispatchRef, dispatch: &Dispatch) -> Arc<DispatchInfo> {
        Arc::new(DispatchInfo {
            position,
            table: self.table.clone(),
            kernel_number: self.number,
            launch: dispatch.launch.clone(),
            launched_from: dispatch.launched_from.clone(),
            library: dispatch.kernel.library().to_owned(),
        })
    }

    pub fn barriers(&self) -> &Barriers {
        self.barriers.get_or_init(|| Barriers::new(&self.table))
    }

    pub fn wave_fences(&self) -> &WaveFences {
        self.wave_fences.get_or_init(|| WaveFences::new(&self.table))
    }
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
                let planned = Arc::new(PlannedKernel::new(self.count, table, Plan::new(table, drop_barrier)));
                self.count += 1;
                namesakes.push(planned.clone());
                planned
            });
            (kernel.clone(), planned)
        };
        self.by_address.entry(Arc::as_ptr(kernel).addr()).or_insert_with(add).1.clone()
    }
}
