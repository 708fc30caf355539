//! The probe that appends a run's record to the wave's chunk.

use consan_isa::{Cache, Op, Operand};
use consan_trace::table::Run;
use consan_trace::wire;

use super::assembler::constant;
use super::borrow::{ProbePoint, SAVED_VSKIP_BIT, Saved};
use super::emitter::Emitter;
use crate::plan::{Probe, Tickets};
use crate::{Obstacle, Origin};

const TAG_LANE: u32 = 1;

impl<'p> Emitter<'p> {
    /// The whole probe, or the first part of one that surrounds its instruction.
    pub(super) fn probe(&mut self, probe: &Probe, mut point: ProbePoint) -> Result<(), Obstacle> {
        self.asm.origin = Origin::Probe;
        // The program may be done with a register that the probe has yet to record.
        point.live |= probe.capture.registers(&self.program.descriptor).scalars;
        let saved = self.enter(point)?;
        let run = self.run(probe);
        let vectors = (wire::vectors_start(run.scalars)..).step_by(self.asm.wave_size.lanes() as usize);
        for (&reg, word) in probe.capture.vectors.iter().zip(vectors) {
            let reg = self.program_vector(reg);
            self.store_in_record(Op::GlobalStoreDword, reg.into(), word);
        }
        match probe.tickets {
            Tickets::None => {}
            Tickets::Before => self.take_ticket(probe, &[0, 1]),
            Tickets::Around => self.take_ticket(probe, &[0]),
        }
        self.store_header(probe, &saved);
        if probe.tickets != Tickets::Around {
            self.advance(probe);
        }
        self.leave(&saved);
        Ok(())
    }

    /// The second part: the ticket that follows the access, and then the tag.
    pub(super) fn finish_probe(&mut self, probe: &Probe, point: ProbePoint) -> Result<(), Obstacle> {
        self.asm.origin = Origin::Probe;
        self.asm.wait_for_everything();
        let saved = self.enter(point)?;
        self.take_ticket(probe, &[1]);
        self.asm.move_vector(self.v.temp, tag(probe));
        self.store_in_record(Op::GlobalStoreDword, self.v.temp.into(), 0);
        self.advance(probe);
        self.leave(&saved);
        Ok(())
    }

    fn run(&self, probe: &Probe) -> &'p Run {
        &self.recording.runs[probe.run.index()]
    }

    /// Each enabled lane stores to its own word, counted from this one.
    pub(super) fn store_in_record(&mut self, op: Op, data: Operand, word: u32) {
        self.asm.memory(op, [self.v.lane_offset.into(), data, self.s.cursor.into()], 4 * word, Cache::NONE);
    }

    /// Gathers the tag, EXEC and the scalars in the lanes of one VGPR, and stores them together.
    fn store_header(&mut self, probe: &Probe, saved: &Saved) {
        let (s, header) = (self.s, self.v.temp);
        let scalars = &probe.capture.scalars;
        let exec_lanes = if probe.records_exec { ((1 << s.saved_exec.count) - 1) << 1 } else { 0 };
        let scalar_lanes = ((1 << scalars.len()) - 1) << wire::RECORD_HEADER_WORDS;
        let tag_lane = if probe.tickets == Tickets::Around { 0 } else { TAG_LANE };
        self.asm.enable_lanes(tag_lane | exec_lanes | scalar_lanes);
        self.asm.move_vector(header, tag(probe));
        for (word, lane) in s.saved_exec.words().zip(1..).filter(|_| probe.records_exec) {
            let Some(mode) = saved.mode else {
                self.asm.write_lane(header, lane, word);
                continue;
            };
            // A skipped instruction accesses nothing.
            self.asm.op(Op::SBitcmp1B32, [mode.into(), constant(SAVED_VSKIP_BIT)]);
            self.asm.op(Op::SCselectB32, [s.temp.into(), constant(0), word.into()]);
            self.asm.write_lane(header, lane, s.temp);
        }
        if !scalars.is_empty() {
            self.asm.settle_program_scalars();
        }
        for (&scalar, lane) in scalars.iter().zip(wire::RECORD_HEADER_WORDS..) {
            self.copy_program_scalar(scalar);
            self.asm.write_lane(header, lane, s.temp);
        }
        self.store_in_record(Op::GlobalStoreDword, header.into(), 0);
    }

    /// Lane 0 takes one ticket, waits for it, and stores it as the first ticket, the second, or both.
    fn take_ticket(&mut self, probe: &Probe, places: &[u32]) {
        let (counter, ticket) = (self.s.link, self.v.pair);
        self.asm.enable_lanes(1);
        self.asm.move_address(counter, self.options.ticket_counter);
        self.asm.move_vector(ticket.word(0), constant(1));
        self.asm.move_vector(ticket.word(1), constant(0));
        let operands = [ticket.into(), self.v.lane_offset.into(), ticket.into(), counter.into()];
        self.asm.memory(Op::GlobalAtomicAddX2, operands, 0, self.asm.target.facts().device_atomic);
        self.asm.wait_for_loads();
        for place in places {
            let word = wire::RECORD_HEADER_WORDS + probe.capture.scalars.len() as u32 + 2 * place;
            self.store_in_record(Op::GlobalStoreDwordx2, ticket.into(), word);
        }
    }

    /// Moves the cursor, and leaves room for the records up to the next probe that checks.
    fn advance(&mut self, probe: &Probe) {
        const {
            assert!(
                wire::CHUNK_LIMIT + wire::MAX_RECORD_BYTES == wire::CHUNK_BYTES
                    && wire::MAX_RECORD_BYTES.is_power_of_two()
            )
        };
        let (low, bytes) = (self.s.cursor.word(0), self.recording.record_bytes(probe, self.program));
        self.asm.op(Op::SAddU32, [low.into(), low.into(), constant(bytes)]);
        if !self.room_checks[probe.run.index()] {
            return;
        }
        let has_room = self.asm.new_label();
        // The limit's bits are all set only in the chunk's last part.
        self.asm.op(Op::SAndn2B32, [self.s.link.word(0).into(), constant(wire::CHUNK_LIMIT), low.into()]);
        self.asm.branch(Op::SCbranchScc1, has_room);
        self.asm.call(self.s.link.into(), self.refill);
        self.asm.bind_in_probe(has_room);
    }
}

fn tag(probe: &Probe) -> Operand {
    constant(wire::FIRST_RUN_TAG + probe.run.0)
}
