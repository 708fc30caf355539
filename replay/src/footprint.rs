//! Gathers the global bytes that each site of a dispatch touches.

use consan_trace::table::{Access, Operation};
use consan_trace::{Footprint, Touch, TouchedBytes, Workgroup};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::plan::{Subject, writes};
use crate::spans::Spans;
use crate::touches::{Touches, needs_old_value};
use crate::words::Memory;

#[derive(Default)]
pub struct Gatherer(FxHashMap<Touch, Spans>);

impl Gatherer {
    pub fn add(&mut self, subject: Subject, workgroup: &Workgroup) {
        for wave in Touches::of_waves(subject, workgroup, Memory::Global) {
            wave.visit_all(|touched| {
                let spans = self.0.entry(touch(subject, touched.access)).or_default();
                match touched.may_discard() {
                    true => touched.for_each_used(0, |_, range| spans.add(range)),
                    false => touched.for_each_span(|span| spans.add(span)),
                }
            });
        }
    }

    pub fn finish(all: impl IntoIterator<Item = Self>, is_partial: bool) -> Footprint {
        let mut by_touch = FxHashMap::<_, Vec<_>>::default();
        for (touch, spans) in all.into_iter().flat_map(|gatherer| gatherer.0) {
            by_touch.entry(touch).or_default().push(spans);
        }
        let part = |(touch, all)| TouchedBytes { touch, spans: Spans::union(all) };
        let mut parts: Vec<_> = by_touch.into_par_iter().map(part).filter(|part| !part.spans.is_empty()).collect();
        parts.sort_unstable_by_key(|part| part.touch);
        Footprint { parts, is_partial }
    }
}

fn touch(subject: Subject, access: &Access) -> Touch {
    let intent = &access.intent;
    // A counter that decides no access only hands out numbers, and a volatile load outside a loop waits for nobody.
    let relies_on_result = intent.counter.is_none() || subject.plan.has_guards;
    let acquires = match access.operation {
        Operation::Read => intent.is_atomic,
        Operation::Write => false,
        Operation::Atomic { returns, .. } => returns && relies_on_result,
    };
    Touch {
        site: access.site,
        reads: needs_old_value(access),
        writes: writes(access),
        is_atomic: matches!(access.operation, Operation::Atomic { .. }) || intent.is_atomic || intent.is_first_guess,
        acquires: acquires || intent.is_poll,
    }
}
