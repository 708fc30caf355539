//! The hint of the check `lanes`.

use super::context::Context;
use super::language::Language;
use super::places::parting_places;
use crate::report::finding::{Finding, Operation};

pub fn missing_wave_fence(finding: &Finding, _: &Context) -> String {
    let places = parting_places(&finding.accesses);
    let ([earlier, later], [earlier_place, later_place]) = (&finding.accesses[..], &places[..]) else {
        return String::new();
    };
    let fault = match later.operation {
        Operation::Read => format!("the read at {later_place} takes what another lane wrote at {earlier_place}"),
        _ if earlier.operation == Operation::Read => {
            format!("the {} at {later_place} changes what another lane read at {earlier_place}", later.operation)
        }
        _ => format!("the {} at {later_place} changes what another lane wrote at {earlier_place}", later.operation),
    };
    let cure = match Language::of(finding).wave_fence {
        Some(fence) => format!("put {fence} between the two, where both lanes reach it"),
        None => "if the code is only ever to run as it is, suppress this".into(),
    };
    let caveat = match finding.accesses.iter().all(|access| access.site.frames.is_empty()) {
        true => "; a fence that is there already leaves no instruction, and shows only in the source",
        false => "",
    };
    format!(
        "{fault}, and only the wave's lockstep orders them; that holds in this machine code, but may not on NVIDIA or \
         after another compile; {cure}{caveat}"
    )
}
