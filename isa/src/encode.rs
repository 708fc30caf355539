//! From an instruction to bytes. Each result is decoded again, so what does not fit is an error and never other code.

use crate::codes::{self, extension};
use crate::inst::MAX_OPERANDS;
use crate::layout::{self, Bits, CACHE_FIELDS, Field, Layout, Words};
use crate::op::property;
use crate::tables::{Row, Slot, Table, flag, style};
use crate::{
    Cache, EncodeError, Extension, File, Format, Inst, Modifiers, Op, Operand, Reg, Sdwa, Target, WaveSize, decode,
};

/// Appends the instruction's bytes. They are certain to decode to the same operation, operands and modifiers.
pub fn encode(inst: &Inst, code: &mut Vec<u8>) -> Result<(), EncodeError> {
    let (bytes, size) = assemble(inst).ok_or_else(|| does_not_fit(inst))?;
    code.extend_from_slice(&bytes[..usize::from(size)]);
    Ok(())
}

fn does_not_fit(inst: &Inst) -> EncodeError {
    let Modifiers { offset, cache, .. } = inst.modifiers;
    let what = format!("operands {:?}, offset {offset} and cache bits {:#x}", inst.operands(), cache.0);
    EncodeError::DoesNotFit { target: inst.target, op: inst.op, what }
}

impl Inst {
    /// Chooses the shortest format that holds the operands, and sets `size`. An atomic that is given a result returns,
    /// and a buffer instruction that is given one address register takes it as an offset.
    pub fn new(target: Target, wave_size: WaveSize, op: Op, operands: &[Operand]) -> Result<Self, EncodeError> {
        let mut attempt = None;
        for row in Table::of(target, wave_size).rows_of(op).filter(|row| row.format != Format::Vopd) {
            let inst = attempt.insert(Self::with_defaults(target, wave_size, row, operands));
            if let Some((_, size)) = assemble(inst).filter(|_| operands.len() <= MAX_OPERANDS) {
                return Ok(Self { size, ..*inst });
            }
        }
        Err(attempt.map_or(EncodeError::NoSuchOp { target, op }, |inst| does_not_fit(&inst)))
    }

    fn with_defaults(target: Target, wave_size: WaveSize, row: &Row, operands: &[Operand]) -> Self {
        let slots = row.shape().slots;
        let mut inst = Self {
            op: row.op,
            second: None,
            target,
            wave_size,
            format: row.format,
            size: 0,
            modifiers: Modifiers::default(),
            operands: std::array::from_fn(|index| operands.get(index).copied().unwrap_or(Operand::Off)),
            operand_count: operands.len().min(MAX_OPERANDS) as u8,
            result_count: 0,
        };
        match row.format {
            Format::Vop3p if !row.op.has(property::IS_MIXED_PRECISION) => inst.modifiers.op_sel_hi = 7,
            Format::Mai | Format::ScaledMai => inst.modifiers.extension = Extension::Mfma { cbsz: 0, abid: 0, blgp: 0 },
            Format::Vop3 if matches!(row.op, Op::VBitop3B16 | Op::VBitop3B32) => {
                inst.modifiers.extension = Extension::TruthTable(0);
            }
            Format::Ds => inst.modifiers.gds = row.op.has(property::IS_GLOBAL_SYNC),
            Format::Mubuf | Format::Mtbuf => {
                let address = inst.slots().find(|(slot, _)| slot.field == Field::Address);
                let count = address.and_then(|(_, operand)| operand.reg()).map_or(0, |reg| reg.count);
                (inst.modifiers.offen, inst.modifiers.idxen) = (count > 0, count > 1);
            }
            _ if inst.has_optional_result() && operands.len() == slots.len() => inst.modifiers.cache = Cache::RETURN,
            _ => {}
        }
        inst.result_count = inst.slots().filter(|(slot, _)| slot.field.is_result()).count() as u8;
        inst
    }
}

fn assemble(inst: &Inst) -> Option<([u8; size_of::<Words>()], u8)> {
    let layout = Table::of(inst.target, inst.wave_size).layout(inst.format)?;
    let mut words: Words = std::array::from_fn(|index| layout.signature[index] | layout.filler[index]);
    match inst.halves() {
        Some([x, y]) => {
            Encoder { inst: &x, layout: &layout.x_half(), words: &mut words }.run()?;
            Encoder { inst: &y, layout, words: &mut words }.run()?;
        }
        None => Encoder { inst, layout, words: &mut words }.run()?,
    }
    let mut bytes = [0; _];
    for (chunk, word) in bytes.as_chunks_mut().0.iter_mut().zip(words) {
        *chunk = word.to_le_bytes();
    }
    let decoded = decode(inst.target, inst.wave_size, &bytes).ok()?;
    (Inst { size: inst.size, ..decoded } == *inst).then_some((bytes, decoded.size))
}

struct Encoder<'a> {
    inst: &'a Inst,
    layout: &'a Layout,
    words: &'a mut Words,
}

impl Encoder<'_> {
    fn run(&mut self) -> Option<()> {
        let row = self.inst.row()?;
        self.put(Field::Opcode, row.opcode);
        if row.shape().slots.is_empty() {
            self.put(Field::Dst, false);
        }
        if self.layout.has(Field::Offset) {
            self.memory_modifiers(row);
        } else {
            self.long_modifiers();
        }
        for (slot, operand) in self.inst.slots() {
            self.operand(slot, operand);
        }
        if row.shape().has(flag::DPP | flag::DPP8 | flag::SDWA) {
            self.extension();
        }
        Some(())
    }

    fn put(&mut self, field: Field, value: impl Into<u32>) {
        let bits = self.layout.bits(field);
        bits.set(self.words, value.into() >> bits.scale);
    }

    /// In the word after the format's own.
    fn put_extra(&mut self, bits: Bits, value: impl Into<u32>) {
        Bits { word: self.layout.words, ..bits }.set(self.words, value.into());
    }

    fn put_extra_mask(&mut self, bits: [Bits; 2], mask: u8) {
        self.put_extra(bits[0], mask);
        self.put_extra(bits[1], mask >> 1);
    }

    fn long_modifiers(&mut self) {
        let modifiers = self.inst.modifiers;
        let (neg, abs, omod) = match modifiers.extension {
            Extension::TruthTable(table) => (table, table >> 3, table >> 6),
            _ => (modifiers.neg, modifiers.abs | modifiers.neg_hi, modifiers.omod),
        };
        self.put(Field::Neg, neg);
        self.put(Field::Abs, abs);
        self.put(Field::Omod, omod);
        self.put(Field::Clamp, modifiers.clamp);
        self.put(Field::OpSel, modifiers.op_sel);
        self.put(Field::OpSelHi, modifiers.op_sel_hi);
        self.put(Field::OpSelHi2, modifiers.op_sel_hi >> 2);
        if let Extension::Mfma { cbsz, abid, blgp } = modifiers.extension {
            self.put(Field::Cbsz, cbsz);
            self.put(Field::Abid, abid);
            self.put(Field::Blgp, blgp);
        }
    }

    fn memory_modifiers(&mut self, row: &Row) {
        let modifiers = self.inst.modifiers;
        self.put(Field::Offset, modifiers.offset as u32);
        self.put(Field::HasOffset, !modifiers.is_offset_omitted && row.shape().slot(Field::Base).is_some());
        self.put(Field::Offen, modifiers.offen);
        self.put(Field::Idxen, modifiers.idxen);
        self.put(Field::Lds, modifiers.lds || row.op == Op::BufferStoreLdsDword);
        self.put(Field::Gds, modifiers.gds);
        self.put(Field::BufferFormat, modifiers.format);
        for (bit, field) in CACHE_FIELDS.into_iter().enumerate() {
            self.put(field, modifiers.cache.0 >> bit);
        }
    }

    fn operand(&mut self, slot: &Slot, operand: Operand) {
        let inst = self.inst;
        let mut code = codes::operand_code(inst.target, operand);
        match (slot.field, operand) {
            (_, Operand::Literal(bits)) => self.words[usize::from(self.layout.words)] = bits,
            (Field::Base | Field::ScalarOffset, Operand::Off) if !self.layout.has(Field::HasScalarOffset) => {
                code = layout::no_base(inst.target.instruction_set());
            }
            (Field::ScalarOffset, Operand::Reg(_)) if inst.modifiers.is_offset_omitted => {
                return self.put(Field::Offset, code);
            }
            (Field::ScalarOffset, Operand::Reg(_)) => self.put(Field::HasScalarOffset, true),
            (Field::Address, Operand::Reg(_)) => self.put(Field::HasAddress, true),
            _ => {}
        }
        if let Operand::Reg(Reg { file: File::Accumulator, .. }) = operand
            && let Some(field) = inst.accumulator_field(slot)
        {
            self.put(field, true);
        }
        if slot.is(style::HALF) && self.layout.words == 1 && inst.modifiers.op_sel & slot.field.modifier_bit() != 0 {
            code |= codes::HIGH_HALF;
        }
        self.put(slot.field, code);
    }

    /// Moves the first source into the extra word, and leaves the code that announces that word in its place.
    fn extension(&mut self) {
        let modifiers = self.inst.modifiers;
        let marker = match modifiers.extension {
            Extension::Dpp(dpp) => {
                self.put_extra(extension::CONTROL, dpp.control.code());
                self.put_extra(extension::ROW_MASK, dpp.row_mask);
                self.put_extra(extension::BANK_MASK, dpp.bank_mask);
                self.put_extra(extension::BOUND_CTRL, dpp.bound_ctrl);
                self.put_extra(extension::FETCH_INACTIVE, dpp.fetch_inactive);
                if self.layout.words == 1 {
                    self.put_extra_mask(extension::DPP_NEG, modifiers.neg);
                    self.put_extra_mask(extension::DPP_ABS, modifiers.abs);
                }
                codes::DPP
            }
            Extension::Dpp8 { lanes, fetch_inactive } => {
                self.put_extra(extension::LANES, lanes);
                if fetch_inactive { codes::DPP8_FETCH_INACTIVE } else { codes::DPP8 }
            }
            Extension::Sdwa(sdwa) => {
                self.sdwa(sdwa);
                codes::SDWA
            }
            _ => return,
        };
        self.put_extra(extension::SRC0, self.layout.bits(Field::Src0).get(self.words));
        self.put(Field::Src0, marker);
    }

    fn sdwa(&mut self, sdwa: Sdwa) {
        let inst = self.inst;
        self.put_extra_mask(extension::SDWA_NEG, inst.modifiers.neg);
        self.put_extra_mask(extension::SDWA_ABS, inst.modifiers.abs);
        self.put_extra_mask(extension::SEXT, sdwa.sext);
        for (slot, operand) in inst.slots() {
            let code = codes::operand_code(inst.target, operand);
            match slot.field {
                Field::Src0 | Field::Src1 => {
                    let index = usize::from(slot.field == Field::Src1);
                    self.put_extra(extension::SELECT[index], sdwa.src[index].code());
                    self.put_extra(extension::IS_SCALAR[index], code < codes::FIRST_VGPR);
                }
                Field::Dst => {
                    self.put_extra(extension::DST_SELECT, sdwa.dst.code());
                    self.put_extra(extension::DST_UNUSED, sdwa.unused as u32);
                    self.put_extra(extension::CLAMP, inst.modifiers.clamp);
                    self.put_extra(extension::OMOD, inst.modifiers.omod);
                }
                Field::VccResult if inst.format == Format::Vopc && operand != Reg::VCC.into() => {
                    self.put_extra(extension::MASK, code);
                    self.put_extra(extension::HAS_MASK, true);
                }
                _ => {}
            }
        }
    }
}
