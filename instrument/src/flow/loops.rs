//! Finds loops. Each back edge is a loop of its own, even where two share a header.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::{BlockId, Program};

pub struct Loop {
    pub header: BlockId,
    pub latch: BlockId,
    pub blocks: BTreeSet<BlockId>,
}

pub struct Loops {
    pub predecessors: Vec<SmallVec<[BlockId; 2]>>,
    /// From a latch to its header.
    back_edges: Vec<(BlockId, BlockId)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Never,
    Open,
    Done,
}

impl Loops {
    pub fn find(program: &Program) -> Self {
        let mut loops = Self { predecessors: vec![SmallVec::new(); program.blocks.len()], back_edges: Vec::new() };
        let mut visits = vec![Visit::Never; program.blocks.len()];
        for entry in program.function_entries() {
            let mut path = Vec::new();
            let mut next = Some(entry).filter(|&entry| visits[entry] == Visit::Never);
            loop {
                if let Some(block) = next.take() {
                    visits[block] = Visit::Open;
                    path.push((block, program.blocks[block].successors()));
                }
                let Some((block, successors)) = path.last_mut() else { break };
                let Some(successor) = successors.pop() else {
                    visits[*block] = Visit::Done;
                    path.pop();
                    continue;
                };
                loops.predecessors[successor].push(*block);
                match visits[successor] {
                    Visit::Never => next = Some(successor),
                    Visit::Open => loops.back_edges.push((*block, successor)),
                    Visit::Done => {}
                }
            }
        }
        loops
    }

    /// The loops in which every block is admitted, inner ones first.
    pub fn made_of(&self, admits: impl Fn(BlockId) -> bool) -> Vec<Loop> {
        let body = |&(latch, header): &(BlockId, BlockId)| {
            let mut blocks = BTreeSet::from([header]);
            let mut work = vec![latch];
            admits(header).then_some(())?;
            while let Some(block) = work.pop() {
                if blocks.insert(block) {
                    admits(block).then_some(())?;
                    work.extend(&self.predecessors[block]);
                }
            }
            Some(Loop { header, latch, blocks })
        };
        let mut loops: Vec<_> = self.back_edges.iter().filter_map(body).collect();
        loops.sort_by_key(|found| found.blocks.len());
        loops
    }
}
