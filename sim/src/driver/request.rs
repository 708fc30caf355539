//! One call of `ioctl`.

use std::ffi::c_ulong;

use super::system::Errno;
use crate::launcher;

pub struct Request {
    pub family: u8,
    pub number: u8,
    /// The size of the argument, which grows from release to release.
    bytes: usize,
    argument: u64,
}

impl Request {
    /// # Safety
    ///
    /// The argument has the size that the code states. It and the arrays that it points to are as the request
    /// demands, and nothing else uses them until it is answered.
    pub unsafe fn new(code: c_ulong, argument: u64) -> Self {
        let [number, family, ..] = code.to_le_bytes();
        Self { family, number, bytes: (code >> 16) as usize & 0x3fff, argument }
    }

    /// `T` is the request's structure in [`crate::abi`].
    pub fn argument<'a, T>(self) -> Result<&'a mut T, Errno> {
        // SAFETY: see `new`. Those structures hold only integers.
        unsafe { (self.argument as *mut T).as_mut() }.filter(|_| size_of::<T>() <= self.bytes).ok_or(Errno::INVALID)
    }

    /// The address after a `T` at the start of the argument.
    pub fn after<T>(&self) -> u64 {
        self.argument + size_of::<T>() as u64
    }
}

/// # Safety
///
/// A request's argument gives the address and the count, for an array of this type.
pub unsafe fn array<'a, T>(address: u64, count: u64) -> &'a mut [T] {
    // SAFETY: as the caller promises.
    if address == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(address as *mut T, count as usize) } }
}

/// Tells the user what the software GPU lacks, since the runtime may only abort.
pub fn refuse(what: &str) -> Errno {
    launcher::note_remark(&format!("the program asked for {what}, which the software GPU lacks"));
    Errno::INVALID
}
