//! The wave's side of the chunk protocol in [`consan_trace::wire`]. All of it runs in lane 0, whose offset is zero.

use std::mem::offset_of;

use consan_isa::{Cache, Op, Operand, Reg, Release};
use consan_trace::wire::{self, ChunkHeader};

use super::assembler::{Label, constant};
use super::emitter::Emitter;
use crate::Origin;
use crate::plan::CursorHome;

/// In units of 64 clocks.
const POLL_SLEEP: i32 = 8;

impl Emitter<'_> {
    /// The routine that closes the chunk and gets another, in the present probe's registers. It changes EXEC, SCC and
    /// lane 0 of the probe's temporaries, and returns to `link`.
    pub(super) fn refill(&mut self) -> Label {
        if let Some(&(.., label)) = self.refills.iter().find(|&&(s, v, _)| (s, v) == (self.s, self.v)) {
            return label;
        }
        let label = self.asm.new_label();
        self.refills.push((self.s, self.v, label));
        label
    }

    pub(super) fn refill_routines(&mut self) {
        self.asm.origin = Origin::Refill;
        self.lag = 0;
        for (s, v, label) in std::mem::take(&mut self.refills) {
            (self.s, self.v) = (s, v);
            self.asm.bind_in_probe(label);
            self.refill_routine();
        }
    }

    fn refill_routine(&mut self) {
        let (cursor, pair, number) = (self.s.cursor, self.v.pair, self.v.temp);
        self.rewind_to_header(wire::CLOSED_CONTINUES);
        self.load_from_header(offset_of!(ChunkHeader, counter));
        self.take_number(pair, Operand::Off);
        let operands = [self.v.lane_offset.into(), number.into(), cursor.into()];
        self.asm.memory(Op::GlobalStoreDword, operands, offset_of!(ChunkHeader, next) as u32, Cache::NONE);
        self.close_chunk(pair.word(0));
        // The host may have posted the chunk anew by now, but it never changes this word.
        self.load_from_header(offset_of!(ChunkHeader, pool));
        for word in 0..2 {
            self.asm.op(Op::VReadfirstlaneB32, [cursor.word(word).into(), pair.word(word).into()]);
        }
        self.await_chunk(cursor);
        self.asm.move_vector(self.v.temp, constant(1));
        // gfx12 wants every counter at zero before a system-scope store.
        self.asm.wait_for_everything();
        self.publish(self.v.temp, offset_of!(ChunkHeader, begun));
        let low = cursor.word(0).into();
        self.asm.op(Op::SAddU32, [low, low, constant(wire::FIRST_RECORD)]);
        // The caller's hazards are worked out as if it had not called.
        self.asm.idle(5);
        self.asm.op(Op::SSetpcB64, [self.s.link.into()]);
    }

    /// Nothing is live, so it saves nothing.
    pub(super) fn exit_probe(&mut self, has_vector_mode: bool) {
        let own = &self.registers.own;
        self.asm.origin = Origin::Exit;
        self.take_registers(&self.registers.exit);
        if has_vector_mode {
            self.turn_off_vector_modes(None);
        }
        if own.cursor == CursorHome::Private {
            self.asm.enable_all_lanes();
        }
        self.fetch_cursor();
        self.rewind_to_header(wire::CLOSED_ENDED);
        if own.lane_offset.is_none() {
            self.asm.move_vector(self.v.lane_offset, constant(0));
        }
        self.close_chunk(self.v.temp);
    }

    /// From the counter at this address, into the vector `temp`.
    pub(super) fn take_number(&mut self, lane: Reg, base: Operand) {
        let number: Operand = self.v.temp.into();
        self.asm.move_vector(self.v.temp, constant(wire::NUMBER_STEP));
        let scope = self.asm.target.facts().device_atomic;
        self.asm.memory(Op::GlobalAtomicAdd, [number, lane.into(), number, base], 0, scope);
        self.asm.wait_for_loads();
    }

    /// Sleeps until the host posts a chunk under the number, and points the cursor at its header.
    pub(super) fn await_chunk(&mut self, pool: Reg) {
        let (cursor, temp, number): (_, Operand, Operand) = (self.s.cursor, self.s.temp.into(), self.v.temp.into());
        let entry = self.v.pair;
        let [first, chunk_offset]: [Operand; 2] = [entry.word(0).into(), entry.word(1).into()];
        let (poll, posted) = (self.asm.new_label(), self.asm.new_label());
        self.asm.bind_in_probe(poll);
        self.asm.op(Op::VAndB32, [first, constant(wire::RING_MASK), number]);
        let scope = self.asm.target.facts().system_scope;
        self.asm.memory(Op::GlobalLoadDwordx2, [entry.into(), first, pool.into()], 0, scope);
        self.asm.wait_for_loads();
        self.asm.op(Op::VSubU32, [first, number, first]);
        self.asm.op(Op::VReadfirstlaneB32, [temp, first]);
        self.asm.op(Op::SCmpEqU32, [temp, constant(0)]);
        self.asm.branch(Op::SCbranchScc1, posted);
        self.asm.op(Op::SSleep, [Operand::Imm(POLL_SLEEP)]);
        self.asm.move_vector(entry.word(1), constant(wire::DISCARD_CHUNK));
        self.asm.op(Op::SCmpEqU32, [temp, constant(wire::RING_BYTES)]);
        self.asm.branch(Op::SCbranchScc1, poll);
        self.asm.bind_in_probe(posted);
        self.asm.op(Op::VReadfirstlaneB32, [temp, chunk_offset]);
        self.asm.op(Op::SAddU32, [cursor.word(0).into(), pool.word(0).into(), temp]);
        self.asm.op(Op::SAddcU32, [cursor.word(1).into(), pool.word(1).into(), constant(0)]);
    }

    /// Leaves the closing word in the scalar `temp`.
    fn rewind_to_header(&mut self, closing: u32) {
        let (low, temp) = (self.s.cursor.word(0).into(), self.s.temp.into());
        self.asm.enable_lanes(1);
        self.asm.op(Op::SAndB32, [temp, low, constant(wire::CHUNK_BYTES - 1)]);
        self.asm.op(Op::SAddU32, [temp, temp, constant(self.lag + closing)]);
        self.asm.op(Op::SAndn2B32, [low, low, constant(wire::CHUNK_BYTES - 1)]);
    }

    fn load_from_header(&mut self, offset: usize) {
        let operands = [self.v.pair.into(), self.v.lane_offset.into(), self.s.cursor.into()];
        self.asm.memory(Op::GlobalLoadDwordx2, operands, offset as u32, self.asm.target.facts().system_scope);
        self.asm.wait_for_loads();
    }

    /// A system-scope release: the host that sees the closing word, from the scalar `temp`, sees every record.
    fn close_chunk(&mut self, word: Reg) {
        self.asm.move_vector(word, self.s.temp);
        if let Release { write_back: Some(op), cache } = self.asm.target.facts().system_release {
            self.asm.memory(op, [], 0, cache);
        }
        self.asm.wait_for_everything();
        self.publish(word, offset_of!(ChunkHeader, closed));
    }

    /// Stores the enabled lanes from this offset in the chunk's header on, at system scope.
    pub(super) fn publish(&mut self, words: Reg, offset: usize) {
        let operands = [self.v.lane_offset.into(), words.into(), self.s.cursor.into()];
        self.asm.memory(Op::GlobalStoreDword, operands, offset as u32, self.asm.target.facts().system_release.cache);
    }
}
