//! Plays the waves' half of the protocol against a pool in ordinary memory.

use std::sync::atomic::{AtomicU32, Ordering};

use consan_trace::wire::{CHUNK_BYTES, CLOSED_ENDED, FIRST_RECORD, FIRST_RUN_TAG};

use super::*;

const BEGUN: u32 = 16;
const CLOSED: u32 = 20;

/// Each record is a tag and one value. A wave goes by its token.
#[derive(Default)]
struct Collected {
    values: FxHashMap<u32, Vec<u32>>,
    ended: Vec<u32>,
}

impl Sink for Collected {
    type Wave = u32;

    fn begin_wave(&mut self, entry: &EntryRecord) -> u32 {
        assert_eq!(self.values.insert(entry.token, Vec::new()), None);
        entry.token
    }

    fn record_words(&self, _: &u32, tag: u32) -> Option<usize> {
        (tag == FIRST_RUN_TAG).then_some(2)
    }

    fn take_records(&mut self, wave: &mut u32, words: &[u32]) -> usize {
        let records = words.chunks(2).take_while(|record| record[0] != 0);
        self.values.get_mut(wave).unwrap().extend(records.clone().map(|record| record[1]));
        records.count() * 2
    }

    fn end_wave(&mut self, wave: u32) {
        self.ended.push(wave);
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
        let memory: Vec<_> = (0..PoolMemory::bytes_for(chunks) / 4).map(|_| AtomicU32::new(0xdead)).collect();
        // SAFETY: the vector has that size, and stays with the pool.
        let view = unsafe { PoolMemory::new(memory.as_ptr() as u64, chunks, 0) };
        Self {
            start: view.start(),
            pool: Pool::new(view),
            host: Collected::default(),
            counter: FIRST_NUMBER,
            _memory: memory,
        }
    }

    fn word(&self, offset: u32) -> &AtomicU32 {
        // SAFETY: the tests stay within the pool.
        unsafe { &*((self.start + u64::from(offset)) as *const AtomicU32) }
    }

    fn take_number(&mut self) -> u32 {
        self.counter += NUMBER_STEP;
        self.counter - NUMBER_STEP
    }

    fn claim(&mut self, number: u32) -> Option<Wave> {
        let is_posted = |gpu: &Self| gpu.word(number % RING_BYTES).load(Ordering::Relaxed) == number;
        if !is_posted(self) {
            self.pool.drain(&mut self.host, Search::Quick);
        }
        let chunk = is_posted(self).then(|| self.word(number % RING_BYTES + 4).load(Ordering::Relaxed))?;
        assert_eq!((self.start + u64::from(chunk)) % u64::from(CHUNK_BYTES), 0);
        assert_eq!(self.word(chunk + BEGUN).swap(1, Ordering::Relaxed), 0);
        Some(Wave { chunk, cursor: chunk + FIRST_RECORD })
    }

    fn write(&self, wave: &mut Wave, words: &[u32]) {
        for &word in words {
            assert_eq!(self.word(wave.cursor).swap(word, Ordering::Relaxed), 0, "a posted chunk was not clear");
            wave.cursor += 4;
        }
    }

    fn start_wave(&mut self, token: u32) -> Wave {
        let number = self.take_number();
        let mut wave = self.claim(number).unwrap();
        self.write(&mut wave, &[ENTRY_TAG, token, 0, 0, 0, 0, 0, 0]);
        wave
    }

    fn next_chunk(&mut self, wave: &Wave) -> Option<Wave> {
        let number = self.take_number();
        self.word(wave.chunk + CLOSED).store(number | CLOSED_CONTINUES, Ordering::Relaxed);
        self.claim(number)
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
        gpu.word(wave.chunk + CLOSED).store(CLOSED_ENDED, Ordering::Relaxed);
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
    assert_eq!(granted, RING_BYTES / NUMBER_STEP);
    assert!(gpu.claim(preempted).is_some());
    assert!(gpu.claim(gpu.counter - NUMBER_STEP).is_some());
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
    gpu.pool.abandon(&mut gpu.host, 5, |&wave| wave == 5);
    assert_eq!((&gpu.host.values[&5][..], &gpu.host.ended[..]), (&[42][..], &[][..]));
    gpu.start_wave(6);
}
