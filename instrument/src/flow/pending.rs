//! What may still be in effect before each instruction: accesses in flight, and modes that disturb vector code.

use consan_isa::{Counter, MemoryKind, Op, Space};

use super::{Exit, Node, Program};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pending {
    /// A `ds_` or flat access.
    pub lds_access: bool,
    pub direct_load: bool,
    /// `s_setvskip` or `s_set_gpr_idx_on`, which would skip or redirect a probe's vector instructions.
    skipping: bool,
    indexing: bool,
}

impl Pending {
    /// For each node, what holds before it on some path.
    pub fn analyse(program: &Program) -> Vec<Self> {
        let mut before = vec![Self::default(); program.nodes.len()];
        let return_sites: Vec<_> = program.return_sites().collect();
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for block in &program.blocks {
                let mut state = before[block.nodes.start];
                for id in block.nodes.clone() {
                    before[id] = state;
                    state = state.after(&program.nodes[id]);
                }
                let local = block.successors();
                let next: &[usize] = match block.exit {
                    Exit::Return => &return_sites,
                    Exit::Call { .. } if !block.may_escape() => &[],
                    _ => &local,
                };
                for &next in next.iter().chain(block.callees()) {
                    let start = &mut before[program.blocks[next].nodes.start];
                    has_changed |= std::mem::replace(start, start.or(state)) != *start;
                }
            }
        }
        before
    }

    pub fn has_vector_mode(self) -> bool {
        self.skipping || self.indexing
    }

    fn or(self, other: Self) -> Self {
        Self {
            lds_access: self.lds_access || other.lds_access,
            direct_load: self.direct_load || other.direct_load,
            skipping: self.skipping || other.skipping,
            indexing: self.indexing || other.indexing,
        }
    }

    pub fn after(mut self, node: &Node) -> Self {
        if let Some(memory) = node.memory {
            self.lds_access |= matches!(memory.address.space(), Space::Lds | Space::Flat);
            self.direct_load |= matches!(memory.kind, MemoryKind::LoadToLds { .. });
        } else if let Some(wait) = node.inst.wait() {
            self.lds_access &= wait.get(Counter::Lds) != Some(0);
            self.direct_load &= wait.get(Counter::VectorMemory) != Some(0);
        }
        match node.inst.op {
            Op::SSetvskip => self.skipping = node.inst.sources()[0].bits32() != Some(0),
            Op::SSetGprIdxOn => self.indexing = true,
            Op::SSetGprIdxOff => self.indexing = false,
            _ => {}
        }
        self
    }
}
