//! The instruction formats.

/// An instruction's layout in memory. DPP and SDWA are [`Extension`](crate::Extension)s of the vector formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Format {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    /// MFMA, and the moves to and from AGPRs.
    Mai,
    /// `v_mfma_scale_*`: an MFMA behind a prefix that holds its two scale operands.
    ScaledMai,
    /// A dual-issue pair, or one half of it.
    Vopd,
    Ds,
    Flat,
    Global,
    Scratch,
    Mubuf,
    Mtbuf,
}
