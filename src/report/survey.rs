//! What a trace holds and lacks, without looking at any access.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::path::Path;
use std::sync::Arc;

use consan_isa::Target;
use consan_trace::request::{KernelFilter, Ranges};
use consan_trace::table::KernelTable;
use consan_trace::{Checks, Damage, Dispatch, Entry, Note, Omitted, Process, Scope, Tally, Trace};
use serde::{Deserialize, Serialize};

use super::english::counted;
use super::{Capture, Kernel, id, in_flight};
use crate::status::Status;

/// What only the launcher knows of a run. It ends the trace, so that a replay reaches the same verdict.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchNote {
    /// Random.
    pub run: u64,
    pub target: Option<String>,
    pub checks_global: bool,
    pub checks: Option<Checks>,
    pub program_status: Status,
    pub escaped_processes: u64,
    pub gaps: BTreeSet<String>,
    pub failures: BTreeSet<String>,
    pub remarks: BTreeSet<String>,
}

impl LaunchNote {
    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("a note is plain data")
    }
}

/// It takes entries one at a time, and [`Self::finish`] must follow.
#[derive(Default)]
pub struct Survey {
    /// The run's number, or zero if the end of the trace is lost, and the trace's size.
    pub identity: [u64; 2],
    pub target: Option<String>,
    /// What the run was asked to check, if the trace says.
    pub scope: Option<Scope>,
    /// Why some of the program's calls to HIP are missing.
    pub unwatched: BTreeSet<String>,
    pub capture: Capture,
    /// With their dispatches, but only the accesses of omitted ones. A kernel may be listed more than once.
    pub kernels: Vec<Kernel>,
    /// Clean dispatches that the trace only counts.
    pub omitted: u64,
    filter: KernelFilter,
    places: ByAddress<consan_trace::Kernel, Place>,
    tallies: ByAddress<Process, Tally>,
    not_rewritten: u64,
    /// Whether the filter selects any of the kernels that had nothing to check. Their dispatches are counted together.
    selects_idle_kernel: Option<bool>,
    damage: Option<Damage>,
}

/// Entries share these by pointer. Holding one keeps its address from being used again.
type ByAddress<K, V> = HashMap<usize, (Arc<K>, V)>;

/// A kernel's among [`Survey::kernels`], or the options that leave it out.
type Place = Result<usize, &'static str>;

impl Survey {
    pub fn of(trace: &Trace, path: &Path, filter: &KernelFilter) -> Self {
        let mut survey = Self { identity: [0, trace.file_bytes()], filter: filter.clone(), ..Self::default() };
        trace.entries().for_each(|entry| survey.add(&entry));
        survey.finish(path)
    }

    pub fn add(&mut self, entry: &Entry) {
        match entry {
            Entry::Process(process) => {
                self.scope = Some(process.scope);
                self.capture.hooked_processes += 1;
                self.capture.ranks.extend(process.rank);
            }
            Entry::Kernel(_) | Entry::Summarised(_) | Entry::HostCall(_) => {}
            Entry::Dispatch(dispatch) => self.add_dispatch(dispatch),
            Entry::Omitted(kernel, omitted) => self.add_omitted(kernel, omitted),
            Entry::Note(process, Note::Tally(tally)) => self.add_tally(process, tally),
            Entry::Note(_, note) => self.add_note(note.clone()),
            Entry::Finish(note) => self.add_launch_note(serde_json::from_str(note).unwrap_or_default()),
            Entry::Damage(damage) => self.damage = self.damage.or(Some(*damage)),
        }
    }

    /// Takes what has been added since the last call.
    pub fn split_off(&mut self) -> Self {
        let Capture { hooked_processes, ref ranks, .. } = self.capture;
        let rest = Self {
            target: self.target.clone(),
            scope: self.scope,
            unwatched: self.unwatched.clone(),
            capture: Capture { hooked_processes, ranks: ranks.clone(), ..Capture::default() },
            filter: self.filter.clone(),
            tallies: mem::take(&mut self.tallies),
            ..Self::default()
        };
        let mut taken = mem::replace(self, rest);
        // A recorder gives each reason only once.
        if taken.not_rewritten > 0 && taken.capture.gaps.is_empty() {
            let dispatches = counted(taken.not_rewritten, "dispatch");
            taken.capture.gaps.insert(format!("{dispatches} ran unchecked, for a reason that was given earlier"));
        }
        taken
    }

    pub fn finish(mut self, path: &Path) -> Self {
        if self.selects_idle_kernel == Some(false) {
            let idle = mem::take(&mut self.capture.nothing_to_check);
            self.capture.leave_out(KERNEL_FILTERS, idle);
        }
        self.capture.gaps.extend(self.damage.map(|damage| format!("{}: {damage}", path.display())));
        self
    }

    fn add_kernel(&mut self, kernel: &consan_trace::Kernel) -> Place {
        if let Some(options) = left_out_by(&self.filter, kernel) {
            return Err(options);
        }
        let table = kernel.table();
        let unchecked = table.coverage.sites.saturating_sub(table.coverage.instrumented);
        if unchecked > 0 {
            self.capture.gaps.insert(format!(
                "`{}` ran with {}",
                table.demangled,
                counted(unchecked.into(), "unchecked site")
            ));
        }
        self.capture.checks_global |= table.checks_global && !self.scope.is_some_and(Scope::ignores_global);
        self.kernels.push(Kernel::of(table));
        Ok(self.kernels.len() - 1)
    }

    /// Returns the kernel, if it is selected.
    fn count(
        &mut self,
        kernel: &Arc<consan_trace::Kernel>,
        dispatches: u64,
        workgroups: Option<&Ranges>,
    ) -> Option<&mut Kernel> {
        let address = Arc::as_ptr(kernel).addr();
        let place = self.places.get(&address).map(|&(_, place)| place).unwrap_or_else(|| {
            let place = self.add_kernel(kernel);
            self.places.insert(address, (kernel.clone(), place));
            place
        });
        let kernel =
            &mut self.kernels[place.inspect_err(|options| self.capture.leave_out(options, dispatches)).ok()?];
        kernel.dispatches = kernel.dispatches.saturating_add(dispatches);
        if let Some(selected) = workgroups
            && !mem::replace(&mut self.capture.filters_workgroups, true)
        {
            self.capture.remarks.insert(format!("--workgroups left out every workgroup but {selected}"));
        }
        Some(kernel)
    }

    fn add_dispatch(&mut self, dispatch: &Dispatch) {
        let is_selected = self.count(&dispatch.kernel, 1, dispatch.launch.selected_workgroups.as_ref()).is_some();
        if is_selected && !dispatch.is_complete() {
            self.capture.add_cut(&dispatch.table().demangled);
            self.capture.remarks.extend(in_flight::describe(dispatch));
        }
    }

    fn add_omitted(&mut self, kernel: &Arc<consan_trace::Kernel>, omitted: &Omitted) {
        if let Some(kernel) = self.count(kernel, omitted.dispatches, omitted.selected_workgroups.as_ref()) {
            kernel.accesses = kernel.accesses.saturating_add(omitted.accesses);
            self.omitted = self.omitted.saturating_add(omitted.dispatches);
        }
    }

    fn add_note(&mut self, note: Note) {
        let filter = &self.filter;
        let Capture { gaps, failures, remarks, .. } = &mut self.capture;
        match note {
            Note::NotRewritten { name, demangled, reason, coverage, library }
                if filter.selects(&name, &demangled) && filter.selects_library(&library) =>
            {
                gaps.insert(format!("`{demangled}` ran unchecked, since it could not be rewritten: {reason}"));
                let code = id::digest([&name, &reason]);
                self.kernels.push(Kernel {
                    name: demangled,
                    symbol: name,
                    code,
                    sites: coverage.sites.into(),
                    ..Kernel::default()
                });
            }
            Note::UnsupportedTarget { target } => {
                let supported = Target::ALL.map(Target::name).join(", ");
                failures.insert(format!("{target} is not a supported target; consan supports {supported}"));
            }
            Note::SizeLimit { .. } => self.capture.add_size_limit(),
            Note::EventsLost { reason } => drop(gaps.insert(format!("events were lost: {reason}"))),
            Note::Fault { message } => drop(remarks.insert(format!("the GPU stopped the program: {message}"))),
            Note::Failure { reason } => drop(failures.insert(reason)),
            Note::NothingToCheck { name, demangled, target, library } => {
                *self.selects_idle_kernel.get_or_insert(false) |=
                    filter.selects(&name, &demangled) && filter.selects_library(&library);
                self.target = Some(target);
            }
            Note::LacksLds { name, demangled } if filter.selects(&name, &demangled) => {
                remarks.insert(format!(
                    "`{demangled}` addresses LDS, but was launched with none; pass the size of its `extern __shared__` \
                     array as the launch's dynamic LDS, as in `kernel<<<grid, block, bytes>>>`"
                ));
            }
            Note::OutsideHook { sign } => drop(gaps.insert(format!("kernels may have run outside the hook: {sign}"))),
            Note::Unwatched { reason } => drop(self.unwatched.insert(reason)),
            Note::LastUnrecorded { demangled } => {
                remarks.insert(format!("the last kernel launched, `{demangled}`, may have been in flight, unrecorded"));
            }
            Note::NotRewritten { .. } | Note::LacksLds { .. } | Note::Tally(_) => {}
        }
    }

    fn add_tally(&mut self, process: &Arc<Process>, tally: &Tally) {
        let earlier = self.tallies.insert(Arc::as_ptr(process).addr(), (process.clone(), *tally));
        let earlier = earlier.map(|(_, tally)| tally).unwrap_or_default();
        let new = |count: fn(&Tally) -> u64| count(tally).saturating_sub(count(&earlier));
        self.not_rewritten = self.not_rewritten.saturating_add(new(|it| it.not_rewritten));
        self.capture.nothing_to_check = self.capture.nothing_to_check.saturating_add(new(|it| it.nothing_to_check));
        self.capture.leave_out(KERNEL_FILTERS, new(|it| it.skipped_by_kernel));
        self.capture.leave_out(LIBRARY_FILTERS, new(|it| it.skipped_by_library));
        self.capture.leave_out("--dispatches", new(|it| it.skipped_by_dispatches));
        self.capture.leave_out("--per-kernel", new(|it| it.skipped_by_per_kernel));
        self.capture.leave_out("--workgroups", new(|it| it.skipped_by_workgroups));
        self.capture.leave_out("the program", new(|it| it.skipped_by_program));
    }

    fn add_launch_note(&mut self, note: LaunchNote) {
        self.identity[0] = note.run;
        self.target = self.target.take().or(note.target);
        self.capture.checks_global |= note.checks_global;
        self.scope = self.scope.or(note.checks.map(|checks| Scope { checks, includes_global: note.checks_global }));
        self.capture.escaped_processes = note.escaped_processes;
        self.capture.gaps.extend(note.gaps);
        self.capture.failures.extend(note.failures);
        self.capture.remarks.extend(note.remarks);
        if note.program_status != Status::CLEAN {
            self.capture.remarks.insert(format!("the recorded program ended with status {}", note.program_status));
        }
    }
}

const KERNEL_FILTERS: &str = "--kernel or --skip-kernel";
const LIBRARY_FILTERS: &str = "--library or --skip-library";

/// The options that leave the kernel out, if any do.
pub fn left_out_by(filter: &KernelFilter, kernel: &consan_trace::Kernel) -> Option<&'static str> {
    let by_library = (!filter.selects_library(kernel.library())).then_some(LIBRARY_FILTERS);
    by_library.or((!filter.selects(&kernel.table().name, &kernel.table().demangled)).then_some(KERNEL_FILTERS))
}

impl Kernel {
    /// With no dispatch and no access.
    pub(super) fn of(table: &KernelTable) -> Self {
        let sites = table.sites.iter().map(|site| format!("{} {}", site.offset, site.instruction));
        Self {
            name: table.demangled.clone(),
            symbol: table.name.clone(),
            target: table.target.clone(),
            code: id::digest([table.name.clone(), table.target.clone()].into_iter().chain(sites)),
            sites: table.coverage.sites.into(),
            instrumented: table.coverage.instrumented.into(),
            ..Self::default()
        }
    }
}
