//! The commonest access of all: the first lanes of a wave, each with the word after its neighbour's.

use std::arch::asm;
use std::arch::x86_64::*;

use super::survey::group_of;
use crate::registers::Row;

/// The number of lanes, if the access has that form.
#[inline]
#[target_feature(enable = "avx2,bmi1,bmi2")]
pub fn lanes(offsets: &Row, mask: u64) -> Option<usize> {
    let (count, first) = (mask.trailing_ones() as usize, offsets[0]);
    let last = first.checked_add(4 * (count as u32).checked_sub(1)?)?;
    if mask & mask.wrapping_add(1) != 0 || offsets[(count - 1) % 64] != last {
        return None;
    }
    let mut expected =
        _mm256_add_epi32(_mm256_set1_epi32(first as i32), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    let mut differences = _mm256_setzero_si256();
    let mut compare = |lane: usize| {
        differences = _mm256_or_si256(differences, _mm256_xor_si256(group_of(offsets, lane), expected));
        expected = _mm256_add_epi32(expected, _mm256_set1_epi32(32));
    };
    match count {
        1 | 2 => return Some(count),
        3..8 => return (1..count - 1).all(|lane| offsets[lane] == first + 4 * lane as u32).then_some(count),
        32 => (0..4).for_each(|group| compare(8 * group)),
        64 => (0..8).for_each(|group| compare(8 * group)),
        // This also looks at a few lanes that are not active, which at worst sends the access the longer way.
        _ => (0..count).step_by(8).for_each(compare),
    }
    (_mm256_testz_si256(differences, differences) != 0).then_some(count)
}

/// # Safety
///
/// `count` words, from 1 to 64, are valid at both places, which do not overlap.
#[inline]
#[target_feature(enable = "avx2,bmi1,bmi2")]
pub unsafe fn copy(from: *const u32, to: *mut u32, count: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        let eight =
            |first: usize| _mm256_storeu_si256(to.add(first).cast(), _mm256_loadu_si256(from.add(first).cast()));
        match count {
            1 => to.write_unaligned(from.read_unaligned()),
            32 => (0..4).for_each(|group| eight(8 * group)),
            64 => (0..8).for_each(|group| eight(8 * group)),
            _ => {
                // The bounds are constants so that the compiler does not call `memcpy`.
                (0..7).take_while(|group| 8 * group + 8 <= count).for_each(|group| eight(8 * group));
                for word in (0..7).map(|word| (count & !7) + word).take_while(|word| *word < count) {
                    to.add(word).write_unaligned(from.add(word).read_unaligned());
                }
            }
        }
    }
}

/// Asks for the lines that follow a store to the host. Such stores mostly fill a buffer which another core has just
/// emptied, and are too few for the CPU to notice. `claimed` is where the last call got to.
#[inline(always)]
pub fn claim_ahead(end: u64, claimed: &mut u64) {
    const LEAD: u64 = 768;
    const LINE: u64 = 64;
    if claimed.wrapping_sub(end) > LEAD + LINE {
        *claimed = end.next_multiple_of(LINE);
    }
    while *claimed < end + LEAD {
        // SAFETY: a prefetch is harmless at any address.
        unsafe { asm!("prefetchw [{}]", in(reg) *claimed, options(nostack, preserves_flags, readonly)) };
        *claimed += LINE;
    }
}
