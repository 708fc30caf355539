//! One pass over a wave's offsets, which finds their extent and their pattern.

use std::arch::x86_64::*;

use super::access::lanes_of;
use crate::registers::Row;

/// How the offsets relate within every group of eight lanes that is wholly active.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Uniform,
    ConsecutiveWords,
    Scattered,
}

#[derive(Clone, Copy)]
pub struct Survey {
    pub least: u32,
    pub greatest: u32,
    pub pattern: Pattern,
}

/// Gives `whole` the first lane of each group of eight that is wholly active, and `single` the other active lanes, all
/// in ascending order.
#[inline(always)]
pub fn visit<T>(mask: u64, state: &mut T, whole: impl Fn(&mut T, usize), single: impl Fn(&mut T, usize)) {
    let mut first = 0;
    let mut rest = mask;
    while rest as u32 == u32::MAX {
        for group in 0..4 {
            whole(state, (first + 8 * group) & 56);
        }
        (first, rest) = (first + 32, rest >> 32);
    }
    while rest != 0 {
        if rest as u8 == u8::MAX {
            whole(state, first & 56);
        } else {
            lanes_of(rest & 0xff).for_each(|lane| single(state, (first + lane) & 63));
        }
        (first, rest) = (first + 8, rest >> 8);
    }
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn group_of(row: &Row, first: usize) -> __m256i {
    // SAFETY: the eight lanes lie in the row.
    unsafe { _mm256_loadu_si256(row.as_ptr().add(first & 56).cast()) }
}

#[inline]
#[target_feature(enable = "avx2")]
fn is_zero(value: __m256i) -> bool {
    _mm256_testz_si256(value, value) != 0
}

/// Surveys `offset + bias`, which wraps, over the lanes of `mask`. There is at least one.
#[inline]
#[target_feature(enable = "avx2,bmi1,bmi2")]
pub fn survey(offsets: &Row, bias: u32, mask: u64) -> Survey {
    struct Sums {
        least: __m256i,
        greatest: __m256i,
        steps: __m256i,
        uneven_steps: __m256i,
        singles: (u32, u32),
    }
    let (zero, biases) = (_mm256_setzero_si256(), _mm256_set1_epi32(bias as i32));
    let words = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    let mut sums =
        Sums { least: _mm256_set1_epi32(-1), greatest: zero, steps: zero, uneven_steps: zero, singles: (u32::MAX, 0) };
    visit(
        mask,
        &mut sums,
        |sums, first| {
            let group = group_of(offsets, first);
            let steps = _mm256_sub_epi32(group, _mm256_set1_epi32(offsets[first] as i32));
            let biased = _mm256_add_epi32(group, biases);
            sums.least = _mm256_min_epu32(sums.least, biased);
            sums.greatest = _mm256_max_epu32(sums.greatest, biased);
            sums.steps = _mm256_or_si256(sums.steps, steps);
            sums.uneven_steps = _mm256_or_si256(sums.uneven_steps, _mm256_xor_si256(steps, words));
        },
        |sums, lane| {
            let biased = offsets[lane].wrapping_add(bias);
            sums.singles = (sums.singles.0.min(biased), sums.singles.1.max(biased));
        },
    );
    // The least is the complement of the greatest complement, so one reduction finds both.
    let complement = _mm256_xor_si256(sums.least, _mm256_set1_epi32(-1));
    let both = [_mm256_unpacklo_epi32(complement, sums.greatest), _mm256_unpackhi_epi32(complement, sums.greatest)];
    let both = _mm256_max_epu32(both[0], both[1]);
    let both = _mm_max_epu32(_mm256_castsi256_si128(both), _mm256_extracti128_si256::<1>(both));
    let both = _mm_cvtsi128_si64(_mm_max_epu32(both, _mm_unpackhi_epi64(both, both)));
    let (least, greatest) = (sums.singles.0.min(!(both as u32)), sums.singles.1.max((both >> 32) as u32));
    // Offsets that wrap within a group only look consecutive.
    let pattern = match (is_zero(sums.uneven_steps), is_zero(sums.steps)) {
        (true, _) if greatest < u32::MAX - 3 => Pattern::ConsecutiveWords,
        (_, true) => Pattern::Uniform,
        _ => Pattern::Scattered,
    };
    Survey { least, greatest, pattern }
}

/// Whether every lane of `mask` holds `value`.
#[inline]
#[target_feature(enable = "avx2,bmi1,bmi2")]
pub fn is_uniform(row: &Row, value: u32, mask: u64) -> bool {
    let values = _mm256_set1_epi32(value as i32);
    let mut differences = (_mm256_setzero_si256(), 0);
    visit(
        mask,
        &mut differences,
        |(groups, _), first| *groups = _mm256_or_si256(*groups, _mm256_xor_si256(group_of(row, first), values)),
        |(_, singles), lane| *singles |= row[lane] ^ value,
    );
    is_zero(differences.0) && differences.1 == 0
}
