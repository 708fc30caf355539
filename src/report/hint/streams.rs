//! The hint for `streams`.

use super::context::Context;
use crate::report::finding::{Finding, Work};

pub fn streams(finding: &Finding, _: &Context) -> String {
    let works = Vec::from_iter(finding.accesses.iter().filter_map(|access| access.work.as_ref()));
    let [first, second] = works[..] else { return String::new() };
    let (earlier, later) = (call(first), call(second));
    let (from, to) = (first.stream_name(), second.stream_name());
    if from == to {
        return format!(
            "no path of edges in the graph leads from {earlier} to {later}, or back; add a dependency between them"
        );
    }
    let is_exempt = |one: &Work, other: &Work| one.stream == 0 && !other.is_blocking;
    let exemption = match is_exempt(first, second) || is_exempt(second, first) {
        true => "; a stream made with `hipStreamNonBlocking` and the null stream do not wait for each other",
        false => "",
    };
    format!(
        "nothing makes {to} wait for {from}{exemption}; after {earlier}, call `hipEventRecord` in {from}, and before \
         {later}, call `hipStreamWaitEvent` for that event in {to}"
    )
}

fn call(work: &Work) -> String {
    let place = work.called_from.first().filter(|frame| frame.line > 0 && !work.is_in_graph);
    format!("{}{}", work.name(), place.map(|frame| format!(" at {}", frame.place())).unwrap_or_default())
}
