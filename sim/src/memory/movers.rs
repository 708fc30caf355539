//! Unchecked AVX2 loops that move a wave's data, eight lanes at a time.
//!
//! Every mover reads a lane's offset before it writes that lane's result, so the two may share a register.

use std::arch::x86_64::*;

use consan_isa::{AtomicOp, AtomicType, MemoryKind};

use super::global::copy_whole;
use super::{Access, Narrowing, Place, lanes_of};
use crate::registers::Row;

/// The lanes of `mask` each reach `base + (offset + bias)`, where the inner sum wraps at 32 bits.
pub struct Span {
    pub base: *mut u8,
    pub offsets: *const Row,
    pub bias: u32,
    pub mask: u64,
}

/// The rest of what a mover needs.
pub struct Operands {
    /// The result of a load, or the data of a store, for each address.
    pub rows: [*mut Row; 2],
    /// From the first address of a pair to the second.
    pub distance: isize,
    pub narrowing: Narrowing,
}

/// # Safety
///
/// The host has AVX2, the rows are valid, and so is the memory that the active lanes reach.
pub type Mover = unsafe fn(&Span, &Operands);

/// The mover for accesses of `bytes` bytes, if there is one.
pub(super) fn choose(access: &Access, bytes: usize) -> Option<Mover> {
    let (is_lds, is_pair) = match access.place {
        Place::Lds { second, .. } => (true, second.is_some()),
        _ => (false, false),
    };
    Some(match (access.memory.kind, bytes, is_pair) {
        (MemoryKind::Atomic(atomic), 4, false)
            if is_lds && (atomic.op, atomic.ty, atomic.returns) == (AtomicOp::Add, AtomicType::Unsigned, false) =>
        {
            add_in_lds
        }
        (MemoryKind::Atomic(_), ..) => return None,
        (MemoryKind::Store, 1, false) => store_narrow::<1>,
        (MemoryKind::Store, 2, false) => store_narrow::<2>,
        (MemoryKind::Store, 4, false) => store::<1, 1>,
        (MemoryKind::Store, 4, true) => store::<1, 2>,
        (MemoryKind::Store, 8, false) => store::<2, 1>,
        (MemoryKind::Store, 8, true) => store::<2, 2>,
        (MemoryKind::Store, 12, false) => store::<3, 1>,
        (MemoryKind::Store, 16, false) => store::<4, 1>,
        (MemoryKind::Store, ..) => return None,
        (_, 1, false) => load_narrow::<1>,
        (_, 2, false) => load_narrow::<2>,
        (_, 4, false) => load::<1, 1>,
        (_, 4, true) => load::<1, 2>,
        (_, 8, false) => load::<2, 1>,
        (_, 8, true) => load::<2, 2>,
        (_, 12, false) => load::<3, 1>,
        (_, 16, false) => load::<4, 1>,
        _ => return None,
    })
}

/// The groups of eight lanes that have active ones, each with its first lane and its part of the mask.
#[inline(always)]
fn groups(mut mask: u64) -> impl Iterator<Item = (usize, u8)> {
    let mut first = 0;
    std::iter::from_fn(move || {
        let group = (mask != 0).then_some((first, mask as u8));
        (mask, first) = (mask >> 8, first + 8);
        group
    })
}

#[inline]
#[target_feature(enable = "avx2")]
fn group_of(row: &Row, first: usize) -> __m256i {
    // SAFETY: the eight lanes lie in the row.
    unsafe { _mm256_loadu_si256(row.as_ptr().add(first & 56).cast()) }
}

/// All ones in the lanes whose bits are set.
#[inline]
#[target_feature(enable = "avx2")]
fn spread(mask: u8) -> __m256i {
    let bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
    _mm256_cmpeq_epi32(_mm256_and_si256(_mm256_set1_epi32(mask.into()), bits), bits)
}

#[inline]
#[target_feature(enable = "avx2")]
fn is_zero(value: __m256i) -> bool {
    _mm256_testz_si256(value, value) != 0
}

/// The least and the greatest of `offset + bias` over the lanes of `mask`, which has some.
#[inline]
#[target_feature(enable = "avx2")]
pub fn extent(offsets: &Row, bias: u32, mask: u64) -> (u32, u32) {
    let bias = _mm256_set1_epi32(bias as i32);
    // The least is the complement of the greatest complement.
    let (mut complement, mut greatest) = (_mm256_setzero_si256(), _mm256_setzero_si256());
    for (first, active) in groups(mask) {
        let active = if active == u8::MAX { _mm256_set1_epi32(-1) } else { spread(active) };
        let offsets = _mm256_add_epi32(group_of(offsets, first), bias);
        complement = _mm256_max_epu32(complement, _mm256_andnot_si256(offsets, active));
        greatest = _mm256_max_epu32(greatest, _mm256_and_si256(offsets, active));
    }
    let both =
        _mm256_max_epu32(_mm256_unpacklo_epi32(complement, greatest), _mm256_unpackhi_epi32(complement, greatest));
    let both = _mm_max_epu32(_mm256_castsi256_si128(both), _mm256_extracti128_si256::<1>(both));
    let both = _mm_cvtsi128_si64(_mm_max_epu32(both, _mm_unpackhi_epi64(both, both)));
    (!(both as u32), (both >> 32) as u32)
}

/// Whether every lane of `mask` holds `value`.
#[inline]
#[target_feature(enable = "avx2")]
pub fn is_uniform(row: &Row, value: u32, mask: u64) -> bool {
    let value = _mm256_set1_epi32(value as i32);
    let mut equal = 0;
    for (first, _) in groups(mask) {
        equal |=
            (_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(group_of(row, first), value))) as u64) << first;
    }
    mask & !equal == 0
}

/// Turns offsets in private memory into those in a wave's rows of scratch, and gives all their bits together.
#[inline]
#[target_feature(enable = "avx2")]
pub fn interleave(offsets: &Row, bias: u32, mask: u64, interleaved: &mut Row) -> u32 {
    let (bias, three) = (_mm256_set1_epi32(bias as i32), _mm256_set1_epi32(3));
    let mut lanes = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    let mut bits = _mm256_setzero_si256();
    for (first, active) in groups(mask) {
        let offsets = _mm256_add_epi32(group_of(offsets, first), bias);
        bits = _mm256_or_si256(bits, _mm256_and_si256(offsets, spread(active)));
        let rows = _mm256_slli_epi32::<6>(_mm256_andnot_si256(three, offsets));
        let places = _mm256_or_si256(_mm256_or_si256(rows, lanes), _mm256_and_si256(offsets, three));
        // SAFETY: the eight lanes lie in the row.
        unsafe { _mm256_storeu_si256(interleaved.as_mut_ptr().add(first & 56).cast(), places) };
        lanes = _mm256_add_epi32(lanes, _mm256_set1_epi32(32));
    }
    let bits = _mm_or_si128(_mm256_castsi256_si128(bits), _mm256_extracti128_si256::<1>(bits));
    let bits = _mm_cvtsi128_si64(_mm_or_si128(bits, _mm_unpackhi_epi64(bits, bits)));
    (bits | bits >> 32) as u32
}

/// How the offsets of eight active lanes relate.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pattern {
    Uniform,
    ConsecutiveWords,
    Scattered,
}

impl Span {
    /// # Safety
    ///
    /// The offsets are valid, and so is this lane's address.
    #[inline(always)]
    unsafe fn address(&self, lane: usize) -> *mut u8 {
        // SAFETY: as the caller promises.
        unsafe { self.base.wrapping_add((*self.offsets)[lane % 64].wrapping_add(self.bias) as usize) }
    }

    /// # Safety
    ///
    /// The offsets are valid.
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn pattern(&self, first: usize) -> Pattern {
        // SAFETY: as the caller promises.
        let offsets = unsafe { &*self.offsets };
        let steps = _mm256_sub_epi32(group_of(offsets, first), _mm256_set1_epi32(offsets[first % 64] as i32));
        if is_zero(_mm256_xor_si256(steps, _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28))) {
            Pattern::ConsecutiveWords
        } else if is_zero(steps) {
            Pattern::Uniform
        } else {
            Pattern::Scattered
        }
    }
}

/// Transposes the four words of each half of four vectors.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose([a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
    let (low, high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    let (next_low, next_high) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
    [
        _mm256_unpacklo_epi64(low, next_low),
        _mm256_unpackhi_epi64(low, next_low),
        _mm256_unpacklo_epi64(high, next_high),
        _mm256_unpackhi_epi64(high, next_high),
    ]
}

/// # Safety
///
/// `WORDS` words at the address are valid.
#[inline(always)]
unsafe fn read_words<const WORDS: usize>(address: *const u8) -> __m128i {
    let mut words = [0_u32; 4];
    // SAFETY: as the caller promises.
    unsafe {
        copy_whole(address, words.as_mut_ptr().cast(), 4 * WORDS);
        std::mem::transmute(words)
    }
}

/// Eight lanes' values, as a vector for each word.
///
/// # Safety
///
/// As for [`Mover`], with all eight lanes active.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn gather<const WORDS: usize>(span: &Span, first: usize, distance: isize, pattern: Pattern) -> [__m256i; 4] {
    // SAFETY: as the caller promises.
    unsafe {
        let at = |lane: usize| span.address(first + lane).wrapping_offset(distance);
        match pattern {
            Pattern::ConsecutiveWords if WORDS == 1 => [_mm256_loadu_si256(at(0).cast()); 4],
            Pattern::Uniform => {
                let value = _mm256_broadcastsi128_si256(read_words::<WORDS>(at(0)));
                [
                    _mm256_shuffle_epi32::<0x00>(value),
                    _mm256_shuffle_epi32::<0x55>(value),
                    _mm256_shuffle_epi32::<0xaa>(value),
                    _mm256_shuffle_epi32::<0xff>(value),
                ]
            }
            _ => {
                let two = |lane| _mm256_set_m128i(read_words::<WORDS>(at(lane + 4)), read_words::<WORDS>(at(lane)));
                transpose([two(0), two(1), two(2), two(3)])
            }
        }
    }
}

#[inline(always)]
fn lane_in(rows: *mut Row, word: usize, lane: usize) -> *mut u32 {
    rows.wrapping_add(word).cast::<u32>().wrapping_add(lane)
}

#[target_feature(enable = "avx2")]
unsafe fn load<const WORDS: usize, const PARTS: usize>(span: &Span, operands: &Operands) {
    let (span, rows, distance) = (&Span { ..*span }, operands.rows[0], operands.distance);
    // SAFETY: see `Mover`.
    unsafe {
        for (first, active) in groups(span.mask) {
            if active == u8::MAX {
                let pattern = span.pattern(first);
                let mut values = [gather::<WORDS>(span, first, 0, pattern); PARTS];
                if PARTS == 2 {
                    values[PARTS - 1] = gather::<WORDS>(span, first, distance, pattern);
                }
                for row in 0..PARTS * WORDS {
                    _mm256_storeu_si256(lane_in(rows, row, first).cast(), values[row / WORDS][row % WORDS]);
                }
                continue;
            }
            for lane in lanes_of(u64::from(active) << first) {
                let address = span.address(lane);
                for part in 0..PARTS {
                    let value = read_words::<WORDS>(address.wrapping_offset(part as isize * distance));
                    let value: [u32; 4] = std::mem::transmute(value);
                    (0..WORDS).for_each(|word| *lane_in(rows, part * WORDS + word, lane) = value[word]);
                }
            }
        }
    }
}

#[target_feature(enable = "avx2")]
unsafe fn store<const WORDS: usize, const PARTS: usize>(span: &Span, operands: &Operands) {
    let span = &Span { ..*span };
    // SAFETY: see `Mover`.
    unsafe {
        for (rows, distance) in [(operands.rows[0], 0), (operands.rows[1], operands.distance)].into_iter().take(PARTS) {
            let at = |lane: usize| span.address(lane).wrapping_offset(distance);
            let store_lane = |lane: usize| {
                let value: [u32; WORDS] = std::array::from_fn(|word| *lane_in(rows, word, lane));
                copy_whole(value.as_ptr().cast(), at(lane), 4 * WORDS);
            };
            for (first, active) in groups(span.mask) {
                let words = |word: usize| _mm256_loadu_si256(lane_in(rows, word, first).cast());
                if active != u8::MAX {
                    lanes_of(u64::from(active) << first).for_each(store_lane);
                } else if WORDS == 1 && span.pattern(first) == Pattern::ConsecutiveWords {
                    _mm256_storeu_si256(at(first).cast(), words(0));
                } else if WORDS == 4 {
                    let lanes = transpose([words(0), words(1), words(2), words(3)]);
                    (0..4).for_each(|lane| {
                        _mm_storeu_si128(at(first + lane).cast(), _mm256_castsi256_si128(lanes[lane]))
                    });
                    (0..4).for_each(|lane| {
                        _mm_storeu_si128(at(first + 4 + lane).cast(), _mm256_extracti128_si256::<1>(lanes[lane]));
                    });
                } else {
                    (0..8).for_each(|lane| store_lane(first + lane));
                }
            }
        }
    }
}

/// Calls `body` for each active lane, without a test for each where a whole group is active.
#[inline(always)]
fn each_lane(mask: u64, mut body: impl FnMut(usize)) {
    for (first, active) in groups(mask) {
        if active == u8::MAX {
            (0..8).for_each(|lane| body(first + lane));
        } else {
            lanes_of(u64::from(active) << first).for_each(&mut body);
        }
    }
}

#[target_feature(enable = "avx2")]
unsafe fn load_narrow<const BYTES: usize>(span: &Span, operands: &Operands) {
    let (span, row, narrowing) = (Span { ..*span }, operands.rows[0], operands.narrowing);
    let mut loaded = [0_u32; 64];
    // SAFETY: see `Mover`.
    unsafe {
        each_lane(span.mask, |lane| {
            let address = span.address(lane);
            loaded[lane % 64] =
                if BYTES == 1 { (*address).into() } else { address.cast::<u16>().read_unaligned().into() };
        });
        for (first, active) in groups(span.mask) {
            let [extension, shift] = [narrowing.extension, narrowing.shift].map(|bits| _mm_cvtsi32_si128(bits as i32));
            let value = _mm256_sra_epi32(_mm256_sll_epi32(group_of(&loaded, first), extension), extension);
            let written = _mm256_and_si256(spread(active), _mm256_set1_epi32(narrowing.written as i32));
            let merged = _mm256_blendv_epi8(group_of(&*row, first), _mm256_sll_epi32(value, shift), written);
            _mm256_storeu_si256(lane_in(row, 0, first).cast(), merged);
        }
    }
}

unsafe fn store_narrow<const BYTES: usize>(span: &Span, operands: &Operands) {
    let (span, row, skipped) = (Span { ..*span }, operands.rows[0], operands.narrowing.shift as usize / 8);
    // SAFETY: see `Mover`.
    each_lane(span.mask, |lane| unsafe {
        copy_whole(lane_in(row, 0, lane).cast::<u8>().add(skipped), span.address(lane), BYTES);
    });
}

/// Only one of a workgroup's waves runs at a time, so this need not be atomic on the host.
unsafe fn add_in_lds(span: &Span, operands: &Operands) {
    let (span, row) = (Span { ..*span }, operands.rows[0]);
    // SAFETY: see `Mover`.
    each_lane(span.mask, |lane| unsafe {
        let word = span.address(lane).cast::<u32>();
        word.write_unaligned(word.read_unaligned().wrapping_add(*lane_in(row, 0, lane)));
    });
}
