//! Enters and leaves a probe: saves what it is going to change, and puts that back.
//!
//! Borrowed SGPRs wait in the lanes of one VGPR, and borrowed VGPRs in private memory. Between probes, the
//! cursor is in its own SGPRs, or else in that VGPR, or else in private memory too.

use consan_isa::{Cache, Counter, Op, Operand, Reg};

use super::assembler::constant;
use super::emitter::Emitter;
use crate::Obstacle;
use crate::flow::scalar_bits;

/// GPR_IDX_EN and VSKIP: bits 27 and 28 of MODE, as `s_getreg_b32` names them.
const VECTOR_MODES: Operand = Operand::Imm(1 | 27 << 6 | (2 - 1) << 11);
pub const SAVED_VSKIP_BIT: u32 = 1;
/// Between a change of those bits and anything that depends on them.
const MODE_STATES: u8 = 2;
/// For the slowest matrix instruction to finish with its registers.
const MATRIX_STATES: u8 = 20;
/// For the VALU's scalar results, and for a wide store to read its data.
const BORROW_STATES: u8 = 5;

/// After the borrowed SGPRs.
const CURSOR_LANE: u32 = 8;
/// After the four other VGPRs.
const SAVE_AREA_SLOT: u32 = 4;
const CURSOR_SLOT: u32 = 5;
/// On CDNA these may back VCC and its like.
const TOP_SGPRS: u16 = 6;

/// What holds where a probe goes.
#[derive(Clone, Copy)]
pub struct ProbePoint {
    pub address: u64,
    pub live: u128,
    pub has_vector_mode: bool,
}

/// What [`Emitter::leave`] has to undo.
pub struct Saved {
    keeps_scc: bool,
    pub mode: Option<Reg>,
    /// A dead register, to hold a borrowed SGPR's value while that addresses private memory.
    spare: Option<Reg>,
}

impl Emitter<'_> {
    /// Afterwards EXEC and SCC are saved, the cursor and the lane offsets are in their registers, and EXEC is unchanged.
    pub(super) fn enter(&mut self, point: ProbePoint) -> Result<Saved, Obstacle> {
        let saved = self.choose_saves(point)?;
        let (s, spills) = (self.s, self.v.spill_offset.is_some());
        if spills {
            self.asm.wait_for_everything();
        } else if s.save_area.is_some() {
            self.asm.wait_for(&[Counter::Scalar]);
        }
        if spills || s.save_area.is_some() {
            self.asm.idle(if spills && self.has_matrix_instructions { MATRIX_STATES } else { BORROW_STATES });
            self.asm.settle_program_scalars();
        }
        if let Some(mode) = saved.mode {
            self.asm.idle(MODE_STATES);
            self.asm.op(Op::SGetregB32, [mode.into(), VECTOR_MODES]);
            self.asm.op(Op::SSetregImm32B32, [VECTOR_MODES, Operand::Literal(0)]);
            self.asm.idle(MODE_STATES);
        }
        if let Some(save_area) = s.save_area {
            if spills {
                self.move_whole_save_area(&saved, Op::ScratchStoreDword, save_area);
            }
            s.words().zip(0..).for_each(|(word, lane)| self.asm.write_lane(save_area, lane, word));
        }
        if saved.keeps_scc {
            self.asm.op(Op::SCselectB32, [s.saved_scc.into(), constant(1), constant(0)]);
        }
        self.asm.move_scalar(s.saved_exec, self.asm.exec());
        if spills {
            self.asm.enable_all_lanes();
            self.v.words().into_iter().zip(0..).for_each(|(word, slot)| self.spill(Op::ScratchStoreDword, word, slot));
            self.compute_lane_offsets();
        }
        self.fetch_cursor();
        if spills {
            self.asm.move_scalar(self.asm.exec(), s.saved_exec);
        }
        Ok(saved)
    }

    pub(super) fn leave(&mut self, saved: &Saved) {
        let (s, spills) = (self.s, self.v.spill_offset.is_some());
        if spills {
            self.asm.enable_all_lanes();
        }
        self.put_away_cursor();
        if spills {
            self.v.words().into_iter().zip(0..).for_each(|(word, slot)| self.spill(Op::ScratchLoadDword, word, slot));
            self.asm.wait_for_loads();
        }
        self.asm.move_scalar(self.asm.exec(), s.saved_exec);
        if saved.keeps_scc {
            self.asm.op(Op::SCmpLgU32, [s.saved_scc.into(), constant(0)]);
        }
        if let Some(save_area) = s.save_area {
            s.words().zip(0..).for_each(|(word, lane)| self.asm.read_lane(word, save_area, lane));
            if spills {
                self.move_whole_save_area(saved, Op::ScratchLoadDword, save_area);
            }
        }
        if let Some(mode) = saved.mode {
            self.asm.op(Op::SSetregB32, [VECTOR_MODES, mode.into()]);
            self.asm.idle(MODE_STATES);
        }
        self.asm.settle();
    }

    /// A VGPR that now holds the program's value of `reg`, in the enabled lanes. It may be the probe's `temp`.
    pub(super) fn program_vector(&mut self, reg: Reg) -> Reg {
        let mut spilled = self.v.words().into_iter().chain(self.s.save_area);
        let Some(slot) = spilled.position(|word| word == reg).filter(|_| self.v.spill_offset.is_some()) else {
            return reg;
        };
        self.spill(Op::ScratchLoadDword, self.v.temp, slot as u32);
        self.asm.wait_for_loads();
        self.v.temp
    }

    /// Copies one of the program's scalars to the probe's `temp`.
    pub(super) fn copy_program_scalar(&mut self, source: Operand) {
        match self.s.save_area.zip(self.s.words().position(|word| source == word.into())) {
            Some((save_area, lane)) => self.asm.read_lane(self.s.temp, save_area, lane as u32),
            None => self.asm.move_scalar(self.s.temp, source),
        }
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

    /// Where VGPRs are borrowed, this and its inverse need every lane enabled.
    pub(super) fn put_away_cursor(&mut self) {
        let Some(home) = self.cursor_home() else { return };
        self.s.cursor.words().zip(CURSOR_LANE..).for_each(|(word, lane)| self.asm.write_lane(home, lane, word));
        if self.v.spill_offset.is_some() {
            self.spill(Op::ScratchStoreDword, home, CURSOR_SLOT);
        }
    }

    fn fetch_cursor(&mut self) {
        let Some(home) = self.cursor_home() else { return };
        if self.v.spill_offset.is_some() {
            self.spill(Op::ScratchLoadDword, home, CURSOR_SLOT);
            self.asm.wait_for_loads();
        }
        self.s.cursor.words().zip(CURSOR_LANE..).for_each(|(word, lane)| self.asm.read_lane(word, home, lane));
    }

    fn cursor_home(&self) -> Option<Reg> {
        self.s.save_area.map(|save_area| if self.v.spill_offset.is_some() { self.v.temp } else { save_area })
    }

    fn choose_saves(&self, point: ProbePoint) -> Result<Saved, Obstacle> {
        let taken = point.live | self.s.bits();
        let general = (0..self.sgpr_limit.saturating_sub(TOP_SGPRS)).map(|index| Reg::scalar(index, 1));
        let mut dead = general.chain([Reg::M0, Reg::VCC_HI, Reg::VCC_LO]).filter(|&reg| taken & scalar_bits(reg) == 0);
        let what = "a probe where every scalar register is live, VCC and M0 too,";
        let mut take_dead = |is_needed: bool| {
            is_needed.then(|| dead.next().ok_or(Obstacle::Unsupported { address: point.address, what })).transpose()
        };
        let own_mode = self.s.saved_mode.filter(|_| point.has_vector_mode);
        Ok(Saved {
            keeps_scc: point.live & scalar_bits(Reg::SCC) != 0,
            mode: own_mode.or(take_dead(point.has_vector_mode && own_mode.is_none())?),
            spare: take_dead(self.s.save_area.is_some() && self.spill_needs_base())?,
        })
    }

    /// Whether the offset field alone cannot address the spill area.
    fn spill_needs_base(&self) -> bool {
        let facts = self.asm.target.facts();
        let reaches = |offset: u32| facts.global_offsets.contains(&((offset + 4 * CURSOR_SLOT) as i32));
        self.v.spill_offset.is_some_and(|offset| !facts.has_architected_scratch || !reaches(offset))
    }

    /// Stores or loads the enabled lanes of a VGPR. It may change the probe's scalar `temp`.
    fn spill(&mut self, op: Op, reg: Reg, slot: u32) {
        let start = self.v.spill_offset.unwrap_or(0);
        let (base, offset) = if self.spill_needs_base() {
            self.asm.move_scalar(self.s.temp, constant(start));
            (self.s.temp.into(), 4 * slot)
        } else {
            (Operand::Off, start + 4 * slot)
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
    fn move_whole_save_area(&mut self, saved: &Saved, op: Op, save_area: Reg) {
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
        if let Some(spare) = saved.spare {
            self.asm.move_scalar(spare, self.s.temp);
        }
        if saved.keeps_scc {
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
        if let Some(spare) = saved.spare {
            self.asm.move_scalar(self.s.temp, spare);
        }
    }
}
