//! The host's half of the chunk protocol in [`consan_trace::wire`].

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use consan_trace::wire::{ENTRY_TAG, EntryRecord, FIRST_NUMBER, NUMBER_STEP, RING_ENTRIES};
use rustc_hash::FxHashMap;

use super::memory::{Chunk, ENTRY_WORDS, PoolMemory, RECORD_WORDS, Stage};

/// Waves begin chunks in nearly the order of their numbers, so a quick look stops after this many unused ones.
const QUICK_GAP: usize = 16;
const HEADERS_PREFETCHED: usize = 8;
const FIRST_RESERVE: usize = 256;
/// A pool has more chunks than waves can hold. If none can be posted for this long, some have been lost.
const LONGEST_SHORTAGE: Duration = Duration::from_secs(10);

/// Whole records of one wave, after its earlier ones.
#[derive(Clone)]
pub struct Records {
    pub chunk: Chunk,
    /// From zero, they include the entry record of the wave's first chunk.
    pub words: Range<usize>,
    pub begins_wave: bool,
    pub ends_wave: bool,
    /// The wave is done with the chunk, which is to be cleared and to come back through [`Pool::take_back`].
    pub ends_chunk: bool,
}

/// Receives each wave's records in order.
pub trait Sink {
    type Wave: Copy;

    /// `is_long` says that it needs more than one chunk, or more than a moment.
    fn begin_wave(&mut self, entry: &EntryRecord, is_long: bool) -> Self::Wave;
    /// `None` if no record has this tag.
    fn record_words(&self, wave: Self::Wave, tag: u32) -> Option<usize>;
    fn take(&mut self, wave: Self::Wave, records: Records);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    Quick,
    Full,
}

#[derive(Clone, Copy)]
struct Posted {
    /// How many were posted before it.
    sequence: u64,
    chunk: Chunk,
    /// How many words of records the last [`Pool::read_open_chunks`] saw.
    seen: usize,
}

#[derive(Clone, Copy)]
struct Reader<Wave> {
    wave: Wave,
    /// How many words of its current chunk the sink has had.
    taken: usize,
    has_begun: bool,
}

pub struct Pool<Wave> {
    memory: PoolMemory,
    /// In order, so a wave's chunks are in order too.
    posted: VecDeque<Posted>,
    /// By the number of each wave's current chunk.
    readers: FxHashMap<u32, Reader<Wave>>,
    free: Vec<Chunk>,
    /// How many the sink has yet to give back.
    lent: usize,
    /// Chunks are first touched when they are needed, which keeps short programs quick.
    chunks_touched: u32,
    /// How many unused chunks to keep posted. It grows when waves run short.
    reserve: usize,
    next_sequence: u64,
    oldest_unused: u64,
    empty_since: Option<Instant>,
    damage: Option<&'static str>,
    still_posted: Vec<Posted>,
}

/// What one look at a pool found.
#[derive(Clone, Copy, Default)]
pub struct Pass {
    pub closed_chunks: usize,
    /// How many more chunks waves can take before the next pass.
    pub unused_chunks: usize,
}

fn number(sequence: u64) -> u32 {
    FIRST_NUMBER.wrapping_add((sequence as u32).wrapping_mul(NUMBER_STEP))
}

impl<Wave: Copy> Pool<Wave> {
    pub fn new(memory: PoolMemory) -> Self {
        let mut pool = Self {
            memory,
            posted: VecDeque::new(),
            readers: FxHashMap::default(),
            free: Vec::new(),
            lent: 0,
            chunks_touched: 0,
            reserve: FIRST_RESERVE,
            next_sequence: 0,
            oldest_unused: 0,
            empty_since: None,
            damage: None,
            still_posted: Vec::new(),
        };
        pool.post(FIRST_RESERVE);
        pool
    }

    /// Once there is any, waves run on, but their further records are lost.
    pub fn damage(&self) -> Option<&'static str> {
        self.damage
    }

    pub fn take_back(&mut self, cleared: &[Chunk]) {
        self.lent -= cleared.len();
        self.free.extend_from_slice(cleared);
    }

    /// Gives the sink the closed chunks, and posts free ones.
    pub fn drain(&mut self, sink: &mut impl Sink<Wave = Wave>, search: Search) -> Pass {
        let (mut gap, mut unused, mut oldest_unused, lent) = (0, 0, None, self.lent);
        while (gap < QUICK_GAP || search == Search::Full)
            && let Some(posted) = self.posted.pop_front()
        {
            if let Some(later) = self.posted.get(HEADERS_PREFETCHED) {
                later.chunk.prefetch_header();
            }
            let stage = self.memory.stage(posted.chunk);
            gap = if stage == Stage::Unused { gap + 1 } else { 0 };
            match stage {
                Stage::Closed { words, next } if self.lend(posted, words, next, sink) => continue,
                Stage::Closed { .. } | Stage::Open => {}
                Stage::Unused => {
                    unused += 1;
                    oldest_unused.get_or_insert(posted.sequence);
                }
                Stage::Overwritten => {
                    self.give_up("a chunk's header was overwritten");
                    continue;
                }
            }
            self.still_posted.push(posted);
        }
        unused += self.posted.len();
        while let Some(posted) = self.still_posted.pop() {
            self.posted.push_front(posted);
        }
        if unused < self.reserve / 2 {
            self.reserve = (self.reserve * 2).min(self.memory.chunk_count() as usize);
        }
        self.oldest_unused = oldest_unused.unwrap_or(self.next_sequence);
        let added = self.post(self.reserve.saturating_sub(unused));
        self.look_for_damage(unused + added < QUICK_GAP && added == 0 && self.lent == 0);
        Pass { closed_chunks: self.lent - lent, unused_chunks: unused + added }
    }

    /// Gives the sink those records of open chunks that the previous call already saw. Newer ones may be torn,
    /// since a wave's stores can land in any order.
    pub fn read_open_chunks(&mut self, sink: &mut impl Sink<Wave = Wave>) {
        for posted in &mut self.posted {
            let (chunk, number) = (posted.chunk, number(posted.sequence));
            if matches!(self.memory.stage(chunk), Stage::Unused | Stage::Overwritten) {
                continue;
            }
            if !self.readers.contains_key(&number) && chunk.peek(0) == ENTRY_TAG {
                if posted.seen == 0 {
                    // Its kernel, and so the size of its records, is not known until the entry record has settled.
                    posted.seen = ENTRY_WORDS;
                    continue;
                }
                self.readers.insert(number, Reader::begin(chunk, true, sink));
            }
            let Some(reader) = self.readers.get_mut(&number) else { continue };
            if posted.seen > reader.taken {
                sink.take(reader.wave, reader.read(chunk, posted.seen));
            }
            posted.seen = end_of_records(chunk, posted.seen, reader.wave, sink);
        }
    }

    /// Gives the sink the chunks of a dispatch's waves that are gone without having closed them.
    pub fn abandon(&mut self, sink: &mut impl Sink<Wave = Wave>, token: u32, is_gone: impl Fn(Wave) -> bool) {
        self.posted.retain(|&Posted { sequence, chunk, .. }| {
            let reader = match self.readers.get(&number(sequence)) {
                Some(reader) if is_gone(reader.wave) => self.readers.remove(&number(sequence)),
                None if [0, 1].map(|index| chunk.peek(index)) == [ENTRY_TAG, token] => {
                    Some(Reader::begin(chunk, false, sink))
                }
                _ => None,
            };
            let Some(mut reader) = reader else { return true };
            let start = if reader.has_begun { reader.taken } else { ENTRY_WORDS };
            let records = reader.read(chunk, end_of_records(chunk, start, reader.wave, sink));
            sink.take(reader.wave, Records { ends_chunk: true, ..records });
            self.lent += 1;
            false
        });
    }

    /// Fails if the wave's previous chunk was still open when this pass looked at it.
    fn lend(&mut self, posted: Posted, words: usize, next: Option<u32>, sink: &mut impl Sink<Wave = Wave>) -> bool {
        let known = (!self.readers.is_empty()).then(|| self.readers.remove(&number(posted.sequence))).flatten();
        let mut reader = match known {
            Some(reader) => reader,
            None if posted.chunk.peek(0) == ENTRY_TAG => Reader::begin(posted.chunk, next.is_some(), sink),
            None => return false,
        };
        let records = reader.read(posted.chunk, words);
        sink.take(reader.wave, Records { ends_wave: next.is_none(), ends_chunk: true, ..records });
        self.lent += 1;
        if let Some(next) = next {
            self.readers.insert(next, Reader { taken: 0, ..reader });
        }
        true
    }

    /// Posts up to `wanted` chunks, and returns how many.
    fn post(&mut self, wanted: usize) -> usize {
        // A wave that was preempted just after it took its number has yet to read that entry of the ring.
        let room = (self.oldest_unused + u64::from(RING_ENTRIES) - self.next_sequence) as usize;
        let most = if self.damage.is_none() { wanted.min(room) } else { 0 };
        for count in 0..most {
            if self.free.is_empty() {
                self.double_touched_chunks();
            }
            let Some(chunk) = self.free.pop() else { return count };
            self.memory.post(chunk, number(self.next_sequence));
            self.posted.push_back(Posted { sequence: self.next_sequence, chunk, seen: 0 });
            self.next_sequence += 1;
        }
        most
    }

    fn double_touched_chunks(&mut self) {
        let end = (2 * self.chunks_touched).max(FIRST_RESERVE as u32).min(self.memory.chunk_count());
        self.free.extend(self.memory.fresh_chunks(self.chunks_touched..end).rev());
        self.chunks_touched = end;
    }

    fn look_for_damage(&mut self, is_stuck: bool) {
        self.empty_since = is_stuck.then(|| self.empty_since.unwrap_or_else(Instant::now));
        if self.memory.has_discarded() {
            self.give_up("the counter or the ring by which waves get chunks was overwritten");
        } else if self.empty_since.is_some_and(|start| start.elapsed() >= LONGEST_SHORTAGE) {
            self.give_up("chunks that waves were given never came back");
        }
    }

    fn give_up(&mut self, damage: &'static str) {
        if self.damage.is_none() {
            self.damage = Some(damage);
            self.memory.discard_all();
        }
    }
}

impl<Wave> Reader<Wave> {
    fn begin(chunk: Chunk, is_long: bool, sink: &mut impl Sink<Wave = Wave>) -> Self {
        Self { wave: sink.begin_wave(&chunk.entry_record(), is_long), taken: 0, has_begun: false }
    }

    fn read(&mut self, chunk: Chunk, end: usize) -> Records {
        let (start, begins_wave) = (self.taken, !self.has_begun);
        (self.taken, self.has_begun) = (end, true);
        Records { chunk, words: start..end, begins_wave, ends_wave: false, ends_chunk: false }
    }
}

/// For a chunk that was not closed: follows the tags from the start of a record.
fn end_of_records<S: Sink>(chunk: Chunk, mut end: usize, wave: S::Wave, sink: &S) -> usize {
    while let Some(words) = sink.record_words(wave, chunk.peek(end)).filter(|words| end + words <= RECORD_WORDS) {
        end += words;
    }
    end
}

#[cfg(test)]
mod tests;
