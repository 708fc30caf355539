//! Unchecked AVX2 loops that move a wave's data, eight lanes at a time.
//!
//! Every mover reads a lane's offset before it writes that lane's result, so the two may share a register.

use std::arch::x86_64::*;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use consan_isa::{Atomic, AtomicOp, AtomicType, MemoryKind};

use super::access::{Access, Addressing, Narrowing, lanes_of};
use super::atomic::Update;
use super::survey::{Pattern, group_of, visit};
use crate::foreign::copy_whole;
use crate::registers::Row;

/// The lanes of `mask` each reach `base + (offset + bias)`, where the inner sum wraps at 32 bits.
#[derive(Clone, Copy)]
pub struct Span {
    pub base: *mut u8,
    pub offsets: *const Row,
    pub mask: u64,
    pub bias: u32,
    pub pattern: Pattern,
}

/// What a mover needs to know of its instruction.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The result of a load, or the data of a store or an atomic, for each address or operand.
    pub rows: [u16; 2],
    /// An atomic, and the row of its result, which is a staging row if it has none.
    pub atomic: Option<(Atomic, u16)>,
    /// From the first address of a pair to the second.
    pub distance: i32,
    pub narrowing: Narrowing,
}

/// The last argument is the first row of the register file.
///
/// # Safety
///
/// The host has AVX2, the rows are valid, and so is the memory that the active lanes reach. An atomic in global
/// memory is aligned.
pub type Mover = unsafe fn(&Span, &Layout, *mut Row);

/// The mover for accesses of `bytes` bytes, if there is one.
pub(super) fn choose(access: &Access, bytes: usize) -> Option<Mover> {
    let (is_lds, is_pair) = match access.addressing {
        Addressing::Lds { second, .. } => (true, second.is_some()),
        _ => (false, false),
    };
    Some(match (access.memory.kind, bytes, is_pair) {
        (MemoryKind::Atomic(atomic), 4 | 8, false) => {
            let is_add = matches!(atomic, Atomic { op: AtomicOp::Add, ty: AtomicType::Unsigned, .. });
            match (is_lds, bytes, is_add) {
                (true, 4, true) if !atomic.returns => count_in_lds,
                (true, 4, true) => update_lds::<1, true>,
                (true, 4, false) => update_lds::<1, false>,
                (true, ..) => update_lds::<2, false>,
                (false, 4, true) => update_global::<1, true>,
                (false, 4, false) => update_global::<1, false>,
                (false, _, true) => update_global::<2, true>,
                (false, _, false) => update_global::<2, false>,
            }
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

impl Span {
    /// # Safety
    ///
    /// The offsets are valid.
    #[inline(always)]
    unsafe fn address(self, lane: usize) -> *mut u8 {
        // Were the read not volatile, the compiler would add the bias in vectors, and then spend longer taking those apart.
        // SAFETY: as the caller promises.
        unsafe {
            self.base.wrapping_add(lane_in(self.offsets.cast_mut(), 0, lane).read_volatile().wrapping_add(self.bias) as usize)
        }
    }
}

#[inline(always)]
fn lane_in(rows: *mut Row, word: usize, lane: usize) -> *mut u32 {
    rows.wrapping_add(word).cast::<u32>().wrapping_add(lane)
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
    // SAFETY: as the caller promises.
    unsafe {
        match WORDS {
            1 => _mm_loadu_si32(address),
            2 => _mm_loadu_si64(address),
            3 => _mm_unpacklo_epi64(_mm_loadu_si64(address), _mm_loadu_si32(address.add(8))),
            _ => _mm_loadu_si128(address.cast()),
        }
    }
}

/// `gather` takes the first lane of a group and a distance, and gives the eight values as a vector for each word.
///
/// # Safety
///
/// As for [`Mover`].
#[inline]
#[target_feature(enable = "avx2,bmi1,bmi2")]
unsafe fn load_with<const WORDS: usize, const PARTS: usize>(
    span: Span,
    rows: *mut Row,
    distance: isize,
    gather: impl Fn(usize, isize) -> [__m256i; 4],
) {
    // SAFETY: as the caller promises.
    unsafe {
        let whole = |(): &mut (), first| {
            let low = gather(first, 0);
            let high = if PARTS == 2 { gather(first, distance) } else { low };
            for word in 0..WORDS {
                _mm256_storeu_si256(lane_in(rows, (PARTS - 1) * WORDS + word, first).cast(), high[word]);
                _mm256_storeu_si256(lane_in(rows, word, first).cast(), low[word]);
            }
        };
        let single = |(): &mut (), lane| {
            let address = span.address(lane);
            for part in 0..PARTS {
                let value = read_words::<WORDS>(address.wrapping_offset(part as isize * distance));
                let value: [u32; 4] = bytemuck::cast(value);
                (0..WORDS).for_each(|word| *lane_in(rows, part * WORDS + word, lane) = value[word]);
            }
        };
        visit(span.mask, &mut (), whole, single);
    }
}

#[target_feature(enable = "avx2,bmi1,bmi2")]
unsafe fn load<const WORDS: usize, const PARTS: usize>(span: &Span, layout: &Layout, file: *mut Row) {
    let (span, rows, distance) = (*span, file.wrapping_add(layout.rows[0].into()), layout.distance as isize);
    // SAFETY: see `Mover`.
    unsafe {
        let at = |lane: usize, distance: isize| span.address(lane).wrapping_offset(distance);
        match span.pattern {
            Pattern::ConsecutiveWords if WORDS == 1 => {
                load_with::<WORDS, PARTS>(span, rows, distance, |first, by| {
                    [_mm256_loadu_si256(at(first, by).cast()); 4]
                });
            }
            Pattern::Uniform => load_with::<WORDS, PARTS>(span, rows, distance, |first, by| {
                let value = _mm256_broadcastsi128_si256(read_words::<WORDS>(at(first, by)));
                [
                    _mm256_shuffle_epi32::<0x00>(value),
                    _mm256_shuffle_epi32::<0x55>(value),
                    _mm256_shuffle_epi32::<0xaa>(value),
                    _mm256_shuffle_epi32::<0xff>(value),
                ]
            }),
            _ => load_with::<WORDS, PARTS>(span, rows, distance, |first, by| {
                let lane = |lane: usize| read_words::<WORDS>(at(first + lane, by));
                let two = |low: usize| _mm256_set_m128i(lane(low + 4), lane(low));
                transpose([two(0), two(1), two(2), two(3)])
            }),
        }
    }
}

#[target_feature(enable = "avx2,bmi1,bmi2")]
unsafe fn store<const WORDS: usize, const PARTS: usize>(span: &Span, layout: &Layout, file: *mut Row) {
    for part in 0..PARTS {
        let span = Span { base: span.base.wrapping_offset(part as isize * layout.distance as isize), ..*span };
        let rows = file.wrapping_add(layout.rows[part].into());
        // SAFETY: see `Mover`.
        unsafe {
            let words = |word: usize, first: usize| _mm256_loadu_si256(lane_in(rows, word, first).cast());
            let single = |(): &mut (), lane| {
                let value: [u32; WORDS] = std::array::from_fn(|word| *lane_in(rows, word, lane));
                copy_whole(value.as_ptr().cast(), span.address(lane), 4 * WORDS);
            };
            let consecutive = |(): &mut (), first| _mm256_storeu_si256(span.address(first).cast(), words(0, first));
            let transposed = |(): &mut (), first| {
                let lanes = transpose([words(0, first), words(1, first), words(2, first), words(3, first)]);
                let put = |lane: usize, value| _mm_storeu_si128(span.address(first + lane).cast(), value);
                (0..4).for_each(|lane| put(lane, _mm256_castsi256_si128(lanes[lane])));
                (0..4).for_each(|lane| put(lane + 4, _mm256_extracti128_si256::<1>(lanes[lane])));
            };
            match (WORDS, span.pattern) {
                (1, Pattern::ConsecutiveWords) => visit(span.mask, &mut (), consecutive, single),
                (4, _) => visit(span.mask, &mut (), transposed, single),
                _ => each_lane(span.mask, |lane| single(&mut (), lane)),
            }
        }
    }
}

/// Calls `body` for each active lane, without a test for each where a whole group is active.
#[inline(always)]
fn each_lane(mask: u64, body: impl Fn(usize)) {
    visit(mask, &mut (), |(), first| (0..8).for_each(|lane| body(first + lane)), |(), lane| body(lane));
}

#[target_feature(enable = "avx2,bmi1,bmi2")]
unsafe fn load_narrow<const BYTES: usize>(span: &Span, layout: &Layout, file: *mut Row) {
    let (span, row, narrowing) = (*span, file.wrapping_add(layout.rows[0].into()), layout.narrowing);
    let [extension, shift] = [narrowing.extension, narrowing.shift].map(|bits| _mm_cvtsi32_si128(bits as i32));
    let [written, kept] = [_mm256_set1_epi32(narrowing.written as i32), _mm256_set1_epi32(narrowing.kept as i32)];
    // SAFETY: see `Mover`.
    unsafe {
        let read = |lane: usize| -> i32 {
            let address = span.address(lane);
            if BYTES == 1 { address.read().into() } else { address.cast::<u16>().read_unaligned().into() }
        };
        let whole = |(): &mut (), first: usize| {
            let loaded: __m256i = bytemuck::cast::<[i32; 8], _>(std::array::from_fn(|lane| read(first + lane)));
            let extended = _mm256_sra_epi32(_mm256_sll_epi32(loaded, extension), extension);
            let new = _mm256_and_si256(_mm256_sll_epi32(extended, shift), written);
            let merged = _mm256_or_si256(_mm256_and_si256(group_of(&*row, first), kept), new);
            _mm256_storeu_si256(lane_in(row, 0, first).cast(), merged);
        };
        let single =
            |(): &mut (), lane| *lane_in(row, 0, lane) = narrowing.merge(*lane_in(row, 0, lane), read(lane) as u32);
        visit(span.mask, &mut (), whole, single);
    }
}

unsafe fn store_narrow<const BYTES: usize>(span: &Span, layout: &Layout, file: *mut Row) {
    let (span, row, skipped) = (*span, file.wrapping_add(layout.rows[0].into()), layout.narrowing.shift as usize / 8);
    // SAFETY: see `Mover`.
    each_lane(span.mask, |lane| unsafe {
        copy_whole(lane_in(row, 0, lane).cast::<u8>().add(skipped), span.address(lane), BYTES);
    });
}

/// `apply` gets each lane's address and operands, and gives the old value.
///
/// # Safety
///
/// As for [`Mover`].
#[inline(always)]
unsafe fn update_with<const WORDS: usize>(
    span: Span,
    layout: &Layout,
    file: *mut Row,
    apply: impl Fn(*mut u8, Update) -> u64,
) {
    let Some((atomic, result)) = layout.atomic else { return };
    let [data, data2, result] = [layout.rows[0], layout.rows[1], result].map(|row| file.wrapping_add(row.into()));
    // SAFETY: as the caller promises.
    lanes_of(span.mask).for_each(|lane| unsafe {
        let value =
            |rows| (0..WORDS).fold(0, |value, word| value | u64::from(*lane_in(rows, word, lane)) << (32 * word));
        let old =
            apply(span.address(lane), Update { atomic, bytes: 4 * WORDS, data: value(data), data2: value(data2) });
        (0..WORDS).for_each(|word| *lane_in(result, word, lane) = (old >> (32 * word)) as u32);
    });
}

/// Only one of a workgroup's waves runs at a time, so nothing in LDS need be atomic on the host.
unsafe fn count_in_lds(span: &Span, layout: &Layout, file: *mut Row) {
    let (span, row) = (*span, file.wrapping_add(layout.rows[0].into()));
    // SAFETY: see `Mover`.
    each_lane(span.mask, |lane| unsafe {
        let word = span.address(lane).cast::<u32>();
        word.write_unaligned(word.read_unaligned().wrapping_add(*lane_in(row, 0, lane)));
    });
}

#[target_feature(enable = "avx2,bmi1,bmi2")]
unsafe fn update_lds<const WORDS: usize, const ADDS: bool>(span: &Span, layout: &Layout, file: *mut Row) {
    // SAFETY: see `Mover`.
    unsafe {
        update_with::<WORDS>(*span, layout, file, |address, update| {
            let mut old = 0_u64;
            copy_whole(address, (&raw mut old).cast(), 4 * WORDS);
            let new = if ADDS { old.wrapping_add(update.data) } else { update.apply(old) };
            copy_whole((&raw const new).cast(), address, 4 * WORDS);
            old
        });
    }
}

#[target_feature(enable = "avx2,bmi1,bmi2")]
unsafe fn update_global<const WORDS: usize, const ADDS: bool>(span: &Span, layout: &Layout, file: *mut Row) {
    // SAFETY: see `Mover`.
    unsafe {
        update_with::<WORDS>(*span, layout, file, |address, update| match (ADDS, WORDS) {
            (true, 1) => AtomicU32::from_ptr(address.cast()).fetch_add(update.data as u32, SeqCst).into(),
            (true, _) => AtomicU64::from_ptr(address.cast()).fetch_add(update.data, SeqCst),
            (false, _) => update.apply_atomically(address),
        });
    }
}
