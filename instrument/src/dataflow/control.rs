//! Which branches decide whether a block runs.

use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
use smallvec::SmallVec;

use super::expansion::{BlockId, Expansion};

pub struct Control {
    /// For each block, the next one that every path from it passes, if there is one.
    next_certain: Vec<Option<BlockId>>,
    /// For each block, the edges that make it certain to run: from a branch, to one of its successors.
    pub deciders: Vec<SmallVec<[(BlockId, BlockId); 1]>>,
}

impl Control {
    pub fn new(expansion: &Expansion) -> Self {
        let (blocks, exit) = (&expansion.blocks, expansion.blocks.len());
        let mut reversed = DiGraph::<(), ()>::with_capacity(exit + 1, 2 * exit);
        (0..=exit).for_each(|_| _ = reversed.add_node(()));
        let is_endless = |header: BlockId| {
            let body = &expansion.loops[blocks[header].in_loop.unwrap_or_default()];
            body.blocks.iter().flat_map(|&block| &blocks[block].successors).all(|&next| body.contains(next))
        };
        for (id, block) in blocks.iter().enumerate() {
            let ends = block.successors.is_empty() || block.successors.iter().any(|&to| to <= id && is_endless(to));
            for next in block.successors.iter().copied().chain(ends.then_some(exit)) {
                reversed.add_edge(NodeIndex::new(next), NodeIndex::new(id), ());
            }
        }
        let tree = dominators::simple_fast(&reversed, NodeIndex::new(exit));
        let parent = |id| tree.immediate_dominator(NodeIndex::new(id)).map(NodeIndex::index).filter(|&to| to != exit);
        let next_certain: Vec<_> = (0..exit).map(parent).collect();

        let mut deciders = vec![SmallVec::new(); exit];
        for (id, block) in blocks.iter().enumerate().filter(|(_, block)| block.successors.len() > 1) {
            for &side in &block.successors {
                let certain = std::iter::successors(Some(side), |&block| next_certain[block]);
                certain.take_while(|&block| Some(block) != next_certain[id]).for_each(|block| {
                    deciders[block].push((id, side));
                });
            }
        }
        Self { next_certain, deciders }
    }

    /// Whether every path from `earlier` passes `later`.
    pub fn always_follows(&self, later: BlockId, earlier: BlockId) -> bool {
        let certain = std::iter::successors(Some(earlier), |&block| self.next_certain[block]);
        certain.take_while(|&block| block <= later.max(earlier)).any(|block| block == later)
    }
}
