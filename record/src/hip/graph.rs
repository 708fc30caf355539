//! The order within a graph.
//!
//! A packet does not name its node, so dispatches are matched to nodes by kernel and grid. Where that leaves a choice,
//! two are ordered if any of their candidates are. If it fails, they are ordered as they were sent.

use std::collections::VecDeque;

use consan_trace::host::{Action, Work};
use fixedbitset::FixedBitSet;
use petgraph::Direction::Incoming;
use petgraph::algo::toposort;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use super::arguments::Arguments;
use super::call::Launched;
use super::library::{Library, Node};
use super::transfer;

/// A kernel's name, if HIP knows it, and its grid in threads.
type Signature = (Option<String>, [u32; 3]);

#[derive(Clone)]
enum Step {
    Kernel(Signature),
    Other(Action),
}

#[derive(Default)]
pub struct Graph {
    /// In an order that the edges allow, each with the earlier ones that it waits for. `None` if they are unknown.
    steps: Option<Vec<(Step, Vec<u32>)>>,
    /// Whether it waits for anything outside itself, or is waited for.
    pub synchronises: bool,
}

impl Graph {
    /// `copies` has what was seen of linear copy nodes, whose parameters HIP 6 does not give.
    pub fn read(library: &Library, handle: u64, copies: &FxHashMap<u64, Action>) -> Option<Self> {
        let (mut graph, mut synchronises) = (DiGraph::<Option<Step>, ()>::new(), false);
        let mut indices = FxHashMap::default();
        for handle in library.nodes(handle)? {
            let node = library.node(handle)?;
            synchronises |= matches!(node, Node::Synchronises);
            indices.insert(handle, graph.add_node(step(library, &node, copies.get(&handle))));
        }
        for (from, to) in library.edges(handle)? {
            graph.add_edge(*indices.get(&from)?, *indices.get(&to)?, ());
        }
        Some(Self { steps: arrange(&graph), synchronises })
    }

    pub fn forget_nodes(&mut self) {
        self.steps = None;
    }

    pub fn work(&self, launched: Vec<Launched>) -> Vec<Work> {
        self.matched(&launched).unwrap_or_else(|| {
            let has_transfers =
                self.steps.as_ref().is_none_or(|steps| steps.iter().any(|it| matches!(it.0, Step::Other(_))));
            let actions =
                has_transfers.then_some(Action::Unknown).into_iter().chain(launched.into_iter().map(|it| it.action));
            (0u32..)
                .zip(actions)
                .map(|(at, action)| Work { action, after: Vec::from_iter(at.checked_sub(1)) })
                .collect()
        })
    }

    fn matched(&self, launched: &[Launched]) -> Option<Vec<Work>> {
        let mut left = VecDeque::from_iter(launched);
        let work = self.steps.as_ref()?.iter().map(|(step, after)| {
            let action = match step {
                Step::Other(action) => action.clone(),
                Step::Kernel((name, grid)) => {
                    let is_named =
                        |it: &Launched| name.as_deref().zip(it.kernel.as_deref()).is_none_or(|(a, b)| a == b);
                    left.remove(left.iter().position(|it| it.grid_threads == *grid && is_named(it))?)?.action.clone()
                }
            };
            Some(Work { action, after: after.clone() })
        });
        work.collect::<Option<_>>().filter(|_| left.is_empty())
    }
}

fn step(library: &Library, node: &Node, seen: Option<&Action>) -> Option<Step> {
    // SAFETY: HIP has filled in the structure that each is read as.
    let fields = |parameters: &[u64]| unsafe { Arguments::new(parameters.as_ptr().cast()) };
    Some(match node {
        Node::Kernel(parameters) => {
            let fields = fields(parameters);
            let grid = [0, 4, 8].map(|axis| fields.half(axis).wrapping_mul(fields.half(32 + axis)));
            Step::Kernel((library.kernel_name(fields.word(24)), grid))
        }
        Node::Copy(parameters) => Step::Other(match (transfer::of_copy_parameters(fields(parameters)), seen) {
            (Action::Unknown, Some(seen)) => seen.clone(),
            (action, _) => action,
        }),
        Node::Fill(parameters) => Step::Other(transfer::of_fill_parameters(fields(parameters))),
        Node::Unknown => Step::Other(Action::Unknown),
        Node::Idle | Node::Synchronises => return None,
    })
}

fn arrange(graph: &DiGraph<Option<Step>, ()>) -> Option<Vec<(Step, Vec<u32>)>> {
    // The order in which the program added the nodes reads best in a report.
    let is_sorted = graph.raw_edges().iter().all(|edge| edge.source() < edge.target());
    let order = if is_sorted { graph.node_indices().collect() } else { toposort(graph, None).ok()? };
    let mut ancestors = vec![FixedBitSet::with_capacity(order.len()); order.len()];
    for &node in &order {
        for parent in graph.neighbors_directed(node, Incoming) {
            let inherited = ancestors[parent.index()].clone();
            ancestors[node.index()].union_with(&inherited);
            ancestors[node.index()].insert(parent.index());
        }
    }
    let precedes = |earlier: NodeIndex, later: NodeIndex| ancestors[later.index()].contains(earlier.index());
    let steps = Vec::from_iter(order.iter().filter_map(|&node| Some((node, graph[node].as_ref()?))));

    // Nodes that look alike are sent in order if the edges order them. Otherwise any may be taken for any other.
    let mut alike = FxHashMap::<_, Vec<NodeIndex>>::default();
    let is_nameless = steps.iter().any(|(_, step)| matches!(step, Step::Kernel((None, _))));
    let look = |step: &Step| match step {
        Step::Kernel((name, grid)) => Some((name.clone().filter(|_| !is_nameless), *grid)),
        Step::Other(_) => None,
    };
    steps
        .iter()
        .filter_map(|&(node, step)| Some((look(step)?, node)))
        .for_each(|(look, node)| alike.entry(look).or_default().push(node));
    alike.retain(|_, nodes| !nodes.is_sorted_by(|&earlier, &later| precedes(earlier, later)));
    let candidates = Vec::from_iter(steps.iter().map(|(node, step)| {
        let nodes = look(step).and_then(|look| alike.get(&look)).map_or(std::slice::from_ref(node), Vec::as_slice);
        let mut above = FixedBitSet::with_capacity(order.len());
        nodes.iter().for_each(|node| above.union_with(&ancestors[node.index()]));
        (FixedBitSet::from_iter(nodes.iter().map(|node| node.index())), above)
    }));

    let mut reached = Vec::<FixedBitSet>::new();
    let arranged = steps.iter().enumerate().map(|(later, &(_, step))| {
        let (mut after, mut own) = (Vec::new(), FixedBitSet::with_capacity(steps.len()));
        for earlier in (0..later).rev() {
            let ((first, above_first), (second, above_second)) = (&candidates[earlier], &candidates[later]);
            let is_related = || !first.is_disjoint(above_second) || !second.is_disjoint(above_first);
            if !own.contains(earlier) && is_related() {
                after.push(earlier as u32);
                own.union_with(&reached[earlier]);
                own.insert(earlier);
            }
        }
        reached.push(own);
        (step.clone(), after)
    });
    Some(arranged.collect())
}
