//! What a trace holds and lacks, without looking at any access.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use consan_isa::Target;
use consan_trace::request::KernelFilter;
use consan_trace::table::KernelTable;
use consan_trace::{Dispatch, Entry, Note, Process, Tally, Trace};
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
    pub program_status: Status,
    pub escaped_processes: u64,
    pub gaps: BTreeSet<String>,
    pub failures: BTreeSet<String>,
    pub remarks: BTreeSet<String>,
}

#[derive(Default)]
pub struct Survey {
    /// The run's number, or zero if the end of the trace is lost, and the trace's size.
    pub identity: [u64; 2],
    pub target: Option<String>,
    pub capture: Capture,
    /// With their dispatches, but no accesses. A kernel may be listed more than once.
    pub kernels: Vec<Kernel>,
    /// Whether the filter selects any of the kernels that had nothing to check. Their dispatches are counted together.
    selects_idle_kernel: Option<bool>,
}

/// Entries share these by pointer. Holding one keeps its address from being used again.
type ByAddress<K, V> = HashMap<*const K, (Arc<K>, V)>;

impl Survey {
    pub fn of(trace: &Trace, path: &Path, filter: &KernelFilter) -> Self {
        let mut survey = Self { identity: [0, trace.file_bytes()], ..Self::default() };
        let mut places: ByAddress<consan_trace::Kernel, Result<usize, &str>> = HashMap::new();
        let mut tallies: ByAddress<Process, Tally> = HashMap::new();
        let mut damage = None;
        for entry in trace.entries() {
            match entry {
                Entry::Process(process) => {
                    survey.capture.hooked_processes += 1;
                    survey.capture.ranks.extend(process.rank);
                }
                Entry::Kernel(_) => {}
                Entry::Dispatch(dispatch) => {
                    let first_sight = || (dispatch.kernel.clone(), survey.add_kernel(&dispatch.kernel, filter));
                    let (_, place) = *places.entry(Arc::as_ptr(&dispatch.kernel)).or_insert_with(first_sight);
                    survey.add_dispatch(&dispatch, place);
                }
                Entry::Note(process, Note::Tally(tally)) => {
                    drop(tallies.insert(Arc::as_ptr(&process), (process, tally)))
                }
                Entry::Note(_, note) => survey.add_note(note, filter),
                Entry::Finish(note) => survey.add_launch_note(serde_json::from_str(&note).unwrap_or_default()),
                Entry::Damage(found) => damage = damage.or(Some(found)),
            }
        }
        tallies.values().for_each(|(_, tally)| survey.add_tally(tally));
        survey.capture.gaps.extend(damage.map(|damage| format!("{}: {damage}", path.display())));
        survey
    }

    /// Returns its place, or the options that leave it out.
    fn add_kernel(&mut self, kernel: &consan_trace::Kernel, filter: &KernelFilter) -> Result<usize, &'static str> {
        if let Some(options) = left_out_by(filter, kernel) {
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
        self.capture.checks_global |= table.checks_global;
        self.kernels.push(Kernel::of(table));
        Ok(self.kernels.len() - 1)
    }

    fn add_dispatch(&mut self, dispatch: &Dispatch, place: Result<usize, &str>) {
        let place = match place {
            Ok(place) => place,
            Err(options) => return self.capture.leave_out(options, 1),
        };
        self.kernels[place].dispatches += 1;
        if !dispatch.is_complete() {
            self.capture.add_cut(&dispatch.table().demangled);
            self.capture.remarks.extend(in_flight::describe(dispatch));
        }
        if let Some(selected) = &dispatch.launch.selected_workgroups
            && !std::mem::replace(&mut self.capture.filters_workgroups, true)
        {
            self.capture.remarks.insert(format!("--workgroups left out every workgroup but {selected}"));
        }
    }

    fn add_note(&mut self, note: Note, filter: &KernelFilter) {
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
            Note::SizeLimit { .. } => drop(gaps.insert("recording stopped at --max-trace-size".into())),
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
            Note::LastUnrecorded { demangled } => {
                remarks.insert(format!("the last kernel launched, `{demangled}`, may have been in flight, unrecorded"));
            }
            Note::NotRewritten { .. } | Note::LacksLds { .. } | Note::Tally(_) => {}
        }
    }

    fn add_tally(&mut self, tally: &Tally) {
        if self.selects_idle_kernel == Some(false) {
            self.capture.leave_out(KERNEL_FILTERS, tally.nothing_to_check);
        } else {
            self.capture.nothing_to_check = self.capture.nothing_to_check.saturating_add(tally.nothing_to_check);
        }
        self.capture.leave_out(KERNEL_FILTERS, tally.skipped_by_kernel);
        self.capture.leave_out(LIBRARY_FILTERS, tally.skipped_by_library);
        self.capture.leave_out("--dispatches", tally.skipped_by_dispatches);
        self.capture.leave_out("--per-kernel", tally.skipped_by_per_kernel);
        self.capture.leave_out("--workgroups", tally.skipped_by_workgroups);
    }

    fn add_launch_note(&mut self, note: LaunchNote) {
        self.identity[0] = note.run;
        self.target = self.target.take().or(note.target);
        self.capture.checks_global |= note.checks_global;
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
