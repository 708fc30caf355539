//! A decoded instruction.

use crate::{Cache, Modifiers, Op, Operand, Target, WaveSize};

pub(crate) const MAX_OPERANDS: usize = 8;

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

/// Operands are in assembly order, results first, and are the same in every encoding of an [`Op`]:
///
/// - The VCC of short encodings is explicit, and as wide as the wave. RDNA's `v_cmpx_*` have no result operand.
/// - An accumulator that is also the result, as in `v_fmac_f32`, appears once, as the result.
/// - Scalar memory instructions end with their offset register or [`Operand::Off`]; the constant is a modifier.
/// - A flat, global or scratch atomic has a result only if it returns. A buffer atomic's data is a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inst {
    pub op: Op,
    /// The Y half of a dual-issue pair, whose X half is `op`. See [`Inst::halves`].
    pub second: Option<Op>,
    pub target: Target,
    pub wave_size: WaveSize,
    pub format: Format,
    /// In bytes.
    pub size: u8,
    pub modifiers: Modifiers,
    pub(crate) operands: [Operand; MAX_OPERANDS],
    pub(crate) operand_count: u8,
    pub(crate) result_count: u8,
}

impl Inst {
    pub fn operands(&self) -> &[Operand] {
        &self.operands[..usize::from(self.operand_count)]
    }

    pub fn operands_mut(&mut self) -> &mut [Operand] {
        &mut self.operands[..usize::from(self.operand_count)]
    }

    /// The operands that are written: none, one, or a value and then a carry.
    pub fn results(&self) -> &[Operand] {
        &self.operands[..usize::from(self.result_count)]
    }

    pub fn sources(&self) -> &[Operand] {
        &self.operands()[usize::from(self.result_count)..]
    }

    /// The `simm16` of a SOPP or SOPK instruction, or zero.
    pub fn immediate(&self) -> i32 {
        self.operands()
            .iter()
            .find_map(|operand| if let Operand::Imm(value) = operand { Some(*value) } else { None })
            .unwrap_or(0)
    }

    #[must_use]
    pub fn with_offset(mut self, offset: i32) -> Self {
        self.modifiers.offset = offset;
        self
    }

    /// Adds to the cache bits.
    #[must_use]
    pub fn with_cache(mut self, cache: Cache) -> Self {
        self.modifiers.cache = self.modifiers.cache.with(cache);
        self
    }
}
