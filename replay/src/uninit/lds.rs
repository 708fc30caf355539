//! LDS, which every workgroup finds unwritten.

use consan_trace::Workgroup;

use super::workgroup::unserved_reads;
use crate::bytes::LINE_BYTES;
use crate::lone::LoneFaults;
use crate::plan::Subject;
use crate::tally::Tally;
use crate::words::{Cause, Memory};

/// What lies beyond the launch's size is left to `bounds`.
pub fn check_lds(subject: Subject, workgroup: &Workgroup, tally: &mut Tally) {
    // The wave whose record is cut may have written the bytes.
    if !workgroup.has_ended() {
        return;
    }
    let size = u64::from(subject.dispatch.launch.requested_lds_bytes());
    let within = |line: u64| !u64::MAX.unbounded_shl(size.saturating_sub(line * LINE_BYTES).min(LINE_BYTES) as u32);
    let mut faults = LoneFaults::default();
    unserved_reads(subject, workgroup, Memory::Lds, within, |read| {
        let bytes = read.bytes();
        faults.add(Cause::UninitialisedRead, read.occurrence, bytes, None);
    });
    faults.count_in(tally, Memory::Lds);
}
