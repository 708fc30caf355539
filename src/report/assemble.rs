//! From traces to a report that has yet to be suppressed and judged.

use std::num::NonZeroU32;
use std::path::PathBuf;

use consan_replay::{self as replay, KernelAnalysis};
use consan_trace::request::KernelFilter;
use consan_trace::{Checks, Trace};

use super::english::{counted, listed};
use super::survey::{Survey, left_out_by};
use super::{Kernel, Report, Shard, describe, id};
use crate::error::Error;
use crate::options::{Jobs, KernelFilters, LibraryFilters};
use crate::terminal::Progress;

/// What to analyse, and how.
#[derive(Default)]
pub struct Selection {
    /// By default, those that the traces were recorded for.
    pub checks: Option<Checks>,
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
    let mut files = Vec::new();
    for path in paths {
        let trace = Trace::open(path).map_err(|error| Error::content(path, error))?;
        trace.checksum(selection.jobs.count().get());
        files.push((Survey::of(&trace, path, &filter), (path, trace)));
    }
    // The order decides which example a finding shows, so it should not depend on the command line's.
    files.sort_by_key(|(survey, _)| (survey.capture.ranks.first().copied(), survey.identity));
    let (surveys, (paths, traces)): (Vec<_>, (Vec<_>, Vec<_>)) = files.into_iter().unzip();

    let analyses = if selection.skips_analysis { Vec::new() } else { analyse(&traces, &filter, selection)? };
    let mut report = combine(&surveys, &analyses, selection);
    for (path, trace) in paths.iter().zip(&traces) {
        report.capture.gaps.extend(trace.damage_in_records().map(|damage| format!("{}: {damage}", path.display())));
    }
    Ok(report)
}

fn analyse(traces: &[Trace], filter: &KernelFilter, selection: &Selection) -> Result<Vec<KernelAnalysis>, Error> {
    let progress = Progress::new("checking workgroups");
    let show = |step: replay::Progress| progress.show(step.done, step.total);
    let options = replay::Options {
        checks: selection.checks,
        selects_kernel: Some(&|kernel| left_out_by(filter, kernel).is_none()),
        drop_barrier: selection.drop_barrier,
        shard: selection.shard.and_then(|(index, count)| replay::Shard::new(index, count)).unwrap_or_default(),
        jobs: Some(selection.jobs.count()),
        global_bytes: None,
        // Its total costs a pass over the traces.
        progress: progress.is_shown().then_some(&show),
    };
    replay::analyse(traces, &options).map_err(|error| Error::Failed(error.to_string()))
}

pub fn combine(surveys: &[Survey], analyses: &[KernelAnalysis], selection: &Selection) -> Report {
    let mut report = Report::new();
    let identities = surveys.iter().map(|survey| format!("{:?}", survey.identity));
    let choices = format!("{:?}", (&selection.kernels.kernel, &selection.kernels.skip_kernel, selection.drop_barrier));
    let LibraryFilters { library, skip_library } = &selection.libraries;
    let libraries = library.iter().map(|glob| format!("+{glob}")).chain(skip_library.iter().cloned());
    let checks = selection.checks.filter(|&it| it != Checks::default()).map(|it| listed(it.iter()));
    let choices = [choices, selection.skips_analysis.to_string()].into_iter().chain(libraries).chain(checks);
    report.analysis = Some(id::digest(identities.chain(choices)));
    report.capture =
        surveys.iter().map(|survey| survey.capture.clone()).reduce(|sum, next| sum + next).unwrap_or_default();
    report.capture.is_unanalysed = selection.skips_analysis;
    report.target = surveys.iter().find_map(|survey| survey.target.clone());
    report.kernels = surveys.iter().flat_map(|survey| survey.kernels.iter().cloned()).collect();

    if selection.shard.is_some_and(|(index, _)| index > 0) {
        // The first shard counts those of omitted dispatches.
        report.kernels.iter_mut().for_each(|kernel| kernel.accesses = 0);
    }
    if let omitted @ 1.. = surveys.iter().fold(0, |sum, survey| survey.omitted.saturating_add(sum)) {
        let omitted = format!("the trace omits {}", counted(omitted, "clean dispatch"));
        match selection.drop_barrier {
            None => report.capture.remarks.insert(format!("{omitted}, which `consan run` checked; they are counted")),
            Some(_) => report.capture.gaps.insert(format!("{omitted}, which --drop-barrier needs; record with -o")),
        };
    }
    if !selection.skips_analysis {
        add_checks(&mut report, surveys, selection.checks);
        add_analyses(&mut report, analyses);
        report.capture.remarks.extend(selection.drop_barrier.map(|number| dropped(number, analyses)));
    }
    report.consolidate();
    report.shard = selection.shard.map(|(index, count)| Shard {
        index,
        count,
        examples: report.findings.iter().map(|finding| (finding.id.clone(), finding.position)).collect(),
    });
    report
}

/// Lists those that ran on every trace, and says why any that was asked for did not.
fn add_checks(report: &mut Report, surveys: &[Survey], asked: Option<Checks>) {
    let mut ran_on_all = None;
    for survey in surveys {
        let recorded = survey.scope.unwrap_or_default();
        let scope = recorded.narrowed(asked);
        // An omitted dispatch was checked only for what the run was asked.
        let served = if survey.omitted > 0 { recorded.checks } else { recorded.serves() };
        let wanted = asked.unwrap_or(recorded.checks);
        let gaps = &mut report.capture.gaps;
        gaps.extend(wanted.iter().filter(|&check| !served.contains(check)).map(|check| {
            format!("a trace lacks what the check `{check}` needs; record it with `consan run --check {check}`")
        }));
        if scope.watches_host() {
            let unseen =
                |reason| format!("global memory and streams went unchecked between dispatches, since {reason}");
            gaps.extend(survey.unwatched.iter().map(unseen));
        }
        ran_on_all = Some(wanted.and(served).and(ran_on_all.unwrap_or(wanted)));
    }
    report.checks.extend(ran_on_all.into_iter().flat_map(Checks::iter));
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
        if checked.dispatches_out_of_turn > 0 {
            let (dispatches, kernel) = (counted(checked.dispatches_out_of_turn, "dispatch"), &table.demangled);
            report.capture.gaps.insert(format!(
                "{dispatches} of `{kernel}` ended too long after later ones for its global memory to be checked against them"
            ));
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
