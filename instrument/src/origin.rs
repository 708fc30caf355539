//! The map from a clone to its original, which the rewriter writes and the checker reads.

/// Where one of the clone's instructions comes from. Addresses are the original's ELF addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// This instruction, unchanged.
    Copy(u64),
    /// This branch, call or jump, now direct and aimed at the clone of its target.
    Redirected(u64),
    /// This instruction, with the SGPR that holds the workgroup's y index in place of TTMP7.
    Renamed(u64),
    /// Half of what this `s_getpc_b64` would give in the original.
    Address(u64),
    /// Part of the search for the clone of this indirect jump's or call's target.
    Lookup(u64),
    Entry,
    Probe,
    /// The probe before `s_endpgm`, which restores nothing.
    Exit,
    /// The routine that probes call for another chunk.
    Refill,
    /// An `s_branch` that extends a branch's reach, or skips such hops.
    Hop,
    /// The trap that stands for whatever lies beyond the end of a function.
    Unreachable,
}
