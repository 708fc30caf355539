//! The one line that ends the text report, and that the other formats quote.

use crate::report::english::{counted, grouped, listed};
use crate::report::{Check, Report, Severity, Verdict, by_source, wording};
use crate::status::Status;

pub fn summary(report: &Report) -> String {
    let mut parts = vec![outcome(report)];
    if report.dispatches > 0 {
        let work = match report.capture.is_unanalysed {
            true => "recorded".to_owned(),
            false => format!("checked {} in", counted(report.accesses(), "access")),
        };
        let (dispatches, kernels) =
            (counted(report.dispatches, "dispatch"), counted(report.kernels.len() as u64, "kernel"));
        parts.push(format!("{work} {dispatches} of {kernels} on {}", report.target.as_deref().unwrap_or_default()));
        parts.push(format!(
            "{} of {} instrumented",
            grouped(report.coverage.instrumented),
            counted(report.coverage.sites, "site")
        ));
        if !report.capture.is_unanalysed && !report.checks.is_empty() {
            parts.push(format!("checks: {}", listed(&report.checks)));
            parts.extend(unchecked(report).map(|list| format!("not checked: {list}")));
        }
    }
    if let Some(status) = report.program_status.filter(|&status| status != Status::CLEAN) {
        parts.push(format!("the program failed with status {status}"));
    }
    format!("{} (exit {})", parts.join("; "), report.exit_status)
}

/// The compiler's copies count once, as the gravest of them.
fn outcome(report: &Report) -> String {
    let mistakes = by_source(&report.findings);
    let errors = report.findings.iter().filter(|finding| finding.severity == Severity::Error);
    let warnings = mistakes.iter().filter(|copies| copies.iter().all(|copy| copy.severity == Severity::Warning));
    let sought = if report.checks.iter().all(|&check| check == Check::Races) { "race" } else { "error" };
    let mut text = match report.verdict {
        Verdict::Race => format!("found {}", wording::tally(errors).unwrap_or("no error".into())),
        Verdict::Clean if report.suppressed.is_empty() => format!("no {sought} found"),
        Verdict::Clean => format!("no new {sought} found"),
        Verdict::Empty => "empty capture".into(),
        Verdict::Incomplete if report.capture.is_unanalysed => "not analysed".into(),
        Verdict::Incomplete => "incomplete check".into(),
        Verdict::Error => "failed".into(),
    };
    if let warnings @ 1.. = warnings.count() {
        text += &format!(", {}", counted(warnings as u64, "warning"));
    }
    if !report.suppressed.is_empty() || !report.unmatched_suppressions.is_empty() {
        text += &format!(" ({} new, {} suppressed)", mistakes.len(), by_source(&report.suppressed).len());
    }
    text
}

/// What was not asked for. The reasons say what was asked for and could not be checked.
fn unchecked(report: &Report) -> Option<String> {
    let capture = &report.capture;
    let left_out = capture.left_out.values().fold(0, |sum: u64, &count| sum.saturating_add(count));
    let checks = Check::ALL.iter().filter(|check| !report.checks.contains(check)).map(Check::to_string);
    let parts = [
        (!capture.checks_global).then(|| "global memory".to_owned()),
        (left_out > 0).then(|| counted(left_out, "filtered dispatch")),
        capture.filters_workgroups.then(|| "filtered workgroups".to_owned()),
        report.shard.as_ref().filter(|shard| shard.count > 1).map(|_| "the other shards".to_owned()),
    ];
    Some(listed(checks.chain(parts.into_iter().flatten()))).filter(|list| !list.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Finding, sample};

    #[test]
    fn copies_of_one_mistake_count_once() {
        let copy = |id: &str, severity| Finding { id: id.into(), severity, ..sample::missing_barrier() };
        let findings = vec![
            copy("aaaaaaaaaaaa0000", Severity::Error),
            copy("aaaaaaaaaaaa0001", Severity::Error),
            copy("aaaaaaaaaaaa0100", Severity::Warning),
            copy("bbbbbbbbbbbb0000", Severity::Warning),
            copy("bbbbbbbbbbbb0001", Severity::Warning),
        ];
        let report = Report { suppressed: findings[..2].to_vec(), findings, ..sample::racy() };
        assert_eq!(outcome(&report), "found 1 race, 1 warning (2 new, 1 suppressed)");
    }

    #[test]
    fn it_says_what_ran_and_what_was_left_out() {
        let mut report = Report { checks: Check::ALL.iter().copied().collect(), ..sample::clean() };
        report.capture.left_out.insert("--dispatches".into(), 2);
        assert!(summary(&report).contains("; checks: races"));
        assert_eq!(unchecked(&report).unwrap(), "global memory and 2 filtered dispatches");
        (report.capture.checks_global, report.capture.left_out) = (true, [].into());
        assert_eq!(unchecked(&report), None);
        report.checks.remove(&Check::Races);
        assert_eq!(unchecked(&report).unwrap(), "races");
    }
}
