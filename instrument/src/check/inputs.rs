//! What the checker is given.

use consan_isa::Descriptor;

use crate::Origin;
use crate::object::CodeObject;

/// The kernel that was cloned.
pub struct Original<'a> {
    pub object: &'a CodeObject<'a>,
    pub descriptor: Descriptor,
    /// The ELF address that the descriptor points to.
    pub entry: u64,
    pub load_base: u64,
    /// The private memory that the program may use, a dynamic stack included.
    pub private_bytes: u32,
}

/// The clone, as it will be loaded.
#[derive(Clone)]
pub struct Candidate<'a> {
    pub descriptor: Descriptor,
    pub code: &'a [u8],
    pub origins: &'a [(u32, Origin)],
}
