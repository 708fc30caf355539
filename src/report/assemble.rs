//! From traces to a report that has yet to be suppressed and judged.

use std::num::NonZeroU32;
use std::path::PathBuf;

use consan_replay::{self as replay, KernelAnalysis};
use consan_trace::Trace;

use super::english::counted;
use super::survey::{Survey, left_out_by};
use super::{Check, Kernel, Report, Shard, describe, id};
use crate::error::Error;
use crate::options::{Jobs, KernelFilters, LibraryFilters};
use crate::terminal::Progress;

/// What to analyse, and how.
#[derive(Default)]
pub struct Selection {
    pub kernels: KernelFilters,
    pub libraries: LibraryFilters,
    pub drop_barrier: Option<NonZeroU32>,
    /// An index, and a greater count.
    pub shard: Option<(u32, u32)>,
    pub jobs: Jobs,
    pub skips_analysis: bool,
}

pub fn assemble(paths: &[PathBuf], selection: &Selection) -> Result<Report, Error> {
    let filter = selection.libraries.add_to(selection.kernels.compile()?)?;
    let mut surveys = Vec::new();
    for path in paths {
        let trace = Trace::open(path).map_err(|error| Error::content(path, error))?;
        surveys.push((Survey::of(&trace, path, &filter), path, trace));
    }
    // The order decides which example a finding shows, so it should not depend on the command line's.
    surveys.sort_by_key(|(survey, ..)| (survey.capture.ranks.first().copied(), survey.identity));
    let traces: Vec<_> = surveys.iter().map(|(.., trace)| trace.clone()).collect();

    let mut report = Report::new();
    let identities = surveys.iter().map(|(survey, ..)| format!("{:?}", survey.identity));
    let choices = format!("{:?}", (&selection.kernels.kernel, &selection.kernels.skip_kernel, selection.drop_barrier));
    let LibraryFilters { library, skip_library } = &selection.libraries;
    let libraries = library.iter().map(|glob| format!("+{glob}")).chain(skip_library.iter().cloned());
    report.analysis =
        Some(id::digest(identities.chain([choices, selection.skips_analysis.to_string()]).chain(libraries)));
    report.capture =
        surveys.iter().map(|(survey, ..)| survey.capture.clone()).reduce(|sum, next| sum + next).unwrap_or_default();
    report.capture.is_unanalysed = selection.skips_analysis;
    report.target = surveys.iter().find_map(|(survey, ..)| survey.target.clone());
    report.kernels = surveys.iter().flat_map(|(survey, ..)| survey.kernels.iter().cloned()).collect();

    if !selection.skips_analysis {
        let progress = Progress::new("checking workgroups");
        let options = replay::Options {
            selects_kernel: Some(&|kernel| left_out_by(&filter, kernel).is_none()),
            drop_barrier: selection.drop_barrier,
            shard: selection.shard.and_then(|(index, count)| replay::Shard::new(index, count)).unwrap_or_default(),
            jobs: Some(selection.jobs.count()),
            progress: Some(&|step| progress.show(step.done, step.total)),
        };
        let analyses = replay::analyse(&traces, &options).map_err(|error| Error::Failed(error.to_string()))?;
        report.checks.insert(Check::Races);
        add_analyses(&mut report, &analyses);
        report.capture.remarks.extend(selection.drop_barrier.map(|number| dropped(number, &analyses)));
    }
    for (_, path, trace) in &surveys {
        report.capture.gaps.extend(trace.damage_in_records().map(|damage| format!("{}: {damage}", path.display())));
    }
    report.consolidate();
    report.shard = selection.shard.map(|(index, count)| Shard {
        index,
        count,
        examples: report.findings.iter().map(|finding| (finding.id.clone(), finding.position)).collect(),
    });
    Ok(report)
}

fn add_analyses(report: &mut Report, analyses: &[KernelAnalysis]) {
    for analysis in analyses {
        let (table, checked) = (&analysis.table, &analysis.checked);
        // The survey has counted the dispatches.
        report.kernels.push(Kernel { accesses: checked.lds_accesses + checked.global_accesses, ..Kernel::of(table) });
        report.findings.extend(describe::describe(analysis));
        for &site in &checked.unchecked_sites {
            let site = describe::site(table, site);
            let gap = format!("`{}` ran unchecked code at `{}` ({})", table.demangled, site.instruction, site.place());
            report.capture.gaps.insert(gap);
        }
        if checked.cut_workgroups > 0 {
            report.capture.add_cut(&table.demangled);
        }
    }
}

fn dropped(number: NonZeroU32, analyses: &[KernelAnalysis]) -> String {
    match analyses.iter().filter(|analysis| analysis.dropped_barrier.is_some()).count() {
        0 => format!("--drop-barrier dropped nothing: no kernel has {}", counted(number.get().into(), "barrier")),
        kernels => format!(
            "barrier {number} of {} was dropped; only what that adds is shown",
            counted(kernels as u64, "kernel")
        ),
    }
}
