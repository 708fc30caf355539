//! Gathers a great many ranges of bytes into their union.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::bytes::{LINE_BYTES, for_each_line, join, runs};

const PAGE_LINES: u64 = 16;
/// Shorter ranges tend to repeat, or to fill each other's gaps, and so are first marked on pages.
const LONG_BYTES: u64 = PAGE_LINES * LINE_BYTES;
/// Pages become ranges once there are this many, and they take about as much memory as the ranges.
const MOST_PAGES: usize = 1 << 15;
const RECENT_PAGES: usize = 16;

/// A mask for each line.
type Page = [u64; PAGE_LINES as usize];

#[derive(Default)]
pub struct Spans {
    /// Each with its number.
    pages: Vec<(u64, Page)>,
    /// Places in `pages`: by number, and as a guess by its low bits.
    places: FxHashMap<u64, usize>,
    recent: [usize; RECENT_PAGES],
    long: Vec<Range<u64>>,
    /// How many were left when they were last joined.
    joined: usize,
}

impl Spans {
    #[inline]
    pub fn add(&mut self, span: Range<u64>) {
        if span.end - span.start >= LONG_BYTES {
            return self.add_long(span);
        }
        for_each_line(span, |line, mask| self.page(line / PAGE_LINES)[(line % PAGE_LINES) as usize] |= mask);
    }

    /// Starts and ends. Sorted, and apart.
    pub fn union(all: Vec<Self>) -> Vec<(u64, u64)> {
        let mut whole = Self::default();
        for Self { mut pages, mut long, .. } in all {
            whole.pages.append(&mut pages);
            whole.long.append(&mut long);
        }
        whole.join_all();
        whole.long.shrink_to_fit();
        whole.long.into_iter().map(|span| (span.start, span.end)).collect()
    }

    #[inline]
    fn page(&mut self, number: u64) -> &mut Page {
        let guess = number as usize % RECENT_PAGES;
        if self.pages.get(self.recent[guess]).is_none_or(|(own, _)| *own != number) {
            self.recent[guess] = self.place(number);
        }
        &mut self.pages[self.recent[guess]].1
    }

    #[inline(never)]
    fn place(&mut self, number: u64) -> usize {
        if self.pages.len() >= MOST_PAGES.max(self.joined / PAGE_LINES as usize) {
            self.join_all();
        }
        *self.places.entry(number).or_insert_with(|| {
            self.pages.push((number, Page::default()));
            self.pages.len() - 1
        })
    }

    fn add_long(&mut self, span: Range<u64>) {
        extend(&mut self.long, span);
        if self.long.len() > 2 * self.joined + 1024 {
            self.join_long();
        }
    }

    fn join_all(&mut self) {
        let mut pages = Vec::from_iter(self.pages.iter().map(|(number, page)| (*number, page)));
        pages.sort_unstable_by_key(|&(number, _)| number);
        for copies in pages.chunk_by(|one, next| one.0 == next.0) {
            for line in 0..PAGE_LINES {
                let mask = copies.iter().fold(0, |mask, (_, page)| mask | page[line as usize]);
                let start = (copies[0].0 * PAGE_LINES + line) * LINE_BYTES;
                runs(start, mask).for_each(|run| extend(&mut self.long, run));
            }
        }
        self.pages.clear();
        self.places.clear();
        self.join_long();
    }

    fn join_long(&mut self) {
        join(&mut self.long);
        self.joined = self.long.len();
    }
}

fn extend(spans: &mut Vec<Range<u64>>, span: Range<u64>) {
    match spans.last_mut() {
        Some(last) if (last.start..=last.end).contains(&span.start) => last.end = last.end.max(span.end),
        _ => spans.push(span),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_union_is_that_of_all_ranges_however_they_were_shared_out() {
        let mut random = fastrand::Rng::with_seed(1);
        for reach in [1 << 12, 1 << 20, 1 << 36] {
            let (mut parts, mut expected) = (Vec::from_iter((0..2).map(|_| Spans::default())), Vec::new());
            for _ in 0..(reach / 64).min(3 * MOST_PAGES as u64) {
                let (start, most) = (random.u64(..reach), if random.u8(..) == 0 { 3000 } else { 40 });
                let span = start..start + random.u64(1..most);
                parts[random.usize(..2)].add(span.clone());
                expected.push(span);
            }
            join(&mut expected);
            assert!(Spans::union(parts).into_iter().map(|(start, end)| start..end).eq(expected));
        }
    }
}
