//! Finds registers for the probes: unused ones, then a larger allocation, then borrowed ones.

use consan_isa::{Class, Descriptor, File, Op, Reg, SgprInput};

use super::recording::Recording;
use crate::flow::{Program, scalar_bits};
use crate::{Obstacle, Options};

/// The highest VGPR that an instruction can name, plus one.
const NAMEABLE_VGPRS: u16 = 256;
const ACCUM_GRANULE: u16 = 4;
/// Above every initial SGPR, the calling convention's special ones, and the entry's temporaries.
const FIRST_BORROWED_SGPR: u16 = 48;
/// Above `v0`, which has an initial value, and within the smallest allocation.
const FIRST_BORROWED_VGPR: u16 = 2;
/// Five borrowed VGPRs and the cursor.
const SPILL_BYTES: u32 = 24;
/// Far above what a packet may ask for.
const MAX_PRIVATE_BYTES: u32 = 1 << 24;

pub struct Registers {
    pub scalar: ScalarRegisters,
    pub vector: VectorRegisters,
    /// The original's, with room for the probes.
    pub descriptor: Descriptor,
}

/// Whole pairs, since gfx12 tracks its SGPR hazard by the pair.
#[derive(Clone, Copy)]
pub struct ScalarRegisters {
    /// Where the next record goes.
    pub cursor: Reg,
    pub saved_exec: Reg,
    /// A return address, or any other address.
    pub link: Reg,
    pub saved_scc: Reg,
    pub temp: Reg,
    /// Only where vector modes may be on, and these registers are not borrowed.
    pub saved_mode: Option<Reg>,
    /// Stands in for TTMP7, in a kernel that takes all of that for y although the clone needs z. Only the entry writes it.
    pub workgroup_y: Option<Reg>,
    /// If they are borrowed: the VGPR in whose lanes the program's values wait during a probe.
    pub save_area: Option<Reg>,
}

#[derive(Clone, Copy)]
pub struct VectorRegisters {
    /// Four times the lane's number.
    pub lane_offset: Reg,
    pub pair: Reg,
    pub temp: Reg,
    /// If they are borrowed: where in private memory the program's values wait during a probe.
    pub spill_offset: Option<u32>,
}

impl ScalarRegisters {
    pub fn words(&self) -> impl Iterator<Item = Reg> + use<> {
        [self.cursor, self.saved_exec, self.link, self.saved_scc, self.temp].into_iter().flat_map(Reg::words)
    }

    pub fn bits(&self) -> u128 {
        self.words().chain(self.saved_mode).chain(self.workgroup_y).fold(0, |bits, reg| bits | scalar_bits(reg))
    }
}

impl VectorRegisters {
    pub fn words(&self) -> [Reg; 4] {
        [self.pair.word(0), self.pair.word(1), self.lane_offset, self.temp]
    }
}

impl Registers {
    /// `stack_bytes` is the private size in use, where that is more than the descriptor says.
    pub fn plan(
        program: &Program,
        recording: &Recording,
        options: &Options,
        stack_bytes: u32,
    ) -> Result<Self, Obstacle> {
        let (original, workgroup_size) = (program.descriptor, options.workgroup_size);
        let keeps_residency = options.is_cooperative || recording.may_wait_for_workgroups;
        let waves_before = original.occupancy(workgroup_size, 0).waves_per_simd;
        let fits = |grown: &Descriptor| {
            let after = grown.occupancy(workgroup_size, 0);
            after.waves_per_simd >= waves_before || !keeps_residency && after.workgroups > 0
        };
        let mut usage = Usage::of(program);
        let needs_own_y = options.has_layers && original.has_unmasked_workgroup_y();
        let workgroup_y = if needs_own_y { usage.take_workgroup_y(program)? } else { None };
        let has_vector_modes = recording.pending.iter().any(|pending| pending.has_vector_mode());

        let own_pairs =
            usage.free_scalar_pairs(original, 4 + usize::from(has_vector_modes)).filter(|(_, grown)| fits(grown));
        let borrows_scalars = own_pairs.is_none();
        let (pairs, descriptor) = own_pairs.unwrap_or_else(|| {
            let mut grown = original;
            grown.reserve_sgprs(FIRST_BORROWED_SGPR + 8);
            ((0..4).map(|pair| Reg::scalar(FIRST_BORROWED_SGPR + 2 * pair, 2)).collect(), grown)
        });

        let singles = 2 + usize::from(borrows_scalars);
        let (vectors, descriptor, spill_offset) = match usage.free_vectors(descriptor, singles) {
            Some((vectors, grown)) if fits(&grown) => (vectors, grown, None),
            _ => {
                let pair = Reg::vector(FIRST_BORROWED_VGPR, 2);
                let vectors = [pair].into_iter().chain((2..5).map(|n| Reg::vector(pair.index + n, 1))).collect();
                let (grown, offset) = with_spill_area(program, descriptor, stack_bytes)?;
                (vectors, grown, Some(offset))
            }
        };
        Ok(Self {
            scalar: ScalarRegisters {
                cursor: pairs[0],
                saved_exec: pairs[1].part(0, original.wave_size.mask_words()),
                link: pairs[2],
                saved_scc: pairs[3].word(0),
                temp: pairs[3].word(1),
                saved_mode: pairs.get(4).map(|pair| pair.word(0)),
                workgroup_y,
                save_area: borrows_scalars.then(|| vectors[3]),
            },
            vector: VectorRegisters { pair: vectors[0], lane_offset: vectors[1], temp: vectors[2], spill_offset },
            descriptor,
        })
    }
}

fn with_spill_area(
    program: &Program,
    mut descriptor: Descriptor,
    stack_bytes: u32,
) -> Result<(Descriptor, u32), Obstacle> {
    let used = descriptor.private_bytes.max(stack_bytes);
    if used > MAX_PRIVATE_BYTES {
        return Err(Obstacle::PrivateSize(used));
    }
    if !descriptor.target.facts().has_architected_scratch {
        let misuse = program.nodes.iter().find(|node| node.writes.has_scalar(Reg::FLAT_SCRATCH));
        if let Some(node) = misuse.filter(|_| !descriptor.has_input(SgprInput::FlatScratchInit)) {
            return Err(Obstacle::Unsupported {
                address: node.address,
                what: "data in FLAT_SCRATCH with no free VGPR",
            });
        }
        descriptor.set_input(SgprInput::FlatScratchInit, true);
    }
    let offset = used.next_multiple_of(4);
    descriptor.private_bytes = offset + SPILL_BYTES;
    descriptor.has_scratch = true;
    descriptor.vgprs = descriptor.vgprs.max(FIRST_BORROWED_VGPR + 5);
    Ok((descriptor, offset))
}

/// The registers that the program may use.
struct Usage {
    scalars: u128,
    vectors: [bool; NAMEABLE_VGPRS as usize],
    /// One more than the highest AGPR.
    accumulators: u16,
}

impl Usage {
    fn of(program: &Program) -> Self {
        let mut usage = Self { scalars: 0, vectors: [false; _], accumulators: 0 };
        usage.vectors[0] = true;
        // Unknown code and indexed moves may use any register in the allocation.
        let escapes = program.blocks.iter().any(|block| block.may_escape());
        let (mut hides_scalars, mut hides_vectors) = (escapes, escapes);
        for node in &program.nodes {
            usage.scalars |= node.reads.scalars | node.writes.scalars;
            for reg in node.inst.operands().iter().filter_map(|operand| operand.reg()) {
                match reg.file {
                    File::Scalar => {}
                    File::Vector => usage.mark_vectors(reg.index..reg.index + u16::from(reg.count)),
                    File::Accumulator => usage.accumulators = usage.accumulators.max(reg.indices().end as u16),
                }
            }
            if node.inst.indexes_registers() {
                let indexes_scalars = node.inst.class() == Class::Salu && node.inst.op != Op::SSetGprIdxOn;
                *if indexes_scalars { &mut hides_scalars } else { &mut hides_vectors } = true;
            }
        }
        let descriptor = &program.descriptor;
        if hides_scalars {
            usage.scalars |= (1 << descriptor.sgpr_limit()) - 1;
        }
        if hides_vectors {
            let offset = descriptor.accum_offset.filter(|&offset| usage.vectors_end() <= offset);
            let end = offset.unwrap_or(descriptor.vgprs);
            usage.mark_vectors(0..end);
            usage.accumulators = usage.accumulators.max(descriptor.vgprs.saturating_sub(end));
        }
        usage
    }

    fn mark_vectors(&mut self, range: std::ops::Range<u16>) {
        self.vectors.iter_mut().take(range.end.into()).skip(range.start.into()).for_each(|is_used| *is_used = true);
    }

    fn vectors_end(&self) -> u16 {
        self.vectors.iter().rposition(|is_used| *is_used).map_or(0, |last| last as u16 + 1)
    }

    /// A whole pair, so that reading it brings no hazard to the other register. `None` if y is never read.
    fn take_workgroup_y(&mut self, program: &Program) -> Result<Option<Reg>, Obstacle> {
        let Some(reader) = program.nodes.iter().find(|node| node.reads.has_scalar(Reg::WORKGROUP_Y_AND_Z)) else {
            return Ok(None);
        };
        let unavailable = self.scalars | scalar_bits(Reg::scalar(FIRST_BORROWED_SGPR, 8));
        let pairs = (0..program.descriptor.sgpr_limit()).step_by(2).map(|index| Reg::scalar(index, 2));
        let pair = pairs.rev().find(|&pair| unavailable & scalar_bits(pair) == 0).ok_or(Obstacle::Unsupported {
            address: reader.address,
            what: "reading only the workgroup's y index, in a grid that is deep along z, with no SGPR to spare,",
        })?;
        self.scalars |= scalar_bits(pair);
        Ok(Some(pair.word(0)))
    }

    fn free_scalar_pairs(&self, mut descriptor: Descriptor, count: usize) -> Option<(Vec<Reg>, Descriptor)> {
        let all = (0..descriptor.target.facts().sgprs).step_by(2).map(|index| Reg::scalar(index, 2));
        let pairs: Vec<Reg> = all.filter(|&pair| self.scalars & scalar_bits(pair) == 0).take(count).collect();
        descriptor.reserve_sgprs(pairs.get(count - 1)?.index + 2);
        Some((pairs, descriptor))
    }

    /// An aligned pair, then single registers.
    fn free_vectors(&self, mut descriptor: Descriptor, singles: usize) -> Option<(Vec<Reg>, Descriptor)> {
        // Moving the AGPRs would part them from the VGPR names by which such a kernel also knows them.
        let fixed_offset =
            descriptor.accum_offset.filter(|&offset| self.accumulators > 0 && self.vectors_end() > offset);
        let free = || (0..fixed_offset.unwrap_or(NAMEABLE_VGPRS)).filter(|&index| !self.vectors[usize::from(index)]);
        let pair = Reg::vector(free().find(|&index| index % 2 == 0 && !self.vectors[usize::from(index) + 1])?, 2);
        let rest = free().map(|index| Reg::vector(index, 1)).filter(|reg| !reg.overlaps(pair));
        let vectors: Vec<Reg> = [pair].into_iter().chain(rest.take(singles)).collect();
        let mut end = vectors.get(singles)?.indices().end.max(pair.indices().end) as u16;
        if let Some(offset) = &mut descriptor.accum_offset {
            *offset = end.next_multiple_of(ACCUM_GRANULE).max(*offset);
            end = *offset + self.accumulators;
        }
        descriptor.vgprs = descriptor.vgprs.max(end);
        (descriptor.vgprs <= descriptor.target.facts().max_vgprs).then_some((vectors, descriptor))
    }
}
