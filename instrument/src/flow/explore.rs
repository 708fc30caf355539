//! Follows control flow from a kernel's entry, decoding only what it reaches.

use std::collections::BTreeSet;

use consan_isa::{Descriptor, Flow, decode};
use rustc_hash::{FxHashMap, FxHashSet};

use super::targets::{self, Resolution};
use super::{Block, BlockId, Edge, Exit, Node, NodeId, Program, RegSet, Targets};
use crate::Obstacle;
use crate::object::{CodeObject, Kernel};

/// A kernel that preloads arguments starts here when the firmware has done so.
const PRELOADED_ENTRY: u64 = 256;

impl<'a> Program<'a> {
    pub fn explore(object: &CodeObject<'a>, kernel: &Kernel, descriptor: Descriptor) -> Result<Self, Obstacle> {
        let entry = kernel.entry.wrapping_add(if descriptor.preload_words > 0 { PRELOADED_ENTRY } else { 0 });
        let mut explorer = Explorer {
            object,
            program: Program { descriptor, nodes: Vec::new(), blocks: Vec::new(), entry: 0 },
            decoded: FxHashSet::default(),
            leaders: BTreeSet::new(),
            resolutions: FxHashMap::default(),
        };
        let mut roots = vec![entry];
        // Each round finds where more indirect jumps lead, which may uncover more of them.
        loop {
            explorer.decode_from(roots)?;
            explorer.split_into_blocks(entry)?;
            let mut has_changed = false;
            roots = Vec::new();
            for (address, found) in targets::resolve(object, &explorer.program) {
                let old = explorer.resolutions.get(&address);
                let new = old.map_or(found.clone(), |old| old.merged(&found));
                if old != Some(&new) {
                    has_changed = true;
                    roots.extend(new.addresses().iter().filter(|&&to| !explorer.is_off_the_end(address, to)));
                    explorer.resolutions.insert(address, new);
                }
            }
            if !has_changed {
                return Ok(explorer.program);
            }
        }
    }
}

struct Explorer<'o, 'a> {
    object: &'o CodeObject<'a>,
    program: Program<'a>,
    decoded: FxHashSet<u64>,
    /// Addresses that something jumps to.
    leaders: BTreeSet<u64>,
    /// By the address of an indirect jump or call.
    resolutions: FxHashMap<u64, Resolution>,
}

impl Explorer<'_, '_> {
    fn function_end(&self, address: u64) -> Option<u64> {
        self.object.function_at(address).map(|function| function.start.wrapping_add(function.size))
    }

    /// Whether a jump goes to the empty block with which a function may end.
    fn is_off_the_end(&self, from: u64, to: u64) -> bool {
        self.function_end(from) == Some(to) && self.object.function_at(to).is_none()
    }

    fn decode_from(&mut self, mut roots: Vec<u64>) -> Result<(), Obstacle> {
        let descriptor = self.program.descriptor;
        while let Some(mut address) = roots.pop() {
            self.leaders.insert(address);
            let mut code = self.object.code_at(address).ok_or(Obstacle::NotCode(address))?;
            let end = self.function_end(address);
            while !code.is_empty() && Some(address) != end && self.decoded.insert(address) {
                let inst = decode(descriptor.target, descriptor.wave_size, code)
                    .map_err(|source| Obstacle::Decode { address, source })?;
                let (bytes, rest) = code.split_at(inst.size.into());
                let flow = inst.flow();
                let (reads, writes) = (RegSet::of(inst.reads(), &descriptor), RegSet::of(inst.writes(), &descriptor));
                self.program.nodes.push(Node { address, inst, bytes, flow, memory: inst.memory(), reads, writes });
                match flow {
                    Flow::Unstructured => return Err(Obstacle::Unsupported { address, what: inst.op.name() }),
                    Flow::Call { displacement, .. } => roots.push(displaced(address, displacement)),
                    Flow::Branch { displacement } | Flow::ConditionalBranch { displacement, .. } => {
                        roots.extend(Some(displaced(address, displacement)).filter(|&to| Some(to) != end));
                    }
                    _ => {}
                }
                if matches!(flow, Flow::Branch { .. } | Flow::IndirectJump { .. } | Flow::End) {
                    break;
                }
                (address, code) = (address + bytes.len() as u64, rest);
            }
        }
        self.program.nodes.sort_by_cached_key(|node| node.address);
        match self.program.nodes.windows(2).find(|pair| pair[0].end() > pair[1].address) {
            Some(overlapping) => Err(Obstacle::NotCode(overlapping[1].address)),
            None => Ok(()),
        }
    }

    fn split_into_blocks(&mut self, entry: u64) -> Result<(), Obstacle> {
        let nodes = &self.program.nodes;
        let mut leaders = self.leaders.iter().copied().peekable();
        let starts: Vec<NodeId> = (0..nodes.len())
            .filter(|&id| {
                leaders.next_if_eq(&nodes[id].address).is_some()
                    || id == 0
                    || nodes[id - 1].end() != nodes[id].address
                    || ends_block(nodes[id - 1].flow)
            })
            .collect();
        let block_at = |address: u64| starts.binary_search_by_key(&address, |&start| nodes[start].address).ok();
        let ends = starts.iter().copied().skip(1).chain([nodes.len()]);
        let blocks = starts
            .iter()
            .zip(ends)
            .map(|(&start, end)| Block { nodes: start..end, exit: self.exit(&nodes[end - 1], &block_at) });
        let (blocks, entry) = (blocks.collect(), block_at(entry).ok_or(Obstacle::NotCode(entry))?);
        (self.program.blocks, self.program.entry) = (blocks, entry);
        Ok(())
    }

    fn exit(&self, last: &Node, block_at: &impl Fn(u64) -> Option<BlockId>) -> Exit {
        let end = self.function_end(last.address);
        let local = |address: u64| -> Edge { block_at(address).filter(|_| Some(address) != end) };
        let next = local(last.end());
        let resolved = || match self.resolutions.get(&last.address) {
            None => Some(Targets::Known(None)),
            Some(Resolution::Known(address)) => Some(Targets::Known(block_at(*address))),
            Some(Resolution::Guessed(all)) => Some(Targets::Guessed(all.iter().filter_map(|a| block_at(*a)).collect())),
            Some(Resolution::Return) => None,
        };
        match last.flow {
            Flow::Branch { displacement } => Exit::Jump(Targets::Known(local(displaced(last.address, displacement)))),
            Flow::ConditionalBranch { displacement, .. } => {
                Exit::Branch { taken: local(displaced(last.address, displacement)), next }
            }
            Flow::Call { displacement, .. } => {
                Exit::Call { callees: Targets::Known(block_at(displaced(last.address, displacement))), next }
            }
            Flow::IndirectCall { .. } => resolved().map_or(Exit::Return, |callees| Exit::Call { callees, next }),
            Flow::IndirectJump { .. } => resolved().map_or(Exit::Return, Exit::Jump),
            Flow::End => Exit::End,
            _ => Exit::Next(next),
        }
    }
}

fn displaced(address: u64, displacement: i32) -> u64 {
    address.wrapping_add_signed(displacement.into())
}

fn ends_block(flow: Flow) -> bool {
    !matches!(
        flow,
        Flow::Next | Flow::Trap { .. } | Flow::Barrier | Flow::BarrierSignal { .. } | Flow::BarrierWait { .. }
    )
}
