//! Enters and leaves a probe: saves what it is going to change, and puts that back.
//!
//! Borrowed SGPRs wait in the lanes of one VGPR, and borrowed VGPRs in private memory.

use consan_isa::{Cache, Op, Operand, Reg};

use super::assembler::constant;
use super::emitter::Emitter;
use crate::plan::{CursorHome, Workspace};

/// GPR_IDX_EN and VSKIP: bits 27 and 28 of MODE, as `s_getreg_b32` names them.
const VECTOR_MODES: Operand = Operand::Imm(1 | 27 << 6 | (2 - 1) << 11);
pub const SAVED_VSKIP_BIT: u32 = 1;
/// Between a change of those bits and anything that depends on them.
const MODE_STATES: u8 = 2;

/// After the borrowed SGPRs.
const CURSOR_LANE: u32 = 8;
/// After the four other VGPRs.
const SAVE_AREA_SLOT: u32 = 4;
const CURSOR_SLOT: u32 = 5;

impl Emitter<'_> {
    /// Afterwards EXEC and SCC are saved, the cursor and the lane offsets are in their registers, and EXEC is unchanged.
    pub(super) fn enter(&mut self, workspace: &Workspace, moves_cursor: bool) {
        let s = workspace.s;
        self.take_registers(workspace);
        if let Some(mode) = workspace.saved_mode {
            self.turn_off_vector_modes(Some(mode));
        }
        if let Some(save_area) = workspace.save_area {
            if workspace.spilled.contains(&save_area) {
                self.move_whole_save_area(workspace, Op::ScratchStoreDword, save_area);
            }
            borrowed_scalars(workspace).for_each(|(word, lane)| self.asm.write_lane(save_area, lane, word));
        }
        if keeps_scc(workspace, moves_cursor) {
            self.asm.op(Op::SCselectB32, [s.saved_scc.into(), constant(1), constant(0)]);
        }
        let own = &self.registers.own;
        if spills(workspace).next().is_none() && own.lane_offset.is_some() && own.cursor != CursorHome::Private {
            self.asm.move_scalar(s.saved_exec, self.asm.exec());
            return self.fetch_cursor();
        }
        self.asm.save_and_enable_all_lanes(s.saved_exec);
        spills(workspace).for_each(|(word, slot)| self.spill(Op::ScratchStoreDword, word, slot));
        if own.lane_offset.is_none() {
            self.compute_lane_offsets();
        }
        self.fetch_cursor();
        self.asm.move_scalar(self.asm.exec(), s.saved_exec);
    }

    pub(super) fn leave(&mut self, workspace: &Workspace, has_moved_cursor: bool) {
        let (s, has_spills) = (workspace.s, spills(workspace).next().is_some());
        if has_spills || has_moved_cursor && self.registers.own.cursor == CursorHome::Private {
            self.asm.enable_all_lanes();
        }
        if has_moved_cursor {
            self.put_away_cursor();
        }
        if has_spills {
            spills(workspace).for_each(|(word, slot)| self.spill(Op::ScratchLoadDword, word, slot));
            self.asm.wait_for_loads();
        }
        self.asm.move_scalar(self.asm.exec(), s.saved_exec);
        if keeps_scc(workspace, has_moved_cursor) {
            self.asm.op(Op::SCmpLgU32, [s.saved_scc.into(), constant(0)]);
        }
        if let Some(save_area) = workspace.save_area {
            borrowed_scalars(workspace).for_each(|(word, lane)| self.asm.read_lane(word, save_area, lane));
            if workspace.spilled.contains(&save_area) {
                self.move_whole_save_area(workspace, Op::ScratchLoadDword, save_area);
            }
        }
        if let Some(mode) = workspace.saved_mode {
            self.asm.op(Op::SSetregB32, [VECTOR_MODES, mode.into()]);
            self.asm.idle(MODE_STATES);
        }
        self.asm.settle();
    }

    /// Waits until the program has finished with them.
    pub(super) fn take_registers(&mut self, workspace: &Workspace) {
        (self.s, self.v) = (workspace.s, workspace.v);
        if !workspace.loads.is_empty() {
            self.asm.wait_for(&workspace.loads.iter().collect::<Vec<_>>());
        }
        self.asm.settle_before_taking(workspace);
    }

    pub(super) fn turn_off_vector_modes(&mut self, saved: Option<Reg>) {
        self.asm.idle(MODE_STATES);
        if let Some(saved) = saved {
            self.asm.op(Op::SGetregB32, [saved.into(), VECTOR_MODES]);
        }
        self.asm.op(Op::SSetregImm32B32, [VECTOR_MODES, Operand::Literal(0)]);
        self.asm.idle(MODE_STATES);
    }

    /// Needs every lane enabled.
    pub(super) fn compute_lane_offsets(&mut self) {
        let lane: Operand = self.v.lane_offset.into();
        self.asm.op(Op::VMbcntLoU32B32, [lane, Operand::Int(-1), constant(0)]);
        if self.asm.wave_size.lanes() > 32 {
            self.asm.op(Op::VMbcntHiU32B32, [lane, Operand::Int(-1), lane]);
        }
        self.asm.op(Op::VLshlrevB32, [lane, constant(2), lane]);
    }

    /// If its home is private memory, this and its inverse need every lane enabled.
    pub(super) fn put_away_cursor(&mut self) {
        let Some(home) = self.cursor_lanes() else { return };
        self.s.cursor.words().zip(CURSOR_LANE..).for_each(|(word, lane)| self.asm.write_lane(home, lane, word));
        if self.registers.own.cursor == CursorHome::Private {
            self.spill(Op::ScratchStoreDword, home, CURSOR_SLOT);
        }
    }

    pub(super) fn fetch_cursor(&mut self) {
        let Some(home) = self.cursor_lanes() else { return };
        if self.registers.own.cursor == CursorHome::Private {
            self.spill(Op::ScratchLoadDword, home, CURSOR_SLOT);
            self.asm.wait_for_loads();
        }
        self.s.cursor.words().zip(CURSOR_LANE..).for_each(|(word, lane)| self.asm.read_lane(word, home, lane));
    }

    fn cursor_lanes(&self) -> Option<Reg> {
        match self.registers.own.cursor {
            CursorHome::Scalars(_) => None,
            CursorHome::Lanes(home) => Some(home),
            CursorHome::Private => Some(self.v.temp),
        }
    }

    /// Stores or loads the enabled lanes of a VGPR. It may change the probe's scalar `temp`.
    fn spill(&mut self, op: Op, reg: Reg, slot: u32) {
        let Some(area) = self.registers.spill_area else { return };
        let (base, offset) = if area.needs_base {
            self.asm.move_scalar(self.s.temp, constant(area.offset));
            (self.s.temp.into(), 4 * slot)
        } else {
            (Operand::Off, area.offset + 4 * slot)
        };
        let operands = if op == Op::ScratchStoreDword {
            [Operand::Off, reg.into(), base]
        } else {
            [reg.into(), Operand::Off, base]
        };
        self.asm.memory(op, operands, offset, Cache::NONE);
    }

    /// Stores or loads every lane with nowhere to save EXEC or SCC: EXEC is inverted twice, and SCC is remembered by
    /// which of two copies of the code runs.
    fn move_whole_save_area(&mut self, workspace: &Workspace, op: Op, save_area: Reg) {
        let exec: Operand = self.asm.exec().into();
        let invert = if self.asm.wave_size.lanes() > 32 { Op::SNotB64 } else { Op::SNotB32 };
        let both_halves = |this: &mut Self| {
            for _ in 0..2 {
                this.spill(op, save_area, SAVE_AREA_SLOT);
                if op == Op::ScratchLoadDword {
                    this.asm.wait_for_loads();
                }
                this.asm.op(invert, [exec, exec]);
            }
        };
        if let Some(spare) = workspace.spare {
            self.asm.move_scalar(spare, self.s.temp);
        }
        if workspace.is_scc_live {
            let (was_clear, done) = (self.asm.new_label(), self.asm.new_label());
            self.asm.settle();
            self.asm.branch(Op::SCbranchScc0, was_clear);
            both_halves(self);
            self.asm.op(Op::SCmpEqU32, [constant(0), constant(0)]);
            self.asm.branch(Op::SBranch, done);
            self.asm.bind_in_probe(was_clear);
            both_halves(self);
            self.asm.op(Op::SCmpLgU32, [constant(0), constant(0)]);
            self.asm.bind_in_probe(done);
        } else {
            both_halves(self);
        }
        if let Some(spare) = workspace.spare {
            self.asm.move_scalar(self.s.temp, spare);
        }
    }
}

fn keeps_scc(workspace: &Workspace, moves_cursor: bool) -> bool {
    workspace.is_scc_live && (moves_cursor || !workspace.is_all_own())
}

/// With their lanes in the save area.
fn borrowed_scalars(workspace: &Workspace) -> impl Iterator<Item = (Reg, u32)> {
    let indices = (0..u128::BITS as u16).filter(|index| workspace.borrowed_scalars >> index & 1 != 0);
    indices.map(|index| Reg::scalar(index, 1)).zip(0..)
}

/// The borrowed VGPRs but the save area, with their slots.
fn spills(workspace: &Workspace) -> impl Iterator<Item = (Reg, u32)> {
    workspace.spilled.iter().copied().filter(|&word| Some(word) != workspace.save_area).zip(0..)
}
