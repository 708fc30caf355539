//! The structures that the software GPU shares with the runtime, under the names that their headers give them.
//!
//! A structure that later releases have lengthened ends with the last field that matters here.

/// Asserts a structure's size, and the offsets of fields.
macro_rules! assert_layout {
    ($type:ty: $bytes:literal $(, $field:ident at $offset:literal)*) => {
        const _: () = assert!(size_of::<$type>() == $bytes $(&& std::mem::offset_of!($type, $field) == $offset)*);
    };
}

pub mod drm;
pub mod elf;
pub mod hsa;
pub mod kfd;
