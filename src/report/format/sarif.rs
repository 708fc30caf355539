//! SARIF 2.1.0, for code-scanning services.

use std::path::PathBuf;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::json::pretty;
use super::summary::summary;
use crate::report::source::relative;
use crate::report::{Access, Cause, Finding, Frame, Memory, Report, Verdict, wording};
use crate::status::Status;
use crate::terminal::printable;

/// All that a URI's path may not hold.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// Paths beneath `roots` become relative references.
pub fn render(report: &Report, roots: &[PathBuf]) -> String {
    let rules = Vec::from_iter(Cause::ALL.iter().map(|&cause| {
        let (description, help) = wording::rule(cause);
        json!({
            "id": cause,
            "shortDescription": {"text": description},
            "fullDescription": {"text": format!("{description}. {help}")},
            "help": {"text": help},
        })
    }));
    let reason_level = if report.exit_status == Status::CLEAN { "warning" } else { "error" };
    let reasons = report.reasons.iter().map(|reason| (reason_level, reason));
    let notifications = reasons.chain(report.notices.iter().map(|notice| ("note", notice)));
    // GitHub ignores a result's `suppressions`, and would open an alert for each known finding.
    let results = report.findings.iter().map(|finding| result(finding, roots));
    pretty(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "consan", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{
                "executionSuccessful": report.verdict == Verdict::Race || matches!(report.exit_status, Status::CLEAN | Status::NO_EXPECTED_RACE),
                "exitCode": report.exit_status,
                "exitCodeDescription": printable(&summary(report)),
                "toolExecutionNotifications": Vec::from_iter(notifications.map(|(level, text)| json!({"level": level, "message": message(text)}))),
            }],
            "results": Vec::from_iter(results),
        }],
    }))
}

fn result(finding: &Finding, roots: &[PathBuf]) -> Value {
    let mut locations = finding.accesses.iter().map(|access| {
        let mut location = location(finding, access.own_frame(), roots);
        location["message"] = message(&caption(access));
        location
    });
    let mut result = json!({
        "ruleId": finding.cause,
        "ruleIndex": Cause::ALL.iter().position(|&cause| cause == finding.cause),
        "level": finding.severity,
        "message": message(&format!("{}: {}", wording::title(finding), finding.hint)),
        "locations": [locations.next()],
        "relatedLocations": Vec::from_iter(locations),
        "occurrenceCount": finding.count.max(1),
        "properties": {"labels": finding.labels, "argument": finding.argument, "device": finding.dispatch.device},
        "fingerprints": {"consanId/v1": finding.id},
        "partialFingerprints": {"consanId/v1": finding.id},
    });
    let inlined = finding.accesses.iter().filter(|access| access.site.frames.len() > 1);
    let mut stacks = Vec::from_iter(inlined.map(|access| {
        let frames = access.site.frames.iter().map(|frame| json!({"location": location(finding, Some(frame), roots)}));
        json!({"message": message(&caption(access)), "frames": Vec::from_iter(frames)})
    }));
    stacks.dedup();
    for (caption, frames) in host_stacks(finding).into_iter().filter(|(_, frames)| !frames.is_empty()) {
        let frames = frames.iter().map(|frame| json!({"location": location(finding, Some(frame), roots)}));
        stacks.push(json!({"message": message(&format!("{caption}, on the host")), "frames": Vec::from_iter(frames)}));
    }
    if !stacks.is_empty() {
        result["stacks"] = stacks.into();
    }
    result
}

fn host_stacks(finding: &Finding) -> Vec<(String, &[Frame])> {
    let works = finding.accesses.iter().filter_map(|access| access.work.as_ref());
    let mut stacks = Vec::from_iter(works.map(|work| (work.name(), &work.called_from[..])));
    if stacks.is_empty() {
        stacks.push(("the launch".into(), &finding.dispatch.launched_from));
    }
    if let Some(allocation) = finding.allocation.as_ref().filter(|_| finding.memory == Memory::Global) {
        stacks.push(("the allocation".into(), &allocation.made_by.frames));
        stacks.extend(allocation.freed_by.iter().map(|call| ("the free".into(), &call.frames[..])));
    }
    stacks
}

fn caption(access: &Access) -> String {
    if let Some(work) = &access.work {
        return format!("{} by {} in {}", access.operation, work.name(), work.stream_name());
    }
    format!("{} in wave {}: {}", access.action(), access.wave, access.site.instruction)
}

/// Services reject a result with no file, so without debug information it is the kernel's library.
fn location(finding: &Finding, frame: Option<&Frame>, roots: &[PathBuf]) -> Value {
    let function = frame.map_or(&finding.kernel, |frame| &frame.function);
    let file = frame.map(|frame| &frame.file).or(finding.library.as_ref()).unwrap_or(&finding.symbol);
    let path = relative(file, roots);
    let uri = utf8_percent_encode(path, RESERVED).to_string();
    let artifact = match path.starts_with('/') {
        true => json!({"uri": format!("file://{uri}")}),
        false => json!({"uri": uri, "uriBaseId": "%SRCROOT%"}),
    };
    let mut physical = json!({"artifactLocation": artifact});
    if let Some(frame) = frame.filter(|frame| frame.line > 0) {
        physical["region"] = json!({"startLine": frame.line});
        if let Some(text) = &frame.text {
            physical["region"]["snippet"] = json!({"text": text});
        }
    }
    json!({"physicalLocation": physical, "logicalLocations": [{"fullyQualifiedName": function, "kind": "function"}]})
}

/// In a message, brackets would start a link and braces a placeholder.
fn message(text: &str) -> Value {
    let text = printable(text).replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}
