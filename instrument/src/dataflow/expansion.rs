//! The program's blocks with a copy of each callee for each call, in an order in which only loops lead backwards.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::flow::{self, Exit, NodeId, Program};

/// Large callees stop being expanded once the copies would hold this many instructions.
const BUDGET: usize = 400_000;

/// An index into [`Expansion::blocks`].
pub type BlockId = usize;
/// An index into [`Expansion::contexts`].
pub type ContextId = usize;

/// One copy of a function.
pub struct Context {
    pub entry: flow::BlockId,
    /// The calling copy and its call. `None` for the kernel, which is first, and for callees that are not expanded.
    pub caller: Option<(ContextId, NodeId)>,
    /// Where a return leads, in the caller.
    continuation: Option<flow::BlockId>,
}

pub struct Block {
    pub context: ContextId,
    pub original: flow::BlockId,
    /// For a conditional branch with both edges, the one that is taken comes first.
    pub successors: SmallVec<[BlockId; 2]>,
    /// Sorted, so those that are not before this block, which are its loop's latches, come last.
    pub predecessors: SmallVec<[BlockId; 2]>,
    /// The innermost, as an index into [`Expansion::loops`].
    pub in_loop: Option<usize>,
}

pub struct Loop {
    pub header: BlockId,
    /// Sorted.
    pub blocks: Vec<BlockId>,
}

impl Loop {
    pub fn contains(&self, block: BlockId) -> bool {
        self.blocks.binary_search(&block).is_ok()
    }
}

pub struct Expansion {
    pub contexts: Vec<Context>,
    /// In reverse postorder.
    pub blocks: Vec<Block>,
    /// Outer ones first.
    pub loops: Vec<Loop>,
}

impl Expansion {
    /// `stays_apart` names the functions that are never expanded, by their entries.
    pub fn new(program: &Program, stays_apart: &dyn Fn(flow::BlockId) -> bool) -> Self {
        let mut expander = Expander {
            program,
            expanded: choose_callees(program, stays_apart),
            contexts: vec![Context { entry: program.entry, caller: None, continuation: None }],
            roots: vec![0],
        };
        let mut blocks = Vec::new();
        let mut next_root = 0;
        while let Some(&root) = expander.roots.get(next_root) {
            expander.append_function(root, &mut blocks);
            next_root += 1;
        }
        for id in 0..blocks.len() {
            for next in blocks[id].successors.clone() {
                if blocks[next].predecessors.last() != Some(&id) {
                    blocks[next].predecessors.push(id);
                }
            }
        }
        let loops = find_loops(&mut blocks);
        Self { contexts: expander.contexts, blocks, loops }
    }

    /// The copy itself, its caller, and so on.
    pub fn ancestry(&self, context: ContextId) -> impl Iterator<Item = ContextId> {
        std::iter::successors(Some(context), |&context| Some(self.contexts[context].caller?.0))
    }

    pub fn latches(&self, header: BlockId) -> &[BlockId] {
        let all = &self.blocks[header].predecessors;
        &all[all.partition_point(|&from| from < header)..]
    }

    /// Whether the block ends in a call whose callee is not expanded.
    pub fn has_opaque_call(&self, program: &Program, id: BlockId) -> bool {
        let block = &self.blocks[id];
        matches!(program.blocks[block.original].exit, Exit::Call { .. })
            && block.successors.iter().all(|&next| self.blocks[next].context == block.context)
    }
}

struct Expander<'p> {
    program: &'p Program<'p>,
    expanded: FxHashSet<flow::BlockId>,
    contexts: Vec<Context>,
    roots: Vec<ContextId>,
}

type Copy = (ContextId, flow::BlockId);

impl Expander<'_> {
    fn append_function(&mut self, root: ContextId, blocks: &mut Vec<Block>) {
        let start = (root, self.contexts[root].entry);
        let mut seen = FxHashSet::from_iter([start]);
        let mut path = vec![(start, self.successors(start), 0)];
        let mut finished = Vec::new();
        while let Some((_, successors, visited)) = path.last_mut() {
            *visited += 1;
            match successors.get(*visited - 1).copied() {
                Some(next) if seen.insert(next) => path.push((next, self.successors(next), 0)),
                Some(_) => {}
                None => finished.extend(path.pop()),
            }
        }
        finished.reverse();
        let ids: FxHashMap<Copy, BlockId> = finished.iter().map(|(copy, ..)| *copy).zip(blocks.len()..).collect();
        blocks.extend(finished.into_iter().map(|((context, original), successors, _)| Block {
            context,
            original,
            successors: successors.iter().map(|copy| ids[copy]).collect(),
            predecessors: SmallVec::new(),
            in_loop: None,
        }));
    }

    fn successors(&mut self, (context, id): Copy) -> SmallVec<[Copy; 2]> {
        let block = &self.program.blocks[id];
        match block.exit {
            Exit::Call { next, .. }
                if let &[entry] = block.callees()
                    && self.expanded.contains(&entry) =>
            {
                self.contexts.push(Context { entry, caller: Some((context, block.last())), continuation: next });
                return [(self.contexts.len() - 1, entry)].into_iter().collect();
            }
            Exit::Return => {
                let Context { caller, continuation, .. } = self.contexts[context];
                return caller.map(|(caller, _)| caller).zip(continuation).into_iter().collect();
            }
            _ => {}
        }
        for &entry in block.callees() {
            if self.roots.iter().all(|&root| self.contexts[root].entry != entry) {
                self.roots.push(self.contexts.len());
                self.contexts.push(Context { entry, caller: None, continuation: None });
            }
        }
        block.successors().into_iter().map(|next| (context, next)).collect()
    }
}

struct Function {
    instructions: usize,
    /// Once for each call that has one callee. If a guess of it is wrong, the wave's record ends there.
    callees: Vec<flow::BlockId>,
}

/// The entries of the functions to expand: all that are not recursive, up to the largest size that the budget allows.
fn choose_callees(program: &Program, stays_apart: &dyn Fn(flow::BlockId) -> bool) -> FxHashSet<flow::BlockId> {
    let mut functions = FxHashMap::default();
    for entry in program.function_entries() {
        functions.entry(entry).or_insert_with(|| {
            let blocks = program.blocks_of_function(entry);
            let callee = |&block: &flow::BlockId| match program.blocks[block].callees() {
                &[callee] => Some(callee),
                _ => None,
            };
            Function {
                instructions: blocks.iter().map(|&block| program.blocks[block].nodes.len()).sum(),
                callees: blocks.iter().filter_map(callee).collect(),
            }
        });
    }
    let mut largest = BUDGET;
    loop {
        let mut sizer = Sizer { functions: &functions, stays_apart, largest, sizes: FxHashMap::default() };
        let mut apart = FxHashSet::from_iter([program.entry]);
        program.function_entries().for_each(|entry| _ = sizer.size(entry, &mut apart));
        if apart.iter().map(|entry| sizer.sizes[entry].unwrap_or(0)).sum::<usize>() <= BUDGET || largest == 0 {
            return functions.keys().copied().filter(|entry| !apart.contains(entry)).collect();
        }
        largest /= 2;
    }
}

struct Sizer<'a> {
    functions: &'a FxHashMap<flow::BlockId, Function>,
    stays_apart: &'a dyn Fn(flow::BlockId) -> bool,
    largest: usize,
    /// With the callees that are expanded. `None` while it is being worked out.
    sizes: FxHashMap<flow::BlockId, Option<usize>>,
}

impl Sizer<'_> {
    /// What a call of the function adds to its caller. One that adds nothing joins `apart`.
    fn size(&mut self, entry: flow::BlockId, apart: &mut FxHashSet<flow::BlockId>) -> usize {
        if let std::collections::hash_map::Entry::Vacant(unknown) = self.sizes.entry(entry) {
            unknown.insert(None);
            let function = &self.functions[&entry];
            let called: usize = function.callees.iter().map(|&callee| self.size(callee, apart)).sum();
            self.sizes.insert(entry, Some(function.instructions + called));
        }
        match self.sizes[&entry] {
            Some(size) if size <= self.largest && !apart.contains(&entry) && !(self.stays_apart)(entry) => size,
            _ => {
                apart.insert(entry);
                0
            }
        }
    }
}

fn find_loops(blocks: &mut [Block]) -> Vec<Loop> {
    let mut loops: Vec<Loop> = Vec::new();
    for header in 0..blocks.len() {
        let mut work: Vec<_> = blocks[header].predecessors.iter().copied().filter(|&from| from >= header).collect();
        if work.is_empty() {
            continue;
        }
        let id = Some(loops.len());
        let mut members = vec![header];
        blocks[header].in_loop = id;
        while let Some(block) = work.pop() {
            // Only a loop with a second entry has members that lead back to before its header.
            if block > header && std::mem::replace(&mut blocks[block].in_loop, id) != id {
                members.push(block);
                work.extend(&blocks[block].predecessors);
            }
        }
        members.sort_unstable();
        loops.push(Loop { header, blocks: members });
    }
    loops
}
