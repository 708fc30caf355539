//! Device memory, from one dispatch to the next.

use std::ops::Range;

use consan_trace::{Footprint, TouchedBytes};
use rangemap::RangeSet;

use super::workgroup::unserved_reads;
use crate::allocations::Allocations;
use crate::bytes::{ByteSet, LINE_BYTES, for_each_line};
use crate::lone::LoneFaults;
use crate::parallel;
use crate::plan::Subject;
use crate::tally::Tally;
use crate::words::{Cause, Memory};

/// The bytes that nothing has written since they were allocated.
#[derive(Default)]
pub struct Unwritten(RangeSet<u64>);

impl Unwritten {
    pub fn add(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.0.insert(range);
        }
    }

    pub fn remove(&mut self, range: Range<u64>) {
        if !range.is_empty() && self.0.overlaps(&range) {
            self.0.remove(range);
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn remove_written(&mut self, footprint: &Footprint) {
        if footprint.is_partial {
            return self.clear();
        }
        let written = footprint.parts.iter().filter(|part| part.touch.writes);
        written.flat_map(|part| part.ranges()).for_each(|range| self.remove(range));
    }

    /// It reads the records only if the footprint has a read of such bytes.
    pub fn check(&self, subject: Subject, footprint: &Footprint, allocations: &Allocations) -> Tally {
        let mut suspects = RangeSet::new();
        // Scattered reads leave a great many ranges, mostly in memory that is all written.
        let may_read = |part: &&TouchedBytes| part.touch.reads && self.0.overlaps(&extent(part));
        for range in footprint.parts.iter().filter(may_read).flat_map(|part| part.ranges()) {
            suspects.extend(self.0.overlapping(&range).map(|it| it.start.max(range.start)..it.end.min(range.end)));
        }
        if suspects.is_empty() || footprint.is_partial {
            return Tally::default();
        }
        let unwritten = |line: u64| {
            let (bytes, mut all) = (line * LINE_BYTES..(line * LINE_BYTES).saturating_add(LINE_BYTES), 0);
            for range in suspects.overlapping(&bytes) {
                for_each_line(range.start.max(bytes.start)..range.end.min(bytes.end), |_, mask| all |= mask);
            }
            all
        };
        // Only the writes are kept from the first pass, since the reads of a large mistake would not fit in memory.
        let first_pass = parallel::fold(subject, <(ByteSet, bool)>::default, |(initialised, has_reads), workgroup| {
            initialised.add_all(&unserved_reads(subject, workgroup, Memory::Global, unwritten, |_| *has_reads = true));
        });
        if first_pass.iter().all(|(_, has_reads)| !has_reads) {
            return Tally::default();
        }
        let mut initialised = ByteSet::default();
        first_pass.into_iter().for_each(|(bytes, _)| initialised.add_all(&bytes));
        Tally::from_iter(parallel::fold(subject, Tally::default, |tally, workgroup| {
            let mut faults = LoneFaults::default();
            unserved_reads(subject, workgroup, Memory::Global, unwritten, |mut read| {
                if read.outlasts(&initialised) {
                    let bytes = read.bytes();
                    let block = allocations.holding(bytes.start);
                    faults.add(Cause::UninitialisedRead, read.occurrence, bytes, block);
                }
            });
            faults.count_in(tally, Memory::Global);
        }))
    }
}

fn extent(part: &TouchedBytes) -> Range<u64> {
    part.spans.first().zip(part.spans.last()).map_or(0..0, |(first, last)| first.0..last.1)
}
