//! Gathers scattered lanes into one mask for each line, so that a line is marked once and not for each lane.

use consan_trace::{Resolved, Rows};

use super::line::{Accessor, Mode};
use crate::bytes::{LINE_BYTES, as_one_span, as_range, for_each_line, for_each_span};

/// Lanes that lie further apart are marked one by one.
const LINES: usize = 2048;
const BYTES: u64 = LINES as u64 * LINE_BYTES;

/// Takes the masks.
pub trait Lines {
    fn mark(&mut self, accessor: Accessor, line: u64, mask: u64);
}

#[derive(Default)]
pub struct Gather(Option<Box<Pending>>);

struct Pending {
    accessor: Accessor,
    /// The address of the first of `masks`.
    start: u64,
    /// For each line, the bytes that are touched, and those that are touched again.
    masks: [[u64; 2]; LINES],
    /// The first `count` are the lines with any.
    touched: [u16; LINES + 1],
    count: usize,
}

impl Gather {
    /// Some of the masks may wait for the next call, or for [`Self::flush`].
    #[inline(always)]
    pub fn add(&mut self, resolved: &Resolved, lanes: u64, accessor: Accessor, lines: &mut impl Lines) {
        self.make_way_for(accessor, lines);
        if let Some(span) = as_one_span(resolved, lanes) {
            return for_each_line(span, |line, mask| lines.mark(accessor, line, mask));
        }
        let Some((addresses, bytes)) = within_lines(resolved, lanes) else {
            return for_each_span(resolved, lanes, |span| {
                for_each_line(span, |line, mask| lines.mark(accessor, line, mask))
            });
        };
        let empty =
            || Box::new(Pending { accessor, start: 0, masks: [[0; 2]; LINES], touched: [0; LINES + 1], count: 0 });
        let pending = self.0.get_or_insert_with(empty);
        if pending.count == 0 || !pending.has_room_for(addresses) {
            pending.flush(lines);
            pending.start = (addresses[0] - addresses[0] % LINE_BYTES).saturating_sub(BYTES / 2);
            if !pending.has_room_for(addresses) {
                return addresses
                    .iter()
                    .for_each(|at| lines.mark(accessor, at / LINE_BYTES, bytes << (at % LINE_BYTES)));
            }
        }
        pending.accessor = accessor;
        pending.add(addresses, bytes);
    }

    pub fn add_rows(&mut self, rows: &Rows, accessor: Accessor, lines: &mut impl Lines) {
        self.make_way_for(accessor, lines);
        rows.ranges().for_each(|row| for_each_line(row, |line, mask| lines.mark(accessor, line, mask)));
    }

    /// Masks may wait only while their order does not matter.
    fn make_way_for(&mut self, accessor: Accessor, lines: &mut impl Lines) {
        let joins = |other: Accessor| (other.owner, other.mode) == (accessor.owner, accessor.mode);
        if accessor.mode == Mode::Write || self.0.as_ref().is_some_and(|pending| !joins(pending.accessor)) {
            self.flush(lines);
        }
    }

    pub fn flush(&mut self, lines: &mut impl Lines) {
        self.0.iter_mut().for_each(|pending| pending.flush(lines));
    }
}

/// The addresses of many lanes whose bytes each lie within a line, and a mask of that many bytes.
#[inline(always)]
fn within_lines(resolved: &Resolved, lanes: u64) -> Option<(&[u64], u64)> {
    let lanes = as_range(lanes).filter(|lanes| lanes.len() >= 8)?;
    let (addresses, sizes) = (&resolved.addresses[lanes.clone()], &resolved.bytes[lanes]);
    let (size, bits) = (u64::from(sizes[0]), addresses.iter().fold(0, |bits, address| bits | address));
    let is_uniform = sizes.iter().fold(0, |wrong, each| wrong | (each ^ sizes[0])) == 0;
    let is_aligned = size.is_power_of_two() && size <= LINE_BYTES && bits & (size - 1) == 0;
    (is_uniform && is_aligned).then(|| (addresses, u64::MAX >> (LINE_BYTES - size)))
}

impl Pending {
    #[inline(always)]
    fn has_room_for(&self, addresses: &[u64]) -> bool {
        let bits = addresses.iter().fold(0, |bits, address| bits | address.wrapping_sub(self.start));
        bits < BYTES && self.start.checked_add(BYTES).is_some()
    }

    /// It has no branch, since none could be predicted.
    #[inline(always)]
    fn add(&mut self, addresses: &[u64], bytes: u64) {
        let (start, mut count) = (self.start, self.count);
        for address in addresses {
            let (line, mask) = (((address - start) / LINE_BYTES) as usize % LINES, bytes << (address % LINE_BYTES));
            let [once, twice] = self.masks[line];
            self.masks[line] = [once | mask, twice | once & mask];
            self.touched[count] = line as u16;
            count += usize::from(once == 0);
        }
        self.count = count;
    }

    fn flush(&mut self, lines: &mut impl Lines) {
        for &index in &self.touched[..std::mem::take(&mut self.count)] {
            let ([once, twice], line) =
                (std::mem::take(&mut self.masks[usize::from(index)]), self.start / LINE_BYTES + u64::from(index));
            lines.mark(self.accessor, line, once);
            if self.accessor.mode == Mode::Write && twice != 0 {
                lines.mark(self.accessor, line, twice);
            }
        }
    }
}
