//! The text after the operands.

use std::fmt::{self, Formatter};

use super::immediates;
use super::numbers::SignedHex;
use crate::instruction_set::{Generation, InstructionSet};
use crate::layout::Field;
use crate::op::property;
use crate::tables::{Shape, flag};
use crate::{Cache, Dpp, DppControl, Extension, Format, Inst, MemoryKind, Op, Operand, Sdwa, SdwaSelect};

pub(super) fn write(f: &mut Formatter<'_>, inst: &Inst, shape: &Shape) -> fmt::Result {
    match inst.format {
        Format::Sop1 | Format::Sop2 | Format::Sopc | Format::Sopk | Format::Sopp | Format::Vopd => Ok(()),
        Format::Vop1 | Format::Vop2 | Format::Vopc | Format::Vop3 | Format::Vop3p | Format::Mai | Format::ScaledMai => {
            vector(f, inst, shape)
        }
        _ => memory(f, inst),
    }
}

fn word_if(f: &mut Formatter<'_>, condition: bool, word: &str) -> fmt::Result {
    if condition { write!(f, " {word}") } else { Ok(()) }
}

fn number(f: &mut Formatter<'_>, name: &str, value: impl Into<i32>) -> fmt::Result {
    match value.into() {
        0 => Ok(()),
        value => write!(f, " {name}:{value}"),
    }
}

fn list(f: &mut Formatter<'_>, name: &str, values: impl Iterator<Item = u32>) -> fmt::Result {
    write!(f, " {name}:")?;
    for (index, value) in values.enumerate() {
        write!(f, "{}{value}", if index == 0 { '[' } else { ',' })?;
    }
    f.write_str("]")
}

/// The bits of `value` that `listed` selects, unless they are all at their default.
fn bit_list(f: &mut Formatter<'_>, name: &str, value: u8, listed: u8, default: u8) -> fmt::Result {
    if (value ^ default) & listed == 0 {
        return Ok(());
    }
    list(f, name, (0..4).filter(|bit| listed >> bit & 1 != 0).map(|bit| u32::from(value >> bit & 1)))
}

fn vector(f: &mut Formatter<'_>, inst: &Inst, shape: &Shape) -> fmt::Result {
    let modifiers = &inst.modifiers;
    if let Extension::TruthTable(table) = modifiers.extension {
        if table > 10 { write!(f, " bitop3:{table:#x}")? } else { number(f, "bitop3", table)? }
    }
    let has_dpp = matches!(modifiers.extension, Extension::Dpp(_) | Extension::Dpp8 { .. });
    let listed = shape.mask(flag::LISTS0, if has_dpp && inst.op.name().starts_with("v_cmp") { 3 } else { 4 });
    bit_list(f, "op_sel", modifiers.op_sel, listed, 0)?;
    // Where the bits are not a list, they are a number.
    let unlisted =
        if listed == 0 && inst.op != Op::VCndmaskB16 { modifiers.op_sel & shape.mask(flag::SEL0, 4) } else { 0 };
    match inst.format {
        Format::Vop3 if inst.op.has(property::WRITES_SOURCE) => {
            word_if(f, unlisted & 2 != 0, "bound_ctrl:1")?;
            word_if(f, unlisted & 1 != 0, "fi:1")?;
        }
        Format::Vop3 if shape.has(flag::SEL2) => number(f, "byte_sel", unlisted >> 2)?,
        Format::Vop3 if shape.has(flag::SEL1) => number(f, "byte_sel", unlisted >> 1 | (unlisted & 1) << 1)?,
        Format::Vop3p => {
            number(f, "index_key", unlisted)?;
            let sources = (1 << inst.sources().len()) - 1;
            if inst.op.has(property::IS_MIXED_PRECISION) {
                bit_list(f, "op_sel_hi", modifiers.op_sel_hi, sources, 0)?;
            } else {
                bit_list(f, "op_sel_hi", modifiers.op_sel_hi, sources, 7)?;
                bit_list(f, "neg_lo", modifiers.neg, sources, 0)?;
                bit_list(f, "neg_hi", modifiers.neg_hi, sources, 0)?;
            }
        }
        Format::ScaledMai => bit_list(f, "op_sel_hi", modifiers.op_sel_hi, 7, 7)?,
        _ => {}
    }
    word_if(f, modifiers.clamp, "clamp")?;
    f.write_str(["", " mul:2", " mul:4", " div:2"][usize::from(modifiers.omod & 3)])?;
    match modifiers.extension {
        Extension::Dpp(value) => dpp(f, value, inst.target.generation()),
        Extension::Dpp8 { lanes, fetch_inactive } => {
            list(f, "dpp8", (0..8).map(|lane| lanes >> (3 * lane) & 7))?;
            word_if(f, fetch_inactive, "fi:1")
        }
        Extension::Sdwa(value) => sdwa(f, value, shape),
        Extension::Mfma { cbsz, abid, blgp } => {
            number(f, "cbsz", cbsz)?;
            number(f, "abid", abid)?;
            let negates = inst.target.instruction_set() != InstructionSet::Cdna2 && inst.op.name().ends_with("f64");
            if negates { bit_list(f, "neg", blgp, 7, 0) } else { number(f, "blgp", blgp) }
        }
        Extension::None | Extension::TruthTable(_) => Ok(()),
    }
}

fn dpp(f: &mut Formatter<'_>, dpp: Dpp, generation: Generation) -> fmt::Result {
    match dpp.control {
        DppControl::QuadPerm(lanes) => list(f, "quad_perm", (0..4).map(|lane| u32::from(lanes) >> (2 * lane) & 3)),
        DppControl::RowShl(amount) => write!(f, " row_shl:{amount}"),
        DppControl::RowShr(amount) => write!(f, " row_shr:{amount}"),
        DppControl::RowRor(amount) => write!(f, " row_ror:{amount}"),
        DppControl::WaveShl => f.write_str(" wave_shl:1"),
        DppControl::WaveRol => f.write_str(" wave_rol:1"),
        DppControl::WaveShr => f.write_str(" wave_shr:1"),
        DppControl::WaveRor => f.write_str(" wave_ror:1"),
        DppControl::RowMirror => f.write_str(" row_mirror"),
        DppControl::RowHalfMirror => f.write_str(" row_half_mirror"),
        DppControl::RowBcast15 => f.write_str(" row_bcast:15"),
        DppControl::RowBcast31 => f.write_str(" row_bcast:31"),
        DppControl::RowShare(lane) if generation == Generation::Cdna => write!(f, " row_newbcast:{lane}"),
        DppControl::RowShare(lane) => write!(f, " row_share:{lane}"),
        DppControl::RowXmask(mask) => write!(f, " row_xmask:{mask}"),
    }?;
    write!(f, " row_mask:{:#x} bank_mask:{:#x}", dpp.row_mask, dpp.bank_mask)?;
    word_if(f, dpp.bound_ctrl, "bound_ctrl:1")?;
    word_if(f, dpp.fetch_inactive, "fi:1")
}

fn sdwa(f: &mut Formatter<'_>, sdwa: Sdwa, shape: &Shape) -> fmt::Result {
    let select = |f: &mut Formatter<'_>, name, select| match select {
        SdwaSelect::Byte(byte) => write!(f, " {name}_sel:BYTE_{byte}"),
        SdwaSelect::Word(word) => write!(f, " {name}_sel:WORD_{word}"),
        SdwaSelect::Dword => write!(f, " {name}_sel:DWORD"),
    };
    if shape.has(flag::SDWA_DST) {
        select(f, "dst", sdwa.dst)?;
        write!(f, " dst_unused:UNUSED_{}", ["PAD", "SEXT", "PRESERVE"][sdwa.unused as usize])?;
    }
    select(f, "src0", sdwa.src[0])?;
    if shape.slot(Field::Src1).is_some() { select(f, "src1", sdwa.src[1]) } else { Ok(()) }
}

fn memory(f: &mut Formatter<'_>, inst: &Inst) -> fmt::Result {
    let modifiers = &inst.modifiers;
    if inst.format == Format::Mtbuf {
        immediates::buffer_format(f, inst.target.generation(), modifiers.format.into())?;
    }
    word_if(f, modifiers.idxen, "idxen")?;
    word_if(f, modifiers.offen, "offen")?;
    match inst.format {
        Format::Smem if inst.op.has(property::IS_PREFETCH) => {}
        Format::Smem => {
            let has_register =
                inst.slots().any(|(slot, operand)| slot.field == Field::ScalarOffset && operand != Operand::Off);
            let shows_zero = inst.target.generation() != Generation::Rdna3 && !modifiers.is_offset_omitted;
            if has_register && (modifiers.offset != 0 || shows_zero) {
                write!(f, " offset:{}", SignedHex(modifiers.offset))?;
            }
        }
        _ if inst.op == Op::DsSwizzleB32 && modifiers.offset != 0 => {
            f.write_str(" offset:")?;
            immediates::swizzle(f, modifiers.offset as u16)?;
        }
        _ if inst.op.traits().pair_stride().is_some() => {
            number(f, "offset0", modifiers.offset & 0xff)?;
            number(f, "offset1", modifiers.offset >> 8)?;
        }
        _ => number(f, "offset", modifiers.offset)?,
    }
    word_if(f, modifiers.gds, "gds")?;
    word_if(f, inst.op == Op::BufferStoreLdsDword, "lds")?;
    cache(f, inst)?;
    word_if(f, modifiers.lds, "lds")
}

fn cache(f: &mut Formatter<'_>, inst: &Inst) -> fmt::Result {
    let cache = inst.modifiers.cache;
    let names = match inst.target.instruction_set() {
        InstructionSet::Rdna4 => return hint_and_scope(f, inst),
        InstructionSet::Cdna3 | InstructionSet::Cdna4 if inst.format != Format::Smem => ["sc0", "nt", "", "sc1"],
        _ => ["glc", "slc", "dlc", "scc"],
    };
    let bits = [Cache::GLC, Cache::SLC, Cache::DLC, Cache::SC1];
    bits.into_iter().zip(names).try_for_each(|(bit, name)| word_if(f, cache.contains(bit), name))
}

fn hint_and_scope(f: &mut Formatter<'_>, inst: &Inst) -> fmt::Result {
    let (hint, scope) = (inst.modifiers.cache.0 & 7, inst.modifiers.cache.0 >> 3 & 3);
    let is_store = matches!(inst.op.traits().kind(), Some(MemoryKind::Store | MemoryKind::Irregular { writes: true }));
    let (kind, name) = match hint {
        _ if inst.op.traits().is_atomic() => {
            let cascades = scope >= 2;
            let name = match hint {
                1..=3 => ["RETURN", "NT", "NT_RETURN"][usize::from(hint - 1)],
                4 | 5 if cascades => "CASCADE_RT",
                6 | 7 if cascades => "CASCADE_NT",
                _ => "",
            };
            ("ATOMIC", name)
        }
        3 if scope == 3 => (if is_store { "STORE" } else { "LOAD" }, "BYPASS"),
        _ if is_store => ("STORE", ["", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"][usize::from(hint)]),
        _ => ("LOAD", ["", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", ""][usize::from(hint)]),
    };
    match (hint, name) {
        (0, _) => {}
        (_, "") if kind == "ATOMIC" => write!(f, " th:TH_ATOMIC_{hint:#x}")?,
        (_, "") => write!(f, " th:{hint:#x}")?,
        _ => write!(f, " th:TH_{kind}_{name}")?,
    }
    f.write_str(["", " scope:SCOPE_SE", " scope:SCOPE_DEV", " scope:SCOPE_SYS"][usize::from(scope)])
}
