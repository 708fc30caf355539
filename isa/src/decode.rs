//! From bytes to an instruction. Every set bit must have a meaning, or lie in the field of an operand that the
//! instruction lacks, so nothing is decoded by guessing.

use crate::codes::{self, extension};
use crate::inst::MAX_OPERANDS;
use crate::instruction_set::Generation;
use crate::layout::{self, Bits, CACHE_FIELDS, Field, Layout, Words};
use crate::op::property;
use crate::tables::{Kind, Row, Shape, Slot, Table, flag, style};
use crate::{
    Cache, DecodeError, Dpp, DppControl, Extension, File, Format, Inst, Modifiers, Op, Operand, Reg, Sdwa, SdwaSelect,
    SdwaUnused, Target, WaveSize,
};

/// Decodes the instruction at the start of `bytes`.
pub fn decode(target: Target, wave_size: WaveSize, bytes: &[u8]) -> Result<Inst, DecodeError> {
    let mut words = Words::default();
    for (word, chunk) in words.iter_mut().zip(bytes.as_chunks().0) {
        *word = u32::from_le_bytes(*chunk);
    }
    let table = Table::of(target, wave_size);
    let (inst, size) = match table.identify(&words) {
        Some((layout, row)) => {
            let mut decoder = Decoder::new(target, wave_size, layout, row, words);
            let is_known = decoder.run(table).is_some();
            (is_known.then_some(decoder.inst), decoder.inst.size)
        }
        None => match layout::graphics(target.instruction_set(), words[0]) {
            Some((name, size)) => return Err(DecodeError::Graphics { name, size }),
            None => (None, 4),
        },
    };
    if bytes.len() < usize::from(size) {
        return Err(DecodeError::Truncated);
    }
    inst.ok_or(DecodeError::Unknown { target, word: words[0] })
}

struct Decoder<'a> {
    words: Words,
    /// The bits that have been given a meaning.
    used: Words,
    layout: &'a Layout,
    shape: &'static Shape,
    inst: Inst,
}

impl<'a> Decoder<'a> {
    fn new(target: Target, wave_size: WaveSize, layout: &'a Layout, row: &Row, words: Words) -> Self {
        let inst = Inst {
            op: row.op,
            second: None,
            target,
            wave_size,
            format: row.format,
            size: 4 * layout.words,
            modifiers: Modifiers::default(),
            operands: [Operand::Off; MAX_OPERANDS],
            operand_count: 0,
            result_count: 0,
        };
        let used = std::array::from_fn(|index| layout.signature_mask[index] | layout.filler[index]);
        Self { words, used, layout, shape: row.shape(), inst }
    }

    fn run(&mut self, table: &Table) -> Option<()> {
        self.take(Field::Opcode);
        match self.inst.format {
            Format::Sop1 | Format::Sop2 | Format::Sopc | Format::Sopk | Format::Sopp => {}
            Format::Vop1 | Format::Vop2 | Format::Vopc => self.extension()?,
            Format::Vop3 | Format::Vop3p | Format::Mai | Format::ScaledMai => {
                self.long_modifiers();
                self.extension()?;
            }
            Format::Vopd => self.x_half(table)?,
            _ => self.memory_modifiers(),
        }
        let y_start = usize::from(self.inst.operand_count);
        self.operands()?;
        self.ignore_absent_operands()?;
        if self.inst.second.is_some() {
            self.finish_pair(y_start)?;
        }
        (0..usize::from(self.inst.size / 4)).all(|index| self.words[index] & !self.used[index] == 0).then_some(())
    }

    /// Hardware ignores these fields, and assemblers differ in what they leave there.
    fn ignore_absent_operands(&mut self) -> Option<()> {
        use Field::*;
        for field in [Dst, Src0, Src1, Src2, Imm, Address, Data0, Data1, Base, ScalarOffset] {
            if self.shape.slot(field).is_some_and(|slot| !self.inst.omits(slot)) {
                continue;
            }
            let code = self.take(field);
            let is_source = matches!(field, Src0 | Src1 | Src2) && self.inst.format != Format::Vopd;
            // It is not documented whether such a code still makes the instruction longer.
            if is_source && codes::ANNOUNCE_A_WORD.contains(&code) {
                return None;
            }
            let is_long = matches!(self.inst.format, Format::Vop3 | Format::Vop3p);
            if is_source && is_long && !self.inst.op.has(property::READS_RESULT) {
                self.take_some(Neg, field.modifier_bit());
                self.take_some(Abs, field.modifier_bit());
            }
        }
        // The `ds_` instructions with no operands do use their offset.
        if self.shape.slots.is_empty() && self.inst.format != Format::Ds {
            self.take(Offset);
        }
        Some(())
    }

    fn take_bits(&mut self, bits: Bits, mask: u32) -> u32 {
        self.used[usize::from(bits.word)] |= (mask & bits.mask()) << bits.shift;
        (bits.get(&self.words) & mask) << bits.scale
    }

    fn take(&mut self, field: Field) -> u32 {
        self.take_bits(self.layout.bits(field), u32::MAX)
    }

    fn take_some(&mut self, field: Field, mask: u8) -> u8 {
        self.take_bits(self.layout.bits(field), mask.into()) as u8
    }

    fn take_if(&mut self, field: Field, flag: u32) -> u32 {
        if self.shape.has(flag) { self.take(field) } else { 0 }
    }

    /// From the word after the format's own.
    fn take_extra(&mut self, bits: Bits) -> u32 {
        self.inst.size = 4 * self.layout.words + 4;
        self.take_bits(Bits { word: self.layout.words, ..bits }, u32::MAX)
    }

    /// A bit for each of the first two sources, where the pair of flags that starts at `flag` allows it.
    fn take_extra_mask(&mut self, bits: [Bits; 2], flag: u32) -> u8 {
        let allowed = self.shape.mask(flag, 2);
        (0..2)
            .filter(|index| allowed >> index & 1 != 0)
            .map(|index| (self.take_extra(bits[index]) as u8) << index)
            .sum()
    }

    fn literal(&mut self) -> Option<Operand> {
        let word = usize::from(self.layout.words);
        self.inst.size = 4 * self.layout.words + 4;
        self.used[word] = u32::MAX;
        (self.inst.modifiers.extension == Extension::None).then_some(Operand::Literal(self.words[word]))
    }

    fn long_modifiers(&mut self) {
        let (shape, op) = (self.shape, self.inst.op);
        let neg = self.take_some(Field::Neg, shape.mask(flag::NEG0, 3));
        let abs = self.take_some(Field::Abs, shape.mask(flag::ABS0, 3));
        let omod = self.take_if(Field::Omod, flag::OMOD) as u8;
        let mut modifiers = Modifiers {
            op_sel: self.take_some(Field::OpSel, shape.mask(flag::SEL0, 4)),
            clamp: self.take_if(Field::Clamp, flag::CLAMP) != 0,
            ..Modifiers::default()
        };
        if matches!(op, Op::VBitop3B16 | Op::VBitop3B32) {
            modifiers.extension = Extension::TruthTable(neg | abs << 3 | omod << 6);
        } else if self.inst.format == Format::Vop3p && !op.has(property::IS_MIXED_PRECISION) {
            (modifiers.neg, modifiers.neg_hi) = (neg, abs);
        } else {
            (modifiers.neg, modifiers.abs, modifiers.omod) = (neg, abs, omod);
        }
        if self.layout.has(Field::OpSelHi) {
            let unused = if self.inst.format == Format::Vop3p { !shape.mask(flag::SEL_HI0, 3) & 7 } else { 0 };
            modifiers.op_sel_hi = (self.take(Field::OpSelHi) | self.take(Field::OpSelHi2) << 2) as u8 | unused;
        }
        if self.inst.format == Format::ScaledMai {
            // AMD's own assembler sets the selectors of a third scale, which does not exist.
            self.take(Field::OpSel);
            modifiers.op_sel_hi &= 3;
        }
        if self.layout.has(Field::Cbsz) {
            let [cbsz, abid, blgp] = [Field::Cbsz, Field::Abid, Field::Blgp].map(|field| self.take(field) as u8);
            modifiers.extension = Extension::Mfma { cbsz, abid, blgp };
        }
        self.inst.modifiers = modifiers;
    }

    fn extension(&mut self) -> Option<()> {
        self.inst.modifiers.extension = match self.layout.bits(Field::Src0).get(&self.words) {
            codes::DPP if self.shape.has(flag::DPP) => Extension::Dpp(self.dpp()?),
            code @ (codes::DPP8 | codes::DPP8_FETCH_INACTIVE) if self.shape.has(flag::DPP8) => Extension::Dpp8 {
                lanes: self.take_extra(extension::LANES),
                fetch_inactive: code == codes::DPP8_FETCH_INACTIVE,
            },
            codes::SDWA if self.shape.has(flag::SDWA) => Extension::Sdwa(self.sdwa()?),
            _ => return Some(()),
        };
        Some(())
    }

    fn dpp(&mut self) -> Option<Dpp> {
        if self.layout.words == 1 {
            self.inst.modifiers.neg = self.take_extra_mask(extension::DPP_NEG, flag::NEG0);
            self.inst.modifiers.abs = self.take_extra_mask(extension::DPP_ABS, flag::ABS0);
        }
        let target = self.inst.target;
        Some(Dpp {
            control: DppControl::from_code(target, self.take_extra(extension::CONTROL))?,
            row_mask: self.take_extra(extension::ROW_MASK) as u8,
            bank_mask: self.take_extra(extension::BANK_MASK) as u8,
            bound_ctrl: self.take_extra(extension::BOUND_CTRL) != 0,
            fetch_inactive: target.generation() != Generation::Cdna && self.take_extra(extension::FETCH_INACTIVE) != 0,
        })
    }

    fn sdwa(&mut self) -> Option<Sdwa> {
        self.inst.modifiers.neg = self.take_extra_mask(extension::SDWA_NEG, flag::SDWA_FLOAT0);
        self.inst.modifiers.abs = self.take_extra_mask(extension::SDWA_ABS, flag::SDWA_FLOAT0);
        let [first, second] = extension::SELECT.map(|bits| SdwaSelect::from_code(self.take_extra(bits)));
        let second = if self.shape.slot(Field::Src1).is_some() { second? } else { SdwaSelect::Dword };
        let sext = self.take_extra_mask(extension::SEXT, flag::SDWA_SEXT0);
        let mut sdwa = Sdwa { dst: SdwaSelect::Dword, unused: SdwaUnused::Pad, src: [first?, second], sext };
        if self.inst.format != Format::Vopc {
            sdwa.dst = SdwaSelect::from_code(self.take_extra(extension::DST_SELECT))?;
            sdwa.unused = SdwaUnused::from_code(self.take_extra(extension::DST_UNUSED))?;
            self.inst.modifiers.clamp = self.take_extra(extension::CLAMP) != 0;
            self.inst.modifiers.omod = self.take_extra(extension::OMOD) as u8;
        }
        Some(sdwa)
    }

    /// Decodes the X half's operands, and leaves the Y half's to come after them.
    fn x_half(&mut self, table: &Table) -> Option<()> {
        let layout = self.layout.x_half();
        let row = table.row_at(Format::Vopd, layout.bits(Field::Opcode).get(&self.words))?;
        let mut half = Decoder::new(self.inst.target, self.inst.wave_size, &layout, row, self.words);
        half.used = self.used;
        half.take(Field::Opcode);
        half.operands()?;
        half.ignore_absent_operands()?;
        self.used = half.used;
        self.inst = Inst { second: Some(self.inst.op), ..half.inst };
        Some(())
    }

    /// The two results lie in different banks, so Y's low bit is implied. Its result then moves up beside X's.
    fn finish_pair(&mut self, y_start: usize) -> Option<()> {
        let (x, y) = (self.inst.operands[0].reg()?, self.inst.operands[y_start].reg()?);
        self.inst.operands[y_start] = Reg::vector(y.index | !x.index & 1, 1).into();
        self.inst.operands[1..=y_start].rotate_right(1);
        Some(())
    }

    fn memory_modifiers(&mut self) {
        let mut modifiers = Modifiers {
            offen: self.take(Field::Offen) != 0,
            idxen: self.take(Field::Idxen) != 0,
            lds: self.take_if(Field::Lds, flag::LDS) != 0,
            gds: self.take_if(Field::Gds, flag::GDS) != 0,
            format: self.take(Field::BufferFormat) as u8,

            ..Modifiers::default()
        };
        if self.inst.op.traits().access.is_some() || self.inst.op.has(property::HAS_CACHE_BITS) {
            modifiers.cache =
                Cache(CACHE_FIELDS.iter().rev().fold(0, |bits, field| bits << 1 | self.take(*field) as u8));
        }
        if self.inst.op == Op::BufferStoreLdsDword {
            self.take(Field::Lds);
        }
        let spare_bits = 32 - self.layout.bits(Field::Offset).width;
        let is_signed = spare_bits == 8 || matches!(self.inst.format, Format::Smem | Format::Global | Format::Scratch);
        let has_address = self.shape.slot(Field::Base).is_some();
        modifiers.is_offset_omitted =
            self.layout.has(Field::HasOffset) && self.take(Field::HasOffset) == 0 && has_address;
        if !modifiers.is_offset_omitted && !self.shape.slots.is_empty() {
            let offset = self.take(Field::Offset) as i32;
            modifiers.offset = if is_signed { offset << spare_bits >> spare_bits } else { offset };
        }
        self.inst.modifiers = modifiers;
    }

    fn operands(&mut self) -> Option<()> {
        for slot in self.shape.slots {
            if self.inst.omits(slot) {
                continue;
            }
            let operand = self.operand(slot)?;
            *self.inst.operands.get_mut(usize::from(self.inst.operand_count))? = operand;
            self.inst.operand_count += 1;
            self.inst.result_count += u8::from(slot.field.is_result());
        }
        Some(())
    }

    fn operand(&mut self, slot: &Slot) -> Option<Operand> {
        let (target, format) = (self.inst.target, self.inst.format);
        let is_sdwa = matches!(self.inst.modifiers.extension, Extension::Sdwa(_));
        match slot.field {
            Field::Constant => self.literal(),
            _ if slot.kind == Kind::Immediate => {
                let value = self.take(slot.field);
                Some(Operand::Imm(if self.inst.op.has(property::HAS_SIGNED_IMMEDIATE) {
                    (value as i16).into()
                } else {
                    value as i32
                }))
            }
            Field::VccResult if is_sdwa && format == Format::Vopc && self.take_extra(extension::HAS_MASK) != 0 => {
                codes::scalar_operand(target, self.take_extra(extension::MASK), slot.words)
            }
            Field::VccResult | Field::VccSource => Some(Reg::vcc(self.inst.wave_size).into()),
            Field::Src0 | Field::Src1 | Field::Src2 | Field::Scale0 | Field::Scale1 => self.source(slot),
            Field::Address if format != Format::Ds => self.address(slot),
            Field::ScalarOffset if format == Format::Smem => self.scalar_memory_offset(),
            _ => {
                let code = self.take(slot.field);
                match slot.kind {
                    Kind::Vector | Kind::Accumulator => self.vector(slot, code, slot.words),
                    _ if slot.field == Field::Base && self.has_optional_base() && !self.has_base() => {
                        Some(Operand::Off)
                    }
                    _ => self.scalar(slot, code),
                }
            }
        }
    }

    fn scalar(&mut self, slot: &Slot, code: u32) -> Option<Operand> {
        if code == codes::LITERAL && slot.is(style::LITERAL) {
            return self.literal();
        }
        let operand = codes::scalar_operand(self.inst.target, code, slot.words)?;
        let is_constant = matches!(operand, Operand::Int(_) | Operand::Float(_));
        let is_allowed = match slot.kind {
            Kind::Any | Kind::ScalarSource => true,
            Kind::Scalar => !is_constant && (code < 128 || !slot.field.is_result()),
            Kind::VectorOrConstant => is_constant,
            Kind::Vector | Kind::Accumulator | Kind::Immediate => false,
        };
        is_allowed.then_some(operand)
    }

    fn source(&mut self, slot: &Slot) -> Option<Operand> {
        let mut code = self.take(slot.field);
        let is_vector_field = self.layout.bits(slot.field).width == 8 && slot.kind == Kind::Vector;
        let extension = self.inst.modifiers.extension;
        if slot.field == Field::Src0
            && matches!(extension, Extension::Dpp(_) | Extension::Dpp8 { .. } | Extension::Sdwa(_))
        {
            code = codes::FIRST_VGPR | self.take_extra(extension::SRC0);
        } else if is_vector_field {
            code |= codes::FIRST_VGPR;
        }
        if matches!(extension, Extension::Sdwa(_))
            && self.take_extra(extension::IS_SCALAR[usize::from(slot.field == Field::Src1)]) != 0
        {
            return codes::scalar_operand(self.inst.target, code & 0xff, slot.words);
        }
        match code.checked_sub(codes::FIRST_VGPR) {
            None => self.scalar(slot, code),
            Some(_) if matches!(slot.kind, Kind::Scalar | Kind::ScalarSource) => None,
            Some(number) => self.vector(slot, number, self.source_words(slot)?),
        }
    }

    /// The width of an f8f6f4 MFMA's inputs follows their formats.
    fn source_words(&self, slot: &Slot) -> Option<u8> {
        match (self.inst.modifiers.extension, slot.field) {
            (Extension::Mfma { cbsz: format, .. }, Field::Src0)
            | (Extension::Mfma { blgp: format, .. }, Field::Src1)
                if self.inst.op.has(property::CHOOSES_FORMATS) =>
            {
                [8, 8, 6, 6, 4].get(usize::from(format)).copied()
            }
            _ => Some(slot.words),
        }
    }

    fn vector(&mut self, slot: &Slot, mut number: u32, count: u8) -> Option<Operand> {
        if slot.is(style::HALF) && self.layout.words == 1 && number & codes::HIGH_HALF != 0 {
            number &= !codes::HIGH_HALF;
            self.inst.modifiers.op_sel |= slot.field.modifier_bit();
        }
        let is_accumulator = slot.kind == Kind::Accumulator
            || self.inst.accumulator_field(slot).is_some_and(|field| self.take(field) != 0);
        let file = if is_accumulator { File::Accumulator } else { File::Vector };
        let needs_alignment =
            count > 1 && self.inst.target.facts().aligns_vgpr_ranges && self.inst.op != Op::DsReadB96TrB6;
        (number + u32::from(count) <= 256 && !(needs_alignment && number & 1 != 0)).then_some(Operand::Reg(Reg {
            file,
            index: number as u16,
            count,
        }))
    }

    fn has_optional_base(&self) -> bool {
        matches!(self.inst.format, Format::Global | Format::Scratch)
    }

    fn has_base(&self) -> bool {
        self.layout.bits(Field::Base).get(&self.words) != layout::no_base(self.inst.target.instruction_set())
    }

    fn address(&mut self, slot: &Slot) -> Option<Operand> {
        let count = match self.inst.format {
            Format::Global => 2 - u8::from(self.has_base()),
            Format::Scratch if self.layout.has(Field::HasAddress) => self.take(Field::HasAddress) as u8,
            Format::Scratch => u8::from(!self.has_base()),
            Format::Mubuf | Format::Mtbuf => u8::from(self.inst.modifiers.offen) + u8::from(self.inst.modifiers.idxen),
            _ => slot.words,
        };
        let number = self.take(Field::Address);
        if count == 0 { Some(Operand::Off) } else { self.vector(slot, number, count) }
    }

    fn scalar_memory_offset(&mut self) -> Option<Operand> {
        let code = if !self.layout.has(Field::HasScalarOffset) || self.take(Field::HasScalarOffset) != 0 {
            self.take(Field::ScalarOffset)
        } else if self.inst.modifiers.is_offset_omitted {
            self.take_some(Field::Offset, 0x7f).into()
        } else {
            return Some(Operand::Off);
        };
        codes::scalar_operand(self.inst.target, code, 1)
            .map(|operand| if operand == Operand::Null { Operand::Off } else { operand })
    }
}
