//! Groups a block's instructions into runs, each recorded by one probe.
//!
//! A probe goes as late as it can: before the first instruction that would change what it has to record, or that
//! the wave may never get past. By then the program has used each operand, so none is still being loaded.

use consan_isa::{Class, Flow, Memory, MemoryKind, Reg};
use consan_trace::table::{
    Access, Completion, Counter, LoopId, Operation, Poll, Run, RunId, Scalar, SiteId, SiteKind, SpinLoop, Step, Value,
};

use super::capture::Capture;
use super::policy::{self, Policy, Role};
use crate::flow::{BlockId, Exit, NodeId, Pending, PollKind, Program, RegSet};

/// Two 64-bit tickets.
const TICKET_SCALARS: u8 = 4;

#[derive(Default)]
pub struct Recording {
    /// In address order. Empty if nothing can touch the checked memory.
    pub sites: Vec<PlannedSite>,
    pub runs: Vec<Run>,
    /// One for each run, in the order in which they are laid out.
    pub probes: Vec<Probe>,
    pub loops: Vec<SpinLoop>,
    /// Before each node.
    pub pending: Vec<Pending>,
    pub has_tickets: bool,
    /// The kernel may hang if fewer of its workgroups are resident.
    pub may_wait_for_workgroups: bool,
}

pub struct PlannedSite {
    pub node: NodeId,
    pub kind: SiteKind,
    pub is_understood: bool,
}

pub struct Probe {
    pub run: RunId,
    pub block: BlockId,
    pub placement: Placement,
    pub capture: Capture,
    /// A run with no access has no use for EXEC.
    pub records_exec: bool,
    pub tickets: Tickets,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Before(NodeId),
    /// After the block's last instruction, which is an ordinary one.
    AtEnd,
    /// Where the block's indirect jump or call has found no clone of its target.
    OnEscape,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tickets {
    #[default]
    None,
    /// An access that only releases needs no second ticket.
    Before,
    /// The probe is in two parts, one on each side of the instruction.
    Around,
}

impl Recording {
    pub fn plan(program: &Program, checks_global: bool) -> Self {
        let policy = Policy::new(program, checks_global);
        if !policy.has_work() {
            return Self::default();
        }
        let recording =
            Self { has_tickets: policy.has_tickets, may_wait_for_workgroups: policy.polls_global, ..Self::default() };
        let mut planner = Planner { program, policy: &policy, recording, block: 0, open: OpenRun::default() };
        for block in 0..program.blocks.len() {
            planner.plan_block(block);
        }
        planner.describe_loops();
        let recording = planner.recording;
        Self { pending: policy.pending, ..recording }
    }
}

#[derive(Default)]
struct OpenRun {
    steps: Vec<Step>,
    capture: Capture,
    /// What must not change before the probe.
    frozen: RegSet,
    has_access: bool,
    touches_lds: bool,
    tickets: Tickets,
}

struct Planner<'p> {
    program: &'p Program<'p>,
    policy: &'p Policy<'p>,
    recording: Recording,
    block: BlockId,
    open: OpenRun,
}

impl Planner<'_> {
    fn plan_block(&mut self, id: BlockId) {
        let block = &self.program.blocks[id];
        self.block = id;
        for node in block.nodes.clone() {
            self.plan_instruction(node);
        }
        self.close(if matches!(block.exit, Exit::Next(_)) {
            Placement::AtEnd
        } else {
            Placement::Before(block.last())
        });
        if block.may_escape() {
            let site = self.add_site(block.last(), SiteKind::Opaque, true);
            self.open.steps.push(Step::Unchecked(site));
            self.close(Placement::OnEscape);
        }
    }

    fn plan_instruction(&mut self, id: NodeId) {
        let node = &self.program.nodes[id];
        let here = Placement::Before(id);
        let role = self.policy.role(id);
        let had_lds_access = self.open.touches_lds;
        let takes_tickets = matches!(role, Some(Role::Access(memory)) if self.policy.takes_tickets(id, &memory));
        if takes_tickets || role.is_some() && !self.open.capture.has_room_for_another_access(&self.program.descriptor) {
            self.close(here);
        }
        self.add_counter_steps(id);
        if let Some(role) = role {
            let site = self.add_site(id, role.site_kind(), role != Role::Opaque);
            match role {
                Role::Access(memory) => self.add_access(id, site, &memory, takes_tickets),
                Role::Barrier => self.open.steps.push(Step::Barrier(site)),
                Role::BarrierSignal => self.open.steps.push(Step::BarrierSignal(site)),
                Role::BarrierWait => self.open.steps.push(Step::BarrierWait(site)),
                Role::GridBarrier => self.open.steps.push(Step::GridArrival(site)),
                Role::Opaque => self.open.steps.push(Step::Unchecked(site)),
            }
        }

        let before = self.policy.pending[id];
        let changes_operands = node.writes.overlaps(&self.open.frozen)
            || self.open.has_access
                && (node.inst.indexes_registers() || before.has_vector_mode() || before.after(node).has_vector_mode());
        // A racy read is a likely cause of a wild address, so the read is recorded first.
        let may_fault = had_lds_access && matches!(node.inst.class(), Class::Vmem | Class::Flat);
        let may_stop = matches!(node.flow, Flow::Trap { .. })
            || role.is_some_and(|role| !matches!(role, Role::Access(_) | Role::BarrierSignal));
        if takes_tickets || changes_operands || may_fault || may_stop {
            self.close(here);
        }
    }

    fn add_site(&mut self, node: NodeId, kind: SiteKind, is_understood: bool) -> SiteId {
        self.recording.sites.push(PlannedSite { node, kind, is_understood });
        SiteId(self.recording.sites.len() as u32 - 1)
    }

    /// Issues and waits matter only while an access that replay counts may be outstanding.
    fn add_counter_steps(&mut self, id: NodeId) {
        let node = &self.program.nodes[id];
        let before = self.policy.pending[id];
        let after = before.after(node);
        let counts_lds = self.policy.counts_lds && (before.lds_access || after.lds_access);
        let counts_vector_memory = before.direct_load || after.direct_load;
        match node.inst.class() {
            Class::Ds if counts_lds => self.open.steps.push(Step::Issue(Counter::Lds)),
            Class::Vmem | Class::Flat if counts_vector_memory => {
                self.open.steps.push(Step::Issue(Counter::VectorMemory))
            }
            _ => {}
        }
        for (counter, outstanding) in node.inst.wait().iter().flat_map(|wait| wait.iter()) {
            let counter = match counter {
                consan_isa::Counter::Lds if counts_lds => Counter::Lds,
                consan_isa::Counter::VectorMemory if counts_vector_memory => Counter::VectorMemory,
                _ => continue,
            };
            self.open.steps.push(Step::Wait { counter, outstanding });
        }
    }

    fn add_access(&mut self, id: NodeId, site: SiteId, memory: &Memory, takes_tickets: bool) {
        let (node, descriptor) = (&self.program.nodes[id], &self.program.descriptor);
        let facts = descriptor.target.facts();
        let capture = &mut self.open.capture;
        let addresses = if policy::is_lds_counter(node) {
            vec![capture.by_lane(0xffff, node.inst.modifiers.offset, 0)]
        } else {
            capture.addresses(memory.address, facts)
        };
        let operation = policy::operation(node, memory);
        let is_checked = self.policy.checks_global || policy::may_be_lds(memory);
        let mut accesses = Vec::new();
        for (number, address) in addresses.into_iter().enumerate() {
            let access = Access {
                site,
                operation,
                address,
                bytes: if policy::is_lds_counter(node) { 4 } else { memory.bytes },
                value: if operation == Operation::Write && is_checked {
                    capture.stored(memory, number)
                } else {
                    Value::Unknown
                },
                completion: self.policy.completion(memory),
                is_coherent: self.policy.is_coherent(memory),
                poll: match self.policy.polls.kinds.get(&id) {
                    None => Poll::Never,
                    Some(PollKind::Certain) => Poll::Always,
                    Some(PollKind::Doubtful(spin)) => Poll::UnlessRefuted(LoopId(*spin as u32)),
                },
                tickets: None,
            };
            let MemoryKind::LoadToLds { lds_offset, stride } = memory.kind else {
                accesses.push(access);
                continue;
            };
            let write = Access {
                operation: Operation::Write,
                address: capture.by_lane(facts.max_workgroup_lds_bytes.next_power_of_two() - 1, lds_offset, stride),
                bytes: memory.bytes.max(4),
                value: Value::Loaded(access.address.clone()),
                completion: Completion::With(Counter::VectorMemory),
                ..access.clone()
            };
            accesses.extend(is_checked.then_some(access).into_iter().chain([write]));
        }
        let tickets = takes_tickets.then_some(Scalar(capture.scalars.len() as u8));
        self.open.steps.extend(accesses.into_iter().map(|access| Step::Access(Access { tickets, ..access })));
        self.open.frozen = self.open.capture.registers(descriptor);
        self.open.frozen |= RegSet::of_scalar(Reg::EXEC);
        self.open.has_access = true;
        self.open.touches_lds |= memory.address.space() == consan_isa::Space::Lds;
        if takes_tickets {
            self.open.tickets = if self.policy.acquires(id, memory) { Tickets::Around } else { Tickets::Before };
        }
    }

    fn close(&mut self, placement: Placement) {
        if self.open.steps.is_empty() {
            return;
        }
        let OpenRun { steps, capture, has_access, tickets, .. } = std::mem::take(&mut self.open);
        let run = RunId(self.recording.runs.len() as u32);
        let scalars = capture.scalars.len() as u8 + if tickets == Tickets::None { 0 } else { TICKET_SCALARS };
        self.recording.runs.push(Run { scalars, vectors: capture.vectors.len() as u8, steps });
        self.recording.probes.push(Probe {
            run,
            block: self.block,
            placement,
            capture,
            records_exec: has_access,
            tickets,
        });
    }

    fn describe_loops(&mut self) {
        let Recording { sites, probes, .. } = &self.recording;
        let site_of =
            |node: &NodeId| sites.binary_search_by_key(node, |site| site.node).ok().map(|id| SiteId(id as u32));
        let runs_in = |&block: &BlockId| {
            let first = probes.partition_point(|probe| probe.block < block);
            probes[first..].iter().take_while(move |probe| probe.block == block).map(|probe| probe.run)
        };
        let loops = self.policy.polls.doubtful_loops.iter().map(|spin| SpinLoop {
            runs: spin.blocks.iter().flat_map(runs_in).collect(),
            stores: spin.flat_stores.iter().filter_map(site_of).collect(),
        });
        self.recording.loops = loops.collect();
    }
}
