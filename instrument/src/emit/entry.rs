//! The clone's entry: gives the wave the registers that the original expects, then either leaves for the original
//! or takes a chunk and writes the entry record.

use std::mem::offset_of;

use consan_isa::{Address, Cache, Counter, Descriptor, Op, Operand, Reg, SgprInput, SgprLayout, Special};
use consan_trace::wire::{self, ChunkHeader, EntryRecord, LaunchBlock};

use super::assembler::constant;
use super::emitter::Emitter;
use crate::Origin;
use crate::flow::scalar_bits;
use crate::plan::CursorHome;

const WORKGROUP_IDS: [SgprInput; 3] = [SgprInput::WorkgroupIdX, SgprInput::WorkgroupIdY, SgprInput::WorkgroupIdZ];
/// System SGPRs that pass through unchanged, though perhaps to another place.
const OTHER_SYSTEM_INPUTS: [SgprInput; 2] = [SgprInput::WorkgroupInfo, SgprInput::ScratchWaveOffset];
const THREAD_ID_BITS: u32 = 10;
const SCALAR_LOADS: [(u8, Op); 5] =
    [(16, Op::SLoadDwordx16), (8, Op::SLoadDwordx8), (4, Op::SLoadDwordx4), (2, Op::SLoadDwordx2), (1, Op::SLoadDword)];

/// SGPRs that have no initial value, in the original or in the clone, and that the entry's workspace does not use.
struct Temporaries {
    launch: Reg,
    workgroup: Reg,
    first_thread: Reg,
    system: Reg,
    work: Reg,
    end: u16,
}

impl Temporaries {
    fn allocate(first: u16, mut taken: u128) -> Self {
        let mut end = 0;
        let mut take = |count: u8| {
            let mut reg = Reg::scalar(first.next_multiple_of(4), count);
            while taken & scalar_bits(reg) != 0 {
                reg.index += u16::from(count.min(4));
            }
            taken |= scalar_bits(reg);
            end = end.max(reg.indices().end as u16);
            reg
        };
        let (launch, ids, system, work) = (take((size_of::<LaunchBlock>() / 4) as u8), take(4), take(2), take(2));
        Self { launch, workgroup: ids.part(0, 3), first_thread: ids.word(3), system, work, end }
    }

    fn field(&self, offset: usize, words: u8) -> Reg {
        self.launch.part((offset / 4) as u8, words)
    }
}

/// The clone needs every id and an argument pointer, and loads preloaded arguments itself.
fn with_entry_inputs(mut clone: Descriptor, has_layers: bool) -> Descriptor {
    // Where z is always zero, leaving it out keeps it from TTMP7.
    let needs_z_off = clone.has_unmasked_workgroup_y() && !has_layers;
    for input in WORKGROUP_IDS.into_iter().chain([SgprInput::KernargPointer]) {
        clone.set_input(input, input != SgprInput::WorkgroupIdZ || !needs_z_off);
    }
    let padded = clone.user_sgprs.saturating_sub(clone.preload_words);
    (clone.preload_words, clone.preload_offset) = (0, 0);
    clone.user_sgprs = clone.needed_user_sgprs().max(padded);
    clone.workitem_id_dimensions = 3;
    clone.kernarg_bytes = size_of::<LaunchBlock>() as u32;
    clone
}

impl Emitter<'_> {
    /// Returns the clone's descriptor.
    pub(super) fn entry(&mut self) -> Descriptor {
        let mut clone = with_entry_inputs(self.registers.descriptor, self.options.has_layers);
        let (given, wanted) = (clone.sgpr_layout(), self.program.descriptor.sgpr_layout());
        let t = self.temporaries(given.end().max(wanted.end()));
        clone.reserve_sgprs(t.end);

        self.asm.origin = Origin::Entry;
        if let Some(block) = given.get(SgprInput::KernargPointer) {
            self.load_scalars(t.launch, block, 0);
        }
        let workgroup = self.save_ids(&t, &given, &wanted);
        self.asm.wait_for(&[Counter::Scalar]);
        self.restore_inputs(&t, workgroup, &given, &wanted);
        if let Some(y) = self.registers.workgroup_y {
            self.asm.move_scalar(y, workgroup[1]);
        }
        self.leave_unless_selected(&t, workgroup);
        self.begin_recording(&t, workgroup);
        if self.program.entry != 0 {
            self.asm.branch(Op::SBranch, self.blocks[self.program.entry]);
        }
        clone
    }

    fn workspace_scalars(&self) -> u128 {
        let s = self.s;
        let all = [s.cursor, s.saved_exec, s.link, s.saved_scc, s.temp].into_iter().chain(self.registers.workgroup_y);
        all.fold(0, |bits, reg| bits | scalar_bits(reg))
    }

    fn temporaries(&self, first: u16) -> Temporaries {
        let facts = self.asm.target.facts();
        let anywhere = Temporaries::allocate(first, self.workspace_scalars());
        let apart = || {
            Temporaries::allocate(first, (self.workspace_scalars() | self.written_later()) & ((1 << facts.sgprs) - 1))
        };
        facts.hazards.sgpr_read.then(apart).filter(|apart| apart.end <= facts.sgprs).unwrap_or(anywhere)
    }

    fn written_later(&self) -> u128 {
        self.registers.program_scalars | self.registers.own.scalars
    }

    /// Returns where the workgroup's indices are. They stay there until the end of the entry.
    fn save_ids(&mut self, t: &Temporaries, given: &SgprLayout, wanted: &SgprLayout) -> [Reg; 3] {
        let mut workgroup = [0, 1, 2].map(|axis| t.workgroup.word(axis));
        if self.asm.target.facts().has_workgroup_ids_in_ttmps {
            workgroup[0] = Reg::WORKGROUP_X;
            self.asm.op(Op::SAndB32, [workgroup[1].into(), Reg::WORKGROUP_Y_AND_Z.into(), constant(0xffff)]);
            self.asm.op(Op::SLshrB32, [workgroup[2].into(), Reg::WORKGROUP_Y_AND_Z.into(), constant(16)]);
        } else {
            let moved = wanted.iter().filter(|&(input, to)| given.get(input) != Some(to));
            let overwritten = moved.fold(self.workspace_scalars(), |bits, (_, to)| bits | scalar_bits(to));
            for (id, from) in workgroup.iter_mut().zip(WORKGROUP_IDS.map(|input| given.get(input))) {
                match from {
                    Some(from) if overwritten & scalar_bits(from) == 0 => *id = from,
                    Some(from) => self.asm.move_scalar(*id, from),
                    None => {}
                }
            }
        }
        for (input, saved) in OTHER_SYSTEM_INPUTS.into_iter().zip(t.system.words()) {
            if let Some(from) = given.get(input).filter(|&from| wanted.get(input).is_some_and(|to| to != from)) {
                self.asm.move_scalar(saved, from);
            }
        }
        let flat_scratch = given.get(SgprInput::FlatScratchInit).zip(given.get(SgprInput::ScratchWaveOffset));
        if let Some((base, wave_offset)) = flat_scratch.filter(|_| self.registers.spill_area.is_some()) {
            self.asm.op(Op::SAddU32, [Reg::FLAT_SCRATCH.word(0).into(), base.word(0).into(), wave_offset.into()]);
            self.asm.op(Op::SAddcU32, [Reg::FLAT_SCRATCH.word(1).into(), base.word(1).into(), constant(0)]);
        }

        let ids: Operand = Reg::vector(0, 1).into();
        self.asm.op(Op::VReadfirstlaneB32, [t.first_thread.into(), ids]);
        // A kernel with fewer dimensions uses the register unmasked.
        let dimensions = u32::from(self.program.descriptor.workitem_id_dimensions);
        if dimensions < 3 {
            self.asm.op(Op::VAndB32, [ids, constant((1 << (THREAD_ID_BITS * dimensions)) - 1), ids]);
        }
        workgroup
    }

    fn restore_inputs(&mut self, t: &Temporaries, workgroup: [Reg; 3], given: &SgprLayout, wanted: &SgprLayout) {
        let arguments = t.field(offset_of!(LaunchBlock, arguments), 2);
        let ids_have_sgprs = !self.asm.target.facts().has_workgroup_ids_in_ttmps;
        let saved: Vec<_> = WORKGROUP_IDS
            .into_iter()
            .zip(workgroup)
            .chain(OTHER_SYSTEM_INPUTS.into_iter().zip(t.system.words()))
            .collect();
        // The clone only adds user SGPRs, so each moves down, if at all.
        for (input, to) in wanted.iter() {
            let from = saved.iter().find(|(own, _)| *own == input).map(|&(_, saved)| saved).or(given.get(input));
            match (input, from) {
                (SgprInput::KernargPointer, _) => self.asm.move_scalar(to, arguments),
                (SgprInput::PreloadedArguments, _) => {
                    self.load_scalars(to, arguments, 4 * u32::from(self.program.descriptor.preload_offset));
                }
                _ if given.get(input) == Some(to) || WORKGROUP_IDS.contains(&input) && !ids_have_sgprs => {}
                (_, Some(from)) => self.asm.move_scalar(to, from),
                (_, None) => {}
            }
        }
        if wanted.get(SgprInput::PreloadedArguments).is_some() {
            self.asm.wait_for(&[Counter::Scalar]);
        }
    }

    fn leave_unless_selected(&mut self, t: &Temporaries, [x, y, z]: [Reg; 3]) {
        let is_selected = self.asm.new_label();
        let selection = t.field(offset_of!(LaunchBlock, selection), 2);
        self.asm.op(Op::SCmpEqU64, [selection.into(), constant(0)]);
        self.asm.branch(Op::SCbranchScc1, is_selected);

        let (bit, word): (Operand, Operand) = (t.work.word(0).into(), t.work.word(1).into());
        let counts = t.field(offset_of!(LaunchBlock, workgroups), 2);
        self.asm.op(Op::SMulI32, [bit, z.into(), counts.word(1).into()]);
        self.asm.op(Op::SAddU32, [bit, bit, y.into()]);
        self.asm.op(Op::SMulI32, [bit, bit, counts.word(0).into()]);
        self.asm.op(Op::SAddU32, [bit, bit, x.into()]);
        self.asm.op(Op::SMinU32, [bit, bit, t.field(offset_of!(LaunchBlock, last_selection_bit), 1).into()]);
        // The counts are no longer needed. A load must not overwrite its own operands: it may be replayed.
        let offset: Operand = counts.word(0).into();
        self.asm.op(Op::SLshrB32, [offset, bit, constant(5)]);
        self.asm.op(Op::SLshlB32, [offset, offset, constant(2)]);
        self.asm.op(Op::SLoadDword, [word, selection.into(), offset]);
        self.asm.wait_for(&[Counter::Scalar]);
        self.asm.op(Op::SBitcmp1B32, [word, bit]);
        self.asm.branch(Op::SCbranchScc1, is_selected);
        if let Some(plain_blocks) = &self.plain_blocks {
            self.asm.branch(Op::SBranch, plain_blocks[self.program.entry]);
        } else {
            let original = self.program.address_of(self.program.entry);
            self.asm.move_address(t.work, self.options.load_base.wrapping_add(original));
            self.asm.op(Op::SSetpcB64, [t.work.into()]);
        }
        self.asm.bind_in_probe(is_selected);
    }

    /// With as few loads as alignment allows.
    fn load_scalars(&mut self, to: Reg, base: Reg, offset: u32) {
        let mut done = 0;
        while let Some((words, op)) = SCALAR_LOADS
            .into_iter()
            .find(|&(words, _)| words <= to.count - done && to.word(done).index.is_multiple_of(u16::from(words.min(4))))
        {
            let operands = [to.part(done, words).into(), base.into(), Operand::Off];
            self.asm.memory(op, operands, offset + 4 * u32::from(done), Cache::NONE);
            done += words;
        }
    }

    /// On gfx12, a vector instruction that read the register itself could leave a hazard for later code.
    fn for_vector_use(&mut self, word: Reg) -> Reg {
        let pair = scalar_bits(Reg::scalar(word.index & !1, 2));
        if !self.asm.target.facts().hazards.sgpr_read || word == Reg::WORKGROUP_X || self.written_later() & pair == 0 {
            return word;
        }
        self.asm.move_scalar(self.s.temp, word);
        self.s.temp
    }

    fn begin_recording(&mut self, t: &Temporaries, workgroup: [Reg; 3]) {
        let (s, v) = (self.s, self.v);
        self.asm.save_and_enable_all_lanes(s.saved_exec);
        self.compute_lane_offsets();
        self.asm.enable_lanes(1);
        self.take_number(v.lane_offset, t.field(offset_of!(LaunchBlock, counter), 2).into());
        self.await_chunk(t.field(offset_of!(LaunchBlock, pool), 2));

        let word = |offset: usize| offset as u32 / 4;
        let mut fields = vec![(word(offset_of!(EntryRecord, token)), t.field(offset_of!(LaunchBlock, token), 1))];
        fields.extend((word(offset_of!(EntryRecord, workgroup))..).zip(workgroup));
        fields.push((word(offset_of!(EntryRecord, first_thread)), t.first_thread));
        let mut accesses = self.program.nodes.iter().filter_map(|node| node.memory);
        if accesses.any(|memory| matches!(memory.address, Address::Flat { .. })) {
            self.asm.move_scalar(t.system, Operand::Special(Special::SharedBase));
            self.asm.move_scalar(t.work, Operand::Special(Special::PrivateBase));
            fields.push((word(offset_of!(EntryRecord, lds_aperture)), t.system.word(1)));
            fields.push((word(offset_of!(EntryRecord, private_aperture)), t.work.word(1)));
        }
        // Lane 0 has the header's `begun`, and the record follows from lane 1, with its tag.
        const { assert!(offset_of!(ChunkHeader, begun) + 4 == wire::FIRST_RECORD as usize && wire::ENTRY_TAG == 1) };
        self.asm.enable_lanes(fields.iter().fold(0b11, |lanes, (word, _)| lanes | 2 << word));
        self.asm.move_vector(v.temp, constant(1));
        for (word, from) in fields {
            let from = self.for_vector_use(from);
            self.asm.write_lane(v.temp, 1 + word, from);
        }
        self.publish(v.temp, offset_of!(ChunkHeader, begun));
        let low = s.cursor.word(0).into();
        self.asm.op(Op::SAddU32, [low, low, constant(wire::FIRST_RECORD + size_of::<EntryRecord>() as u32)]);
        if self.registers.own.cursor == CursorHome::Private {
            self.asm.enable_all_lanes();
        }
        self.put_away_cursor();
        self.asm.move_scalar(self.asm.exec(), s.saved_exec);
        self.asm.settle();
    }
}
