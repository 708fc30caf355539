//! The probe that appends a run's record to the wave's chunk.

use consan_isa::{Cache, Op, Operand, Reg};
use consan_trace::wire;

use super::assembler::constant;
use super::borrow::SAVED_VSKIP_BIT;
use super::emitter::Emitter;
use crate::Origin;
use crate::flow::{Exit, scalar_bits};
use crate::plan::{Placement, Probe, Tickets, Workspace};

const TAG_LANE: u32 = 1;

impl Emitter<'_> {
    /// The whole probe, or the first part of one that surrounds its instruction.
    pub(super) fn probe(&mut self, index: usize) {
        let (probe, (workspace, second_part)) = (&self.recording.probes[index], &self.registers.probes[index]);
        self.asm.origin = Origin::Probe;
        let moves_cursor = second_part.is_none() && self.moves_cursor(index);
        self.enter(workspace, moves_cursor);
        let scalars = self.recording.runs[probe.run.index()].scalars;
        let vectors = (wire::vectors_start(scalars)..).step_by(self.asm.wave_size.lanes() as usize);
        for (&reg, word) in probe.capture.vectors.iter().zip(vectors) {
            self.store_in_record(Op::GlobalStoreDword, reg, word);
        }
        let mut lanes = self.gather_header(probe, workspace);
        match probe.tickets {
            Tickets::None => {}
            Tickets::Before => self.take_ticket(probe, &[0, 1], false),
            Tickets::Around => self.take_ticket(probe, &[0], false),
        }
        if second_part.is_none() {
            self.write_tag(probe);
            lanes |= TAG_LANE;
        }
        if lanes != 0 {
            self.asm.enable_lanes(lanes);
            self.store_in_record(Op::GlobalStoreDword, self.v.temp, 0);
        }
        if second_part.is_none() {
            self.advance(index);
        }
        self.leave(workspace, moves_cursor);
    }

    /// The second part, if there is one: the ticket that follows the access, and then the tag.
    pub(super) fn finish_probe(&mut self, index: usize) {
        let (probe, (first_part, Some(workspace))) = (&self.recording.probes[index], &self.registers.probes[index])
        else {
            return;
        };
        self.asm.origin = Origin::Probe;
        self.asm.wait_for_everything();
        let moves_cursor = self.moves_cursor(index);
        self.enter(workspace, moves_cursor);
        self.header_with_exec.take_if(|_| !workspace.is_all_own());
        let link = workspace.s.link;
        // The first part puts back whatever was live, which near an unknown callee includes the probes' own registers.
        let overwritten = workspace.taken_scalars | first_part.borrowed_scalars;
        self.take_ticket(probe, &[1], first_part.s.link == link && overwritten & scalar_bits(link) == 0);
        self.asm.move_vector(self.v.temp, tag(probe));
        self.store_in_record(Op::GlobalStoreDword, self.v.temp, 0);
        self.advance(index);
        self.leave(workspace, moves_cursor);
    }

    /// Each enabled lane stores to its own word, counted from this one.
    fn store_in_record(&mut self, op: Op, data: Reg, word: u32) {
        let operands = [self.v.lane_offset.into(), data.into(), self.s.cursor.into()];
        self.asm.memory(op, operands, self.lag + 4 * word, Cache::NONE);
    }

    /// Puts EXEC and the scalars in the lanes of the vector `temp`, and returns those lanes.
    fn gather_header(&mut self, probe: &Probe, workspace: &Workspace) -> u32 {
        let (temp, header, exec) = (self.s.temp, self.v.temp, self.asm.exec());
        let has_exec = self.header_with_exec == Some(header) && workspace.saved_mode.is_none();
        for (word, lane) in exec.words().zip(1..).filter(|_| probe.records_exec && !has_exec) {
            let Some(mode) = workspace.saved_mode else {
                self.asm.write_lane(header, lane, word);
                continue;
            };
            // A skipped instruction accesses nothing.
            self.asm.op(Op::SBitcmp1B32, [mode.into(), constant(SAVED_VSKIP_BIT)]);
            self.asm.op(Op::SCselectB32, [temp.into(), constant(0), word.into()]);
            self.asm.write_lane(header, lane, temp);
        }
        let lasts = workspace.is_all_own();
        self.header_with_exec = (lasts && (has_exec || probe.records_exec)).then_some(header);

        let scalars = &probe.capture.scalars;
        if !scalars.is_empty() {
            self.asm.settle_program_scalars();
        }
        // Were the VALU to read the program's own registers, the program would need waits that it lacks.
        for (&scalar, lane) in scalars.iter().zip(wire::RECORD_HEADER_WORDS..) {
            self.asm.move_scalar(temp, scalar);
            self.asm.write_lane(header, lane, temp);
        }
        let exec_lanes = if probe.records_exec { ((1 << exec.count) - 1) << 1 } else { 0 };
        exec_lanes | ((1 << scalars.len()) - 1) << wire::RECORD_HEADER_WORDS
    }

    fn write_tag(&mut self, probe: &Probe) {
        let mut value = tag(probe);
        if matches!(value, Operand::Literal(_)) && !self.asm.target.facts().has_long_literals {
            self.asm.move_scalar(self.s.temp, value);
            value = self.s.temp.into();
        }
        self.asm.write_lane(self.v.temp, 0, value);
    }

    /// Lane 0 takes one ticket, waits for it, and stores it as the first ticket, the second, or both.
    fn take_ticket(&mut self, probe: &Probe, places: &[u32], has_counter: bool) {
        let (counter, ticket) = (self.s.link, self.v.pair);
        self.asm.enable_lanes(1);
        if !has_counter {
            self.asm.move_address(counter, self.options.ticket_counter);
        }
        self.asm.move_vector(ticket.word(0), constant(1));
        self.asm.move_vector(ticket.word(1), constant(0));
        let operands = [ticket.into(), self.v.lane_offset.into(), ticket.into(), counter.into()];
        self.asm.memory(Op::GlobalAtomicAddX2, operands, 0, self.asm.target.facts().device_atomic);
        self.asm.wait_for_loads();
        for place in places {
            let word = wire::RECORD_HEADER_WORDS + probe.capture.scalars.len() as u32 + 2 * place;
            self.store_in_record(Op::GlobalStoreDwordx2, ticket, word);
        }
    }

    /// It can leave that to a probe that is sure to follow, or to the exit.
    fn moves_cursor(&self, index: usize) -> bool {
        let probes = &self.recording.probes;
        let is_followed = probes
            .get(index + 1)
            .is_some_and(|next| next.block == probes[index].block && next.placement != Placement::OnEscape);
        let ends = matches!(self.program.blocks[probes[index].block].exit, Exit::End);
        self.room_checks[probes[index].run.index()] || !is_followed && !ends
    }

    /// Goes past the record, and leaves room for the records up to the next probe that checks.
    fn advance(&mut self, index: usize) {
        const {
            assert!(
                wire::CHUNK_LIMIT + wire::MAX_RECORD_BYTES == wire::CHUNK_BYTES
                    && wire::MAX_RECORD_BYTES.is_power_of_two()
                    // The lag then fits any target's offset field.
                    && wire::MAX_RECORD_BYTES <= 4096
            )
        };
        let (probe, low) = (&self.recording.probes[index], self.s.cursor.word(0).into());
        self.lag += self.recording.record_bytes(probe, self.program);
        if !self.moves_cursor(index) {
            return;
        }
        self.asm.op(Op::SAddU32, [low, low, constant(std::mem::take(&mut self.lag))]);
        if self.room_checks[probe.run.index()] {
            let (has_room, refill) = (self.asm.new_label(), self.refill());
            // The limit's bits are all set only in the chunk's last part.
            self.asm.op(Op::SAndn2B32, [self.s.link.word(0).into(), constant(wire::CHUNK_LIMIT), low]);
            self.asm.branch(Op::SCbranchScc1, has_room);
            self.asm.call(self.s.link.into(), refill);
            self.asm.bind_in_probe(has_room);
        }
    }
}

fn tag(probe: &Probe) -> Operand {
    constant(wire::FIRST_RUN_TAG + probe.run.0)
}
