//! What the program does with each register, anywhere in its code.

use consan_isa::{Class, Counters, Descriptor, File, Op, Reg};

use crate::flow::{Node, Program};

/// The highest VGPR that an instruction can name, plus one.
pub const NAMEABLE_VGPRS: u16 = 256;
const ACCUM_GRANULE: u16 = 4;

#[derive(Clone, Copy, Default)]
pub struct VectorUse {
    pub is_named: bool,
    /// The counters of the loads whose result it is.
    pub loads: Counters,
    pub is_in_matrix: bool,
}

pub struct Usage {
    pub scalars: u128,
    pub scalar_loads: [Counters; Reg::SCALAR_FILE_SIZE],
    pub vectors: [VectorUse; NAMEABLE_VGPRS as usize],
    /// One more than the highest AGPR.
    accumulators: u16,
}

pub fn indexes_vectors(node: &Node) -> bool {
    node.inst.indexes_registers() && (node.inst.class() != Class::Salu || node.inst.op == Op::SSetGprIdxOn)
}

impl Usage {
    pub fn of(program: &Program) -> Self {
        let mut usage =
            Self { scalars: 0, scalar_loads: [Counters::NONE; _], vectors: [VectorUse::default(); _], accumulators: 0 };
        usage.vectors[0].is_named = true;
        // Unknown code and indexed moves may use any register in the allocation.
        let escapes = program.blocks.iter().any(|block| block.may_escape());
        let (mut hides_scalars, mut hides_vectors) = (escapes, escapes);
        for node in &program.nodes {
            usage.add(node);
            if node.inst.indexes_registers() {
                *if indexes_vectors(node) { &mut hides_vectors } else { &mut hides_scalars } = true;
            }
        }
        let descriptor = &program.descriptor;
        if hides_scalars {
            usage.scalars |= (1 << descriptor.sgpr_limit()) - 1;
        }
        if hides_vectors {
            let offset = descriptor.accum_offset.filter(|&offset| usage.vectors_end() <= offset);
            let end = offset.unwrap_or(descriptor.vgprs);
            usage.vectors.iter_mut().take(end.into()).for_each(|vector| vector.is_named = true);
            usage.accumulators = usage.accumulators.max(descriptor.vgprs.saturating_sub(end));
        }
        usage
    }

    fn add(&mut self, node: &Node) {
        self.scalars |= node.reads.scalars | node.writes.scalars;
        let is_matrix = node.inst.class() == Class::Matrix;
        for reg in node.inst.operands().iter().filter_map(|operand| operand.reg()) {
            match reg.file {
                File::Scalar => {}
                File::Vector => {
                    for vector in &mut self.vectors[reg.indices()] {
                        vector.is_named = true;
                        vector.is_in_matrix |= is_matrix;
                    }
                }
                File::Accumulator => self.accumulators = self.accumulators.max(reg.indices().end as u16),
            }
        }
        let counters = node.inst.counters();
        if counters.is_empty() {
            return;
        }
        for word in node.inst.writes().into_iter().flat_map(Reg::words) {
            let loads = match word.file {
                File::Scalar => &mut self.scalar_loads[usize::from(word.index)],
                File::Vector => &mut self.vectors[usize::from(word.index)].loads,
                File::Accumulator => continue,
            };
            *loads = loads.union(counters);
        }
    }

    fn vectors_end(&self) -> u16 {
        self.vectors.iter().rposition(|vector| vector.is_named).map_or(0, |last| last as u16 + 1)
    }

    /// The descriptor in which this VGPR exists, and is not also an AGPR that the program uses.
    pub fn making_room_for(&self, index: u16, mut descriptor: Descriptor) -> Option<Descriptor> {
        let mut end = index + 1;
        if let Some(offset) = &mut descriptor.accum_offset {
            // Moving the AGPRs would part them from the VGPR names by which such a kernel also knows them.
            if end > *offset && self.accumulators > 0 && self.vectors_end() > *offset {
                return None;
            }
            *offset = end.next_multiple_of(ACCUM_GRANULE).max(*offset);
            end = *offset + self.accumulators;
        }
        descriptor.vgprs = descriptor.vgprs.max(end);
        (descriptor.vgprs <= descriptor.target.facts().max_vgprs).then_some(descriptor)
    }
}
