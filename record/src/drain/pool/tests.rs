//! Plays the waves' half of the protocol against a pool in ordinary memory.

use std::mem::offset_of;
use std::sync::atomic::{AtomicU32, Ordering};

use consan_trace::wire::{
    CHUNK_BYTES, CLOSED_CONTINUES, CLOSED_ENDED, ChunkHeader, DISCARD_CHUNK, FIRST_RECORD, FIRST_RUN_TAG, RING_BYTES,
    RING_MASK,
};

use super::*;

const BEGUN: u32 = offset_of!(ChunkHeader, begun) as u32;
const CLOSED: u32 = offset_of!(ChunkHeader, closed) as u32;
const NEXT: u32 = offset_of!(ChunkHeader, next) as u32;

/// Each record is a tag and one value. A wave goes by its token.
#[derive(Default)]
struct Collected {
    values: FxHashMap<u32, Vec<u32>>,
    ended: Vec<u32>,
    cleared: Vec<Chunk>,
}

impl Sink for Collected {
    type Wave = u32;

    fn begin_wave(&mut self, entry: &EntryRecord, _: bool) -> u32 {
        assert_eq!(self.values.insert(entry.token, Vec::new()), None);
        entry.token
    }

    fn record_words(&self, _: u32, tag: u32) -> Option<usize> {
        (tag == FIRST_RUN_TAG).then_some(2)
    }

    fn take(&mut self, wave: u32, Records { chunk, words, begins_wave, ends_wave, ends_chunk }: Records) {
        let records = chunk.words(if begins_wave { ENTRY_WORDS } else { words.start }..words.end).chunks(2);
        self.values.get_mut(&wave).unwrap().extend(records.map(|record| record[1]));
        self.ended.extend(ends_wave.then_some(wave));
        if ends_chunk {
            chunk.clear(words.end);
            self.cleared.push(chunk);
        }
    }
}

struct Gpu {
    pool: Pool<u32>,
    host: Collected,
    start: u64,
    counter: u32,
    _memory: Vec<AtomicU32>,
}

struct Wave {
    chunk: u32,
    cursor: u32,
}

impl Gpu {
    fn new(chunks: u32) -> Self {
        let memory: Vec<_> = (0..PoolMemory::bytes_for(chunks) / 4).map(|_| AtomicU32::new(0)).collect();
        // SAFETY: the vector has that size, and stays with the pool.
        let view = unsafe { PoolMemory::new(memory.as_ptr() as u64, chunks, 0) };
        let (start, pool) = (view.start(), Pool::new(view));
        Self { start, pool, host: Collected::default(), counter: FIRST_NUMBER, _memory: memory }
    }

    fn word(&self, offset: u32) -> &AtomicU32 {
        // SAFETY: the tests stay within the pool.
        unsafe { &*((self.start + u64::from(offset)) as *const AtomicU32) }
    }

    fn take_number(&mut self) -> u32 {
        let next = self.counter.wrapping_add(NUMBER_STEP);
        std::mem::replace(&mut self.counter, next)
    }

    fn drain(&mut self) {
        for _ in 0..2 {
            self.pool.take_back(&std::mem::take(&mut self.host.cleared));
            self.pool.drain(&mut self.host, Search::Quick);
        }
    }

    /// `None` if the wave has to wait.
    fn claim(&mut self, number: u32) -> Option<Wave> {
        let lead = |gpu: &Self| number.wrapping_sub(gpu.word(number & RING_MASK).load(Ordering::Relaxed));
        if lead(self) == RING_BYTES {
            self.drain();
        }
        let chunk = match lead(self) {
            0 => self.word((number & RING_MASK) + 4).load(Ordering::Relaxed),
            RING_BYTES => return None,
            _ => DISCARD_CHUNK,
        };
        assert_eq!((self.start + u64::from(chunk)) % u64::from(CHUNK_BYTES), 0);
        assert!(self.word(chunk + BEGUN).swap(1, Ordering::Relaxed) == 0 || chunk == DISCARD_CHUNK);
        Some(Wave { chunk, cursor: chunk + FIRST_RECORD })
    }

    fn claim_next(&mut self) -> Option<Wave> {
        let number = self.take_number();
        self.claim(number)
    }

    fn write(&self, wave: &mut Wave, words: &[u32]) {
        for &word in words {
            assert_eq!(self.word(wave.cursor).swap(word, Ordering::Relaxed), 0, "a posted chunk was not clear");
            wave.cursor += 4;
        }
    }

    fn start_wave(&mut self, token: u32) -> Wave {
        let mut wave = self.claim_next().unwrap();
        self.write(&mut wave, &[ENTRY_TAG, token, 0, 0, 0, 0, 0, 0]);
        wave
    }

    fn close(&self, wave: &Wave, closing: u32) {
        self.word(wave.chunk + CLOSED).store((wave.cursor - wave.chunk) | closing, Ordering::Relaxed);
    }

    fn next_chunk(&mut self, wave: &Wave) -> Option<Wave> {
        self.word(wave.chunk + NEXT).store(self.counter, Ordering::Relaxed);
        self.close(wave, CLOSED_CONTINUES);
        self.claim_next()
    }
}

#[test]
fn interleaved_waves_keep_their_order_with_no_chunk_to_spare() {
    let mut gpu = Gpu::new(8);
    let mut waves: Vec<_> = (0..8).map(|token| (gpu.start_wave(token), 0)).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let (wave, count) = &mut waves[random.usize(..8)];
        gpu.write(wave, &[FIRST_RUN_TAG, *count]);
        *count += 1;
        match random.u8(..50) {
            0..10 => *wave = gpu.next_chunk(wave).unwrap(),
            10 => gpu.pool.read_open_chunks(&mut gpu.host),
            _ => {}
        }
    }
    for (wave, _) in &waves {
        gpu.close(wave, CLOSED_ENDED);
    }
    gpu.pool.drain(&mut gpu.host, Search::Full);
    assert_eq!(gpu.host.ended.len(), 8);
    for (token, (_, count)) in (0..).zip(waves) {
        assert!(gpu.host.values[&token].iter().copied().eq(0..count));
    }
}

#[test]
fn a_preempted_waves_entry_is_not_reused() {
    let mut gpu = Gpu::new(4);
    let preempted = gpu.take_number();
    let mut wave = gpu.start_wave(0);
    let mut granted = 2;
    while let Some(next) = gpu.next_chunk(&wave) {
        (wave, granted) = (next, granted + 1);
    }
    assert_eq!(granted, RING_ENTRIES);
    assert!(gpu.claim(preempted).is_some());
    assert!(gpu.claim(gpu.counter.wrapping_sub(NUMBER_STEP)).is_some());
}

#[test]
fn an_open_chunks_record_is_read_only_after_it_has_settled() {
    let mut gpu = Gpu::new(2);
    let mut wave = gpu.start_wave(5);
    gpu.write(&mut wave, &[FIRST_RUN_TAG, 0]);
    gpu.pool.read_open_chunks(&mut gpu.host);
    gpu.pool.read_open_chunks(&mut gpu.host);
    assert_eq!(gpu.host.values[&5], []);
    gpu.word(wave.cursor - 4).store(42, Ordering::Relaxed);
    gpu.pool.read_open_chunks(&mut gpu.host);
    assert_eq!(gpu.host.values[&5], [42]);
}

#[test]
fn an_abandoned_chunk_is_read_and_used_again() {
    let mut gpu = Gpu::new(1);
    let mut wave = gpu.start_wave(5);
    gpu.write(&mut wave, &[FIRST_RUN_TAG, 42]);
    gpu.pool.abandon(&mut gpu.host, 5, |wave| wave == 5);
    assert_eq!((&gpu.host.values[&5][..], &gpu.host.ended[..]), (&[42][..], &[][..]));
    gpu.start_wave(6);
}

#[test]
fn a_changed_counter_is_noticed_and_then_no_wave_waits() {
    let changes: [fn(u32) -> u32; 6] = [|_| 0, |_| !0, |_| 4096, |old| old + 1, |old| old + 8, |old| old - 256];
    for change in changes {
        let mut gpu = Gpu::new(2);
        gpu.start_wave(0);
        gpu.counter = change(gpu.counter);
        assert_eq!(gpu.claim_next().unwrap().chunk, DISCARD_CHUNK);
        gpu.drain();
        assert!(gpu.pool.damage().is_some());
        assert!((0..1000).all(|_| gpu.claim_next().is_some()));
    }
}

#[test]
fn a_changed_header_is_noticed() {
    for offset in [0, 8, BEGUN, CLOSED] {
        let mut gpu = Gpu::new(2);
        let wave = gpu.start_wave(0);
        gpu.word(wave.chunk + offset).store(0x0101_0101, Ordering::Relaxed);
        gpu.drain();
        assert!(gpu.pool.damage().is_some() && gpu.host.values.is_empty());
    }
}

#[test]
fn waves_do_not_wait_for_ever_behind_a_chunk_that_was_reopened() {
    let mut gpu = Gpu::new(3);
    let first = gpu.start_wave(0);
    let second = gpu.next_chunk(&first).unwrap();
    gpu.word(first.chunk + CLOSED).store(0, Ordering::Relaxed);
    let third = gpu.next_chunk(&second).unwrap();
    assert!(gpu.next_chunk(&third).is_none() && gpu.pool.damage().is_none());
    gpu.pool.empty_since = gpu.pool.empty_since.map(|start| start - LONGEST_SHORTAGE);
    assert!(gpu.claim_next().is_some() && gpu.pool.damage().is_some());
}
