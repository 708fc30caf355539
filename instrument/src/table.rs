//! Builds the site table, with all that a report needs, so that a trace stands alone.

use std::collections::BTreeSet;

use consan_trace::table::{CounterCapacity, Coverage, KernelTable, ListingLine, Site, SiteKind};

use crate::flow::{NodeId, Program};
use crate::intent::Source;
use crate::object::{CodeObject, Kernel, demangle};
use crate::plan::Recording;

/// How many instructions on each side of a site a report can show.
const LISTING_MARGIN: usize = 3;

pub fn build(
    object: &CodeObject,
    kernel: &Kernel,
    program: &Program,
    source: &Source,
    recording: &Recording,
    checks_global: bool,
) -> KernelTable {
    let offset = |id: NodeId| program.nodes[id].address.wrapping_sub(kernel.entry) as i64;
    let text = |id: NodeId| program.nodes[id].inst.to_string();
    let site =
        |kind, id: NodeId| Site { kind, offset: offset(id), instruction: text(id), frames: source.frames(id).to_vec() };
    let sites: Vec<Site> = recording.sites.iter().map(|planned| site(planned.kind, planned.node)).collect();

    let around = |id: NodeId| id.saturating_sub(LISTING_MARGIN)..program.nodes.len().min(id + LISTING_MARGIN + 1);
    let listed: BTreeSet<NodeId> = recording.sites.iter().flat_map(|site| around(site.node)).collect();
    let target = program.descriptor.target;
    KernelTable {
        name: kernel.name.clone(),
        demangled: demangle(&kernel.name),
        target: target.name().to_owned(),
        wave_size: program.descriptor.wave_size.lanes() as u8,
        checks_global,
        has_tickets: recording.has_tickets,
        has_intents: true,
        has_write_back_cache: target.facts().caches.hold_writes_back(),
        counter_capacity: match target.facts() {
            facts if facts.stalls_on_full_counter => {
                CounterCapacity { lds: Some(facts.lds_counter_max), vector_memory: Some(63) }
            }
            _ => CounterCapacity::default(),
        },
        coverage: Coverage {
            sites: sites.len() as u32,
            instrumented: recording.sites.iter().filter(|site| site.is_understood).count() as u32,
        },
        variables: if sites.is_empty() { Vec::new() } else { object.lds_variables(kernel) },
        sites,
        runs: recording.runs.clone(),
        points: recording.points.iter().map(|&id| site(SiteKind::Point, id)).collect(),
        contexts: recording.contexts.clone(),
        listing: listed.into_iter().map(|id| ListingLine { offset: offset(id), instruction: text(id) }).collect(),
        excerpts: Vec::new(),
    }
}
