//! Collects an instruction's steps. Each staging row is written once, and registers only after every read.

use std::ops::Range;

use consan_isa::Inst;

use super::kernel::{Host, Inputs, Kernel, Operation};
use super::mode::Mode;
use super::program::{Call, Compile, ModeGuard, Move, Steps, Uniform};
use crate::handler::{Handler, Setup};
use crate::registers::{ROWS, Row, STAGING_ROWS};

/// The rows that a call uses.
struct RowUse {
    /// `None` for a kernel that may read any lane of any row.
    reads: Option<Vec<u16>>,
    writes: Range<u16>,
}

pub struct Builder<'a> {
    pub setup: &'a Setup,
    pub host: Host,
    pub steps: Steps,
    row_uses: Vec<RowUse>,
    next_row: u16,
    depends_on_mode: bool,
}

impl<'a> Builder<'a> {
    pub fn new(setup: &'a Setup, host: Host) -> Self {
        let (steps, row_uses) = Default::default();
        Self { setup, host, steps, row_uses, next_row: ROWS as u16, depends_on_mode: false }
    }

    /// Asking ties the steps to this mode.
    pub fn mode(&mut self) -> Mode {
        self.depends_on_mode = true;
        Mode::new(self.setup.target, self.setup.initial_mode)
    }

    /// Returns the first of `count` new staging rows.
    pub fn stage(&mut self, count: usize) -> u16 {
        let first = self.next_row;
        self.next_row += count as u16;
        debug_assert!(usize::from(self.next_row) <= ROWS + STAGING_ROWS);
        first
    }

    pub fn splat(&mut self, from: Uniform) -> u16 {
        if let Some(earlier) = self.steps.splats.iter().find(|splat| splat.from == from) {
            return earlier.to;
        }
        let to = self.stage(1);
        self.steps.splats.push(Move { to, from });
        to
    }

    /// Returns the first row of the result, as do the next two.
    pub fn apply(&mut self, operation: Operation, rows: &[u16]) -> u16 {
        let result_rows = operation.result_rows();
        self.call(operation.into_kernel(self.host), Some(rows), result_rows)
    }

    /// Runs a function that fills its first argument from any of the rows so far, which are its second.
    pub fn apply_across_lanes(
        &mut self,
        result_rows: usize,
        function: impl Fn(&mut [Row], &[Row]) + Send + Sync + 'static,
    ) -> u16 {
        let kernel: Kernel = Box::new(move |rows, _, to, _| {
            let (file, out) = rows.split_at_mut(to.into());
            function(out, file);
        });
        self.call(kernel, None, result_rows)
    }

    pub fn call(&mut self, kernel: Kernel, reads: Option<&[u16]>, result_rows: usize) -> u16 {
        let mut inputs = Inputs::default();
        inputs.iter_mut().zip(reads.unwrap_or_default()).for_each(|(input, &row)| *input = row);
        let to = self.stage(result_rows);
        self.steps.calls.push(Call { kernel, inputs, to, direct_to: to });
        self.row_uses.push(RowUse { reads: reads.map(<[u16]>::to_vec), writes: to..self.next_row });
        to
    }

    /// The register to which call `index` may write its result at once, if all lanes are enabled.
    fn direct_target(&self, index: usize) -> Option<u16> {
        let RowUse { reads: Some(_), writes: staged } = &self.row_uses[index] else { return None };
        let target = |row| self.steps.writes.iter().find(|write| write.from == row).map(|write| write.to);
        let first = target(staged.start)?;
        let registers = first..first + staged.len() as u16;
        let is_untouched = |later: &RowUse| {
            later
                .reads
                .as_ref()
                .is_some_and(|reads| !reads.iter().any(|row| staged.contains(row) || registers.contains(row)))
        };
        let is_written_once =
            self.steps.writes.iter().filter(|write| registers.contains(&write.to)).count() == staged.len();
        let is_in_order = staged.clone().map(target).eq(registers.clone().map(Some));
        (is_in_order && is_written_once && self.row_uses[index + 1..].iter().all(is_untouched)).then_some(first)
    }

    /// `compile` makes the handler for any other mode that the instruction meets.
    pub fn finish(mut self, inst: &Inst, compile: Compile) -> Handler {
        self.steps.direct_writes = self.steps.writes.clone();
        for index in 0..self.row_uses.len() {
            if let Some(register) = self.direct_target(index) {
                self.steps.calls[index].direct_to = register;
                self.steps.direct_writes.retain(|write| !self.row_uses[index].writes.contains(&write.from));
            }
        }
        let guard = self.depends_on_mode.then(|| ModeGuard::new(inst, self.setup, compile));
        self.steps.into_handler(guard, self.host, self.setup.lanes)
    }
}
