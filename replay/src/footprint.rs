//! Gathers the global bytes that each site of a dispatch touches.

use std::ops::Range;

use consan_trace::table::{Access, Operation};
use consan_trace::{Footprint, Touch, TouchedBytes, Workgroup};
use rustc_hash::FxHashMap;

use crate::bytes::{ByteSet, LINE_BYTES};
use crate::plan::{Subject, writes};
use crate::touches::{Touches, needs_old_value};
use crate::words::Memory;

/// A site's scattered bytes become spans once they lie on this many lines.
const MOST_LINES: usize = 1 << 16;

#[derive(Default)]
pub struct Gatherer(FxHashMap<Touch, Spans>);

#[derive(Default)]
struct Spans {
    /// Short spans tend to repeat, or to fill each other's gaps.
    short: ByteSet,
    long: Vec<(u64, u64)>,
    /// How many were left when they were last joined.
    joined: usize,
}

impl Gatherer {
    pub fn add(&mut self, subject: Subject, workgroup: &Workgroup) {
        for wave in Touches::of_waves(subject, workgroup, Memory::Global) {
            wave.visit_all(|touched| {
                if touched.resolved.global == 0 {
                    return;
                }
                let spans = self.0.entry(touch(subject, touched.access)).or_default();
                match touched.may_discard() {
                    true => touched.for_each_used(0, |_, range| spans.add(range)),
                    false => touched.for_each_span(|span| spans.add(span)),
                }
            });
        }
    }

    pub fn finish(all: impl IntoIterator<Item = Self>, is_partial: bool) -> Footprint {
        let mut whole = Self::default();
        for (touch, mut spans) in all.into_iter().flat_map(|gatherer| gatherer.0) {
            spans.lengthen();
            whole.0.entry(touch).or_default().long.append(&mut spans.long);
        }
        let parts = whole.0.into_iter().filter(|(_, spans)| !spans.long.is_empty()).map(|(touch, mut spans)| {
            spans.join();
            spans.long.shrink_to_fit();
            TouchedBytes { touch, spans: spans.long }
        });
        let mut parts = Vec::from_iter(parts);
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
        is_atomic: matches!(access.operation, Operation::Atomic { .. }) || intent.is_atomic,
        acquires: acquires || intent.is_poll,
    }
}

impl Spans {
    #[inline]
    fn add(&mut self, Range { start, end }: Range<u64>) {
        match self.long.last_mut() {
            Some(last) if (last.0..=last.1).contains(&start) => last.1 = last.1.max(end),
            _ if end - start < LINE_BYTES => {
                self.short.add_range(start..end);
                if self.short.masks().len() >= MOST_LINES {
                    self.lengthen();
                }
            }
            _ => self.long.push((start, end)),
        }
        if self.long.len() > 2 * self.joined + 1024 {
            self.join();
        }
    }

    fn lengthen(&mut self) {
        for (line, mut mask) in std::mem::take(&mut self.short).masks() {
            while mask != 0 {
                let first = mask.trailing_zeros();
                let end = first + (mask >> first).trailing_ones();
                self.long.push((line * LINE_BYTES + u64::from(first), line * LINE_BYTES + u64::from(end)));
                mask &= u64::MAX.unbounded_shl(end);
            }
        }
    }

    fn join(&mut self) {
        // This sort gains from the part that is sorted already.
        self.long.sort_by_key(|span| span.0);
        self.long.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1;
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        self.joined = self.long.len();
    }
}
