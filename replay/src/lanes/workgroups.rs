//! Checks each distinct workgroup only once.

use consan_trace::Workgroup;

use super::exact::Checker;
use crate::cure::WaveFences;
use crate::memo::{MAX_KEY_BYTES, Memo};
use crate::plan::Subject;
use crate::tally::Tally;

/// About what a workgroup's faults hold on the heap.
const TALLY_BYTES: usize = 4 << 10;

/// One thread's check of one dispatch.
pub struct Lanes<'a> {
    checker: Checker<'a>,
    /// Global addresses make every workgroup's records differ.
    may_repeat: bool,
    /// The first workgroup with these records, and its faults.
    known: Memo<(u64, Tally)>,
    key: Vec<u8>,
}

impl<'a> Lanes<'a> {
    pub fn new(subject: Subject<'a>, fences: &'a WaveFences) -> Self {
        let may_repeat = !subject.table().checks_global;
        Self { checker: Checker::new(subject, fences), may_repeat, known: Memo::default(), key: Vec::new() }
    }

    pub fn check(&mut self, workgroup: &Workgroup, tally: &mut Tally) {
        let has_key = self.may_repeat && workgroup.key(&mut self.key, MAX_KEY_BYTES);
        // An earlier workgroup's examples would win over this one's.
        if let Some((_, faults)) = self.known.get(&self.key).filter(|(first, _)| has_key && *first < workgroup.index) {
            return tally.add(faults.clone());
        }
        let mut faults = Tally::default();
        self.checker.check(workgroup, &mut faults);
        if has_key {
            let bytes = if faults.is_empty() { 0 } else { TALLY_BYTES };
            self.known.put(&self.key, (workgroup.index, faults.clone()), bytes);
        }
        tally.add(faults);
    }
}
