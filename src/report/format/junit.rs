//! JUnit XML: a test case for each kernel, and one for whatever else went wrong.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::summary::summary;
use super::text;
use crate::report::{Finding, Report, Severity, Verdict, wording};
use crate::status::Status;
use crate::terminal::printable;

struct Case<'a> {
    name: &'a str,
    result: Outcome,
    details: String,
}

enum Outcome {
    Passed,
    Failed { kind: &'static str, message: String },
    Skipped { message: String },
}

pub fn render(report: &Report, roots: &[PathBuf]) -> String {
    let mut kernels: BTreeMap<&str, Vec<&Finding>> =
        report.kernels.iter().map(|kernel| (&*kernel.name, Vec::new())).collect();
    for finding in &report.findings {
        kernels.entry(&finding.kernel).or_default().push(finding);
    }
    let kernels = kernels.iter().map(|(name, findings)| kernel_case(report, name, findings, roots));
    let cases: Vec<_> = kernels.chain(run_case(report)).collect();
    let count = |counts: fn(&Outcome) -> bool| cases.iter().filter(|case| counts(&case.result)).count();
    let failures = count(|result| matches!(result, Outcome::Failed { .. }));
    let skipped = count(|result| matches!(result, Outcome::Skipped { .. }));
    let totals = format!(r#"name="consan" tests="{}" failures="{failures}" errors="0""#, cases.len());
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite {totals} skipped=\"{skipped}\">\n{}  \
         </testsuite>\n</testsuites>\n",
        String::from_iter(cases.iter().map(Case::to_xml))
    )
}

fn kernel_case<'a>(report: &Report, name: &'a str, findings: &[&Finding], roots: &[PathBuf]) -> Case<'a> {
    let faults =
        findings.iter().copied().filter(|finding| finding.severity == Severity::Error || report.denies_warnings);
    // Under --expect-race the status is not 89, and a race is what the test wants.
    let result = if let Some(message) = wording::tally(faults)
        && report.exit_status == Status::RACE
    {
        Outcome::Failed { kind: "race", message }
    } else if findings.is_empty() && !report.kernels.iter().any(|kernel| kernel.name == name && kernel.accesses > 0) {
        Outcome::Skipped { message: "no access was checked".into() }
    } else {
        Outcome::Passed
    };
    Case { name, result, details: text::quote(findings.iter().copied(), roots) }
}

fn run_case(report: &Report) -> Option<Case<'static>> {
    let has_program_failed = report.program_status.is_some_and(|status| status != Status::CLEAN);
    if report.reasons.is_empty() && !has_program_failed && report.exit_status != Status::NO_EXPECTED_RACE {
        return None;
    }
    let message = report.reasons.first().cloned().unwrap_or_else(|| summary(report));
    let kind = match report.verdict {
        _ if report.exit_status == Status::NO_EXPECTED_RACE => "no-expected-race",
        Verdict::Error => "error",
        _ if has_program_failed => "program-failed",
        Verdict::Empty => "empty",
        _ => "incomplete",
    };
    let result = if report.exit_status == Status::CLEAN {
        Outcome::Skipped { message }
    } else {
        Outcome::Failed { kind, message }
    };
    let details = Vec::from_iter(report.reasons.iter().map(|reason| printable(reason))).join("\n");
    Some(Case { name: "(the run as a whole)", result, details })
}

impl Case<'_> {
    fn to_xml(&self) -> String {
        let attribute = |text| escape(&printable(text));
        let details = escape(&self.details);
        let content = match &self.result {
            Outcome::Failed { kind, message } => {
                format!(r#"<failure type="{kind}" message="{}">{details}</failure>"#, attribute(message))
            }
            Outcome::Skipped { message } => format!(r#"<skipped message="{}"/>"#, attribute(message)),
            Outcome::Passed if details.is_empty() => String::new(),
            Outcome::Passed => format!("<system-out>{details}</system-out>"),
        };
        format!("    <testcase classname=\"consan\" name=\"{}\">{content}</testcase>\n", attribute(self.name))
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
