//! Global bytes that are nobody's.
//!
//! Not all valid memory is in the trace, so an unknown address is a fault only where it can be nothing else: in the
//! margin of an allocation, on a page on which the GPU faulted, or where no address space reaches.

use std::ops::Range;
use std::sync::Arc;

use consan_trace::Footprint;
use rangemap::{RangeMap, RangeSet};

use crate::allocations::{Allocations, Block};
use crate::lone::LoneFaults;
use crate::parallel;
use crate::plan::Subject;
use crate::tally::Tally;
use crate::touches::Touches;
use crate::words::{Cause, Memory};

const PAGE_BYTES: u64 = 4096;
/// Linux maps no page at zero, and these GPUs reach no address of more than 47 bits.
const UNMAPPED: [Range<u64>; 2] = [0..PAGE_BYTES, 1 << 47..u64::MAX];

/// What is wrong with some bytes, and the allocation that they lie in or beside.
type Blame = (Cause, Option<Arc<Block>>);

pub fn faulted_page(address: u64) -> Range<u64> {
    let start = (address - address % PAGE_BYTES).min(u64::MAX - PAGE_BYTES);
    start..start + PAGE_BYTES
}

/// It reads the records only if the footprint shows a fault.
pub fn check_global(
    subject: Subject,
    footprint: &Footprint,
    allocations: &Allocations,
    faulted: &RangeSet<u64>,
) -> Tally {
    let mut bad = RangeMap::new();
    for part in &footprint.parts {
        let mut spans = &part.spans[..];
        while let Some((&(start, end), rest)) = spans.split_first() {
            let valid = blame(start..end, allocations, faulted, &mut bad);
            spans = &rest[rest.partition_point(|&(_, end)| end <= valid.end)..];
        }
    }
    if bad.is_empty() {
        return Tally::default();
    }
    let tallies = parallel::fold(subject, Tally::default, |tally, workgroup| {
        let mut faults = LoneFaults::default();
        for wave in Touches::of_waves(subject, workgroup, Memory::Global) {
            wave.visit_all(|touched| {
                if touched.any_span(|span| bad.overlaps(&span)) {
                    touched.for_each_used(0, |lane, bytes| {
                        if let Some((range, (cause, block))) = bad.overlapping(&bytes).next() {
                            let bytes = bytes.start.max(range.start)..bytes.end.min(range.end);
                            faults.add(*cause, touched.occurrence(lane), bytes, block.as_ref());
                        }
                    });
                }
            });
        }
        faults.count_in(tally, Memory::Global);
    });
    Tally::from_iter(tallies)
}

/// Adds the faulty parts of `range` to `bad`. Returns the last live allocation that it met, if any.
fn blame(
    range: Range<u64>,
    allocations: &Allocations,
    faulted: &RangeSet<u64>,
    bad: &mut RangeMap<u64, Blame>,
) -> Range<u64> {
    let (mut start, mut valid) = (range.start, 0..0);
    while start < range.end {
        if let Some(block) = allocations.holding(start) {
            let end = block.allocation.range().end.min(range.end);
            match block.freed_by {
                Some(_) => bad.insert(start..end, (Cause::UseAfterFree, Some(block.clone()))),
                None => valid = block.allocation.range(),
            }
            start = end;
            continue;
        }
        let (below, above) = (allocations.at_or_below(start), allocations.above(start));
        let gap = start..above.map_or(range.end, |block| block.allocation.start.min(range.end));
        let mut mark = |part: Range<u64>, block: Option<&Arc<Block>>| {
            let part = part.start.max(gap.start)..part.end.min(gap.end);
            if !part.is_empty() {
                bad.insert(part, (Cause::OutOfBounds, block.cloned()));
            }
        };
        faulted.overlapping(&gap).chain(&UNMAPPED).for_each(|wild| mark(wild.clone(), None));
        above.iter().for_each(|block| mark(block.allocation.range_with_margins(), above));
        if let Some(Block { allocation, .. }) = below.map(Arc::as_ref) {
            // Where the margins meet, the nearer allocation is the likelier.
            let claimed = above.map(Arc::as_ref).map_or(u64::MAX, |Block { allocation: next, .. }| {
                allocation.range().end.midpoint(next.start).max(next.range_with_margins().start)
            });
            mark(0..allocation.range_with_margins().end.min(claimed), below);
        }
        start = gap.end;
    }
    valid
}
