//! Answers for inputs that were seen before. Keys are compared in full, so a hit is never a guess.

use rustc_hash::FxHashMap;

/// When the keys add up to this, all are forgotten.
const BUDGET_BYTES: usize = 2 << 20;
pub const MAX_KEY_BYTES: usize = BUDGET_BYTES / 4;

/// After this many misses in a row, only one key in so many is worth making.
const MOST_MISSES: usize = 256;
const RETRY_INTERVAL: usize = 17;

pub struct Memo<T> {
    answers: FxHashMap<Box<[u8]>, T>,
    bytes: usize,
    misses: usize,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self { answers: FxHashMap::default(), bytes: 0, misses: 0 }
    }
}

impl<T> Memo<T> {
    /// If not, that counts as a miss.
    pub fn is_worth_asking(&mut self) -> bool {
        let is_worth = self.misses < MOST_MISSES || self.misses.is_multiple_of(RETRY_INTERVAL);
        self.misses += usize::from(!is_worth);
        is_worth
    }

    pub fn get(&mut self, key: &[u8]) -> Option<&T> {
        let answer = self.answers.get(key);
        self.misses = if answer.is_some() { 0 } else { self.misses + 1 };
        answer
    }

    /// `answer_bytes` is what the answer holds on the heap.
    pub fn put(&mut self, key: &[u8], answer: T, answer_bytes: usize) {
        if self.bytes > BUDGET_BYTES {
            self.answers.clear();
            self.bytes = 0;
        }
        self.bytes += key.len() + size_of::<(Box<[u8]>, T)>() + answer_bytes;
        self.answers.insert(key.into(), answer);
    }
}
