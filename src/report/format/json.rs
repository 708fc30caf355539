//! The report itself. `docs/report.schema.json` describes it.

use serde::Serialize;

use crate::report::Report;

pub fn render(report: &Report) -> String {
    pretty(report)
}

pub fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("reports have only strings as keys") + "\n"
}
