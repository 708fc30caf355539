//! Finds registers for the probes: unused ones, then dead ones, then a larger allocation, then borrowed ones.

use std::cell::OnceCell;

use consan_isa::{Counter, Descriptor, Reg, SgprInput};

use super::recording::{Placement, Probe, Recording, Tickets};
use super::usage::{NAMEABLE_VGPRS, Usage};
use super::vector_liveness::{VectorSet, live_vectors};
use super::workspace::{Chooser, CursorHome, Needs, OwnRegisters, Workspace};
use crate::flow::{self, Exit, NodeId, Program, scalar_bits};
use crate::{Obstacle, Options};

/// Above every initial SGPR.
const INPUT_SGPRS: u16 = 24;
/// The cursor, EXEC, a link, and SCC with a temporary.
const SCALAR_PAIRS: usize = 4;
/// Five borrowed VGPRs and the cursor.
const SPILL_BYTES: u32 = 24;
/// Far above what a packet may ask for.
const MAX_PRIVATE_BYTES: u32 = 1 << 24;

pub struct Registers {
    /// The original's, with room for the probes.
    pub descriptor: Descriptor,
    pub own: OwnRegisters,
    /// The SGPRs that the program may use.
    pub program_scalars: u128,
    /// Before each node.
    pub live_scalars: Vec<u128>,
    /// Stands in for TTMP7, in a kernel that takes all of that for y although the clone needs z. Only the entry writes it.
    pub workgroup_y: Option<Reg>,
    pub spill_area: Option<SpillArea>,
    pub entry: Workspace,
    pub exit: Workspace,
    /// For each probe: its own, and that of its second part if it has one.
    pub probes: Vec<(Workspace, Option<Workspace>)>,
}

/// The probes' private memory.
#[derive(Clone, Copy)]
pub struct SpillArea {
    pub offset: u32,
    /// An offset field alone cannot address it.
    pub needs_base: bool,
}

impl Registers {
    /// `stack_bytes` is the private size in use, where that is more than the descriptor says.
    pub fn plan(
        program: &Program,
        recording: &Recording,
        room_checks: &[bool],
        options: &Options,
        stack_bytes: u32,
    ) -> Result<Self, Obstacle> {
        let mut usage = Usage::of(program);
        let descriptor = program.descriptor;
        let needs_own_y = options.has_layers && descriptor.has_unmasked_workgroup_y();
        let workgroup_y = if needs_own_y { take_workgroup_y(&mut usage, program)? } else { None };
        let (live_scalars, live_vectors) = (flow::live_scalars(program), OnceCell::new());
        let planner =
            Planner { program, recording, room_checks, usage, workgroup_y, live_scalars, live_vectors, stack_bytes };

        let occupancy = |descriptor: &Descriptor| descriptor.occupancy(options.workgroup_size, 0);
        let waves_before = occupancy(&program.descriptor).waves_per_simd;
        let keeps_waves = |grown: &Descriptor| occupancy(grown).waves_per_simd >= waves_before;
        let as_many_waves = planner.within(descriptor, keeps_waves);
        if options.is_cooperative
            || recording.may_wait_for_workgroups
            || as_many_waves.as_ref().is_ok_and(Self::is_quick)
        {
            return as_many_waves;
        }
        planner.within(descriptor, |grown| keeps_waves(grown) || occupancy(grown).workgroups > 0)
    }

    pub fn workspaces(&self) -> impl Iterator<Item = &Workspace> {
        let probes = self.probes.iter().flat_map(|(first, second)| std::iter::once(first).chain(second));
        probes.chain([&self.entry, &self.exit])
    }

    /// Waiting for memory in a probe costs more than having fewer waves.
    fn is_quick(&self) -> bool {
        let waits = |workspace: &Workspace| workspace.loads.contains(Counter::VectorMemory);
        self.spill_area.is_none() && !self.probes.iter().any(|(first, _)| waits(first))
    }
}

struct Planner<'a> {
    program: &'a Program<'a>,
    recording: &'a Recording,
    room_checks: &'a [bool],
    usage: Usage,
    workgroup_y: Option<Reg>,
    live_scalars: Vec<u128>,
    live_vectors: OnceCell<Vec<VectorSet>>,
    stack_bytes: u32,
}

impl Planner<'_> {
    /// Enlarges the allocation only as far as `allows`.
    fn within(&self, mut descriptor: Descriptor, allows: impl Fn(&Descriptor) -> bool) -> Result<Registers, Obstacle> {
        let own = self.own_registers(&mut descriptor, allows);
        let used = descriptor.private_bytes.max(self.stack_bytes).min(MAX_PRIVATE_BYTES);
        let (offset, facts) = (used.next_multiple_of(4), descriptor.target.facts());
        let needs_base =
            !facts.has_architected_scratch || !facts.global_offsets.contains(&((offset + SPILL_BYTES) as i32));
        let chooser = Chooser { usage: &self.usage, own: &own, descriptor: &descriptor, spill_needs_base: needs_base };

        let live_vectors: &[VectorSet] =
            if own.has_enough_vectors { &[] } else { self.live_vectors.get_or_init(|| live_vectors(self.program)) };
        let reserved = self.reserved_scalars(&own);
        let choose = |needs: Needs| chooser.workspace(&Needs { read_scalars: needs.read_scalars | reserved, ..needs });
        let mut probes = Vec::with_capacity(self.recording.probes.len());
        for (index, probe) in self.recording.probes.iter().enumerate() {
            let (first, second) = self.needs(probe, self.recording.probes.get(index + 1), live_vectors);
            probes.push((choose(first)?, second.map(choose).transpose()?));
        }
        let inputs = Needs {
            read_scalars: (1 << INPUT_SGPRS) - 1,
            read_vectors: VectorSet::of(&[Reg::vector(0, 1)]),
            is_long: true,
            ..Needs::default()
        };
        let (entry, exit) = (choose(inputs)?, choose(Needs::default())?);

        let (program_scalars, live_scalars, workgroup_y) =
            (self.usage.scalars, self.live_scalars.clone(), self.workgroup_y);
        let mut registers = Registers {
            descriptor,
            own,
            program_scalars,
            live_scalars,
            workgroup_y,
            spill_area: None,
            entry,
            exit,
            probes,
        };
        if registers.own.cursor == CursorHome::Private || registers.workspaces().any(|own| !own.spilled.is_empty()) {
            self.add_spill_area(&mut registers.descriptor, offset)?;
            registers.spill_area = Some(SpillArea { offset, needs_base });
        }
        Ok(registers)
    }

    fn own_registers(&self, descriptor: &mut Descriptor, allows: impl Fn(&Descriptor) -> bool) -> OwnRegisters {
        let has_vector_modes = self.recording.pending.iter().any(|pending| pending.has_vector_mode());
        let mut pairs = self.own_scalar_pairs(descriptor, SCALAR_PAIRS + usize::from(has_vector_modes), &allows);
        // Where SGPRs may have to be borrowed, one more keeps their values.
        let wanted = 4 + usize::from(pairs.len() < SCALAR_PAIRS);
        let aligned_pair = |own: &[u16]| own.windows(2).position(|two| two[0] % 2 == 0 && two[1] == two[0] + 1);
        let is_enough = |own: &[u16]| own.len() >= wanted && aligned_pair(own).is_some();
        let mut vectors = Vec::new();
        for index in (0..NAMEABLE_VGPRS).filter(|&index| !self.usage.vectors[usize::from(index)].is_named) {
            let grown = self.usage.making_room_for(index, *descriptor).filter(&allows);
            let Some(grown) = grown.filter(|_| !is_enough(&vectors)) else { break };
            *descriptor = grown;
            vectors.push(index);
        }
        let has_enough_vectors = is_enough(&vectors);

        // The pair goes first, so that it is the last to be set aside.
        let pair_end = aligned_pair(&vectors).map_or(0, |start| start + 2);
        vectors[..pair_end].reverse();
        let mut set_aside = || vectors.pop().map(|index| Reg::vector(index, 1));
        let cursor = pairs.pop().map(CursorHome::Scalars).or_else(|| set_aside().map(CursorHome::Lanes));
        let lane_offset = set_aside();
        let vectors: Vec<Reg> = vectors.into_iter().map(|index| Reg::vector(index, 1)).collect();
        OwnRegisters {
            cursor: cursor.unwrap_or(CursorHome::Private),
            lane_offset,
            scalars: pairs.into_iter().fold(0, |bits, pair| bits | scalar_bits(pair)),
            vectors: VectorSet::of(&vectors),
            has_enough_vectors,
        }
    }

    fn own_scalar_pairs(
        &self,
        descriptor: &mut Descriptor,
        most: usize,
        allows: impl Fn(&Descriptor) -> bool,
    ) -> Vec<Reg> {
        // The entry would have to move the wave's inputs out of the low ones first.
        let indices = (INPUT_SGPRS..descriptor.target.facts().sgprs).chain(0..INPUT_SGPRS).step_by(2);
        let free =
            indices.map(|index| Reg::scalar(index, 2)).filter(|&pair| self.usage.scalars & scalar_bits(pair) == 0);
        let make_room = |pair: &Reg| {
            let mut grown = *descriptor;
            grown.reserve_sgprs(pair.index + 2);
            allows(&grown).then(|| *descriptor = grown).is_some()
        };
        free.filter(make_room).take(most).collect()
    }

    /// What no probe may take, though it seems dead.
    fn reserved_scalars(&self, own: &OwnRegisters) -> u128 {
        // A write that is skipped leaves the old value.
        let nodes = self.program.nodes.iter().zip(&self.recording.pending);
        let skipped = nodes.filter(|(node, pending)| pending.has_vector_mode() && node.inst.class().is_vector_alu());
        // On RDNA a write would have to be waited for, and after a call there is no place to do that. Elsewhere the
        // link may be all that is dead before a call through a pointer.
        let hazards = self.program.descriptor.target.facts().hazards;
        let calls = self.program.blocks.iter().filter(|block| matches!(block.exit, Exit::Call { .. }));
        let calls = calls.filter(|_| hazards.sgpr_read || hazards.wave64_forwarding);
        let links = calls.map(|block| self.program.nodes[block.last()].writes.scalars);
        let cursor = if let CursorHome::Scalars(pair) = own.cursor { Some(pair) } else { None };
        let lasting = cursor.into_iter().chain(self.workgroup_y.map(|y| Reg::scalar(y.index, 2))).map(scalar_bits);
        skipped.map(|(node, _)| node.writes.scalars).chain(links).chain(lasting).fold(0, |all, bits| all | bits)
    }

    /// Those of the probe, and of its second part. `live_vectors` may be empty.
    fn needs(&self, probe: &Probe, next: Option<&Probe>, live_vectors: &[VectorSet]) -> (Needs, Option<Needs>) {
        let (program, pending) = (self.program, &self.recording.pending);
        // The program may be done with a register that has yet to be recorded.
        let captures = || [Some(probe), next].into_iter().flatten().filter(|own| own.block == probe.block);
        let before = |id: NodeId| Needs {
            address: program.nodes[id].address,
            live_scalars: self.live_scalars[id],
            live_vectors: live_vectors.get(id).copied().unwrap_or(VectorSet::ALL),
            read_scalars: captures().fold(0, |all, own| all | own.capture.registers(&program.descriptor).scalars),
            read_vectors: captures().fold(VectorSet::default(), |all, own| all | VectorSet::of(&own.capture.vectors)),
            is_long: probe.tickets != Tickets::None || self.room_checks[probe.run.index()],
            has_vector_mode: pending[id].has_vector_mode(),
        };
        // The instruction falls through. The next one may be missing, or reached in other ways too.
        let after = |id: NodeId| Needs {
            has_vector_mode: pending[id].after(&program.nodes[id]).has_vector_mode(),
            ..before((id + 1).min(program.nodes.len() - 1))
        };
        let last = program.blocks[probe.block].last();
        match probe.placement {
            Placement::Before(id) => (before(id), (probe.tickets == Tickets::Around).then(|| after(id))),
            Placement::AtEnd => (after(last), None),
            Placement::OnEscape => (before(last), None),
        }
    }

    fn add_spill_area(&self, descriptor: &mut Descriptor, offset: u32) -> Result<(), Obstacle> {
        let used = descriptor.private_bytes.max(self.stack_bytes);
        if used > MAX_PRIVATE_BYTES {
            return Err(Obstacle::PrivateSize(used));
        }
        if !descriptor.target.facts().has_architected_scratch {
            let misuse = self.program.nodes.iter().find(|node| node.writes.has_scalar(Reg::FLAT_SCRATCH));
            if let Some(node) = misuse.filter(|_| !descriptor.has_input(SgprInput::FlatScratchInit)) {
                let what = "data in FLAT_SCRATCH with no free VGPR";
                return Err(Obstacle::Unsupported { address: node.address, what });
            }
            descriptor.set_input(SgprInput::FlatScratchInit, true);
        }
        descriptor.private_bytes = offset + SPILL_BYTES;
        descriptor.has_scratch = true;
        Ok(())
    }
}

/// A whole pair, so that reading it brings no hazard to the other register. `None` if y is never read.
fn take_workgroup_y(usage: &mut Usage, program: &Program) -> Result<Option<Reg>, Obstacle> {
    let Some(reader) = program.nodes.iter().find(|node| node.reads.has_scalar(Reg::WORKGROUP_Y_AND_Z)) else {
        return Ok(None);
    };
    let pairs = (0..program.descriptor.sgpr_limit()).step_by(2).map(|index| Reg::scalar(index, 2));
    let pair = pairs.rev().find(|&pair| usage.scalars & scalar_bits(pair) == 0).ok_or(Obstacle::Unsupported {
        address: reader.address,
        what: "reading only the workgroup's y index, in a grid that is deep along z, with no SGPR to spare,",
    })?;
    usage.scalars |= scalar_bits(pair);
    Ok(Some(pair.word(0)))
}
