//! The host's view of a pool's memory, which waves read and write at the same time.

use std::arch::asm;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use consan_trace::wire::{CHUNK_BYTES, ChunkHeader, FIRST_RECORD, RING_BYTES};

const RECORD_WORDS: usize = (CHUNK_BYTES - FIRST_RECORD) as usize / size_of::<u32>();
const LINE_BYTES: usize = 64;
/// All that a short wave writes. The processor follows a longer one by itself.
const PREFETCHED_BYTES: usize = 1024;

/// A ring and its chunks. It does not own them.
pub struct PoolMemory {
    start: u64,
    chunks: u32,
    counter: u64,
}

#[derive(Clone, Copy)]
pub struct Chunk(*mut ChunkHeader);

// SAFETY: a chunk is only an address, which the one thread that has the pool uses.
unsafe impl Send for Chunk {}

impl PoolMemory {
    /// Allows for aligning the start.
    pub fn bytes_for(chunks: u32) -> usize {
        RING_BYTES as usize + (chunks as usize + 1) * CHUNK_BYTES as usize
    }

    /// # Safety
    /// `address` must start [`Self::bytes_for`] bytes that no wave uses yet, and that outlive this and its chunks.
    pub unsafe fn new(address: u64, chunks: u32, counter: u64) -> Self {
        let start = address.next_multiple_of(CHUNK_BYTES.into());
        // SAFETY: the ring lies within those bytes.
        unsafe { (start as *mut u8).write_bytes(0, RING_BYTES as usize) };
        Self { start, chunks, counter }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn chunk_count(&self) -> u32 {
        self.chunks
    }

    /// Clears a chunk for its first use.
    pub fn fresh_chunk(&self, index: u32) -> Chunk {
        assert!(index < self.chunks);
        let chunk = Chunk((self.start + u64::from(RING_BYTES + index * CHUNK_BYTES)) as *mut ChunkHeader);
        // SAFETY: the chunk lies within the pool and has never been posted.
        unsafe { chunk.0.cast::<u8>().write_bytes(0, CHUNK_BYTES as usize) };
        chunk
    }

    /// Hands a chunk whose records are all zero to the wave that has `number`, or will have it.
    pub fn post(&self, chunk: Chunk, number: u32) {
        let entry = u64::from(number) | (chunk.0 as u64 - self.start) << 32;
        // SAFETY: no wave has the chunk, and the entry is an aligned word of the ring.
        unsafe {
            chunk.0.write(ChunkHeader { pool: self.start, counter: self.counter, begun: 0, closed: 0 });
            AtomicU64::from_ptr((self.start + u64::from(number % RING_BYTES)) as *mut u64)
                .store(entry, Ordering::Release);
        }
    }
}

impl Chunk {
    pub fn has_begun(self) -> bool {
        // SAFETY: the header is within the pool.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.0).begun) }.load(Ordering::Acquire) != 0
    }

    pub fn closing_word(self) -> u32 {
        // SAFETY: the header is within the pool.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.0).closed) }.load(Ordering::Acquire)
    }

    /// A word of the records, which a wave may be writing. Zero beyond the chunk's end.
    pub fn peek(self, index: usize) -> u32 {
        if index < RECORD_WORDS {
            // SAFETY: the index is within the chunk.
            unsafe { AtomicU32::from_ptr(self.records().add(index)) }.load(Ordering::Acquire)
        } else {
            0
        }
    }

    /// The records' words from `start` to `end` or the chunk's end. The wave must have finished writing them.
    pub fn words(&self, start: usize, end: usize) -> &[u32] {
        let end = end.min(RECORD_WORDS);
        let start = start.min(end);
        // SAFETY: the range is within the chunk.
        unsafe { std::slice::from_raw_parts(self.records().add(start), end - start) }
    }

    /// Starts to fetch the header and the first records, which another processor wrote and this one will clear.
    pub fn prefetch(self) {
        for offset in (0..PREFETCHED_BYTES).step_by(LINE_BYTES) {
            // SAFETY: a prefetch is harmless at any address.
            unsafe {
                asm!("prefetchw [{}]", in(reg) self.0.addr() + offset, options(nostack, preserves_flags, readonly))
            };
        }
    }

    /// Zeroes the first words of the records, once the wave is done with them.
    pub fn clear(self, words: usize) {
        // SAFETY: the range is within the chunk.
        unsafe { self.records().write_bytes(0, words.min(RECORD_WORDS)) };
    }

    fn records(self) -> *mut u32 {
        self.0.wrapping_byte_add(FIRST_RECORD as usize).cast()
    }
}
