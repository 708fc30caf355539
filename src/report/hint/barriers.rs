//! The hint of the check `barriers`.

use consan_replay::Diagnosis;

use super::context::Context;
use super::places::{parting_places, quoted};
use crate::report::english::listed;
use crate::report::finding::{Access, Finding, Severity};

pub fn divergent_barrier(finding: &Finding, context: &Context) -> String {
    let (accesses, places) = (&finding.accesses, parting_places(&finding.accesses));
    let is_one_place = places.iter().all(|place| *place == places[0]);
    let fault = match &accesses[..] {
        [missed, reached] if missed.barriers_passed < reached.barriers_passed => {
            let later = if is_one_place { "it again later".into() } else { format!("the one at {}", places[1]) };
            format!("{} misses the barrier at {}, and yet reaches {later}", thread(reached), places[0])
        }
        _ => {
            let waves = accesses.iter().zip(&places).map(|(access, place)| format!("wave {} at {place}", access.wave));
            let detail = if is_one_place { ", in different copies or calls" } else { "" };
            format!("waves wait at different barriers, {}{detail}, and take them for the same one", listed(waves))
        }
    };
    let parting = match context.diagnosis {
        Diagnosis::Parting(place) => format!("; the threads seem to part in {}", quoted(place)),
        _ => String::new(),
    };
    let caveat = match finding.severity {
        Severity::Error => "",
        Severity::Warning if accesses.iter().all(|access| access.site.frames.is_empty()) => {
            "; this is an error if the barriers are `__syncthreads()`, which only debug information shows"
        }
        Severity::Warning => {
            "; no `__syncthreads()` is involved, so if the waves are staggered on purpose, suppress this"
        }
    };
    format!(
        "{fault}{parting}; let every thread reach the same barriers, and put only the work between them under a \
         condition{caveat}"
    )
}

fn thread(Access { thread: [x, y, z], .. }: &Access) -> String {
    format!("thread ({x}, {y}, {z})")
}
