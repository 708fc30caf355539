//! Finds the global bytes on which workgroups conflict, in bounded memory.
//!
//! Each thread gathers its [`UsedLines`] and adds them to one [`Window`]. A window that grows too large gives up its highest
//! addresses, which are left to a further pass.

use std::collections::hash_map::Entry;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::bytes::{ByteSet, LINE_BYTES};
use crate::races::screen::Masks;

const PAGE_LINES: u64 = 16;
/// With its share of the map.
const PAGE_BYTES: usize = size_of::<Page>() + 64;
/// No extent has more ranges.
const MOST_RANGES: usize = 32;
/// The number of lines.
const END: u64 = u64::MAX / LINE_BYTES + 1;

#[derive(Clone, Copy, Default)]
struct Line {
    masks: Masks,
    contested: u64,
}

impl Line {
    /// Returns the bytes that this puts in conflict.
    fn add(&mut self, other: Self) -> u64 {
        let conflicts = self.masks.conflicts(other.masks);
        *self = Self { masks: self.masks.with(other.masks), contested: self.contested | other.contested | conflicts };
        conflicts
    }
}

type Page = [Line; PAGE_LINES as usize];

/// The global bytes that some workgroups use.
#[derive(Default)]
pub struct UsedLines {
    pages: FxHashMap<u64, Box<Page>>,
    has_conflict_between: bool,
}

impl UsedLines {
    /// A workgroup may give each line once.
    #[inline]
    pub fn add(&mut self, line: u64, masks: Masks) {
        self.has_conflict_between |= self.line(line).add(Line { masks, contested: 0 }) != 0;
    }

    /// For the conflicts within a workgroup.
    pub fn contest(&mut self, bytes: &ByteSet) {
        bytes.masks().for_each(|(line, mask)| self.line(line).contested |= mask);
    }

    pub fn bytes(&self) -> usize {
        self.pages.len() * PAGE_BYTES
    }

    #[inline]
    fn line(&mut self, line: u64) -> &mut Line {
        &mut self.pages.entry(line / PAGE_LINES).or_default()[(line % PAGE_LINES) as usize]
    }
}

/// A few ranges of lines, outside which some workgroups touch nothing.
#[derive(Default)]
pub struct Extent(Vec<Range<u64>>);

impl Extent {
    pub fn add(&mut self, used: &UsedLines) {
        let ranges = &mut self.0;
        ranges.extend(used.pages.keys().map(|page| page * PAGE_LINES..(page + 1) * PAGE_LINES));
        ranges.sort_unstable_by_key(|range| range.start);
        let mut gap = 0;
        while gap == 0 || ranges.len() > MOST_RANGES {
            ranges.dedup_by(|next, kept| {
                let is_near = next.start <= kept.end + gap;
                kept.end = if is_near { kept.end.max(next.end) } else { kept.end };
                is_near
            });
            gap = 2 * gap + PAGE_LINES;
        }
        ranges.shrink_to_fit();
    }

    pub fn meets(&self, lines: &Range<u64>) -> bool {
        self.0.iter().any(|own| own.start < lines.end && lines.start < own.end)
    }
}

/// The lines of all workgroups in a range of addresses.
pub struct Window {
    /// It also keeps the page after these, into which an access may reach.
    pages: Range<u64>,
    most_pages: usize,
    used: UsedLines,
}

impl Window {
    pub fn new(bytes: usize) -> Self {
        Self { pages: 0..END / PAGE_LINES, most_pages: (bytes / PAGE_BYTES).max(2), used: UsedLines::default() }
    }

    pub fn lines(&self) -> Range<u64> {
        self.pages.start * PAGE_LINES..self.pages.end * PAGE_LINES
    }

    /// The empty window for the addresses that this one has given up, if there are any.
    pub fn next(&self) -> Option<Self> {
        let pages = Some(self.pages.end..END / PAGE_LINES).filter(|pages| !pages.is_empty())?;
        Some(Self { pages, most_pages: self.most_pages, used: UsedLines::default() })
    }

    pub fn has_conflict_between_workgroups(&self) -> bool {
        self.used.has_conflict_between
    }

    /// Takes over the lines of other workgroups.
    pub fn add(&mut self, other: &mut UsedLines) {
        let own = &mut self.used;
        own.has_conflict_between |= other.has_conflict_between;
        for (number, page) in other.pages.drain().filter(|(it, _)| (self.pages.start..=self.pages.end).contains(it)) {
            match own.pages.entry(number) {
                Entry::Vacant(entry) => _ = entry.insert(page),
                Entry::Occupied(entry) => {
                    let lines = entry.into_mut().iter_mut().zip(*page);
                    own.has_conflict_between |= lines.fold(0, |conflicts, (own, line)| conflicts | own.add(line)) != 0;
                }
            }
        }
        if own.pages.len() > self.most_pages {
            let mut numbers = Vec::from_iter(own.pages.keys().copied());
            self.pages.end = *numbers.select_nth_unstable(self.most_pages * 3 / 4).1;
            own.pages.retain(|&number, _| number <= self.pages.end);
        }
    }

    /// Each line with bytes in conflict, and their mask, in order.
    pub fn into_contested(self) -> Vec<(u64, u64)> {
        let mut pages = Vec::from_iter(self.used.pages);
        pages.retain(|(_, page)| page.iter().any(|line| line.contested != 0));
        pages.sort_unstable_by_key(|&(number, _)| number);
        let lines =
            pages.into_iter().flat_map(|(number, page)| (number * PAGE_LINES..).zip(page.map(|it| it.contested)));
        lines.filter(|&(_, mask)| mask != 0).collect()
    }
}
