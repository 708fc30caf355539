//! Buffer resources.

use crate::registers::Registers;

const SWIZZLES: u32 = 1 << 31;
const ADDS_LANE: u32 = 1 << 23;
const INDEX_STRIDE_64: u32 = 3 << 21;

/// How gfx90a's waves reach scratch. Each wave has its own, so the base means nothing.
pub const SCRATCH_RESOURCE: [u32; 4] = [0, SWIZZLES, u32::MAX, ADDS_LANE | INDEX_STRIDE_64];
/// Not zero, so that code which forgets to add it fails.
pub const SCRATCH_WAVE_OFFSET: u32 = 1 << 28;

#[derive(Clone, Copy, PartialEq, Eq)]
enum RangeCheck {
    None,
    Offset,
    Index,
    IndexAndOffset,
    NotEmpty,
}

pub struct Resource {
    pub base: u64,
    pub records: u32,
    stride: u32,
    /// The size of a swizzled element, or zero.
    element_bytes: u32,
    index_stride: u32,
    adds_lane: bool,
    check: RangeCheck,
}

impl Resource {
    #[inline(always)]
    pub fn read(registers: &Registers, index: u8, has_check_modes: bool, is_indexed: bool) -> Self {
        let (address, records, flags) =
            (registers.pair(index), registers.scalar(index + 2), registers.scalar(index + 3));
        let stride = (address >> 48) as u32 & 0x3fff;
        let adds_lane = flags & ADDS_LANE != 0;
        let element_bytes = if has_check_modes { [0, 4, 8, 16] } else { [0, 0, 4, 4] }[(address >> 62) as usize];
        let check = match flags >> 28 & 3 {
            _ if !has_check_modes && is_indexed && stride != 0 => RangeCheck::Index,
            _ if !has_check_modes && adds_lane => RangeCheck::None,
            _ if !has_check_modes => RangeCheck::Offset,
            0 => RangeCheck::IndexAndOffset,
            1 => RangeCheck::Index,
            2 => RangeCheck::NotEmpty,
            _ if element_bytes != 0 && stride != 0 => RangeCheck::IndexAndOffset,
            _ => RangeCheck::Offset,
        };
        let (base, index_stride) = (address & ((1 << 48) - 1), 8 << (flags >> 21 & 3));
        Self { base, records, stride, element_bytes, index_stride, adds_lane, check }
    }

    /// The same buffer, as an instruction with this scalar offset sees it.
    #[inline(always)]
    pub fn skipping(self, scalar_offset: u32) -> Self {
        let skipped = if self.check == RangeCheck::Offset { scalar_offset } else { 0 };
        Self { base: self.base + u64::from(scalar_offset), records: self.records.saturating_sub(skipped), ..self }
    }

    /// If this is the scratch resource, where each lane's own offset counts from.
    #[inline(always)]
    pub fn scratch_start(&self) -> Option<u32> {
        let for_wave = (self.base as u32).wrapping_sub(SCRATCH_WAVE_OFFSET);
        (self.element_bytes != 0 && self.adds_lane).then_some((for_wave as i32 >> 6) as u32)
    }

    /// Whether it is a plain array of `records` bytes, for an access with no index.
    #[inline(always)]
    pub fn is_raw(&self) -> bool {
        self.check == RangeCheck::Offset && self.element_bytes == 0 && !self.adds_lane
    }

    /// What a scalar load may read.
    pub fn total_bytes(&self) -> u64 {
        u64::from(self.records) * u64::from(self.stride.max(1))
    }

    /// The distance from the base, and how many of the bytes are in range.
    pub fn locate(&self, lane: usize, index: u32, offset: u32, bytes: usize) -> (u64, usize) {
        let index = index.wrapping_add(if self.adds_lane { lane as u32 } else { 0 });
        let in_range = self.bytes_in_range(index, offset, bytes);
        let [index, offset, stride, element, group] =
            [index, offset, self.stride, self.element_bytes, self.index_stride].map(u64::from);
        if element == 0 {
            return (index * stride + offset, in_range);
        }
        let start = (index / group * stride + offset / element * element) * group + index % group * element;
        (start + offset % element, in_range)
    }

    /// Each word is checked apart, by its last byte.
    pub fn bytes_in_range(&self, index: u32, offset: u32, bytes: usize) -> usize {
        let end = match self.check {
            RangeCheck::Index | RangeCheck::IndexAndOffset if index >= self.records => 0,
            RangeCheck::NotEmpty if self.records == 0 => 0,
            RangeCheck::None | RangeCheck::Index | RangeCheck::NotEmpty => return bytes,
            RangeCheck::IndexAndOffset => self.stride,
            RangeCheck::Offset => self.records,
        };
        let (room, unit) = (bytes.min(end.saturating_sub(offset) as usize), bytes.min(4));
        room / unit * unit
    }
}
