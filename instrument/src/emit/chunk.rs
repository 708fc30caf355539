//! The wave's side of the chunk protocol in [`consan_trace::wire`]. All of it runs in lane 0.

use std::mem::offset_of;

use consan_isa::{Cache, Op, Operand, Reg, Release};
use consan_trace::wire::{self, ChunkHeader};

use super::assembler::constant;
use super::borrow::ProbePoint;
use super::emitter::Emitter;
use crate::{Obstacle, Origin};

/// In units of 64 clocks.
const POLL_SLEEP: i32 = 8;

impl Emitter<'_> {
    /// Closes the chunk and gets another. It changes EXEC, SCC and the probe's temporaries, and returns to `link`.
    pub(super) fn refill_routine(&mut self) {
        let (cursor, pair, number) = (self.s.cursor, self.v.pair, self.v.temp);
        self.asm.origin = Origin::Refill;
        self.asm.bind_in_probe(self.refill);
        self.rewind_to_header(wire::CLOSED_CONTINUES);
        self.load_from_header(offset_of!(ChunkHeader, counter));
        self.take_number();
        let operands = [self.v.lane_offset.into(), number.into(), cursor.into()];
        self.asm.memory(Op::GlobalStoreDword, operands, offset_of!(ChunkHeader, next) as u32, Cache::NONE);
        self.close_chunk();
        // The host may have posted the chunk anew by now, but it never changes this word.
        self.load_from_header(offset_of!(ChunkHeader, pool));
        for word in 0..2 {
            self.asm.op(Op::VReadfirstlaneB32, [cursor.word(word).into(), pair.word(word).into()]);
        }
        self.await_chunk();
        // The caller's hazards are worked out as if it had not called.
        self.asm.idle(5);
        self.asm.op(Op::SSetpcB64, [self.s.link.into()]);
    }

    pub(super) fn exit_probe(&mut self, point: ProbePoint) -> Result<(), Obstacle> {
        self.asm.origin = Origin::Exit;
        self.enter(point)?;
        self.rewind_to_header(wire::CLOSED_ENDED);
        self.close_chunk();
        Ok(())
    }

    /// From the counter whose address is in the vector `pair`, into the vector `temp`.
    pub(super) fn take_number(&mut self) {
        let number: Operand = self.v.temp.into();
        self.asm.move_vector(self.v.temp, constant(wire::NUMBER_STEP));
        let scope = self.asm.target.facts().device_atomic;
        self.asm.memory(Op::GlobalAtomicAdd, [number, self.v.pair.into(), number, Operand::Off], 0, scope);
        self.asm.wait_for_loads();
    }

    /// With the pool's address in the cursor: sleeps until the host posts a chunk under the number, and begins it.
    pub(super) fn await_chunk(&mut self) {
        let (cursor, temp) = (self.s.cursor, self.s.temp.into());
        let (entry, number, offset): (_, Operand, Operand) =
            (self.v.pair, self.v.temp.into(), self.v.lane_offset.into());
        let (poll, posted) = (self.asm.new_label(), self.asm.new_label());
        self.asm.op(Op::VAndB32, [offset, constant(wire::RING_MASK), number]);
        self.asm.idle(5);
        self.asm.bind_in_probe(poll);
        let scope = self.asm.target.facts().system_scope;
        self.asm.memory(Op::GlobalLoadDwordx2, [entry.into(), offset, cursor.into()], 0, scope);
        self.asm.wait_for_loads();
        self.asm.op(Op::VSubU32, [entry.word(0).into(), number, entry.word(0).into()]);
        self.asm.op(Op::VReadfirstlaneB32, [temp, entry.word(0).into()]);
        self.asm.op(Op::SCmpEqU32, [temp, constant(0)]);
        self.asm.branch(Op::SCbranchScc1, posted);
        self.asm.op(Op::SSleep, [Operand::Imm(POLL_SLEEP)]);
        self.asm.op(Op::SCmpEqU32, [temp, constant(wire::RING_BYTES)]);
        self.asm.branch(Op::SCbranchScc1, poll);
        self.asm.move_vector(entry.word(1), constant(wire::DISCARD_CHUNK));
        self.asm.bind_in_probe(posted);

        let (low, high) = (cursor.word(0).into(), cursor.word(1).into());
        self.asm.op(Op::VReadfirstlaneB32, [temp, entry.word(1).into()]);
        self.asm.op(Op::SAddU32, [low, low, temp]);
        self.asm.op(Op::SAddcU32, [high, high, constant(0)]);
        self.asm.move_vector(self.v.lane_offset, constant(0));
        self.asm.move_vector(self.v.temp, constant(1));
        // gfx12 wants every counter at zero before a system-scope store.
        self.asm.wait_for_everything();
        self.publish(self.v.temp, offset_of!(ChunkHeader, begun));
        self.asm.op(Op::SAddU32, [low, low, constant(wire::FIRST_RECORD)]);
    }

    /// Leaves the closing word in the scalar `temp`.
    fn rewind_to_header(&mut self, closing: u32) {
        let (low, temp) = (self.s.cursor.word(0).into(), self.s.temp.into());
        self.asm.enable_lanes(1);
        self.asm.op(Op::SAndB32, [temp, low, constant(wire::CHUNK_BYTES - 1)]);
        self.asm.op(Op::SOrB32, [temp, temp, constant(closing)]);
        self.asm.op(Op::SAndn2B32, [low, low, constant(wire::CHUNK_BYTES - 1)]);
    }

    fn load_from_header(&mut self, offset: usize) {
        let operands = [self.v.pair.into(), self.v.lane_offset.into(), self.s.cursor.into()];
        self.asm.memory(Op::GlobalLoadDwordx2, operands, offset as u32, self.asm.target.facts().system_scope);
        self.asm.wait_for_loads();
    }

    /// A system-scope release: the host that sees the closing word, from the scalar `temp`, sees every record.
    fn close_chunk(&mut self) {
        self.asm.move_vector(self.v.pair.word(0), self.s.temp);
        if let Release { write_back: Some(op), cache } = self.asm.target.facts().system_release {
            self.asm.memory(op, [], 0, cache);
        }
        self.asm.wait_for_everything();
        self.publish(self.v.pair.word(0), offset_of!(ChunkHeader, closed));
    }

    fn publish(&mut self, word: Reg, offset: usize) {
        let operands = [self.v.lane_offset.into(), word.into(), self.s.cursor.into()];
        self.asm.memory(Op::GlobalStoreDword, operands, offset as u32, self.asm.target.facts().system_release.cache);
    }
}
