//! What may still be in effect before each instruction: accesses in flight, and modes that disturb vector code.

use consan_isa::{Counter, Memory, MemoryKind, Op, Space};

use super::{Exit, Node, Program};

/// More instructions than this after a write count as any number.
const MANY_YOUNGER: u8 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pending {
    /// A `ds_` or flat access.
    pub lds_access: bool,
    pub direct_load: bool,
    /// A write to global memory, with the most instructions that may have followed it on its counter.
    pub global_write: Option<u8>,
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
            global_write: self.global_write.max(other.global_write),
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
        self.global_write = self.global_write_after(node);
        match node.inst.op {
            Op::SSetvskip => self.skipping = node.inst.sources()[0].bits32() != Some(0),
            Op::SSetGprIdxOn => self.indexing = true,
            Op::SSetGprIdxOff => self.indexing = false,
            _ => {}
        }
        self
    }

    fn global_write_after(self, node: &Node) -> Option<u8> {
        if self.finishes_last_write(node) == Some(true) {
            return None;
        }
        let is_write =
            |memory: Memory| memory.data.is_some() && !matches!(memory.address.space(), Space::Lds | Space::Scratch);
        if self.global_write.is_none() && !node.memory.is_some_and(is_write) {
            return None;
        }
        match node.inst.counters().contains(node.inst.target.facts().store_counter) {
            true if node.memory.is_some_and(is_write) => Some(0),
            true => self.global_write.map(|younger| if younger < MANY_YOUNGER { younger + 1 } else { u8::MAX }),
            false => self.global_write,
        }
    }

    /// If the instruction waits while a global write may be outstanding: whether it can finish the last of them too.
    pub fn finishes_last_write(self, node: &Node) -> Option<bool> {
        let younger = self.global_write?;
        Some(younger >= node.inst.wait()?.get(node.inst.target.facts().store_counter)?)
    }
}
