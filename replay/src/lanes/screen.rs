//! The quick test that spares most waves the exact one. It goes by whole words, and ignores the order of accesses and
//! which loads are used, so it suspects too much, never too little.

use consan_trace::table::Access;
use consan_trace::{KeptRecord, active_lanes};
use rustc_hash::FxHashSet;

use super::stretches::Stretches;
use crate::plan::{is_checked, writes};

/// A stretch with more accesses than this is marked as it goes, to keep memory flat.
const MAX_WAITING: usize = 4096;
const SEVERAL_LANES: u8 = u8::MAX;

#[derive(Default)]
pub struct Suspicion {
    pub stretches: FxHashSet<u64>,
    /// Those that several lanes touch in one stretch, and any writes.
    pub words: FxHashSet<u64>,
}

#[derive(Clone, Copy, Default)]
struct Word {
    /// The rest holds only if this is the screen's own.
    stamp: u32,
    lane: u8,
    is_written: bool,
}

#[derive(Default)]
pub struct Screen<'a> {
    words: Vec<Word>,
    stamp: u32,
    /// The accesses of the stretch in hand that are not marked yet.
    waiting: Vec<(KeptRecord, &'a Access)>,
}

impl<'a> Screen<'a> {
    pub fn wave(&mut self, mut stretches: Stretches<'a>) -> Suspicion {
        let mut suspicion = Suspicion::default();
        let mut next = stretches.next_instruction();
        while let Some((number, _)) = next {
            self.forget();
            let (mut instructions, mut has_write) = (0u64, false);
            while let Some((_, instruction)) = next.filter(|&(own, _)| own == number) {
                for access in instruction.accesses().filter(|access| is_checked(access)) {
                    has_write |= writes(access);
                    self.waiting.push((stretches.record().clone(), access));
                }
                if self.waiting.len() >= MAX_WAITING {
                    self.mark_waiting(number, &mut suspicion);
                }
                (instructions, next) = (instructions + 1, stretches.next_instruction());
            }
            if has_write && instructions > 1 {
                self.mark_waiting(number, &mut suspicion);
            }
            self.waiting.clear();
        }
        suspicion
    }

    fn forget(&mut self) {
        self.stamp = self.stamp.checked_add(1).unwrap_or_else(|| {
            self.words.clear();
            1
        });
    }

    fn mark_waiting(&mut self, stretch: u64, suspicion: &mut Suspicion) {
        let mut is_suspect = false;
        for (record, access) in self.waiting.drain(..) {
            let (resolved, is_write) = (record.get().resolve(access), writes(access));
            for lane in active_lanes(resolved.lds) {
                let bytes = resolved.range(lane);
                let indices = bytes.start as usize / 4..(bytes.end as usize).div_ceil(4);
                if self.words.len() < indices.end {
                    self.words.resize(indices.end, Word::default());
                }
                for (index, word) in indices.clone().zip(&mut self.words[indices]) {
                    if word.stamp != self.stamp {
                        *word = Word { stamp: self.stamp, lane: lane as u8, is_written: is_write };
                        continue;
                    }
                    let was_suspect = word.is_written && word.lane == SEVERAL_LANES;
                    word.is_written |= is_write;
                    if word.lane != lane as u8 {
                        word.lane = SEVERAL_LANES;
                    }
                    if word.is_written && word.lane == SEVERAL_LANES && !was_suspect {
                        is_suspect = true;
                        suspicion.words.insert(index as u64);
                    }
                }
            }
        }
        if is_suspect {
            suspicion.stretches.insert(stretch);
        }
    }
}
