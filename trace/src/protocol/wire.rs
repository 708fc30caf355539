//! The memory layouts that probes and the recorder share. None of them is stored in a trace file.
//!
//! A wave gets a chunk like this:
//!
//! 1. It adds [`NUMBER_STEP`] to the pool's counter, in VRAM. The old value is its *number*.
//! 2. If it has a chunk, it stores the number there, releases its stores, and closes it with [`CLOSED_CONTINUES`].
//! 3. It sleeps while the [`RingEntry`] at `number & RING_MASK` has the number of the lap before, `number - RING_BYTES`.
//! 4. If the entry then has its own number, it takes that chunk. Anything else shows that the ring or the counter was
//!    overwritten, or that the host has given up, and it takes the [`DISCARD_CHUNK`].
//! 5. It sets the chunk's `begun` word, after which the host may reuse the ring entry.
//!
//! It then appends records from [`FIRST_RECORD`]. At least once in [`MAX_RECORD_BYTES`] it looks whether it has reached
//! [`CHUNK_LIMIT`], and if so gets another chunk. Before it ends, it closes its chunk with [`CLOSED_ENDED`].

/// Chunks are aligned to their size.
pub const CHUNK_BYTES: u32 = 16 << 10;
pub const CHUNK_LIMIT: u32 = 12 << 10;
pub const MAX_RECORD_BYTES: u32 = CHUNK_BYTES - CHUNK_LIMIT;
/// A header and an entry record share a cache line, so that the host can route a chunk after one miss.
pub const FIRST_RECORD: u32 = size_of::<ChunkHeader>() as u32;

/// A pool starts with its ring. Its chunks follow, within 4 GiB.
pub const RING_BYTES: u32 = 512 << 10;
pub const RING_ENTRIES: u32 = RING_BYTES / size_of::<RingEntry>() as u32;
pub const RING_MASK: u32 = RING_BYTES - size_of::<RingEntry>() as u32;
/// The offset in the pool of a chunk that is never posted, and that any number of waves may scribble on.
pub const DISCARD_CHUNK: u32 = RING_BYTES;

/// A number's low bits choose an entry. The rest change along with them, so that hardly any value that a stray store
/// or atomic leaves in the counter fits its entry.
pub const NUMBER_STEP: u32 = size_of::<RingEntry>() as u32 + 0x9e3 * RING_BYTES;
pub const FIRST_NUMBER: u32 = 0x5bd1_0000;
const _: () = assert!(NUMBER_STEP.wrapping_mul(RING_ENTRIES) == RING_BYTES);

/// A closing word is one of these, plus the offset in the chunk at which its records end.
pub const CLOSED_CONTINUES: u32 = 1;
pub const CLOSED_ENDED: u32 = 2;

/// The host writes both words with one store.
#[repr(C, align(8))]
pub struct RingEntry {
    pub number: u32,
    /// The chunk's distance from the start of the pool.
    pub chunk_offset: u32,
}

/// The start of a chunk. The host posts a chunk with the two addresses set and all else zero.
#[repr(C)]
#[derive(Default)]
pub struct ChunkHeader {
    pub pool: u64,
    pub counter: u64,
    pub closed: u32,
    /// The number of the wave's next chunk.
    pub next: u32,
    pub unused: u32,
    /// Last, so that one store sets it along with an [`EntryRecord`].
    pub begun: u32,
}

/// A record is a tag, EXEC's low and high word, the run's scalars, padding to four words, and then its vectors.
/// The tag is stored last, so a zero tag ends the records of a chunk that is still open. Words that a probe does not
/// write stay zero: lanes outside EXEC, and EXEC's high word in wave32.
pub const RECORD_HEADER_WORDS: u32 = 3;
/// The tag of run 0. Later runs follow.
pub const FIRST_RUN_TAG: u32 = 2;
/// The tag of a wave's [`EntryRecord`].
pub const ENTRY_TAG: u32 = 1;

/// Where a record's vectors start, in words.
pub const fn vectors_start(scalars: u8) -> u32 {
    (RECORD_HEADER_WORDS + scalars as u32).next_multiple_of(4)
}

pub const fn record_words(scalars: u8, vectors: u8, wave_size: u8) -> u32 {
    vectors_start(scalars) + vectors as u32 * wave_size as u32
}

/// The first record of each wave.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EntryRecord {
    pub tag: u32,
    /// From [`LaunchBlock::token`].
    pub token: u32,
    pub workgroup: [u32; 3],
    /// Lane 0's place in its workgroup: x, y and z in ten bits each. The top two bits mean nothing.
    pub first_thread: u32,
    /// The high words of flat addresses in LDS and in private memory. Zero if the kernel has no flat access.
    pub lds_aperture: u32,
    pub private_aperture: u32,
}

/// What a clone's packet has in place of the kernel's arguments. The clone fetches preloaded arguments itself.
#[repr(C, align(64))]
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchBlock {
    /// The original packet's `kernarg_address`.
    pub arguments: u64,
    /// A bit for each workgroup up to `last_selection_bit`, set if it is recorded, in 32-bit words. Null if all are.
    pub selection: u64,
    /// The number of workgroups along x and y.
    pub workgroups: [u32; 2],
    /// This bit stands for all later workgroups too.
    pub last_selection_bit: u32,
    /// Tells the recorder which dispatch a wave belongs to.
    pub token: u32,
    pub pool: u64,
    pub counter: u64,
}
