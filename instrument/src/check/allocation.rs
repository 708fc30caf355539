//! Which registers the program uses, and whether the clone's descriptor has room for them and for the probes'.

use consan_isa::{Counters, File, Flow, Reg};

use super::code::{Code, Scalars};
use super::{Fault, FaultKind, Original};

const VECTOR_FILE: usize = 1024;

/// What the program does with each register, anywhere. AGPRs count as the VGPRs that they are in the clone.
pub struct ProgramRegisters {
    pub written_scalars: Scalars,
    named_vectors: [bool; VECTOR_FILE],
    /// The counters of the loads that have each register as their result.
    scalar_loads: [Counters; Reg::SCALAR_FILE_SIZE],
    vector_loads: [Counters; VECTOR_FILE],
}

impl ProgramRegisters {
    pub fn names_vector(&self, index: u16) -> bool {
        self.named_vectors[usize::from(index)]
    }

    /// For one SGPR or VGPR.
    pub fn loads_into(&self, word: Reg) -> Counters {
        let loads = if word.is_scalar() { &self.scalar_loads[..] } else { &self.vector_loads[..] };
        loads[usize::from(word.index)]
    }
}

pub fn check(original: &Original, code: &Code) -> Result<ProgramRegisters, Fault> {
    let (before, after) = (&original.descriptor, &code.descriptor);
    let accum_offset = after.accum_offset.unwrap_or(0);
    let place =
        |reg: Reg| if reg.file == File::Accumulator { Reg::vector(reg.index + accum_offset, reg.count) } else { reg };
    let mut usage = ProgramRegisters {
        written_scalars: 0,
        named_vectors: [false; _],
        scalar_loads: [Counters::NONE; _],
        vector_loads: [Counters::NONE; _],
    };
    let (mut vgpr_end, mut agpr_end, mut hides_vectors) = (0, 0, false);
    for node in code.program() {
        usage.written_scalars |= node.writes;
        hides_vectors |= matches!(node.flow, Flow::IndirectCall { .. })
            || node.inst.indexes_registers() && !super::liveness::hides_scalars(node);
        for reg in node.inst.operands().iter().filter_map(|operand| operand.reg()).filter(|reg| !reg.is_scalar()) {
            usage.named_vectors[place(reg).indices()].fill(true);
            let end = if reg.file == File::Vector { &mut vgpr_end } else { &mut agpr_end };
            *end = (reg.index + u16::from(reg.count)).max(*end);
        }
        for counter in node.inst.counters().iter() {
            for reg in node.inst.writes().into_iter().map(place) {
                let loads = if reg.is_scalar() { &mut usage.scalar_loads[..] } else { &mut usage.vector_loads[..] };
                loads[reg.indices()].iter_mut().for_each(|counters| *counters = counters.with(counter));
            }
        }
    }
    if hides_vectors {
        usage.named_vectors[..before.accum_offset.unwrap_or(before.vgprs).into()].fill(true);
    }

    let names_both_aliases = agpr_end > 0 && before.accum_offset.is_some_and(|offset| vgpr_end > offset);
    let agprs_fitted = agpr_end > 0 && before.accum_offset.unwrap_or(0) + agpr_end <= before.vgprs;
    let flaws = [
        ("wave size", after.wave_size != before.wave_size),
        ("LDS size", after.lds_bytes != before.lds_bytes),
        ("float mode", after.initial_mode() != before.initial_mode()),
        ("private size", after.private_bytes < before.private_bytes || before.has_scratch && !after.has_scratch),
        ("SGPR count", after.sgprs < before.sgprs),
        ("VGPR count", after.vgprs < before.vgprs || agprs_fitted && accum_offset + agpr_end > after.vgprs),
        ("accum_offset", after.accum_offset < before.accum_offset),
        ("accum_offset", names_both_aliases && after.accum_offset != before.accum_offset),
        ("user SGPR count", after.user_sgprs < after.needed_user_sgprs()),
    ];
    if let Some((field, _)) = flaws.into_iter().find(|(_, is_wrong)| *is_wrong) {
        return Err(code.nodes[0].fault(FaultKind::Descriptor(field)));
    }

    let (sgpr_limit, general_sgprs) = (usize::from(after.sgpr_limit()), after.target.facts().sgprs);
    for node in code.nodes.iter().filter(|node| !node.is_program()) {
        let is_beyond = |reg: &Reg| match reg.file {
            File::Scalar => reg.index < general_sgprs && reg.indices().end > sgpr_limit,
            File::Vector => reg.indices().end > after.vgprs.into(),
            File::Accumulator => true,
        };
        if let Some(reg) = node.inst.results().iter().filter_map(|operand| operand.reg()).find(is_beyond) {
            return Err(node.fault(FaultKind::Unallocated(reg)));
        }
    }
    Ok(usage)
}
