//! Answers for inputs that were seen before. Keys are compared in full, so a hit is never a guess.

use rustc_hash::FxHashMap;

/// When the keys add up to this, all are forgotten.
const BUDGET_BYTES: usize = 2 << 20;
pub const MAX_KEY_BYTES: usize = BUDGET_BYTES / 4;

pub struct Memo<T> {
    answers: FxHashMap<Box<[u8]>, T>,
    bytes: usize,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self { answers: FxHashMap::default(), bytes: 0 }
    }
}

impl<T> Memo<T> {
    pub fn get(&self, key: &[u8]) -> Option<&T> {
        self.answers.get(key)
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
