//! The host's half of the chunk protocol in [`consan_trace::wire`].

use std::collections::VecDeque;

use consan_trace::wire::{CLOSED_CONTINUES, ENTRY_TAG, EntryRecord, FIRST_NUMBER, NUMBER_STEP, RING_BYTES};
use rustc_hash::FxHashMap;

use super::memory::{Chunk, PoolMemory};

const ENTRY_WORDS: usize = size_of::<EntryRecord>() / size_of::<u32>();

/// Waves begin chunks in nearly the order of their numbers, so a quick look stops after this many unused ones.
const QUICK_GAP: usize = 16;

const FIRST_RESERVE: usize = 256;

/// Receives each wave's records in order.
pub trait Sink {
    type Wave;

    fn begin_wave(&mut self, entry: &EntryRecord) -> Self::Wave;
    /// `None` if no record has this tag.
    fn record_words(&self, wave: &Self::Wave, tag: u32) -> Option<usize>;
    /// Takes records up to a zero tag. Returns a number of words after which all are zero.
    fn take_records(&mut self, wave: &mut Self::Wave, words: &[u32]) -> usize;
    fn end_wave(&mut self, wave: Self::Wave);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    Quick,
    Full,
}

#[derive(Clone, Copy)]
struct Posted {
    number: u32,
    chunk: Chunk,
    /// How many words of records the last [`Pool::read_open_chunks`] saw.
    seen: usize,
}

struct Reader<Wave> {
    wave: Wave,
    /// How many words of its current chunk the sink has had.
    taken: usize,
}

pub struct Pool<Wave> {
    memory: PoolMemory,
    /// Ordered by number, so a wave's chunks are in order too.
    posted: VecDeque<Posted>,
    /// By the number of each wave's current chunk.
    readers: FxHashMap<u32, Reader<Wave>>,
    free: Vec<Chunk>,
    /// Chunks are first touched when they are needed, which keeps short programs quick.
    chunks_touched: u32,
    /// How many unused chunks to keep posted. It grows when waves run out.
    reserve: usize,
    next_number: u32,
    still_posted: Vec<Posted>,
}

impl<Wave> Pool<Wave> {
    pub fn new(memory: PoolMemory) -> Self {
        let mut pool = Self {
            memory,
            posted: VecDeque::new(),
            readers: FxHashMap::default(),
            free: Vec::new(),
            chunks_touched: 0,
            reserve: FIRST_RESERVE,
            next_number: FIRST_NUMBER,
            still_posted: Vec::new(),
        };
        pool.post(FIRST_RESERVE, FIRST_NUMBER);
        pool
    }

    /// Empties closed chunks into the sink and posts free ones. Returns whether waves may soon run out.
    pub fn drain(&mut self, sink: &mut impl Sink<Wave = Wave>, search: Search) -> bool {
        let (mut gap, mut unused, mut oldest_unused, mut reposted) = (0, 0, None, 0);
        let (mut remaining, first_number) = (self.posted.len(), self.next_number);
        while remaining > 0 && (gap < QUICK_GAP || search == Search::Full) {
            let Some(posted) = self.posted.pop_front() else { break };
            remaining -= 1;
            let closing_word = posted.chunk.closing_word();
            if closing_word == 0 && !posted.chunk.has_begun() {
                gap += 1;
                unused += 1;
                oldest_unused.get_or_insert(posted.number);
            } else {
                gap = 0;
            }
            if let Some(next) = self.posted.front().filter(|_| closing_word != 0) {
                next.chunk.prefetch();
            }
            if closing_word != 0 && self.empty_closed(posted, closing_word, sink) {
                // At once, so that waves run on during a long pass.
                reposted += self.post(1, oldest_unused.unwrap_or(posted.number));
            } else {
                self.still_posted.push(posted);
            }
        }
        while let Some(posted) = self.still_posted.pop() {
            self.posted.push_front(posted);
        }
        let unused = unused + remaining;
        let is_short = unused < self.reserve / 2;
        if is_short {
            self.reserve = (self.reserve * 2).min(self.memory.chunk_count() as usize);
        }
        self.post(self.reserve.saturating_sub(unused + reposted), oldest_unused.unwrap_or(first_number));
        is_short && self.next_number != first_number
    }

    /// Gives the sink those records of open chunks that the previous call already saw. Newer ones may be torn,
    /// since a wave's stores can land in any order.
    pub fn read_open_chunks(&mut self, sink: &mut impl Sink<Wave = Wave>) {
        for posted in self.posted.iter_mut().filter(|posted| posted.chunk.has_begun()) {
            let starts_wave = !self.readers.contains_key(&posted.number) && posted.chunk.peek(0) == ENTRY_TAG;
            if starts_wave && posted.seen == 0 {
                // Its kernel, and so the size of its records, is not known until the entry record has settled.
                posted.seen = ENTRY_WORDS;
                continue;
            }
            if starts_wave {
                self.readers.insert(posted.number, begin_wave(posted.chunk, sink));
            }
            let Some(reader) = self.readers.get_mut(&posted.number) else { continue };
            if posted.seen > reader.taken {
                sink.take_records(&mut reader.wave, posted.chunk.words(reader.taken, posted.seen));
                reader.taken = posted.seen;
            }
            while let Some(words) = sink.record_words(&reader.wave, posted.chunk.peek(posted.seen)) {
                posted.seen += words;
            }
        }
    }

    /// Takes back the chunks of waves that are gone without having closed them.
    pub fn abandon(&mut self, sink: &mut impl Sink<Wave = Wave>, token: u32, is_gone: impl Fn(&Wave) -> bool) {
        self.posted.retain(|posted| {
            let reader = match self.readers.get(&posted.number) {
                Some(reader) if is_gone(&reader.wave) => self.readers.remove(&posted.number),
                None if [0, 1].map(|index| posted.chunk.peek(index)) == [ENTRY_TAG, token] => {
                    Some(begin_wave(posted.chunk, sink))
                }
                _ => None,
            };
            let Some(mut reader) = reader else { return true };
            sink.take_records(&mut reader.wave, posted.chunk.words(reader.taken, usize::MAX));
            posted.chunk.clear(usize::MAX);
            self.free.push(posted.chunk);
            false
        });
    }

    /// Fails if the wave's previous chunk was still open when this pass looked at it.
    fn empty_closed(&mut self, posted: Posted, closing_word: u32, sink: &mut impl Sink<Wave = Wave>) -> bool {
        let chunk = posted.chunk;
        let mut reader = match self.readers.remove(&posted.number) {
            Some(reader) => reader,
            None if chunk.peek(0) == ENTRY_TAG => begin_wave(chunk, sink),
            None => return false,
        };
        let used = sink.take_records(&mut reader.wave, chunk.words(reader.taken, usize::MAX));
        chunk.clear(reader.taken.saturating_add(used));
        self.free.push(chunk);
        if closing_word % NUMBER_STEP == CLOSED_CONTINUES {
            self.readers.insert(closing_word - CLOSED_CONTINUES, Reader { wave: reader.wave, taken: 0 });
        } else {
            sink.end_wave(reader.wave);
        }
        true
    }

    /// Posts up to `wanted` chunks, and returns how many. No number before `oldest_unused` may be unused.
    fn post(&mut self, wanted: usize, oldest_unused: u32) -> usize {
        for count in 0..wanted {
            // A wave that was preempted just after it took its number has yet to read that entry of the ring.
            if self.next_number.wrapping_sub(oldest_unused) >= RING_BYTES {
                return count;
            }
            let Some(chunk) = self.free.pop().or_else(|| self.fresh_chunk()) else { return count };
            self.memory.post(chunk, self.next_number);
            self.posted.push_back(Posted { number: self.next_number, chunk, seen: 0 });
            self.next_number = self.next_number.wrapping_add(NUMBER_STEP);
        }
        wanted
    }

    fn fresh_chunk(&mut self) -> Option<Chunk> {
        (self.chunks_touched < self.memory.chunk_count()).then(|| {
            self.chunks_touched += 1;
            self.memory.fresh_chunk(self.chunks_touched - 1)
        })
    }
}

fn begin_wave<S: Sink>(chunk: Chunk, sink: &mut S) -> Reader<S::Wave> {
    let [tag, token, x, y, z, first_thread, lds_aperture, private_aperture] =
        std::array::from_fn(|index| chunk.peek(index));
    let entry = EntryRecord { tag, token, workgroup: [x, y, z], first_thread, lds_aperture, private_aperture };
    Reader { wave: sink.begin_wave(&entry), taken: ENTRY_WORDS }
}

#[cfg(test)]
mod tests;
