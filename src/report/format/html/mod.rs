//! One self-contained page. It holds the JSON report, and `view.js` draws it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::summary::summary;
use crate::report::Report;

const SCRIPT: &str = include_str!("view.js");

pub fn render(report: &Report) -> String {
    // The frame that the other formats quote, by its depth.
    let own_frames = report.findings.iter().chain(&report.suppressed).map(|finding| {
        Vec::from_iter(finding.accesses.iter().map(|access| {
            let own = access.site.own_frame();
            access.site.frames.iter().position(|frame| Some(frame) == own)
        }))
    });
    let data = json!({"summary": summary(report), "report": report, "own_frames": Vec::from_iter(own_frames)});
    format!(
        include_str!("page.html"),
        style = include_str!("style.css"),
        // Without `<`, no text can end the element that holds the data.
        data = data.to_string().replace('<', r"\u003c"),
        script = SCRIPT,
        script_hash = STANDARD.encode(Sha256::digest(SCRIPT)),
    )
}
