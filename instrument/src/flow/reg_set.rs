//! Sets of registers.

use std::ops::BitOrAssign;

use consan_isa::{Descriptor, File, Reg};

/// SCC takes the one number below 128 that is no register.
const SCC_BIT: u16 = 125;
const VECTOR_WORDS: usize = 8;

/// A bit for each word of a scalar register.
pub fn scalar_bits(reg: Reg) -> u128 {
    let first = if reg == Reg::SCC { SCC_BIT } else { reg.index };
    ((1u128 << reg.count) - 1).checked_shl(first.into()).unwrap_or(0)
}

/// An AGPR is kept as the VGPR that is its other name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegSet {
    pub scalars: u128,
    vectors: [u64; VECTOR_WORDS],
}

impl RegSet {
    pub fn of(regs: impl IntoIterator<Item = Reg>, descriptor: &Descriptor) -> Self {
        let mut set = Self::default();
        for reg in regs {
            let first = match reg.file {
                File::Scalar => {
                    set.scalars |= scalar_bits(reg);
                    continue;
                }
                File::Vector => 0,
                File::Accumulator => usize::from(descriptor.accum_offset.unwrap_or(0)),
            };
            for index in reg.indices() {
                set.vectors[(first + index) / 64 % VECTOR_WORDS] |= 1 << ((first + index) % 64);
            }
        }
        set
    }

    pub fn of_scalar(reg: Reg) -> Self {
        Self { scalars: scalar_bits(reg), ..Self::default() }
    }

    pub fn has_scalar(&self, reg: Reg) -> bool {
        self.scalars & scalar_bits(reg) != 0
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.scalars & other.scalars != 0 || self.vectors.iter().zip(other.vectors).any(|(own, other)| own & other != 0)
    }
}

impl BitOrAssign for RegSet {
    fn bitor_assign(&mut self, other: Self) {
        self.scalars |= other.scalars;
        self.vectors.iter_mut().zip(other.vectors).for_each(|(own, other)| *own |= other);
    }
}
