//! Compares a trial with what its case demands. Each function returns the first thing that is wrong.

use super::cases::Case;
use super::program::Answer;
use super::trial::Trial;
use crate::report::english::grouped;
use crate::report::{Cause, Report, Severity};
use crate::status::Status;

pub fn unrecorded(trial: &Trial) -> Result<(), String> {
    right_output(finished(trial, trial.status)?)
}

pub fn clean(case: &Case, trial: &Trial) -> Result<(), String> {
    let (answer, report) = recorded_whole(case, trial)?;
    right_output(answer)?;
    if let Some(finding) = report.findings.iter().find(|found| found.severity == Severity::Error || !case.has_warning) {
        return Err(format!("a false alarm, with cause {}", finding.cause));
    }
    demand(report.findings.is_empty() != case.has_warning, || "the warning is missing".into())?;
    let workgroups = case.recorded_workgroups.unwrap_or(answer.workgroups);
    let (checked, made) = (report.accesses(), case.accesses * u64::from(workgroups) * u64::from(case.launches));
    demand(checked == made || case.polls && checked > made, || {
        format!("{} accesses were checked, but the kernel made {}", grouped(checked), grouped(made))
    })?;
    has_status(trial, Status::CLEAN)
}

pub fn racy(case: &Case, cause: Cause, trial: &Trial) -> Result<(), String> {
    let (_, report) = recorded_whole(case, trial)?;
    let errors = Vec::from_iter(report.findings.iter().filter(|finding| finding.severity == Severity::Error));
    demand(!errors.is_empty(), || "the race was missed".into())?;
    if let Some(other) = errors.iter().find(|error| (error.cause, error.memory) != (cause, case.memory)) {
        return Err(format!("it found {} in {}, not {cause} in {}", other.cause, other.memory, case.memory));
    }
    has_status(trial, Status::RACE)
}

fn finished(trial: &Trial, program_status: Status) -> Result<&Answer, String> {
    match (program_status, &trial.answer) {
        (Status::CLEAN, Some(answer)) => Ok(answer),
        (Status::TIMED_OUT, _) => Err("it ran out of time".into()),
        (status, _) => Err(format!("it did not finish: status {status}")),
    }
}

fn recorded_whole<'a>(case: &Case, trial: &'a Trial) -> Result<(&'a Answer, &'a Report), String> {
    let answer =
        finished(trial, trial.report.as_ref().and_then(|report| report.program_status).unwrap_or(trial.status))?;
    let report = trial.report.as_ref().ok_or("there is no report")?;
    if let Some(reason) = report.reasons.first() {
        return Err(format!("the record is not whole: {reason}"));
    }
    demand(report.dispatches == u64::from(case.launches), || {
        format!("{} of {} dispatches were recorded", report.dispatches, case.launches)
    })?;
    Ok((answer, report))
}

fn right_output(answer: &Answer) -> Result<(), String> {
    answer.wrong_output.as_ref().map_or(Ok(()), |word| Err(format!("the output is wrong: {word}")))
}

fn has_status(trial: &Trial, status: Status) -> Result<(), String> {
    demand(trial.status == status, || format!("the status is {}, not {status}", trial.status))
}

fn demand(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint()) }
}
