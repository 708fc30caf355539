//! What a clone depends on, besides its kernel.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    pub checks_global: bool,
    /// Whether to record which lanes reach each barrier.
    pub checks_barriers: bool,
    /// The original's run-time address minus its ELF address.
    pub load_base: u64,
    /// The address of the device's 64-bit ticket counter.
    pub ticket_counter: u64,
    /// The packet's private size. It matters only if the kernel has a dynamic stack.
    pub private_bytes: u32,
    /// The most threads that a workgroup will have, which bounds the clone's registers.
    pub workgroup_size: u32,
    pub is_cooperative: bool,
    /// Whether the grid has more than one workgroup along z.
    pub has_layers: bool,
}
