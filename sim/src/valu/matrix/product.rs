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
        return unsafe { in_wide_tiles(blocks) };
    }
    in_square_tiles::<f32>(blocks, host)
}

pub fn of_f64(blocks: Vec<Block>, host: Host) -> Product {
    in_square_tiles::<f64>(blocks, host)
}

/// Integer sums that saturate after each `depth` products. Where no addend is near enough to a limit for that to
/// matter, which is nearly always, they are copied from the rows of `wrapped`.
pub fn saturating(blocks: Vec<Block>, depth: usize, addends: Vec<u16>, wrapped: Vec<u16>, lanes: usize) -> Product {
    const SAFE: u32 = (1 << 31) - (1 << 24);
    Box::new(move |out, file| {
        let largest = |&row: &u16| file[usize::from(row)][..lanes].iter().map(|&x| (x as i32).unsigned_abs()).max();
        if addends.iter().filter_map(largest).all(|magnitude| magnitude < SAFE) {
            return out.iter_mut().zip(&wrapped).for_each(|(to, &from)| *to = file[usize::from(from)]);
        }
        let (out, file) = (out.as_flattened_mut(), file.as_flattened());
        let factor = |offset: Offset| f32::from_bits(file[offset]) as i32;
        for Block { factors, sums } in &blocks {
            for (row, &[c, d]) in sums.iter().enumerate() {
                for column in 0..sums.len() {
                    let add = |sum: i32, group: &[[Offset; 2]]| {
                        sum.saturating_add(group.iter().map(|&[a, b]| factor(a + row) * factor(b + column)).sum())
                    };
                    out[d + column] = factors.chunks(depth).fold(file[c + column] as i32, add) as u32;
                }
            }
        }
    })
}

/// A float of which four neighbours are moved together.
trait Staged: Copy + 'static {
    fn read(file: &[u32], offset: Offset) -> [Self; 4];
    fn write(values: [Self; 4], out: &mut [u32], offset: Offset);
    fn multiply_add(self, factor: Self, addend: Self) -> Self;
}

impl Staged for f32 {
    #[inline(always)]
    fn read(file: &[u32], offset: Offset) -> [Self; 4] {
        cast(words::<4>(file, offset))
    }

    #[inline(always)]
    fn write(values: [Self; 4], out: &mut [u32], offset: Offset) {
        out[offset..][..4].copy_from_slice(&cast::<_, [u32; 4]>(values));
    }

    #[inline(always)]
    fn multiply_add(self, factor: Self, addend: Self) -> Self {
        self.mul_add(factor, addend)
    }
}

/// The high word of each value is in the row after its low word.
impl Staged for f64 {
    #[inline(always)]
    fn read(file: &[u32], offset: Offset) -> [Self; 4] {
        let (low, high) = (words::<4>(file, offset), words::<4>(file, offset + 64));
        cast([low[0], high[0], low[1], high[1], low[2], high[2], low[3], high[3]])
    }

    #[inline(always)]
    fn write(values: [Self; 4], out: &mut [u32], offset: Offset) {
        let halves: [u32; 8] = cast(values);
        out[offset..][..4].copy_from_slice(&[halves[0], halves[2], halves[4], halves[6]]);
        out[offset + 64..][..4].copy_from_slice(&[halves[1], halves[3], halves[5], halves[7]]);
    }

    #[inline(always)]
    fn multiply_add(self, factor: Self, addend: Self) -> Self {
        self.mul_add(factor, addend)
    }
}

/// In tiles of 4 by 4, which the compiler vectorises.
fn in_square_tiles<F: Staged>(blocks: Vec<Block>, host: Host) -> Product {
    #[inline(always)]
    fn multiply<F: Staged>(blocks: &[Block], out: &mut [Row], file: &[Row]) {
        let (out, file) = (out.as_flattened_mut(), file.as_flattened());
        for Block { factors, sums } in blocks {
            for (tile, rows) in sums.as_chunks::<4>().0.iter().enumerate() {
                for column in (0..sums.len()).step_by(4) {
                    let mut totals = [F::read(file, rows[0][0] + column); 4];
                    for row in 1..4 {
                        totals[row] = F::read(file, rows[row][0] + column);
                    }
                    for &[a, b] in factors {
                        let (a, b) = (F::read(file, a + 4 * tile), F::read(file, b + column));
                        for (total, a) in totals.iter_mut().zip(a) {
                            for (sum, b) in total.iter_mut().zip(b) {
                                *sum = a.multiply_add(b, *sum);
                            }
                        }
                    }
                    for row in 0..4 {
                        F::write(totals[row], out, rows[row][1] + column);
                    }
                }
            }
        }
    }

    #[target_feature(enable = "avx2,fma")]
    fn with_fma<F: Staged>(blocks: Vec<Block>) -> Product {
        Box::new(move |out: &mut [Row], file: &[Row]| multiply::<F>(&blocks, out, file))
    }

    if host.has_avx2() {
        // SAFETY: the host has the features.
        return unsafe { with_fma::<F>(blocks) };
    }
    Box::new(move |out, file| multiply::<F>(&blocks, out, file))
}

#[inline(always)]
fn words<const N: usize>(file: &[u32], offset: Offset) -> [u32; N] {
    *file[offset..].first_chunk().expect("a matrix lies within the rows")
}

#[target_feature(enable = "avx2,fma")]
fn in_wide_tiles(blocks: Vec<Block>) -> Product {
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
