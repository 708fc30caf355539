//! Summarises a trace from its metadata, without analysing its records.

use std::collections::BTreeMap;

use consan_trace::{Entry, Kernel, Note, Trace};
use serde::Serialize;

use super::input::Input;
use super::kernel::{Coverage, KernelSummary};
use super::options::{Inspect, Listing};
use crate::error::Error;
use crate::report::english::counted;
use crate::status::Status;

#[derive(Default, Serialize)]
struct Summary {
    bytes: u64,
    processes: Vec<Process>,
    dispatches: u64,
    workgroups: u64,
    /// Those of the dispatches that were clean, and are only counted.
    omitted_dispatches: u64,
    /// Why the trace holds less than was selected, and how often each happened.
    gaps: BTreeMap<String, u64>,
    coverage: Coverage,
    kernels: Vec<KernelSummary>,
}

#[derive(Serialize)]
struct Process {
    pid: u32,
    host: String,
    program: String,
    rank: Option<u32>,
}

pub fn inspect(options: &Inspect, input: &Input) -> Result<Status, Error> {
    if options.dump.is_some() {
        return Err(Error::Usage("--dump needs a file of GPU code; a trace holds none".into()));
    }
    let trace = input.trace().map_err(|error| Error::content(&input.path, error))?;
    let summary = summarise(&trace, options)?;
    summary.listing(input).print(options)?;
    let is_complete = summary.gaps.is_empty() && summary.kernels.iter().all(KernelSummary::is_complete);
    options.write_json(if is_complete { Status::CLEAN } else { Status::INCOMPLETE }, &summary)
}

fn summarise(trace: &Trace, options: &Inspect) -> Result<Summary, Error> {
    let (filter, target) = (options.kernels.compile()?, options.target()?);
    let mut summary = Summary { bytes: trace.file_bytes(), ..Summary::default() };
    // Each process has its own copy of a kernel.
    let mut kernels = BTreeMap::new();
    for entry in trace.entries() {
        let mut count = |kernel: &Kernel, dispatches: u64, workgroups: u64| {
            let (table, file) = (kernel.table(), kernel.library());
            if !filter.selects(&table.name, &table.demangled) || target.is_some_and(|t| t.name() != table.target) {
                return false;
            }
            summary.dispatches = summary.dispatches.saturating_add(dispatches);
            summary.workgroups = summary.workgroups.saturating_add(workgroups);
            let new = || KernelSummary { file: file.to_owned(), ..KernelSummary::of_table(table, options.sites) };
            let kernel = kernels.entry((table.name.clone(), file.to_owned(), table.coverage.sites)).or_insert_with(new);
            kernel.dispatches = Some(kernel.dispatches.unwrap_or(0).saturating_add(dispatches));
            true
        };
        let gap = match entry {
            Entry::Process(process) => {
                let (host, program) = (process.host.clone(), process.program.clone());
                summary.processes.push(Process { pid: process.pid, host, program, rank: process.rank });
                None
            }
            Entry::Dispatch(dispatch) => {
                let is_selected = count(&dispatch.kernel, 1, dispatch.launch.selected_workgroup_count());
                (is_selected && !dispatch.is_complete())
                    .then(|| format!("a dispatch of {} was not recorded to its end", dispatch.table().demangled))
            }
            Entry::Omitted(kernel, omitted) => {
                if count(&kernel, omitted.dispatches, omitted.workgroups) {
                    summary.omitted_dispatches = summary.omitted_dispatches.saturating_add(omitted.dispatches);
                }
                None
            }
            Entry::Note(_, Note::NotRewritten { name, demangled, library, reason, coverage }) => {
                if filter.selects(&name, &demangled) {
                    let key = (name.clone(), library.clone(), coverage.sites);
                    let (file, coverage, problem) = (library, coverage.into(), Some(reason));
                    kernels
                        .insert(key, KernelSummary { name, demangled, file, coverage, problem, ..Default::default() });
                }
                None
            }
            Entry::Note(_, note) => gap(note),
            Entry::Damage(damage) => Some(damage.kind.to_string().trim_end_matches(',').to_owned()),
            Entry::Kernel(_) | Entry::Summarised(_) | Entry::HostCall(_) | Entry::Finish(_) => None,
        };
        if let Some(gap) = gap {
            *summary.gaps.entry(gap).or_default() += 1;
        }
    }
    summary.kernels = kernels.into_values().collect();
    summary.kernels.iter().for_each(|kernel| summary.coverage += kernel.coverage);
    Ok(summary)
}

fn gap(note: Note) -> Option<String> {
    match note {
        Note::UnsupportedTarget { target } => {
            Some(format!("kernels for {target}, which is not supported, ran unchecked"))
        }
        Note::SizeLimit { bytes } => Some(format!("recording stopped at the limit of {bytes} bytes")),
        Note::EventsLost { reason } | Note::Failure { reason } | Note::Fault { message: reason } => Some(reason),
        Note::OutsideHook { sign } => Some(sign),
        Note::LacksLds { .. } | Note::LastUnrecorded { .. } | Note::Unwatched { .. } => None,
        Note::NotRewritten { .. } | Note::NothingToCheck { .. } | Note::Tally(_) => None,
    }
}

impl Summary {
    fn listing(&self, input: &Input) -> Listing {
        let mut listing = Listing::default();
        listing.line(format_args!(
            "{}: a trace of {} bytes, with {} of {} in {}",
            input.path.display(),
            self.bytes,
            counted(self.workgroups, "workgroup"),
            counted(self.dispatches, "dispatch"),
            counted(self.processes.len() as u64, "process"),
        ));
        if self.omitted_dispatches > 0 {
            listing.line(format_args!("  it only counts {}", counted(self.omitted_dispatches, "clean dispatch")));
        }
        for Process { pid, host, program, rank } in &self.processes {
            let rank = rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
            listing.line(format_args!("  process {pid} on {host}{rank}: {program}"));
        }
        self.kernels.iter().for_each(|kernel| kernel.list(&mut listing));
        listing.line(self.coverage);
        for (gap, count) in &self.gaps {
            listing.line(format_args!("incomplete: {gap} ({})", counted(*count, "time")));
        }
        listing
    }
}
