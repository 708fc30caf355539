//! The stored forms of metadata, version by version. They are apart from the working types, which may change freely.

mod convert;
pub mod positional;
mod v1;
pub mod v2;
mod versions;

pub use versions::{Metadata, VERSION, Version};
