//! Which lane each lane reads under DPP.

use consan_isa::{DppControl, Extension};

use super::rows::all_lanes;
use crate::registers::Row;

pub struct Permutation {
    sources: [u8; 64],
    /// The lanes whose source is within range.
    in_range: u64,
    /// The lanes that the row and bank masks let write.
    selected: u64,
    /// A lane with no valid source reads zero. Otherwise it is not written.
    reads_zero: bool,
    fetches_inactive: bool,
}

impl Permutation {
    pub fn of(extension: Extension) -> Option<Self> {
        let lanes_where =
            |test: &dyn Fn(u8) -> bool| (0..64).fold(0, |mask, lane| mask | u64::from(test(lane)) << lane);
        match extension {
            Extension::Dpp(dpp) => Some(Self {
                sources: std::array::from_fn(|lane| source(dpp.control, lane as u8).unwrap_or(0)),
                in_range: lanes_where(&|lane| source(dpp.control, lane).is_some()),
                selected: lanes_where(&|lane| dpp.row_mask >> (lane / 16) & dpp.bank_mask >> (lane / 4 % 4) & 1 != 0),
                reads_zero: dpp.bound_ctrl,
                fetches_inactive: dpp.fetch_inactive,
            }),
            Extension::Dpp8 { lanes, fetch_inactive } => Some(Self {
                sources: std::array::from_fn(|lane| (lane & !7) as u8 | (lanes >> (lane % 8 * 3) & 7) as u8),
                in_range: u64::MAX,
                selected: u64::MAX,
                reads_zero: true,
                fetches_inactive: fetch_inactive,
            }),
            _ => None,
        }
    }

    /// Returns the lanes that may be written.
    #[inline(never)]
    pub fn apply(&self, out: &mut Row, from: &Row, exec: u64, lanes: usize) -> u64 {
        for (word, &source) in out.iter_mut().zip(&self.sources).take(lanes) {
            *word = from[usize::from(source % 64)];
        }
        let mut valid = self.in_range;
        if !self.fetches_inactive && exec != all_lanes(lanes) {
            valid &= (0..lanes).fold(0, |mask, lane| mask | (exec >> self.sources[lane] & 1) << lane);
        }
        if !self.reads_zero {
            return self.selected & valid;
        }
        let mut invalid = !valid;
        while invalid != 0 {
            out[invalid.trailing_zeros() as usize] = 0;
            invalid &= invalid - 1;
        }
        self.selected
    }
}

fn source(control: DppControl, lane: u8) -> Option<u8> {
    let (row, column) = (lane & !15, lane & 15);
    match control {
        DppControl::QuadPerm(choices) => Some(lane & !3 | choices >> (lane % 4 * 2) & 3),
        DppControl::RowShl(count) => (column + count < 16).then_some(lane + count),
        DppControl::RowShr(count) => column.checked_sub(count).map(|column| row | column),
        DppControl::RowRor(count) => Some(row | column.wrapping_sub(count) & 15),
        DppControl::WaveShl => (lane < 63).then_some(lane + 1),
        DppControl::WaveRol => Some((lane + 1) % 64),
        DppControl::WaveShr => lane.checked_sub(1),
        DppControl::WaveRor => Some((lane + 63) % 64),
        DppControl::RowMirror => Some(lane ^ 15),
        DppControl::RowHalfMirror => Some(lane ^ 7),
        DppControl::RowBcast15 => row.checked_sub(1),
        DppControl::RowBcast31 => (lane >= 32).then_some(31),
        DppControl::RowShare(column) => Some(row | column),
        DppControl::RowXmask(mask) => Some(lane ^ mask),
    }
}
