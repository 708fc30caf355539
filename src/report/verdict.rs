//! The exit table: from the facts of a report to its verdict, reasons and status.

use clap::Args;

use super::english::counted;
use super::{Report, Severity, Verdict};
use crate::status::Status;

#[derive(Clone, Copy, Debug, Default, Args)]
#[command(next_help_heading = "Verdict")]
pub struct Policy {
    /// Turn an empty capture (86) into a notice, unless a process used the GPU without the hook
    #[arg(long)]
    pub allow_empty: bool,
    /// Turn an incomplete check (90) into a notice
    #[arg(long)]
    pub allow_incomplete: bool,
    /// Let findings of severity `warning` give 89
    #[arg(long)]
    pub deny_warnings: bool,
    /// `merge` has no such option, so the commands that do declare it.
    #[arg(skip)]
    pub expects_race: bool,
}

pub fn judge(report: &mut Report, policy: Policy) {
    let capture = &report.capture;
    let has_race = report.findings.iter().any(|finding| finding.severity == Severity::Error || policy.deny_warnings);
    let gaps = gaps(report);
    // What could not be recorded explains an empty capture well enough.
    let emptiness = emptiness(report).filter(|_| capture.failures.is_empty());
    let forgives_emptiness = policy.allow_empty && capture.escaped_processes == 0;
    let program_failure = report.program_status.filter(|&status| status != Status::CLEAN);

    let rows = [
        (has_race && !policy.expects_race).then_some(Status::RACE),
        (!capture.failures.is_empty()).then_some(Status::FAILED),
        program_failure,
        (!gaps.is_empty() && !policy.allow_incomplete).then_some(Status::INCOMPLETE),
        (emptiness.is_some() && !forgives_emptiness).then_some(Status::EMPTY),
        (policy.expects_race && !has_race).then_some(Status::NO_EXPECTED_RACE),
    ];
    report.exit_status = rows.into_iter().flatten().next().unwrap_or(Status::CLEAN);

    let verdicts = [
        (has_race, Verdict::Race),
        (!capture.failures.is_empty(), Verdict::Error),
        (!gaps.is_empty(), Verdict::Incomplete),
        (emptiness.is_some(), Verdict::Empty),
        (capture.is_unanalysed, Verdict::Incomplete),
    ];
    report.verdict = verdicts.into_iter().find(|&(applies, _)| applies).map_or(Verdict::Clean, |(_, verdict)| verdict);

    let mut notices = notices(report);
    if policy.allow_incomplete && !gaps.is_empty() {
        notices.push("--allow-incomplete accepts that the check is incomplete".into());
    }
    if policy.allow_empty && emptiness.is_some() {
        notices.push(match forgives_emptiness {
            true => "--allow-empty accepts that nothing was checked".into(),
            false => "--allow-empty does not excuse a process that used the GPU without the hook".into(),
        });
    }
    if policy.expects_race {
        notices.push(format!("--expect-race: {} race was found", if has_race { "a" } else { "no" }));
    }
    let unanalysed = capture.is_unanalysed.then(|| "--record-only: the trace has not been analysed yet".to_owned());
    report.reasons = capture.failures.iter().cloned().chain(gaps).chain(emptiness).chain(unanalysed).collect();
    report.notices = notices;
    report.denies_warnings = policy.deny_warnings;
}

fn escape(report: &Report) -> String {
    format!(
        "{} used the GPU without the hook; something may have cleared CONSAN_REQUEST, or both HSA_TOOLS_LIB and LD_PRELOAD",
        counted(report.capture.escaped_processes, "process")
    )
}

fn gaps(report: &Report) -> Vec<String> {
    report.capture.gaps.iter().cloned().chain((report.capture.escaped_processes > 0).then(|| escape(report))).collect()
}

/// Why nothing was checked, if nothing was.
fn emptiness(report: &Report) -> Option<String> {
    let capture = &report.capture;
    let memory = if capture.checks_global { "LDS or global memory" } else { "LDS" };
    // One shard may have no work, and an unanalysed trace has no count of its accesses.
    let cannot_tell = report.coverage.instrumented > 0 && (capture.is_unanalysed || report.shard.is_some());
    let has_findings = !report.findings.is_empty() || !report.suppressed.is_empty();
    let cause = if report.accesses() > 0 || has_findings || cannot_tell {
        return None;
    } else if report.coverage.instrumented > 0 {
        match capture.filters_workgroups {
            true => format!("no site executed: no workgroup that --workgroups matched touched {memory}"),
            false => format!("no site executed: the recorded dispatches never touched {memory}"),
        }
    } else if capture.escaped_processes > 0 {
        "the hook never loaded".into()
    } else if !capture.gaps.is_empty() {
        "no dispatch could be recorded".into()
    } else if capture.nothing_to_check > 0 || report.dispatches > 0 {
        let dispatches = counted(capture.nothing_to_check.max(report.dispatches), "dispatch");
        format!("no kernel uses the checked memory: {dispatches} ran no instruction that can touch {memory}")
    } else if !capture.left_out.is_empty() {
        "the filters matched nothing: every dispatch was left out".into()
    } else if capture.hooked_processes > 0 {
        "no dispatch: the program started ROCm, but launched no kernel".into()
    } else if report.program_status == Some(Status::NOT_FOUND) {
        "the hook never loaded: a library or a command is missing; `consan doctor` looks for ROCm".into()
    } else {
        "the hook never loaded: no process started ROCm, so there was no dispatch".into()
    };
    Some(format!("nothing was checked: {cause}"))
}

fn notices(report: &Report) -> Vec<String> {
    let capture = &report.capture;
    let mut notices: Vec<_> = capture.remarks.iter().cloned().collect();
    notices.extend(
        capture.left_out.iter().map(|(option, &count)| format!("{option} left out {}", counted(count, "dispatch"))),
    );
    if let Some(shard) = &report.shard {
        notices.push(format!("this is shard {}/{}; `consan merge` judges the whole", shard.index, shard.count));
    }
    if !capture.checks_global && capture.hooked_processes > 0 {
        notices.push("global memory was not checked; `--memory lds,global` checks it".into());
    }
    notices
}

#[cfg(test)]
mod tests {
    use super::super::{Capture, sample};
    use super::*;

    const PLAIN: Policy =
        Policy { allow_empty: false, allow_incomplete: false, deny_warnings: false, expects_race: false };
    const LENIENT: Policy = Policy { allow_empty: true, allow_incomplete: true, ..PLAIN };
    const EXPECTING: Policy = Policy { expects_race: true, ..PLAIN };

    fn judged(mut report: Report, policy: Policy) -> (u8, Verdict) {
        judge(&mut report, policy);
        (report.exit_status.0, report.verdict)
    }

    #[test]
    fn the_first_row_that_applies_decides() {
        let mut report = sample::clean();
        assert_eq!(judged(report.clone(), PLAIN), (0, Verdict::Clean));
        assert_eq!(judged(report.clone(), EXPECTING), (88, Verdict::Clean));
        report.kernels[0].accesses = 0;
        assert_eq!(judged(report.clone(), EXPECTING), (86, Verdict::Empty));
        assert_eq!(judged(report.clone(), LENIENT), (0, Verdict::Empty));
        report.capture.gaps.insert("cut".into());
        assert_eq!(judged(report.clone(), PLAIN), (90, Verdict::Incomplete));
        assert_eq!(judged(report.clone(), Policy { allow_incomplete: true, ..PLAIN }), (86, Verdict::Incomplete));
        assert_eq!(judged(report.clone(), LENIENT), (0, Verdict::Incomplete));
        report.program_status = Some(Status(134));
        assert_eq!(judged(report.clone(), LENIENT), (134, Verdict::Incomplete));
        report.capture.failures.insert("full disk".into());
        assert_eq!(judged(report.clone(), LENIENT), (92, Verdict::Error));
        report.findings.push(sample::missing_barrier());
        assert_eq!(judged(report.clone(), LENIENT), (89, Verdict::Race));
        assert_eq!(judged(report, EXPECTING), (92, Verdict::Race));
    }

    #[test]
    fn warnings_count_only_when_denied() {
        let mut report = sample::clean();
        report.findings.push(sample::equal_values());
        assert_eq!(judged(report.clone(), PLAIN), (0, Verdict::Clean));
        assert_eq!(judged(report.clone(), Policy { deny_warnings: true, ..PLAIN }), (89, Verdict::Race));
        assert_eq!(judged(report, Policy { deny_warnings: true, ..EXPECTING }), (0, Verdict::Race));
    }

    #[test]
    fn an_escaped_process_never_passes_as_empty() {
        let alone = Report { capture: Capture { escaped_processes: 1, ..Capture::default() }, ..Report::new() };
        assert_eq!(judged(alone.clone(), Policy { allow_empty: true, ..PLAIN }), (90, Verdict::Incomplete));
        assert_eq!(judged(alone, LENIENT), (86, Verdict::Incomplete));
        let mut among_others = sample::clean();
        among_others.capture.escaped_processes = 1;
        assert_eq!(judged(among_others, Policy { allow_empty: true, ..PLAIN }), (90, Verdict::Incomplete));
    }

    #[test]
    fn each_cause_of_an_empty_capture_is_named() {
        let mut report = Report::new();
        let names = |report: &Report, cause| assert!(emptiness(report).unwrap().contains(cause), "{cause}");
        names(&report, "hook never loaded");
        report.capture.hooked_processes = 1;
        names(&report, "no dispatch:");
        report.capture.left_out.insert("--kernel".into(), 2);
        names(&report, "filters matched nothing");
        report.capture.nothing_to_check = 1;
        names(&report, "no kernel uses the checked memory");
        report.coverage.instrumented = 1;
        names(&report, "no site executed");
    }
}
