//! Gives each access in a run its intent. Where that depends on who called the function, or where a barrier is reached
//! through calls, each chain of calls gets its own copy of the run, and the calls are recorded.

use consan_trace::table::{self, ContextId, Intent, Operation, Run, RunCopy, RunId, Step, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::recording::Recording;
use crate::dataflow;
use crate::flow::{BlockId, NodeId, Program};
use crate::intent::{Intents, Meaning};

pub struct Contexts<'a> {
    program: &'a Program<'a>,
    intents: &'a Intents,
    /// The blocks whose runs are copied, each with the contexts in which it occurs.
    copied: FxHashMap<BlockId, Vec<dataflow::ContextId>>,
    /// Sorted: those contexts and their callers.
    followed: Vec<dataflow::ContextId>,
    calls: FxHashSet<NodeId>,
}

impl<'a> Contexts<'a> {
    pub fn choose(program: &'a Program<'a>, intents: &'a Intents) -> Self {
        let expansion = &intents.expansion;
        let depends_on_caller = |node: NodeId| {
            let meanings = intents.in_contexts(node);
            program.nodes[node].is_barrier()
                || meanings.len() > 1
                    && intents
                        .in_any_context(node)
                        .is_some_and(|any| meanings.iter().any(|(_, own)| !orders_alike(own, &any)))
        };
        let (mut copied, mut known) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::default());
        for block in expansion.blocks.iter().filter(|block| block.context != 0 && intents.is_told_apart[block.original])
        {
            let is_copied = || program.blocks[block.original].nodes.clone().any(depends_on_caller);
            if expansion.ancestry(block.context).last() == Some(0)
                && *known.entry(block.original).or_insert_with(is_copied)
            {
                copied.entry(block.original).or_default().push(block.context);
            }
        }
        let mut followed: Vec<_> = copied.values().flatten().flat_map(|&context| expansion.ancestry(context)).collect();
        followed.sort_unstable();
        followed.dedup();
        let calls = followed.iter().filter_map(|&context| Some(expansion.contexts[context].caller?.1)).collect();
        Self { program, intents, copied, followed, calls }
    }

    /// Whether the block ends in a call that must be recorded.
    pub fn follows_call(&self, block: BlockId) -> bool {
        self.calls.contains(&self.program.blocks[block].last())
    }

    pub fn describe_runs(&self, recording: &mut Recording) {
        let id_of = |context| ContextId(self.followed.partition_point(|&other| other < context) as u32);
        let mut callees: FxHashMap<NodeId, Vec<_>> = FxHashMap::default();
        for &context in &self.followed {
            let call = self.intents.expansion.contexts[context].caller;
            let (caller, point) = call.map(|(caller, node)| (id_of(caller), recording.point(node))).unzip();
            recording.contexts.push(table::Context { caller, call: point, copies: Vec::new() });
            call.into_iter()
                .for_each(|(caller, node)| callees.entry(node).or_default().push((id_of(caller), id_of(context))));
        }
        for (run, block) in recording.probes.iter().map(|probe| (probe.run, probe.block)).collect::<Vec<_>>() {
            let plain = recording.runs[run.index()].clone();
            recording.runs[run.index()] = described(&plain, recording, |node| self.intents.in_any_context(node));
            for &context in self.copied.get(&block).into_iter().flatten() {
                let meaning = |node| {
                    self.intents.in_contexts(node).iter().find(|(own, _)| *own == context).map(|(_, it)| it.clone())
                };
                let copy = RunId(recording.runs.len() as u32);
                recording.runs.push(Run { context: Some(id_of(context)), ..described(&plain, recording, meaning) });
                recording.contexts[id_of(context).index()].copies.push(RunCopy { run, copy, callee: None });
            }
            let calls =
                callees.get(&self.program.blocks[block].last()).filter(|_| plain.steps.last() == Some(&Step::Call));
            for &(caller, callee) in calls.into_iter().flatten() {
                let copies = &mut recording.contexts[caller.index()].copies;
                let copy = copies.pop_if(|copy| copy.run == run).map_or(run, |copy| copy.copy);
                copies.push(RunCopy { run, copy, callee: Some(callee) });
            }
        }
    }
}

fn orders_alike(one: &Meaning, other: &Meaning) -> bool {
    let order = |meaning: &Meaning| {
        let Intent { is_poll, accumulates, counter, ref guards, origin, .. } = meaning.intents[0];
        (meaning.uses_result, is_poll, accumulates, counter, guards.clone(), origin)
    };
    order(one) == order(other)
}

fn described(plain: &Run, recording: &Recording, meaning_of: impl Fn(NodeId) -> Option<Meaning>) -> Run {
    let mut run = plain.clone();
    let mut previous = None;
    for step in &mut run.steps {
        let Step::Access(access) = step else { continue };
        let is_second = previous.replace(access.site) == Some(access.site);
        let Some(Meaning { intents, uses_result }) = meaning_of(recording.sites[access.site.index()].node) else {
            continue;
        };
        access.intent = match access.value {
            Value::Loaded(_) => Intent::default(),
            _ => intents[usize::from(is_second).min(intents.len() - 1)].clone(),
        };
        if let Operation::Atomic { returns, .. } = &mut access.operation {
            *returns &= uses_result;
        }
    }
    run
}
