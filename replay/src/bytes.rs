//! Sparse sets of bytes, kept as a bit mask for each 64-byte *line*.

use std::ops::{Index, IndexMut, Range};

use consan_trace::table::Intent;
use consan_trace::{Resolved, Rows, active_lanes};
use rustc_hash::FxHashMap;

use crate::words::Memory;

pub const LINE_BYTES: u64 = 64;

/// Calls `visit` with the number and the mask of each line that `range` touches.
#[inline]
pub fn for_each_line(range: Range<u64>, mut visit: impl FnMut(u64, u64)) {
    let mut start = range.start;
    while start < range.end {
        let offset = start % LINE_BYTES;
        let length = (range.end - start).min(LINE_BYTES - offset);
        visit(start / LINE_BYTES, u64::MAX >> (LINE_BYTES - length) << offset);
        start += length;
    }
}

/// The runs of bits in a mask, as ranges of bytes. Bit 0 stands for `start`.
#[inline]
pub fn runs(start: u64, mut mask: u64) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let first = (mask != 0).then(|| mask.trailing_zeros())?;
        let end = first + (mask >> first).trailing_ones();
        mask &= u64::MAX.unbounded_shl(end);
        Some(start + u64::from(first)..start + u64::from(end))
    })
}

/// Sorts the ranges, and joins those that touch.
pub fn join(ranges: &mut Vec<Range<u64>>) {
    // This sort gains from the parts that are sorted already.
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
}

/// The lanes, if there are any and none is missing between them.
#[inline]
pub fn as_range(lanes: u64) -> Option<Range<usize>> {
    let range = lanes.trailing_zeros() as usize..(u64::BITS - lanes.leading_zeros()) as usize;
    (lanes != 0 && (lanes >> range.start).trailing_ones() as usize == range.len()).then_some(range)
}

/// The lanes' bytes, if each lane's follow the last one's. This takes several lanes at a time.
#[inline(always)]
pub fn as_one_span(resolved: &Resolved, lanes: u64) -> Option<Range<u64>> {
    let lanes = as_range(lanes)?;
    let (addresses, sizes) = (&resolved.addresses[lanes.clone()], &resolved.bytes[lanes.clone()]);
    let (span, step) = (addresses[0]..resolved.range(lanes.end - 1).end, u64::from(sizes[0]));
    let wrong_steps = || addresses.iter().zip(&addresses[1..]).fold(0, |all, (a, b)| all | (b.wrapping_sub(*a) ^ step));
    let wrong_sizes = || sizes.iter().fold(0, |all, size| all | (size ^ sizes[0]));
    let has_length = span.end.checked_sub(span.start) == Some(step * lanes.len() as u64);
    (has_length && wrong_steps() == 0 && wrong_sizes() == 0).then_some(span)
}

/// Calls `visit` with the lanes' bytes, neighbours joined into one range.
#[inline]
pub fn for_each_span(resolved: &Resolved, lanes: u64, mut visit: impl FnMut(Range<u64>)) {
    if let Some(span) = as_one_span(resolved, lanes) {
        return visit(span);
    }
    let mut ranges = active_lanes(lanes).map(|lane| resolved.range(lane));
    let Some(mut span) = ranges.next() else { return };
    for range in ranges {
        if range.start == span.end {
            span.end = range.end;
        } else {
            visit(std::mem::replace(&mut span, range));
        }
    }
    visit(span);
}

#[derive(Clone, Debug, Default)]
pub struct ByteSet {
    lines: FxHashMap<u64, u64>,
}

impl ByteSet {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Each line's number and mask, in no order.
    pub fn masks(&self) -> impl ExactSizeIterator<Item = (u64, u64)> {
        self.lines.iter().map(|(&line, &mask)| (line, mask))
    }

    #[inline]
    pub fn add_line(&mut self, line: u64, mask: u64) {
        if mask != 0 {
            *self.lines.entry(line).or_default() |= mask;
        }
    }

    /// The line's mask.
    #[inline]
    pub fn line(&self, line: u64) -> u64 {
        self.lines.get(&line).copied().unwrap_or(0)
    }

    pub fn add_range(&mut self, range: Range<u64>) {
        for_each_line(range, |line, mask| self.add_line(line, mask));
    }

    pub fn add_all(&mut self, other: &Self) {
        other.masks().for_each(|(line, mask)| self.add_line(line, mask));
    }

    pub fn meets(&self, other: &Self) -> bool {
        other.masks().any(|(line, mask)| self.lines.get(&line).is_some_and(|own| own & mask != 0))
    }

    #[inline]
    pub fn contains(&self, byte: u64) -> bool {
        self.lines.get(&(byte / LINE_BYTES)).is_some_and(|mask| mask >> (byte % LINE_BYTES) & 1 == 1)
    }
}

/// The largest cell, up to four bytes, that some ranges each cover wholly or not at all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Alignment(u64);

impl Alignment {
    pub const BYTE: Self = Self(1);

    #[inline(always)]
    pub fn of(resolved: &Resolved, lanes: u64) -> Self {
        let Resolved { addresses, bytes, .. } = resolved;
        Self(match as_range(lanes) {
            Some(lanes) => {
                let sizes = bytes[lanes.clone()].iter().fold(0, |bits, size| bits | size);
                addresses[lanes].iter().fold(sizes.into(), |bits, address| bits | address)
            }
            None => active_lanes(lanes).fold(0, |bits, lane| bits | addresses[lane] | u64::from(bytes[lane])),
        })
    }

    pub fn of_rows(rows: &Rows) -> Self {
        Self(rows.boundary_bits())
    }

    /// Of the parts of a load that may go unused.
    pub fn of_parts(intent: &Intent) -> Self {
        let parts = intent.routes.iter().map(|word| word.bytes()).chain([intent.unused_bytes]);
        let edges = parts.fold(0, |edges, bytes| edges | (bytes ^ bytes << 1));
        Self(active_lanes(edges).fold(0, |bits, edge| bits | edge as u64))
    }

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub fn cell_bytes(self) -> usize {
        1 << self.0.trailing_zeros().min(2)
    }
}

/// One of something for LDS, and one for global memory.
#[derive(Clone, Debug, Default)]
pub struct PerMemory<T> {
    pub lds: T,
    pub global: T,
}

pub const MEMORIES: [Memory; 2] = [Memory::Lds, Memory::Global];

impl<T> Index<Memory> for PerMemory<T> {
    type Output = T;

    fn index(&self, memory: Memory) -> &T {
        match memory {
            Memory::Lds => &self.lds,
            Memory::Global => &self.global,
        }
    }
}

impl<T> IndexMut<Memory> for PerMemory<T> {
    fn index_mut(&mut self, memory: Memory) -> &mut T {
        match memory {
            Memory::Lds => &mut self.lds,
            Memory::Global => &mut self.global,
        }
    }
}
