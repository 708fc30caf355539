//! The host's view of a pool's memory, which waves read and write at the same time.

use std::arch::asm;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use consan_trace::wire::{
    CHUNK_BYTES, CLOSED_CONTINUES, CLOSED_ENDED, ChunkHeader, DISCARD_CHUNK, EntryRecord, FIRST_NUMBER, FIRST_RECORD,
    NUMBER_STEP, RING_BYTES, RING_ENTRIES, RING_MASK,
};

use crate::support::share_out;

pub const RECORD_WORDS: usize = (CHUNK_BYTES - FIRST_RECORD) as usize / size_of::<u32>();
pub const ENTRY_WORDS: usize = size_of::<EntryRecord>() / size_of::<u32>();
const LINE_BYTES: usize = 64;
/// The processor follows a longer chunk by itself.
const MOST_PREFETCHED_BYTES: usize = 2048;
/// Two huge pages, which take far longer to clear than a thread does to start.
const CHUNKS_PER_THREAD: u32 = 256;

/// A ring and its chunks. It does not own them.
pub struct PoolMemory {
    start: u64,
    chunks: u32,
    counter: u64,
}

#[derive(Clone, Copy)]
pub struct Chunk(*mut ChunkHeader);

// SAFETY: a chunk is only an address. Its records are read by one thread at a time, and its header atomically.
unsafe impl Send for Chunk {}

/// What a chunk's header says of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Unused,
    Open,
    /// Its records take this many words. The wave has ended, or goes on in the chunk with the number `next`.
    Closed {
        words: usize,
        next: Option<u32>,
    },
    Overwritten,
}

impl PoolMemory {
    /// Allows for the discard chunk, and for aligning the start.
    pub fn bytes_for(chunks: u32) -> usize {
        RING_BYTES as usize + (chunks as usize + 2) * CHUNK_BYTES as usize
    }

    /// Expects zeroes, as in any pages that are new from the system, so that a page that no wave needs is never touched.
    ///
    /// # Safety
    /// `address` must start [`Self::bytes_for`] bytes that no wave uses yet, and that outlive this and its chunks.
    pub unsafe fn new(address: u64, chunks: u32, counter: u64) -> Self {
        let memory = Self { start: address.next_multiple_of(CHUNK_BYTES.into()), chunks, counter };
        for number in (0..RING_ENTRIES).map(|index| FIRST_NUMBER.wrapping_add(index.wrapping_mul(NUMBER_STEP))) {
            memory.set_entry(number, number.wrapping_sub(RING_BYTES), DISCARD_CHUNK);
        }
        memory.prepare(DISCARD_CHUNK);
        memory
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn chunk_count(&self) -> u32 {
        self.chunks
    }

    /// Readies chunks for their first use. Where their pages are not yet present, one thread would take tens of
    /// milliseconds over a large pool, while the waves wait.
    pub fn fresh_chunks(&self, indices: Range<u32>) -> impl DoubleEndedIterator<Item = Chunk> {
        assert!(indices.end <= self.chunks);
        let offset = |index: u32| DISCARD_CHUNK + (index + 1) * CHUNK_BYTES;
        let firsts = Vec::from_iter(indices.clone().step_by(CHUNKS_PER_THREAD as usize));
        share_out(&firsts, |&first| {
            (first..indices.end.min(first + CHUNKS_PER_THREAD)).for_each(|index| _ = self.prepare(offset(index)));
        });
        indices.map(move |index| self.chunk_at(offset(index)))
    }

    /// Hands a cleared chunk to the wave that has `number`, or will have it.
    pub fn post(&self, chunk: Chunk, number: u32) {
        self.set_entry(number, number, (chunk.0 as u64 - self.start) as u32);
    }

    /// Whether a wave has found its entry overwritten.
    pub fn has_discarded(&self) -> bool {
        self.stage(self.chunk_at(DISCARD_CHUNK)) != Stage::Unused
    }

    /// From now on no wave waits: each gets the discard chunk.
    pub fn discard_all(&self) {
        const NO_NUMBER: u32 = 1;
        self.prepare(DISCARD_CHUNK);
        for place in (0..RING_BYTES).step_by(size_of::<u64>()) {
            self.set_entry(place, NO_NUMBER, DISCARD_CHUNK);
        }
    }

    pub fn stage(&self, chunk: Chunk) -> Stage {
        // SAFETY: the header is within the pool, and its fields are aligned.
        let (closed, begun, next, addresses) = unsafe {
            let word = |word| AtomicU32::from_ptr(word).load(Ordering::Acquire);
            let address = |address| AtomicU64::from_ptr(address).load(Ordering::Relaxed);
            let header = chunk.0;
            let addresses = [address(&raw mut (*header).pool), address(&raw mut (*header).counter)];
            (word(&raw mut (*header).closed), word(&raw mut (*header).begun), word(&raw mut (*header).next), addresses)
        };
        let words = (closed.wrapping_sub(FIRST_RECORD) / 4) as usize;
        match closed % 4 {
            _ if addresses != [self.start, self.counter] || begun > 1 => Stage::Overwritten,
            _ if closed == 0 && begun == 0 => Stage::Unused,
            _ if closed == 0 => Stage::Open,
            CLOSED_CONTINUES if words <= RECORD_WORDS => Stage::Closed { words, next: Some(next) },
            CLOSED_ENDED if words <= RECORD_WORDS => Stage::Closed { words, next: None },
            _ => Stage::Overwritten,
        }
    }

    fn chunk_at(&self, offset: u32) -> Chunk {
        Chunk((self.start + u64::from(offset)) as *mut ChunkHeader)
    }

    fn prepare(&self, offset: u32) -> Chunk {
        let chunk = self.chunk_at(offset);
        // SAFETY: the chunk lies within the pool.
        unsafe {
            chunk.0.write_volatile(ChunkHeader { pool: self.start, counter: self.counter, ..Default::default() })
        };
        chunk
    }

    fn set_entry(&self, place: u32, number: u32, chunk_offset: u32) {
        // SAFETY: the entry is an aligned word of the ring.
        let entry = unsafe { AtomicU64::from_ptr((self.start + u64::from(place & RING_MASK)) as *mut u64) };
        entry.store(u64::from(number) | u64::from(chunk_offset) << 32, Ordering::Release);
    }
}

impl Chunk {
    /// A word of the records, which a wave may be writing. Zero beyond the chunk's end.
    pub fn peek(self, index: usize) -> u32 {
        if index < RECORD_WORDS {
            // SAFETY: the index is within the chunk.
            unsafe { AtomicU32::from_ptr(self.records().add(index)) }.load(Ordering::Acquire)
        } else {
            0
        }
    }

    pub fn entry_record(self) -> EntryRecord {
        let [tag, token, x, y, z, first_thread, lds_aperture, private_aperture] =
            std::array::from_fn(|index| self.peek(index));
        EntryRecord { tag, token, workgroup: [x, y, z], first_thread, lds_aperture, private_aperture }
    }

    /// As much of the range as lies within the chunk. The wave must have finished writing it.
    pub fn words(&self, range: Range<usize>) -> &[u32] {
        let end = range.end.min(RECORD_WORDS);
        let start = range.start.min(end);
        // SAFETY: the range is within the chunk.
        unsafe { std::slice::from_raw_parts(self.records().add(start), end - start) }
    }

    pub fn prefetch_header(self) {
        // SAFETY: a prefetch is harmless at any address.
        unsafe { asm!("prefetcht0 [{}]", in(reg) self.0.addr(), options(nostack, preserves_flags, readonly)) };
    }

    /// Starts to fetch records that another processor wrote, and that this one will clear.
    pub fn prefetch_records(self, words: usize) {
        for offset in (0..(FIRST_RECORD as usize + 4 * words).min(MOST_PREFETCHED_BYTES)).step_by(LINE_BYTES) {
            // SAFETY: a prefetch is harmless at any address.
            unsafe {
                asm!("prefetchw [{}]", in(reg) self.0.addr() + offset, options(nostack, preserves_flags, readonly))
            };
        }
    }

    /// Readies it to be posted again, once the wave is done with it. All after these words must be zero.
    pub fn clear(self, words: usize) {
        let start = std::mem::offset_of!(ChunkHeader, closed);
        let bytes = FIRST_RECORD as usize - start + 4 * words.min(RECORD_WORDS);
        // SAFETY: the range is within the chunk.
        unsafe { self.0.cast::<u8>().add(start).write_bytes(0, bytes) };
    }

    fn records(self) -> *mut u32 {
        self.0.wrapping_byte_add(FIRST_RECORD as usize).cast()
    }
}
