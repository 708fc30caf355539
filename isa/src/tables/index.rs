//! Finds rows by their opcodes and by their operations.

use std::sync::OnceLock;

use super::row::Row;
use super::rows::ROWS;
use crate::instruction_set::InstructionSet;
use crate::layout::{self, Field, Layout};
use crate::{Format, Op, Target, WaveSize};

/// The rows of one instruction set at one wave size. It is empty if the set lacks that size.
pub(crate) struct Table {
    /// Each layout, with its rows by opcode.
    formats: Vec<(Layout, Vec<Option<&'static Row>>)>,
    /// In the order of their operations, and then shortest first.
    rows: Vec<&'static Row>,
    /// Where each operation's rows start.
    starts: Vec<u16>,
}

impl Table {
    pub fn of(target: Target, wave_size: WaveSize) -> &'static Self {
        static TABLES: [[OnceLock<Table>; 2]; InstructionSet::COUNT] = [const { [const { OnceLock::new() }; 2] }; _];
        let set = target.instruction_set();
        TABLES[set as usize][wave_size as usize].get_or_init(|| Self::new(set, wave_size))
    }

    fn new(set: InstructionSet, wave_size: WaveSize) -> Self {
        let variant = 1 << (2 * set as u16 + wave_size as u16);
        let mut rows: Vec<_> = ROWS.iter().filter(|row| row.variants & variant != 0).collect();
        rows.sort_by_key(|row| (row.op, row.format));
        let starts = Op::ALL.iter().map(|op| rows.partition_point(|row| row.op < *op) as u16).collect();
        let formats = layout::layouts(set).into_iter().map(|layout| {
            let mut by_opcode = vec![None; 1 << layout.bits(Field::Opcode).width];
            for row in rows.iter().filter(|row| row.format == layout.format) {
                by_opcode[usize::from(row.opcode)] = Some(*row);
            }
            (layout, by_opcode)
        });
        Self { formats: formats.collect(), rows, starts }
    }

    /// For a dual-issue pair, this finds the Y half.
    pub fn identify(&self, words: &layout::Words) -> Option<(&Layout, &'static Row)> {
        self.formats.iter().find_map(|(layout, by_opcode)| {
            let row = layout.matches(words).then(|| by_opcode[layout.bits(Field::Opcode).get(words) as usize])??;
            Some((layout, row))
        })
    }

    pub fn layout(&self, format: Format) -> Option<&Layout> {
        self.formats.iter().map(|(layout, _)| layout).find(|layout| layout.format == format)
    }

    pub fn row_at(&self, format: Format, opcode: u32) -> Option<&'static Row> {
        *self.formats.iter().find(|(layout, _)| layout.format == format)?.1.get(opcode as usize)?
    }

    pub fn rows_of(&self, op: Op) -> impl Iterator<Item = &'static Row> {
        self.rows[usize::from(self.starts[op as usize])..].iter().copied().take_while(move |row| row.op == op)
    }

    pub fn row(&self, op: Op, format: Format) -> Option<&'static Row> {
        self.rows_of(op).find(|row| row.format == format)
    }
}

impl Op {
    pub fn exists_on(self, target: Target) -> bool {
        target.facts().wave_sizes.iter().any(|wave_size| Table::of(target, *wave_size).rows_of(self).next().is_some())
    }
}
