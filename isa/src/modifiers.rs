//! What follows the operands in assembly.

/// Fields that an instruction's format lacks are zero. In masks, bit `i` belongs to source `i`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Modifiers {
    /// For packed instructions, `neg_lo`. For integer WMMA and `v_dot*_iu*`, the source is signed.
    pub neg: u8,
    /// For `v_fma_mix*` too.
    pub abs: u8,
    pub neg_hi: u8,
    /// Take the high half of a source; bit 3 writes the high half of the result. `v1.h` is shown here in every
    /// encoding. Some instructions give these bits other meanings, such as the byte that a conversion selects.
    pub op_sel: u8,
    /// Packed instructions only. [`Inst::new`](crate::Inst::new) sets the assembler's default.
    pub op_sel_hi: u8,
    pub clamp: bool,
    /// Multiply the result by 1, 2, 4 or 0.5.
    pub omod: u8,
    /// DPP, SDWA, or the fields of special instructions.
    pub extension: Extension,
    /// A memory instruction's offset. Two-address LDS instructions hold `offset0 | offset1 << 8`, unscaled.
    pub offset: i32,
    /// CDNA's scalar memory: the form with an offset register and no constant.
    pub is_offset_omitted: bool,
    pub cache: Cache,
    pub offen: bool,
    pub idxen: bool,
    /// A buffer load that goes to LDS.
    pub lds: bool,
    pub gds: bool,
    /// The format of a `tbuffer_` instruction.
    pub format: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Extension {
    #[default]
    None,
    Dpp(Dpp),
    /// Lane `i` of each eight reads lane `lanes >> 3 * i & 7`.
    Dpp8 {
        lanes: u32,
        fetch_inactive: bool,
    },
    Sdwa(Sdwa),
    /// MFMA's broadcasts. For f64, `blgp` negates; for f8f6f4, `cbsz` and `blgp` are the formats of A and B.
    Mfma {
        cbsz: u8,
        abid: u8,
        blgp: u8,
    },
    /// The truth table of `v_bitop3_*`.
    TruthTable(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dpp {
    pub control: DppControl,
    pub row_mask: u8,
    pub bank_mask: u8,
    /// A lane with no valid source reads zero, where otherwise it would not be written.
    pub bound_ctrl: bool,
    pub fetch_inactive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DppControl {
    QuadPerm(u8),
    RowShl(u8),
    RowShr(u8),
    RowRor(u8),
    WaveShl,
    WaveRol,
    WaveShr,
    WaveRor,
    RowMirror,
    RowHalfMirror,
    RowBcast15,
    RowBcast31,
    /// `row_newbcast` on CDNA.
    RowShare(u8),
    RowXmask(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sdwa {
    pub dst: SdwaSelect,
    pub unused: SdwaUnused,
    pub src: [SdwaSelect; 2],
    /// A mask of the sources that are sign-extended.
    pub sext: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SdwaSelect {
    Byte(u8),
    Word(u8),
    Dword,
}

/// What becomes of the result's other bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SdwaUnused {
    Pad,
    SignExtend,
    Preserve,
}

/// Cache policy bits. Their meaning depends on the target: [`Facts`](crate::Facts) has the usual combinations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cache(pub u8);

impl Cache {
    pub const NONE: Self = Self(0);
    /// On every target, the bit that makes an atomic return the old value.
    pub const RETURN: Self = Self(1);
    pub const GLC: Self = Self(1);
    pub const SLC: Self = Self(2);
    pub const DLC: Self = Self(4);
    pub const SC0: Self = Self(1);
    pub const NT: Self = Self(2);
    pub const SC1: Self = Self(16);
    /// On gfx12 the low three bits are the temporal hint, and the next two the scope.
    pub const SCOPE_SE: Self = Self(8);
    pub const SCOPE_DEV: Self = Self(16);
    pub const SCOPE_SYS: Self = Self(24);

    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub const fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}
