//! The clone's entry: gives the wave the registers that the original expects, then either leaves for the original
//! or takes a chunk and writes the entry record.

use std::mem::offset_of;

use consan_isa::{Cache, Counter, Descriptor, Op, Operand, Reg, SgprInput, SgprLayout, Special};
use consan_trace::wire::{self, EntryRecord, LaunchBlock};

use super::assembler::constant;
use super::emitter::Emitter;
use crate::Origin;
use crate::flow::scalar_bits;

const WORKGROUP_IDS: [SgprInput; 3] = [SgprInput::WorkgroupIdX, SgprInput::WorkgroupIdY, SgprInput::WorkgroupIdZ];
/// System SGPRs that pass through unchanged, though perhaps to another place.
const OTHER_SYSTEM_INPUTS: [SgprInput; 2] = [SgprInput::WorkgroupInfo, SgprInput::ScratchWaveOffset];
const THREAD_ID_BITS: u32 = 10;
const SCALAR_LOADS: [(u8, Op); 5] =
    [(16, Op::SLoadDwordx16), (8, Op::SLoadDwordx8), (4, Op::SLoadDwordx4), (2, Op::SLoadDwordx2), (1, Op::SLoadDword)];

/// SGPRs that have no initial value, in the original or in the clone, and that probes do not use.
struct Temporaries {
    /// The launch block's first eight words, and the four after them.
    launch: Reg,
    addresses: Reg,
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
        let (launch, addresses, ids, system, work) = (take(8), take(4), take(4), take(2), take(2));
        Self { launch, addresses, workgroup: ids.part(0, 3), first_thread: ids.word(3), system, work, end }
    }

    fn field(&self, offset: usize, words: u8) -> Reg {
        match (offset / 4) as u8 {
            word @ ..8 => self.launch.part(word, words),
            word => self.addresses.part(word - 8, words),
        }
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
    pub(super) fn entry(&mut self, with_registers: Descriptor) -> Descriptor {
        let mut clone = with_entry_inputs(with_registers, self.options.has_layers);
        let (given, wanted) = (clone.sgpr_layout(), self.program.descriptor.sgpr_layout());
        let t = Temporaries::allocate(given.end().max(wanted.end()), self.s.bits());
        clone.reserve_sgprs(t.end);

        self.asm.origin = Origin::Entry;
        if let Some(block) = given.get(SgprInput::KernargPointer) {
            self.load_scalars(t.launch, block, 0);
            self.load_scalars(t.addresses, block, 4 * u32::from(t.launch.count));
        }
        self.save_ids(&t, &given);
        self.asm.wait_for(&[Counter::Scalar]);
        self.fetch_selection_bit(&t);
        self.restore_inputs(&t, &given, &wanted);
        self.asm.wait_for(&[Counter::Scalar]);
        if let Some(y) = self.s.workgroup_y {
            self.asm.move_scalar(y, t.workgroup.word(1));
        }

        let is_selected = self.asm.new_label();
        self.asm.op(Op::SBitcmp1B32, [t.work.word(1).into(), t.work.word(0).into()]);
        self.asm.branch(Op::SCbranchScc1, is_selected);
        if let Some(plain_blocks) = &self.plain_blocks {
            self.asm.branch(Op::SBranch, plain_blocks[self.program.entry]);
        } else {
            let original = self.program.address_of(self.program.entry);
            self.asm.move_address(t.work, self.options.load_base.wrapping_add(original));
            self.asm.op(Op::SSetpcB64, [t.work.into()]);
        }
        self.asm.bind_in_probe(is_selected);
        self.begin_recording(&t);
        if self.program.entry != 0 {
            self.asm.branch(Op::SBranch, self.blocks[self.program.entry]);
        }
        clone
    }

    fn save_ids(&mut self, t: &Temporaries, given: &SgprLayout) {
        let [x, y, z] = [0, 1, 2].map(|axis| t.workgroup.word(axis));
        if self.asm.target.facts().has_workgroup_ids_in_ttmps {
            self.asm.move_scalar(x, Reg::WORKGROUP_X);
            self.asm.op(Op::SAndB32, [y.into(), Reg::WORKGROUP_Y_AND_Z.into(), constant(0xffff)]);
            self.asm.op(Op::SLshrB32, [z.into(), Reg::WORKGROUP_Y_AND_Z.into(), constant(16)]);
        } else {
            self.move_inputs(&WORKGROUP_IDS, |input, _| given.get(input), |_, number| Some(t.workgroup.word(number)));
        }
        self.move_inputs(&OTHER_SYSTEM_INPUTS, |input, _| given.get(input), |_, number| Some(t.system.word(number)));
        let flat_scratch = given.get(SgprInput::FlatScratchInit).zip(given.get(SgprInput::ScratchWaveOffset));
        if let Some((base, wave_offset)) = flat_scratch.filter(|_| self.v.spill_offset.is_some()) {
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
    }

    /// Starts to load the workgroup's word of the selection into `work`'s second word. Its bit's number is the first.
    fn fetch_selection_bit(&mut self, t: &Temporaries) {
        let (bit, word): (Operand, Operand) = (t.work.word(0).into(), t.work.word(1).into());
        let counts = t.field(offset_of!(LaunchBlock, workgroups), 2);
        self.asm.op(Op::SMulI32, [bit, t.workgroup.word(2).into(), counts.word(1).into()]);
        self.asm.op(Op::SAddU32, [bit, bit, t.workgroup.word(1).into()]);
        self.asm.op(Op::SMulI32, [bit, bit, counts.word(0).into()]);
        self.asm.op(Op::SAddU32, [bit, bit, t.workgroup.word(0).into()]);
        self.asm.op(Op::SMinU32, [bit, bit, t.field(offset_of!(LaunchBlock, last_selection_bit), 1).into()]);
        // The counts are no longer needed. A load must not overwrite its own operands: it may be replayed.
        let offset: Operand = counts.word(0).into();
        self.asm.op(Op::SLshrB32, [offset, bit, constant(5)]);
        self.asm.op(Op::SLshlB32, [offset, offset, constant(2)]);
        self.asm.op(Op::SLoadDword, [word, t.field(offset_of!(LaunchBlock, selection), 2).into(), offset]);
    }

    fn restore_inputs(&mut self, t: &Temporaries, given: &SgprLayout, wanted: &SgprLayout) {
        let arguments = t.field(offset_of!(LaunchBlock, arguments), 2);
        // The clone only adds user SGPRs, so each moves down, if at all.
        for (input, to) in wanted.iter() {
            match input {
                SgprInput::KernargPointer => self.asm.move_scalar(to, arguments),
                SgprInput::PreloadedArguments => {
                    self.load_scalars(to, arguments, 4 * u32::from(self.program.descriptor.preload_offset));
                }
                _ if WORKGROUP_IDS.contains(&input) || OTHER_SYSTEM_INPUTS.contains(&input) => {}
                _ => given
                    .get(input)
                    .filter(|from| *from != to)
                    .into_iter()
                    .for_each(|from| self.asm.move_scalar(to, from)),
            }
        }
        let moved = |input, _| wanted.get(input).filter(|to| Some(*to) != given.get(input));
        if !self.asm.target.facts().has_workgroup_ids_in_ttmps {
            self.move_inputs(&WORKGROUP_IDS, |_, number| Some(t.workgroup.word(number)), moved);
        }
        self.move_inputs(&OTHER_SYSTEM_INPUTS, |_, number| Some(t.system.word(number)), moved);
    }

    /// Copies each input that has both a source and a destination, given the input and its place in the list.
    fn move_inputs(
        &mut self,
        inputs: &[SgprInput],
        from: impl Fn(SgprInput, u8) -> Option<Reg>,
        to: impl Fn(SgprInput, u8) -> Option<Reg>,
    ) {
        for (&input, number) in inputs.iter().zip(0..) {
            if let Some((from, to)) = from(input, number).zip(to(input, number)) {
                self.asm.move_scalar(to, from);
            }
        }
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

    /// A vector instruction that read a temporary itself could leave a hazard in the program's code.
    fn for_vector_use(&mut self, temporary: Reg) -> Reg {
        if !self.asm.target.facts().hazards.sgpr_read {
            return temporary;
        }
        self.asm.move_scalar(self.s.temp, temporary);
        self.s.temp
    }

    fn begin_recording(&mut self, t: &Temporaries) {
        let (s, v) = (self.s, self.v);
        self.asm.move_scalar(s.saved_exec, self.asm.exec());
        self.asm.enable_all_lanes();
        self.compute_lane_offsets();
        self.asm.enable_lanes(1);
        for (to, from) in v.pair.words().zip(t.field(offset_of!(LaunchBlock, counter), 2).words()) {
            let from = self.for_vector_use(from);
            self.asm.move_vector(to, from);
        }
        self.take_number();
        self.asm.move_scalar(s.cursor, t.field(offset_of!(LaunchBlock, pool), 2));
        self.await_chunk();

        self.asm.enable_lanes((1 << (size_of::<EntryRecord>() / 4)) - 1);
        self.asm.move_vector(v.temp, constant(wire::ENTRY_TAG));
        self.asm.move_scalar(t.system, Operand::Special(Special::SharedBase));
        self.asm.move_scalar(t.work, Operand::Special(Special::PrivateBase));
        let fields = [
            (offset_of!(EntryRecord, token), t.field(offset_of!(LaunchBlock, token), 1)),
            (offset_of!(EntryRecord, workgroup), t.workgroup),
            (offset_of!(EntryRecord, first_thread), t.first_thread),
            (offset_of!(EntryRecord, lds_aperture), t.system.word(1)),
            (offset_of!(EntryRecord, private_aperture), t.work.word(1)),
        ];
        for (word, lane) in fields.into_iter().flat_map(|(offset, reg)| reg.words().zip(offset as u32 / 4..)) {
            let word = self.for_vector_use(word);
            self.asm.write_lane(v.temp, lane, word);
        }
        self.store_in_record(Op::GlobalStoreDword, v.temp.into(), 0);
        let low = s.cursor.word(0).into();
        self.asm.op(Op::SAddU32, [low, low, constant(size_of::<EntryRecord>() as u32)]);
        if s.save_area.is_some() {
            self.asm.enable_all_lanes();
            self.put_away_cursor();
        }
        self.asm.move_scalar(self.asm.exec(), s.saved_exec);
        self.asm.settle();
    }
}
