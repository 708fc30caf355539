//! A decoded instruction.

use crate::instruction_set::Generation;
use crate::layout::Field;
use crate::op::property;
use crate::tables::{Row, Slot, Table};
use crate::{Cache, Format, Modifiers, Op, Operand, Target, WaveSize};

pub(crate) const MAX_OPERANDS: usize = 8;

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

    /// The byte of its source that `v_cvt_f32_fp8` or `v_cvt_f32_bf8` converts.
    pub fn selected_byte(&self) -> u8 {
        let op_sel = self.modifiers.op_sel;
        // RDNA holds the number with its two bits exchanged.
        if self.target.generation() == Generation::Cdna { op_sel & 3 } else { (op_sel & 1) << 1 | op_sel >> 1 & 1 }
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

    /// The two halves of a dual-issue pair, as instructions of their own. Both read before either writes.
    pub fn halves(&self) -> Option<[Self; 2]> {
        let second = self.second?;
        let (x_sources, y_sources) = self.sources().split_at_checked(self.row()?.shape().slots.len() - 1)?;
        let half = |op, result, sources: &[Operand]| {
            let mut operands = [Operand::Off; MAX_OPERANDS];
            operands[0] = result;
            operands[1..=sources.len()].copy_from_slice(sources);
            Self { op, second: None, operands, operand_count: 1 + sources.len() as u8, result_count: 1, ..*self }
        };
        Some([half(self.op, self.operands[0], x_sources), half(second, self.operands[1], y_sources)])
    }

    pub(crate) fn row(&self) -> Option<&'static Row> {
        Table::of(self.target, self.wave_size).row(self.op, self.format)
    }

    /// Each operand with its slot. Not for a whole dual-issue pair.
    pub(crate) fn slots(&self) -> impl Iterator<Item = (&'static Slot, Operand)> {
        let slots = self.row().map_or(&[][..], |row| row.shape().slots);
        slots.iter().filter(|slot| !self.omits(slot)).zip(self.operands().iter().copied())
    }

    /// Whether the modifiers leave out this result: a load that goes to LDS, or an atomic that does not return.
    pub(crate) fn omits(&self, slot: &Slot) -> bool {
        slot.field == Field::Dst
            && (self.modifiers.lds || self.has_optional_result() && !self.modifiers.cache.contains(Cache::RETURN))
    }

    pub(crate) fn has_optional_result(&self) -> bool {
        matches!(self.format, Format::Flat | Format::Global | Format::Scratch) && self.op.traits().is_atomic()
    }

    /// The bit that turns this operand's VGPRs into AGPRs, in formats that have it.
    pub(crate) fn accumulator_field(&self, slot: &Slot) -> Option<Field> {
        match slot.field {
            Field::Src0 => Some(Field::AccSrc0),
            Field::Src1 => Some(Field::AccSrc1),
            // A sparse MFMA's third source is its index.
            Field::Src2 if self.op.has(property::READS_RESULT) => None,
            Field::Src2 | Field::Dst | Field::Data0 | Field::Data1 => Some(Field::Acc),
            Field::Address if self.modifiers.gds => Some(Field::Acc),
            _ => None,
        }
    }
}
