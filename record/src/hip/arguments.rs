//! Reads a call's arguments, and the structures that they point to.

/// The bytes of a structure of HIP's.
#[derive(Clone, Copy)]
pub struct Arguments(*const u8);

impl Arguments {
    /// # Safety
    /// `start` must point to the structure that every offset given to it describes, for as long as it is used.
    pub unsafe fn new(start: *const u8) -> Self {
        Self(start)
    }

    pub fn word(self, offset: usize) -> u64 {
        // SAFETY: as the maker promised.
        unsafe { self.0.add(offset).cast::<u64>().read_unaligned() }
    }

    pub fn half(self, offset: usize) -> u32 {
        // SAFETY: as the maker promised.
        unsafe { self.0.add(offset).cast::<u32>().read_unaligned() }
    }

    /// What the pointer at this offset leads to, unless it is null. HIP follows it too.
    pub fn behind(self, offset: usize) -> Option<Self> {
        Some(self.word(offset)).filter(|&pointer| pointer != 0).map(|pointer| Self(pointer as *const u8))
    }

    /// What the call has stored through the pointer at this offset, unless that is zero.
    pub fn result(self, offset: usize) -> Option<u64> {
        Some(self.behind(offset)?.word(0)).filter(|&result| result != 0)
    }

    pub fn from(self, offset: usize) -> Self {
        Self(self.0.wrapping_add(offset))
    }
}
