//! How many lanes a wave has.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveSize {
    Wave32,
    Wave64,
}

impl WaveSize {
    pub const fn lanes(self) -> u32 {
        32 * self.mask_words() as u32
    }

    /// The number of SGPRs that hold a bit for each lane.
    pub const fn mask_words(self) -> u8 {
        match self {
            Self::Wave32 => 1,
            Self::Wave64 => 2,
        }
    }
}
