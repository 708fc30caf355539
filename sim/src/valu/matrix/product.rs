//! Multiplies matrices whose elements have been staged, one to a word.

use std::arch::x86_64::*;

use bytemuck::cast;

use crate::registers::Row;
use crate::valu::kernel::Host;

/// Fills its first argument from its second.
pub type Product = Box<dyn Fn(&mut [Row], &[Row]) + Send + Sync>;

/// Counts words from the start of the first row.
pub type Offset = usize;

/// One block's operands.
pub struct Block {
    /// For each step of the depth, where A's column and B's row start.
    pub factors: Vec<[Offset; 2]>,
    /// For each row, where it starts in C and in the output.
    pub sums: Vec<[Offset; 2]>,
}

/// A tile of 4 rows and 16 columns fills eight of AVX2's registers, which hides the latency of its FMA.
const TILE_ROWS: usize = 4;
const TILE_COLUMNS: usize = 16;

pub fn of_f32(blocks: Vec<Block>, host: Host) -> Product {
    if host.has_avx2() && blocks.iter().all(|block| block.sums.len() % TILE_COLUMNS == 0) {
        // SAFETY: the host has the features.
        return unsafe { in_tiles(blocks) };
    }
    let read = |file: &[u32], offset: Offset| f32::from_bits(file[offset]);
    one_by_one(blocks, read, f32::mul_add, |out, offset, sum| out[offset] = sum.to_bits())
}

/// The high word of each value is in the row after its low word.
pub fn of_f64(blocks: Vec<Block>) -> Product {
    let read =
        |file: &[u32], offset: Offset| f64::from_bits(u64::from(file[offset]) | u64::from(file[offset + 64]) << 32);
    one_by_one(blocks, read, f64::mul_add, |out, offset, sum| {
        (out[offset], out[offset + 64]) = (sum.to_bits() as u32, (sum.to_bits() >> 32) as u32);
    })
}

fn one_by_one<F>(
    blocks: Vec<Block>,
    read: impl Fn(&[u32], Offset) -> F + Send + Sync + 'static,
    multiply_add: impl Fn(F, F, F) -> F + Send + Sync + 'static,
    write: impl Fn(&mut [u32], Offset, F) + Send + Sync + 'static,
) -> Product {
    Box::new(move |out, file| {
        let (out, file) = (out.as_flattened_mut(), file.as_flattened());
        for Block { factors, sums } in &blocks {
            for (row, &[c, d]) in sums.iter().enumerate() {
                for column in 0..sums.len() {
                    let step =
                        |sum, &[a, b]: &[Offset; 2]| multiply_add(read(file, a + row), read(file, b + column), sum);
                    write(out, d + column, factors.iter().fold(read(file, c + column), step));
                }
            }
        }
    })
}

#[inline(always)]
fn words<const N: usize>(file: &[u32], offset: Offset) -> [u32; N] {
    *file[offset..].first_chunk().expect("a matrix lies within the rows")
}

#[target_feature(enable = "avx2,fma")]
fn in_tiles(blocks: Vec<Block>) -> Product {
    Box::new(move |out: &mut [Row], file: &[Row]| {
        let (out, file) = (out.as_flattened_mut(), file.as_flattened());
        for Block { factors, sums } in &blocks {
            for (tile, rows) in sums.as_chunks::<TILE_ROWS>().0.iter().enumerate() {
                for column in (0..sums.len()).step_by(TILE_COLUMNS) {
                    let mut totals = [[_mm256_setzero_ps(); 2]; TILE_ROWS];
                    for row in 0..TILE_ROWS {
                        totals[row] = cast(words::<TILE_COLUMNS>(file, rows[row][0] + column));
                    }
                    for &[a, b] in factors {
                        let a: [f32; TILE_ROWS] = cast(words::<TILE_ROWS>(file, a + tile * TILE_ROWS));
                        let [left, right]: [__m256; 2] = cast(words::<TILE_COLUMNS>(file, b + column));
                        for row in 0..TILE_ROWS {
                            let (a, [first, second]) = (_mm256_set1_ps(a[row]), totals[row]);
                            totals[row] = [_mm256_fmadd_ps(a, left, first), _mm256_fmadd_ps(a, right, second)];
                        }
                    }
                    for row in 0..TILE_ROWS {
                        let total: [u32; TILE_COLUMNS] = cast(totals[row]);
                        out[rows[row][1] + column..][..TILE_COLUMNS].copy_from_slice(&total);
                    }
                }
            }
        }
    })
}
