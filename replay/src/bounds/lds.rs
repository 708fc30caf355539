//! LDS bytes beyond what the launch asked for.

use std::ops::Range;

use consan_trace::{Launch, Workgroup};

use crate::lone::LoneFaults;
use crate::plan::Subject;
use crate::tally::Tally;
use crate::touches::Touches;
use crate::words::{Cause, Memory};

/// Tensile, which writes the kernels of rocBLAS and hipBLASLt, sends lanes here to have them read zeros.
const DELIBERATE: Range<u64> = 0xf0_0000..0x100_0000;

fn size(launch: &Launch) -> u64 {
    launch.requested_lds_bytes().into()
}

pub fn overruns_lds(launch: &Launch, bytes: &Range<u64>) -> bool {
    bytes.end > size(launch) && !DELIBERATE.contains(&bytes.start)
}

pub fn check_lds(subject: Subject, workgroup: &Workgroup, tally: &mut Tally) {
    let (launch, mut faults) = (&subject.dispatch.launch, LoneFaults::default());
    for wave in Touches::of_waves(subject, workgroup, Memory::Lds) {
        wave.visit_all(|touched| {
            if touched.any_span(|span| span.end > size(launch)) {
                touched.for_each_used(0, |lane, bytes| {
                    if overruns_lds(launch, &bytes) {
                        let beyond = bytes.start.max(size(launch))..bytes.end;
                        faults.add(Cause::OutOfBounds, touched.occurrence(lane), beyond, None);
                    }
                });
            }
        });
    }
    faults.count_in(tally, Memory::Lds);
}
