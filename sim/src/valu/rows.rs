//! Moves between rows, scalars and lane masks, in a portable version and one for AVX2.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::float::{Minifloat, Rounding, f16_to_f32};
use super::kernel::{Kernel, Operation};
use crate::registers::Row;

/// Each touches at least the first `lanes` lanes, of which there are 32 or 64.
pub trait Moves: Copy + Send + Sync + 'static {
    /// Fills each lane with its bit of `mask`.
    fn expand(self, out: &mut Row, mask: u64, lanes: usize);
    /// Gathers each lane's top bit.
    fn compress(self, flags: &Row, lanes: usize) -> u64;
    /// Copies the lanes of `mask`.
    fn blend(self, out: &mut Row, from: &Row, mask: u64, lanes: usize);
    /// Sets the lanes of `mask`.
    fn fill(self, out: &mut Row, value: u32, mask: u64, lanes: usize);

    #[inline(always)]
    fn splat(self, out: &mut Row, value: u32, lanes: usize) {
        let (eights, _) = out.as_chunks_mut::<8>();
        each_eight(lanes, |index| eights[index] = [value; 8]);
    }

    #[inline(always)]
    fn write(self, out: &mut Row, from: &Row, mask: u64, lanes: usize) {
        if mask == all_lanes(lanes) {
            each_eight(lanes, |index| out.as_chunks_mut::<8>().0[index] = from.as_chunks().0[index]);
        } else {
            self.blend(out, from, mask, lanes);
        }
    }
}

#[inline(always)]
pub fn all_lanes(lanes: usize) -> u64 {
    u64::MAX >> (64 - lanes)
}

/// The fewest lanes, of 32 or all, that take in those of `mask`.
#[inline(always)]
pub fn lanes_reaching(mask: u64, lanes: usize) -> usize {
    if mask >> 32 == 0 { 32 } else { lanes }
}

/// Calls `body` with the number of each group of eight lanes. An iterator's `for_each` would not do: it is compiled
/// without AVX2, and would call each intrinsic.
#[inline(always)]
fn each_eight(lanes: usize, mut body: impl FnMut(usize)) {
    for eight in 0..4 {
        body(eight);
    }
    if lanes > 32 {
        for eight in 4..8 {
            body(eight);
        }
    }
}

/// The same, but it may leave out groups that have no lane of `mask`.
#[inline(always)]
fn each_eight_of(mask: u64, lanes: usize, mut body: impl FnMut(usize)) {
    if mask >> 8 == 0 { body(0) } else { each_eight(lanes_reaching(mask, lanes), body) }
}

#[derive(Clone, Copy)]
pub struct Portable;

impl Moves for Portable {
    fn expand(self, out: &mut Row, mask: u64, lanes: usize) {
        (0..lanes).for_each(|lane| out[lane] = ((mask >> lane) as u32 & 1).wrapping_neg());
    }

    fn compress(self, flags: &Row, lanes: usize) -> u64 {
        (0..lanes).fold(0, |mask, lane| mask | u64::from(flags[lane] >> 31) << lane)
    }

    fn blend(self, out: &mut Row, from: &Row, mask: u64, lanes: usize) {
        (0..lanes).filter(|lane| mask >> lane & 1 != 0).for_each(|lane| out[lane] = from[lane]);
    }

    fn fill(self, out: &mut Row, value: u32, mask: u64, lanes: usize) {
        self.blend(out, &[value; 64], mask, lanes);
    }
}

/// Exists only on a host that has AVX2.
#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    #[target_feature(enable = "avx2")]
    pub fn new() -> Self {
        Self(())
    }

    /// Moves eight lanes' bits of `mask` to the tops of their words.
    #[inline(always)]
    fn top_bits(self, mask: u64, eight: usize) -> __m256i {
        let base = 31 - (eight as u32 % 4) * 8;
        let shifts = [base, base - 1, base - 2, base - 3, base - 4, base - 5, base - 6, base - 7];
        // SAFETY: `self` exists.
        unsafe { _mm256_sllv_epi32(_mm256_set1_epi32((mask >> (eight / 4 * 32)) as i32), cast(shifts)) }
    }

    #[inline(always)]
    fn blend_eights(self, out: &mut Row, from: impl Fn(usize) -> __m256, mask: u64, lanes: usize) {
        each_eight_of(
            mask,
            lanes,
            #[inline(always)]
            |eight| {
                let chosen = cast(self.top_bits(mask, eight));
                let old = std::ptr::from_ref(&out.as_chunks::<8>().0[eight]).cast::<Unaligned>();
                // SAFETY: `self` exists, and the pointer is to eight lanes. The read is volatile so that the compiler
                // does not make this a masked store, which is slow on AMD's CPUs.
                store(out, eight, unsafe { _mm256_blendv_ps(old.read_volatile().0, from(eight), chosen) });
            },
        );
    }
}

#[repr(C, packed(4))]
struct Unaligned(__m256);

#[inline(always)]
fn load<T: bytemuck::Pod>(row: &Row, eight: usize) -> T {
    cast(row.as_chunks::<8>().0[eight])
}

#[inline(always)]
fn store(row: &mut Row, eight: usize, value: impl bytemuck::Pod) {
    row.as_chunks_mut::<8>().0[eight] = cast(value);
}

impl Moves for Avx2 {
    #[inline(always)]
    fn expand(self, out: &mut Row, mask: u64, lanes: usize) {
        each_eight(
            lanes,
            // SAFETY: `self` exists.
            #[inline(always)]
            |eight| store(out, eight, unsafe { _mm256_srai_epi32::<31>(self.top_bits(mask, eight)) }),
        );
    }

    #[inline(always)]
    fn compress(self, flags: &Row, lanes: usize) -> u64 {
        let mut mask = 0;
        each_eight(
            lanes,
            // SAFETY: `self` exists.
            #[inline(always)]
            |eight| mask |= (unsafe { _mm256_movemask_ps(load(flags, eight)) } as u64) << (8 * eight),
        );
        mask
    }

    #[inline(always)]
    fn blend(self, out: &mut Row, from: &Row, mask: u64, lanes: usize) {
        self.blend_eights(out, |eight| load(from, eight), mask, lanes);
    }

    #[inline(always)]
    fn fill(self, out: &mut Row, value: u32, mask: u64, lanes: usize) {
        self.blend_eights(out, |_| cast([value; 8]), mask, lanes);
    }
}

/// Converts the f16 at bit `shift` to f32.
pub fn widen_f16(shift: u32) -> Operation {
    #[target_feature(enable = "avx2,f16c")]
    fn with_f16c(shift: u32) -> Kernel {
        let low = shift as u8 / 8;
        let gather: [u8; 32] = std::array::from_fn(|byte| byte as u8 % 8 / 2 * 4 + byte as u8 % 2 + low);
        Box::new(move |file, inputs, to, lanes| {
            let (to, from) = (usize::from(to), usize::from(inputs[0]));
            for eight in 0..(lanes / 8).min(8) {
                let halves =
                    _mm256_permute4x64_epi64::<0b1000>(_mm256_shuffle_epi8(load(&file[from], eight), cast(gather)));
                store(&mut file[to], eight, _mm256_cvtph_ps(_mm256_castsi256_si128(halves)));
            }
        })
    }

    // SAFETY: it needs only AVX2 and F16C.
    unsafe { Operation::rare(move |word: u32| f16_to_f32((word >> shift) as u16)).with_avx2(with_f16c, shift) }
}

/// Converts f32 to an f16 in the low half of the word.
pub fn narrow_f16(rounding: Rounding, saturates: bool) -> Operation {
    #[target_feature(enable = "avx2,f16c")]
    fn with_f16c<const ROUNDING: i32>((): ()) -> Kernel {
        Box::new(|file, inputs, to, lanes| {
            let (to, from) = (usize::from(to), usize::from(inputs[0]));
            for eight in 0..(lanes / 8).min(8) {
                let halves = _mm256_cvtps_ph::<ROUNDING>(load(&file[from], eight));
                store(&mut file[to], eight, _mm256_cvtepu16_epi32(halves));
            }
        })
    }

    let portable = Operation::rare(move |value: f32| {
        let payload = if value.is_nan() { value.to_bits() >> 13 & 0x3ff } else { 0 };
        Minifloat::F16.encode(value.into(), rounding, saturates) | payload
    });
    let make: unsafe fn(()) -> Kernel = match rounding {
        Rounding::NearestEven if !saturates => with_f16c::<_MM_FROUND_TO_NEAREST_INT>,
        Rounding::TowardZero => with_f16c::<_MM_FROUND_TO_ZERO>,
        _ => return portable,
    };
    // SAFETY: it needs only AVX2 and F16C.
    unsafe { portable.with_avx2(make, ()) }
}
