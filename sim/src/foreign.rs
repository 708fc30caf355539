//! Memory that the runtime or the program owns, and may change at any moment.

use std::arch::x86_64::__m128i;
use std::ops::Deref;
use std::ptr::NonNull;

/// A structure of the runtime's. The fields that change while the GPU has it are atomics.
pub struct Foreign<T>(NonNull<T>);

// SAFETY: it is a shared reference in all but its lifetime.
unsafe impl<T: Sync> Send for Foreign<T> {}

impl<T> Foreign<T> {
    /// `None` for a null pointer.
    ///
    /// # Safety
    ///
    /// The structure is mapped and aligned whenever the result is dereferenced. The driver's interface promises that
    /// for the pointers that the runtime hands over.
    pub unsafe fn new(address: u64) -> Option<Self> {
        NonNull::new(address as *mut T).map(Self)
    }

    pub fn address(&self) -> u64 {
        self.0.as_ptr() as u64
    }
}

impl<T> Deref for Foreign<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: see `new`.
        unsafe { self.0.as_ref() }
    }
}

/// Copies a value with one load and one store where its size allows, so that nobody sees half of it.
///
/// # Safety
///
/// Both ranges are valid, and do not overlap.
#[inline(always)]
pub unsafe fn copy_whole(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        match bytes {
            4 => to.cast::<u32>().write_unaligned(from.cast::<u32>().read_unaligned()),
            8 => to.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned()),
            16 => to.cast::<__m128i>().write_unaligned(from.cast::<__m128i>().read_unaligned()),
            _ => std::ptr::copy_nonoverlapping(from, to, bytes),
        }
    }
}
