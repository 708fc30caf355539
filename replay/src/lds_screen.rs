//! The quick test that spares most workgroups the checks `bounds` and `uninit` in LDS.
//!
//! It takes each epoch's waves one after another, and suspects a read of bytes that are not written by then. It
//! ignores which lanes use what they load, and so suspects too much, never too little.

use std::ops::Range;

use consan_trace::table::{Run, Step};
use consan_trace::{Record, Records, Resolved, Workgroup, with_wide_vectors};
use rustc_hash::FxHashMap;

use crate::bounds::overruns_lds;
use crate::bytes::{LINE_BYTES, as_range, for_each_line, for_each_span};
use crate::plan::{Subject, is_checked, may_reach, writes};
use crate::touches::needs_old_value;
use crate::words::Memory;

/// Addresses that follow no pattern make long keys, and seldom repeat.
const MOST_KEY_BYTES: usize = 256;
const MOST_KEYS: usize = 1 << 14;
/// Scattered lanes that lie further apart are quicker taken one by one.
const MOST_EXTENT_BYTES: u64 = 64 * LINE_BYTES;

#[derive(Clone, Copy, Default)]
pub struct Suspicion {
    pub overruns: bool,
    pub reads_unwritten: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Read { line: u32, mask: u64 },
    Write { line: u32, mask: u64 },
    Overrun,
    Barrier,
}

/// One thread's screen for one dispatch.
pub struct LdsScreen<'a> {
    subject: Subject<'a>,
    /// By the key of the record.
    known: FxHashMap<Box<[u8]>, Box<[Mark]>>,
    marks: Vec<Mark>,
    state: State,
}

struct State {
    /// A mask for each line.
    written: Vec<u64>,
    suspicion: Suspicion,
}

impl<'a> LdsScreen<'a> {
    pub fn new(subject: Subject<'a>) -> Self {
        let lines = u64::from(subject.dispatch.launch.lds_bytes).div_ceil(LINE_BYTES) as usize;
        let state = State { written: vec![0; lines], suspicion: Suspicion::default() };
        Self { subject, known: FxHashMap::default(), marks: Vec::new(), state }
    }

    pub fn workgroup(&mut self, workgroup: &Workgroup) -> Suspicion {
        self.state.written.fill(0);
        let mut waves = Vec::from_iter(workgroup.waves.iter().map(|wave| (wave.records(), Vec::new())));
        while !waves.is_empty() {
            waves.retain_mut(|(records, rest)| self.epoch(records, rest));
        }
        std::mem::take(&mut self.state.suspicion)
    }

    /// `rest` holds the marks of a record that follow its barrier. Returns whether the wave reaches a barrier.
    fn epoch(&mut self, records: &mut Records, rest: &mut Vec<Mark>) -> bool {
        if let Some(taken) = self.state.apply(rest) {
            rest.drain(..taken);
            return true;
        }
        rest.clear();
        while let Some(record) = records.next_record() {
            let key = Some(record.key()).filter(|key| key.len() <= MOST_KEY_BYTES && is_local(record.run()));
            let marks = match key.and_then(|key| self.known.get(key)) {
                Some(marks) => marks,
                None => {
                    let has_all_marks = find_marks(self.subject, record, &self.state, &mut self.marks);
                    if let Some(key) = key.filter(|_| has_all_marks && self.known.len() < MOST_KEYS) {
                        self.known.insert(key.into(), self.marks[..].into());
                    }
                    &self.marks[..]
                }
            };
            if let Some(taken) = self.state.apply(marks) {
                rest.extend_from_slice(&marks[taken..]);
                return true;
            }
        }
        false
    }
}

/// Whether its records can be alike in different workgroups.
fn is_local(run: &Run) -> bool {
    !run.accesses().any(|access| may_reach(access, Memory::Global))
}

/// Returns false if it has left out scattered lanes whose marks would not change `state`.
fn find_marks(subject: Subject, record: Record, state: &State, marks: &mut Vec<Mark>) -> bool {
    let (launch, mut has_all_marks) = (&subject.dispatch.launch, true);
    marks.clear();
    for step in &record.run().steps {
        let access = match step {
            Step::Access(access) if is_checked(access) && may_reach(access, Memory::Lds) => access,
            Step::Barrier(_) | Step::BarrierWait(_) => {
                marks.push(Mark::Barrier);
                continue;
            }
            _ => continue,
        };
        let (reads, writes, mut previous) = (needs_old_value(access), writes(access), 0..0);
        let mark = |span: Range<u64>| {
            if std::mem::replace(&mut previous, span.clone()) == span {
                return;
            }
            marks.extend(overruns_lds(launch, &span).then_some(Mark::Overrun));
            for_each_line(span.start..span.end.min(launch.lds_bytes.into()), |line, mask| {
                let line = line as u32;
                marks.extend(reads.then_some(Mark::Read { line, mask }));
                marks.extend(writes.then_some(Mark::Write { line, mask }));
            });
        };
        if let Some(rows) = record.rows(access) {
            rows.ranges().filter(|_| rows.is_lds).for_each(mark);
            continue;
        }
        let resolved = record.resolve_unclipped(access);
        if extent(&resolved, access.bytes).is_some_and(|extent| state.has_written(extent)) {
            has_all_marks = false;
        } else {
            for_each_span(&resolved, resolved.lds, mark);
        }
    }
    has_all_marks
}

/// From the least byte in LDS to the greatest, if that is quickly found and they lie close together.
fn extent(resolved: &Resolved, bytes: u8) -> Option<Range<u64>> {
    let addresses = &resolved.addresses[as_range(resolved.lds)?];
    let (least, most) = with_wide_vectors(
        #[inline(always)]
        || addresses.iter().fold((u32::MAX, 0), |(least, most), &at| (least.min(at as u32), most.max(at as u32))),
    );
    Some(least.into()..u64::from(most) + u64::from(bytes)).filter(|it| it.end - it.start <= MOST_EXTENT_BYTES)
}

impl State {
    /// Bytes beyond the end of LDS are never written.
    fn has_written(&self, bytes: Range<u64>) -> bool {
        let mut unwritten = 0;
        for_each_line(bytes, |line, mask| unwritten |= mask & !self.written.get(line as usize).unwrap_or(&0));
        unwritten == 0
    }

    /// Stops after a barrier, and then returns how many marks it has taken.
    #[inline]
    fn apply(&mut self, marks: &[Mark]) -> Option<usize> {
        for (index, mark) in marks.iter().enumerate() {
            match *mark {
                Mark::Read { line, mask } => self.suspicion.reads_unwritten |= mask & !self.written[line as usize] != 0,
                Mark::Write { line, mask } => self.written[line as usize] |= mask,
                Mark::Overrun => self.suspicion.overruns = true,
                Mark::Barrier => return Some(index + 1),
            }
        }
        None
    }
}
