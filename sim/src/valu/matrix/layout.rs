//! Which lane holds which elements of a matrix.
//!
//! A column of A, a row of B and a row of D each lie in consecutive lanes, so one [`Position`] describes each.

use consan_isa::MatrixLayout;

use super::form::Form;
use crate::valu::value::Element;

pub const A: usize = 0;
pub const B: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// Counts the values in one lane's registers. Those of a sparse A are counted with its zeros.
    pub element: usize,
    pub first_lane: usize,
}

/// How the depth is distributed: `run` consecutive values to each of `groups` groups of lanes in turn.
struct Distribution {
    groups: usize,
    run: usize,
    /// The order of four groups is 0, 2, 1, 3.
    interleaves: bool,
}

fn interleaved(group: usize) -> usize {
    group % 2 * 2 + group / 2
}

impl Form {
    fn distribution(&self, side: usize) -> Distribution {
        let bits = self.factors[side].bits() as usize;
        let is_compressed = self.is_sparse && side == A;
        match self.layout {
            MatrixLayout::Mfma => {
                let groups = self.lanes / (self.size * self.blocks);
                let each = self.depth / groups;
                // An operand of eight registers is two of four.
                let run = if each * bits == 256 && !is_compressed { each / 2 } else { each };
                Distribution { groups, run, interleaves: false }
            }
            // The other lanes hold copies.
            MatrixLayout::RepeatedWmma => Distribution { groups: 1, run: self.depth, interleaves: false },
            MatrixLayout::SplitWmma => {
                let stored_bits = self.depth * bits / if is_compressed { 2 } else { 1 };
                let groups = (self.lanes / 16).min(stored_bits / 32);
                let run = self.depth / if bits == 16 { 4 } else { groups };
                Distribution { groups, run, interleaves: groups == 4 && bits < 16 }
            }
        }
    }

    /// How many values of A or B a lane has.
    pub fn elements(&self, side: usize) -> usize {
        self.depth / self.distribution(side).groups
    }

    pub fn factor_position(&self, side: usize, block: usize, k: usize) -> Position {
        let Distribution { groups, run, interleaves } = self.distribution(side);
        let group = if interleaves { interleaved(k / run % groups) } else { k / run % groups };
        let is_shared = side == A && !self.is_sparse && self.cbsz != 0;
        let block =
            if is_shared { (block >> self.cbsz << self.cbsz | usize::from(self.abid)) % self.blocks } else { block };
        Position { element: k / (run * groups) * run + k % run, first_lane: (group * self.blocks + block) * self.size }
    }

    /// The lane from which `blgp` makes a lane read B.
    pub fn b_lane(&self, lane: usize) -> usize {
        match self.blgp {
            0 => lane,
            1 => lane % 32,
            2 => lane % 32 + 32,
            3 => (lane + 16) % 64,
            group => lane % 16 + usize::from(group % 4) * 16,
        }
    }

    /// How many values of C or D a lane has.
    pub fn sums(&self) -> usize {
        self.blocks * self.size * self.size / self.lanes
    }

    pub fn sum_position(&self, block: usize, row: usize) -> Position {
        let groups = self.lanes / self.size;
        let (element, group) = match self.layout {
            MatrixLayout::Mfma => {
                let height = if self.sum == Element::F64 { 1 } else { 4 };
                let blocks_in_register = (self.lanes * height).div_ceil(self.size * self.size);
                (
                    block * (self.size * self.size / self.lanes) + row / (height * groups) * height + row % height,
                    block % blocks_in_register + row / height % groups * blocks_in_register,
                )
            }
            MatrixLayout::RepeatedWmma => (row / groups, row % groups),
            MatrixLayout::SplitWmma if groups == 2 => (row % 8, row / 8),
            MatrixLayout::SplitWmma => (row % 4, interleaved(row / 4)),
        };
        Position { element, first_lane: group * self.size }
    }
}
