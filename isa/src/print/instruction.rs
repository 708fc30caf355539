//! An instruction's mnemonic and operands.

use std::fmt::{self, Display, Formatter};

use super::numbers::SignedHex;
use super::{immediates, modifiers};
use crate::instruction_set::Generation;
use crate::layout::Field;
use crate::op::property;
use crate::tables::{Kind, Shape, Slot, Table, flag, style};
use crate::{Extension, File, Format, InlineFloat, Inst, Op, Operand, Reg, Special};

impl Display for Inst {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some([x, y]) = self.halves() {
            return write!(f, "{x} :: {y}");
        }
        let Some(row) = self.row() else { return f.write_str(self.op.name()) };
        f.write_str(row.mnemonic())?;
        f.write_str(self.suffix())?;
        if self.op == Op::SEndpgm && self.immediate() == 0 {
            return Ok(());
        }
        let mut separator = " ";
        for (slot, operand) in self.slots() {
            if slot.field != Field::VccSource || self.format != Format::Vopd {
                f.write_str(std::mem::replace(&mut separator, ", "))?;
                // A prefetch prints its offset before its offset register.
                if slot.field == Field::ScalarOffset && self.op.has(property::IS_PREFETCH) {
                    write!(f, "{}, ", SignedHex(self.modifiers.offset))?;
                }
                self.write_operand(f, row.shape(), slot, operand)?;
            }
        }
        modifiers::write(f, self, row.shape())
    }
}

impl Inst {
    /// Tells apart the encodings of an operation that has several.
    fn suffix(&self) -> &'static str {
        let table = Table::of(self.target, self.wave_size);
        let has_twin = || table.rows_of(self.op).any(|row| row.format != self.format && row.format != Format::Vopd);
        match (self.format, self.modifiers.extension) {
            (Format::Vop3 | Format::Vop3p, Extension::Dpp(_) | Extension::Dpp8 { .. }) => "_e64_dpp",
            (Format::Vopc, Extension::Dpp(_) | Extension::Dpp8 { .. }) => "",
            (_, Extension::Dpp(_) | Extension::Dpp8 { .. }) => "_dpp",
            (_, Extension::Sdwa(_)) => "_sdwa",
            _ if self.operand_count == 0 => "",
            _ if self.op == Op::VReadfirstlaneB32 => "",
            (Format::Vop1 | Format::Vop2 | Format::Vopc, _) if has_twin() => "_e32",
            (Format::Vop3, _) if has_twin() => "_e64",
            _ => "",
        }
    }

    fn write_operand(&self, f: &mut Formatter<'_>, shape: &Shape, slot: &Slot, operand: Operand) -> fmt::Result {
        let modifiers = &self.modifiers;
        let bit = slot.field.modifier_bit();
        let is_packed = self.format == Format::Vop3p && !self.op.has(property::IS_MIXED_PRECISION);
        let sext = match modifiers.extension {
            Extension::Sdwa(sdwa) => sdwa.sext,
            _ if shape.has(flag::NEG_IS_SEXT0 | flag::NEG_IS_SEXT1) => {
                modifiers.neg & shape.mask(flag::NEG_IS_SEXT0, 2)
            }
            _ => 0,
        };
        let has_abs = modifiers.abs & bit != 0;
        let is_constant = matches!(operand, Operand::Int(_) | Operand::Float(_) | Operand::Literal(_));
        let (open, close) = match modifiers.neg & bit != 0 && !is_packed {
            _ if sext & bit != 0 => ("sext(", ")"),
            true if has_abs => ("-|", "|"),
            true if is_constant => ("neg(", ")"),
            true => ("-", ""),
            false if has_abs => ("|", "|"),
            false => return self.write_bare_operand(f, slot, operand),
        };
        f.write_str(open)?;
        self.write_bare_operand(f, slot, operand)?;
        f.write_str(close)
    }

    fn write_bare_operand(&self, f: &mut Formatter<'_>, slot: &Slot, operand: Operand) -> fmt::Result {
        match operand {
            Operand::Off if self.op.has(property::IS_PREFETCH) => f.write_str("null"),
            Operand::Off if self.format == Format::Smem => match self.modifiers.offset {
                0 if self.target.generation() == Generation::Rdna3 => f.write_str("null"),
                offset => SignedHex(offset).fmt(f),
            },
            Operand::Off => f.write_str("off"),
            Operand::Null => f.write_str("null"),
            Operand::Reg(reg) => {
                write_register(f, reg, self.target.generation())?;
                if slot.is(style::HALF) && reg.file == File::Vector {
                    f.write_str(if self.modifiers.op_sel & slot.field.modifier_bit() == 0 { ".l" } else { ".h" })?;
                }
                Ok(())
            }
            Operand::Int(value) => value.fmt(f),
            Operand::Float(value) if slot.is(style::HEX_FLOAT) => write!(f, "{:#x}", value.f16_bits()),
            Operand::Float(value) => f.write_str(float_text(value, self.is_double(slot))),
            Operand::Literal(bits) => self.write_literal(f, slot, bits),
            Operand::Special(special) => f.write_str(special_text(special)),
            Operand::Imm(value) => immediates::write(f, self, slot, value as u16),
        }
    }

    fn is_double(&self, slot: &Slot) -> bool {
        match self.format {
            Format::Vop3p => false,
            Format::Mai | Format::ScaledMai => self.op.name().ends_with("f64"),
            _ => slot.words == 2,
        }
    }

    /// A literal that an inline constant could stand for is marked, so that it assembles to a literal again.
    fn write_literal(&self, f: &mut Formatter<'_>, slot: &Slot, bits: u32) -> fmt::Result {
        let bits = if slot.is(style::NARROW) { bits & 0xffff } else { bits };
        let is_inlinable = match Operand::constant(bits) {
            Operand::Int(value) if self.op == Op::SSetregImm32B32 => return value.fmt(f),
            Operand::Float(value) if self.op == Op::SSetregImm32B32 => return f.write_str(float_text(value, false)),
            _ if slot.kind == Kind::Immediate || slot.is(style::HEX_FLOAT) => false,
            Operand::Int(value) => slot.words < 2 || value >= 0,
            Operand::Float(_) => slot.words < 2,
            _ => false,
        };
        if is_inlinable { write!(f, "lit({bits:#x})") } else { write!(f, "{bits:#x}") }
    }
}

fn float_text(value: InlineFloat, is_double: bool) -> &'static str {
    let inverse_two_pi = if is_double { "0.15915494309189532" } else { "0.15915494" };
    ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", inverse_two_pi][value as usize]
}

fn special_text(special: Special) -> &'static str {
    match special {
        Special::SharedBase => "src_shared_base",
        Special::SharedLimit => "src_shared_limit",
        Special::PrivateBase => "src_private_base",
        Special::PrivateLimit => "src_private_limit",
        Special::PopsExitingWaveId => "src_pops_exiting_wave_id",
        Special::VccZero => "src_vccz",
        Special::ExecZero => "src_execz",
        Special::Scc => "src_scc",
    }
}

/// With RDNA's names, so CDNA's FLAT_SCRATCH is `s[102:103]`.
impl Display for Reg {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_register(f, *self, Generation::Rdna3)
    }
}

fn write_register(f: &mut Formatter<'_>, reg: Reg, generation: Generation) -> fmt::Result {
    let pair = |f: &mut Formatter<'_>, name| {
        f.write_str(name)?;
        f.write_str(if reg.count == 1 { ["_lo", "_hi"][usize::from(reg.index & 1)] } else { "" })
    };
    let (prefix, number) = match (reg.file, reg.index) {
        (File::Vector, index) => ("v", index),
        (File::Accumulator, index) => ("a", index),
        (File::Scalar, 102 | 103) if generation == Generation::Cdna => return pair(f, "flat_scratch"),
        (File::Scalar, 104 | 105) if generation == Generation::Cdna => return pair(f, "xnack_mask"),
        (File::Scalar, 106 | 107) => return pair(f, "vcc"),
        (File::Scalar, index @ 108..=123) => ("ttmp", index - 108),
        (File::Scalar, 124) => return f.write_str("m0"),
        (File::Scalar, 126 | 127) => return pair(f, "exec"),
        (File::Scalar, 128) => return f.write_str("scc"),
        (File::Scalar, index) => ("s", index),
    };
    f.write_str(prefix)?;
    match reg.count {
        0 | 1 => write!(f, "{number}"),
        count => write!(f, "[{number}:{}]", number + u16::from(count) - 1),
    }
}
