//! Structures in memory that the runtime owns, and may change at any moment.

use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use bytemuck::Pod;

/// The address of such a structure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Foreign(u64);

impl Foreign {
    /// # Safety
    ///
    /// Every field that is reached through the result must be mapped when it is, and aligned if reached atomically.
    /// The driver interface promises that for the pointers that the runtime hands over.
    pub unsafe fn new(address: u64) -> Self {
        Self(address)
    }

    pub fn address(self) -> u64 {
        self.0
    }

    pub fn at(self, offset: u64) -> Self {
        Self(self.0 + offset)
    }

    /// Follows the pointer at `offset`, unless it is null.
    pub fn follow(self, offset: u64) -> Option<Self> {
        Some(Self(self.read(offset))).filter(|pointer| pointer.0 != 0)
    }

    pub fn read<T: Pod>(self, offset: u64) -> T {
        // SAFETY: see `new`.
        unsafe { ((self.0 + offset) as *const T).read_unaligned() }
    }

    pub fn write<T: Pod>(self, offset: u64, value: T) {
        // SAFETY: see `new`.
        unsafe { ((self.0 + offset) as *mut T).write_unaligned(value) }
    }

    pub fn atomic16(&self, offset: u64) -> &AtomicU16 {
        // SAFETY: see `new`.
        unsafe { AtomicU16::from_ptr((self.0 + offset) as *mut u16) }
    }

    pub fn atomic32(&self, offset: u64) -> &AtomicU32 {
        // SAFETY: see `new`.
        unsafe { AtomicU32::from_ptr((self.0 + offset) as *mut u32) }
    }

    pub fn atomic64(&self, offset: u64) -> &AtomicU64 {
        // SAFETY: see `new`.
        unsafe { AtomicU64::from_ptr((self.0 + offset) as *mut u64) }
    }
}
