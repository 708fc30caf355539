//! The reads of one workgroup that none of its own writes serves.

use std::ops::Range;

use consan_trace::Workgroup;

use crate::bytes::{ByteSet, LINE_BYTES, for_each_line, runs};
use crate::plan::{Subject, writes};
use crate::tally::Occurrence;
use crate::touches::{Touched, Touches, needs_old_value};
use crate::words::Memory;

/// A part of one lane's read, within one line.
pub struct Read {
    pub occurrence: Occurrence,
    line: u64,
    mask: u64,
}

impl Read {
    /// Takes these bytes out, and returns whether any are left.
    pub fn outlasts(&mut self, written: &ByteSet) -> bool {
        self.mask &= !written.line(self.line);
        self.mask != 0
    }

    /// The first run of them.
    pub fn bytes(&self) -> Range<u64> {
        runs(self.line * LINE_BYTES, self.mask).next().unwrap_or_default()
    }
}

#[derive(Default)]
struct Bytes {
    /// Written by a wave that had not read them as unwritten.
    initialised: ByteSet,
    /// Those too.
    written: ByteSet,
}

/// Gives `report` each such read, by epoch and then by wave. `unwritten` gives the bytes of a line that nothing wrote
/// before the workgroup began. Returns those of them that the workgroup wrote without reading them first.
pub fn unserved_reads(
    subject: Subject,
    workgroup: &Workgroup,
    memory: Memory,
    unwritten: impl Fn(u64) -> u64,
    mut report: impl FnMut(Read),
) -> ByteSet {
    let mut waves = Vec::from_iter(Touches::of_waves(subject, workgroup, memory));
    let (mut earlier, mut reads, mut unserved) = (Bytes::default(), Vec::new(), ByteSet::default());
    while !waves.is_empty() {
        let mut epoch = Bytes::default();
        waves.retain_mut(|wave| {
            let (mut own, mut own_reads) = (ByteSet::default(), ByteSet::default());
            wave.visit_epoch(|touched| {
                let open = |line, mask: u64| {
                    let mask = mask & !earlier.written.line(line) & !own.line(line);
                    if mask == 0 { 0 } else { mask & unwritten(line) }
                };
                if needs_old_value(touched.access) {
                    for_each_open_read(touched, open, |read| {
                        own_reads.add_line(read.line, read.mask);
                        reads.push(read);
                    });
                }
                if writes(touched.access) {
                    touched.for_each_span(|span| {
                        for_each_line(span, |line, mask| {
                            let mask = mask & !earlier.written.line(line) & unwritten(line);
                            own.add_line(line, mask);
                            epoch.written.add_line(line, mask);
                            epoch.initialised.add_line(line, mask & !own_reads.line(line));
                        });
                    });
                }
            })
        });
        reads.retain_mut(|read| read.outlasts(&epoch.initialised));
        for read in reads.drain(..) {
            unserved.add_line(read.line, read.mask);
            report(read);
        }
        epoch
            .initialised
            .masks()
            .for_each(|(line, mask)| earlier.initialised.add_line(line, mask & !unserved.line(line)));
        earlier.written.add_all(&epoch.written);
    }
    earlier.initialised
}

fn for_each_open_read(touched: &Touched, open: impl Fn(u64, u64) -> u64, mut visit: impl FnMut(Read)) {
    let is_any_open = touched.any_span(|span| {
        let mut any = 0;
        for_each_line(span, |line, mask| any |= open(line, mask));
        any != 0
    });
    if is_any_open {
        touched.for_each_used(touched.access.intent.copied_bytes, |lane, bytes| {
            for_each_line(bytes, |line, mask| match open(line, mask) {
                0 => {}
                mask => visit(Read { occurrence: touched.occurrence(lane), line, mask }),
            });
        });
    }
}
