//! Hand-made runs. Events happen in the order of the calls, and each names its site.

use std::collections::{HashMap, HashSet};

use consan_replay::{Cause, Finding, KernelAnalysis, Options, Severity, analyse};
use consan_trace::synthetic::{self, TraceBuilder, add_run, add_site};
use consan_trace::table::{
    Access, Address, Completion, Counter, Fence, Intent, KernelTable, Operation, RunId, Scalar, SiteId, SiteKind, Step,
    Value, Vector,
};
use consan_trace::{Launch, Trace};

use crate::properties::assert_equals_reference;

/// A workgroup and a wave.
pub type Who = (u64, usize);
pub const A: Who = (0, 0);
pub const B: Who = (0, 1);
/// Lower addresses are in LDS.
pub const GLOBAL: u32 = 1 << 24;

/// One lane's access of four bytes, unless it is changed.
#[derive(Clone)]
pub struct Op {
    operation: Operation,
    addresses: Vec<u32>,
    values: Vec<u32>,
    completion: Completion,
    intent: Intent,
}

fn op(operation: Operation, address: u32, value: u32) -> Op {
    let intent = Intent { bypasses_cache: matches!(operation, Operation::Atomic { .. }), ..Intent::default() };
    Op { operation, addresses: vec![address], values: vec![value], completion: Completion::BeforeBarrier, intent }
}

pub fn read(address: u32) -> Op {
    op(Operation::Read, address, 0)
}

pub fn write(address: u32, value: u32) -> Op {
    op(Operation::Write, address, value)
}

pub fn poll(address: u32) -> Op {
    read(address).meaning(|intent| intent.is_poll = true)
}

pub fn add(address: u32) -> Op {
    op(Operation::Atomic { returns: false, is_compare_swap: false }, address, 0)
}

pub fn fetch_add(address: u32) -> Op {
    op(Operation::Atomic { returns: true, is_compare_swap: false }, address, 0)
}

pub fn compare_swap(address: u32) -> Op {
    op(Operation::Atomic { returns: true, is_compare_swap: true }, address, 0)
}

pub fn direct_load(address: u32, source: u32) -> Op {
    write(address, source).completing(Completion::With(Counter::VectorMemory))
}

impl Op {
    pub fn completing(self, completion: Completion) -> Self {
        Self { completion, ..self }
    }

    pub fn meaning(mut self, change: impl FnOnce(&mut Intent)) -> Self {
        change(&mut self.intent);
        self
    }

    pub fn and_lane(mut self, address: u32, value: u32) -> Self {
        self.addresses.push(address);
        self.values.push(value);
        self
    }
}

pub struct Script {
    pub table: KernelTable,
    pub launch: Launch,
    runs: HashMap<String, RunId>,
    records: Vec<(Who, RunId, Vec<u32>, Vec<u32>)>,
    cut: HashSet<Who>,
}

impl Script {
    pub fn new(workgroups: u32, waves: u32) -> Self {
        let table = KernelTable { checks_global: true, ..synthetic::table("script", 64) };
        let launch = synthetic::launch(workgroups, 64 * waves);
        Self { table, launch, runs: HashMap::new(), records: Vec::new(), cut: HashSet::new() }
    }

    /// For a kernel that acquires.
    pub fn with_tickets(mut self) -> Self {
        self.table.has_tickets = true;
        self
    }

    /// For a kernel as the rewriter describes it now. Without this it is as in a trace of version 1.
    pub fn with_intents(mut self) -> Self {
        self.table.has_intents = true;
        self.with_tickets()
    }

    fn run(&mut self, name: &str, kind: SiteKind, steps: impl FnOnce(SiteId) -> Vec<Step>) -> RunId {
        if !self.runs.contains_key(name) {
            let steps = steps(add_site(&mut self.table, kind, name));
            self.runs.insert(name.to_owned(), add_run(&mut self.table, 4, 3, steps));
        }
        self.runs[name]
    }

    pub fn access(&mut self, who: Who, name: &str, op: Op) -> &mut Self {
        let [address, high, value] = [0, 1, 2].map(Vector);
        let may_synchronise = op.intent.is_poll || op.intent.is_atomic || op.operation != Operation::Read;
        let is_direct = op.completion == Completion::With(Counter::VectorMemory);
        let tickets = (self.table.has_tickets && may_synchronise && !is_direct).then_some(Scalar(0));
        let run = self.run(name, SiteKind::Access, |site| {
            let access = Step::Access(Access {
                site,
                operation: op.operation,
                address: match op.addresses[0] {
                    GLOBAL.. => Address::Global { pointer: [address, high], offset: 0 },
                    _ => Address::Lds { base: address, offset: 0 },
                },
                bytes: 4,
                value: match op.operation {
                    _ if is_direct => Value::Loaded(Address::Global { pointer: [value, high], offset: 0 }),
                    Operation::Write => Value::Words { words: vec![value], skip: 0 },
                    _ => Value::Unknown,
                },
                completion: op.completion,
                is_coherent: false,
                intent: op.intent,
                tickets,
            });
            match op.completion {
                Completion::With(counter) => vec![Step::Issue(counter), access],
                _ => vec![access],
            }
        });
        self.records.push((who, run, op.addresses, op.values));
        self
    }

    pub fn step(&mut self, who: Who, name: &str, kind: SiteKind, step: impl FnOnce(SiteId) -> Step) -> &mut Self {
        let run = self.run(name, kind, |site| vec![step(site)]);
        self.records.push((who, run, vec![0], vec![]));
        self
    }

    pub fn wait(&mut self, who: Who, counter: Counter, outstanding: u8) -> &mut Self {
        self.step(who, &format!("wait {counter:?} {outstanding}"), SiteKind::Opaque, |_| Step::Wait {
            counter,
            outstanding,
        })
    }

    pub fn fence(&mut self, who: Who, fence: Fence) -> &mut Self {
        self.step(who, &format!("{fence:?}"), SiteKind::Opaque, |_| Step::Fence(fence))
    }

    /// For all of a workgroup's waves.
    pub fn barrier(&mut self, workgroup: u64) -> &mut Self {
        for wave in 0..self.launch.waves_in_workgroup([0; 3], 64) {
            self.step((workgroup, wave), "barrier", SiteKind::Barrier, Step::Barrier);
        }
        self
    }

    /// The wave's record will not say that it ended.
    pub fn cut(&mut self, who: Who) -> &mut Self {
        self.cut.insert(who);
        self
    }

    pub fn trace(&self) -> Trace {
        let mut builder = TraceBuilder::default();
        let kernel = builder.kernel(self.table.clone());
        let mut dispatch = builder.dispatch(&kernel, self.launch.clone());
        for (ticket, (who, run, addresses, values)) in (1..).zip(&self.records) {
            let (exec, tickets) = ((1 << addresses.len()) - 1, [2 * ticket, 0, 2 * ticket + 1, 0]);
            dispatch.record(*who, *run, exec, &tickets, &[addresses.clone(), vec![], values.clone()]);
        }
        for workgroup in 0..self.launch.workgroup_count() {
            let waves = (0..self.launch.waves_in_workgroup([0; 3], 64)).map(|wave| (workgroup, wave));
            waves.filter(|who| !self.cut.contains(who)).for_each(|who| dispatch.end_wave(who));
        }
        dispatch.end();
        builder.into_trace()
    }

    pub fn analyse(&self, options: &Options) -> KernelAnalysis {
        analyse(&[self.trace()], options).unwrap().remove(0)
    }

    pub fn name(&self, site: SiteId) -> &str {
        &self.table.sites[site.index()].instruction
    }

    /// Each as its two sites, and whatever is not an error for a missing barrier.
    pub fn describe(&self, findings: &[Finding]) -> Vec<String> {
        let describe = |finding: &Finding| {
            let [first, second] = [0, 1].map(|side| self.name(finding.accesses[side].site));
            let remark = match (finding.severity, finding.cause) {
                (Severity::Warning, _) => " warning",
                (_, Cause::MissingWait) => " wait",
                (_, Cause::LaneCollision) => " lanes",
                (_, Cause::LostUpdate) => " lost",
                (_, Cause::MissingFence) => " fence",
                _ => "",
            };
            format!("{first}/{second}{remark}")
        };
        findings.iter().map(describe).collect()
    }

    /// Asserts what both replay and the reference find.
    #[track_caller]
    pub fn gives(&self, expected: &[&str]) -> Vec<Finding> {
        let findings = assert_equals_reference(&self.trace(), "script");
        assert_eq!(self.describe(&findings), expected);
        findings
    }
}
