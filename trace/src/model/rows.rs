//! The bytes of a regular access, found from the packed form of its addresses and without a look at any lane.

use std::ops::Range;

use super::address::{Registers, Resource, split_flat};
use super::table::{Access, Address, Operation, Vector};
use super::words::{LANE_BITS, Words};

/// With more rows, taking all lanes at once is as quick.
const MOST_STRIDES: usize = 3;

/// One access of a whole wave, as a few equally long ranges. Every active lane is in the same memory, with all of its
/// bytes. Unless the access only reads, a byte that several lanes touch lies in more than one row.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    pub is_lds: bool,
    first: u64,
    row_bytes: u64,
    lane_bytes: u8,
    /// There is a row for each sum of some of the first `stride_count`.
    strides: [i64; MOST_STRIDES],
    stride_count: usize,
}

impl Rows {
    /// `None` unless the access is that regular.
    pub(crate) fn of<'a>(
        access: &Access,
        registers: &impl Registers,
        words: impl Fn(Vector) -> Words<'a>,
        lds_bytes: u32,
    ) -> Option<Self> {
        let exec = registers.exec();
        let from = |vector, bias| Self::from_words(words(vector), bias, exec, access);
        let uniform = |vector| match words(vector) {
            Words::Affine { base, stride: 0 } => Some(base),
            _ => None,
        };
        let rows = match access.address {
            Address::Lds { base, offset } => Self { is_lds: true, ..from(base, offset)? },
            Address::Global { pointer: [low, high], offset } => {
                from(low, 0)?.moved((u64::from(uniform(high)?) << 32).wrapping_add_signed(offset.into()))?
            }
            Address::GlobalIndexed { base, index, offset } => {
                from(index, 0)?.moved(registers.scalar_pair(base).wrapping_add_signed(offset.into()))?
            }
            Address::Flat { pointer: [low, high], offset } => {
                let (rows, high) = (from(low, 0)?, uniform(high)?);
                let Range { start, end } = rows.extent();
                let [(space, _), (last_space, _)] = [start, end - 1].map(|low| split_flat(low as u32, high, offset));
                let apertures = registers.apertures();
                if space != last_space || space == apertures.private || apertures.is_just_below_lds(space) {
                    return None;
                }
                let is_lds = space == apertures.lds;
                let high = if is_lds { high.wrapping_sub(space) } else { high };
                Self { is_lds, ..rows.moved((u64::from(high) << 32).wrapping_add_signed(offset.into()))? }
            }
            Address::Buffer(ref buffer) if buffer.index.is_none() => {
                let rows = from(buffer.lane_offset?, buffer.offset)?;
                let last_offset = (rows.extent().end - u64::from(access.bytes)) as u32;
                let scalar_offset = buffer.scalar_offset.map_or(0, |offset| registers.scalar(offset));
                rows.moved(Resource::read(buffer, registers).linear_start(last_offset, scalar_offset, access.bytes)?)?
            }
            _ => return None,
        };
        (!rows.is_lds || rows.extent().end <= lds_bytes.into()).then_some(rows)
    }

    /// For addresses of 32 bits, none of which may wrap.
    fn from_words(words: Words, bias: u32, exec: u64, access: &Access) -> Option<Self> {
        let (first_lane, count) = (exec.trailing_zeros(), exec.count_ones());
        if exec == 0 || (exec >> first_lane).trailing_ones() != count {
            return None;
        }
        let (base, all_strides) = words.as_tiling()?;
        let first = (0..LANE_BITS).filter(|bit| first_lane >> bit & 1 == 1).map(|bit| all_strides[bit]);
        let first = first.fold(base.wrapping_add(bias), u32::wrapping_add).into();
        let (lane_bytes, row_bytes) = (access.bytes, access.bytes.into());
        let mut rows = Self { is_lds: false, first, row_bytes, lane_bytes, strides: [0; _], stride_count: 0 };
        if matches!(words, Words::Affine { stride, .. } if stride == lane_bytes.into()) {
            rows.row_bytes *= u64::from(count);
        } else if count.is_power_of_two() && first_lane.is_multiple_of(count) {
            let mut needs_repeat = access.operation != Operation::Read;
            for stride in all_strides[..count.ilog2() as usize].iter().map(|&stride| i64::from(stride as i32)) {
                if stride == rows.row_bytes as i64 {
                    rows.row_bytes *= 2;
                } else if stride != 0 || std::mem::take(&mut needs_repeat) {
                    *rows.strides.get_mut(rows.stride_count)? = stride;
                    rows.stride_count += 1;
                }
            }
        } else {
            return None;
        }
        let Range { start, end } = rows.extent();
        (start < end && end <= 1 << u32::BITS).then_some(rows)
    }

    fn moved(self, distance: u64) -> Option<Self> {
        let rows = Self { first: self.first.wrapping_add(distance), ..self };
        Some(rows).filter(|rows| !rows.extent().is_empty())
    }

    /// From the least byte to the greatest. It is empty if the rows wrap.
    fn extent(&self) -> Range<u64> {
        let reach = |side: fn(i64, i64) -> i64| self.strides.iter().map(|&stride| side(stride, 0)).sum();
        let last = self.first.wrapping_add_signed(reach(i64::max));
        self.first.wrapping_add_signed(reach(i64::min))..last.wrapping_add(self.row_bytes)
    }

    #[inline]
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        (0..1 << self.stride_count).map(|row: usize| {
            let distance = (0..MOST_STRIDES).map(|bit| self.strides[bit] * (row >> bit & 1) as i64).sum();
            let start = self.first.wrapping_add_signed(distance);
            start..start + self.row_bytes
        })
    }

    /// Its trailing zeros are those that the start and the length of every lane's bytes share.
    pub fn boundary_bits(&self) -> u64 {
        self.strides.iter().fold(self.first | u64::from(self.lane_bytes), |bits, &stride| bits | stride as u64)
    }
}
