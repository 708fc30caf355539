//! Groups a block's instructions into runs, each recorded by one probe.
//!
//! A probe goes as late as it can: before the first instruction that would change what it has to record, or that
//! the wave may never get past. By then the program has used each operand, so none is still being loaded.

use consan_isa::{Class, Flow, Memory, MemoryKind, Reg};
use consan_trace::table::{
    Access, Address, Completion, Counter, Intent, Lanes, Operation, Run, RunId, Scalar, SiteId, SiteKind, Step, Use,
    Value,
};

use super::capture::Capture;
use super::contexts::Contexts;
use super::policy::{self, Policy, Role};
use super::recording::{Placement, PlannedSite, Probe, Recording, Tickets};
use crate::Options;
use crate::flow::{BlockId, Exit, NodeId, Program, RegSet};
use crate::intent::{Intents, PlannedLanes, PlannedUse, Source, is_coherent};

/// Two 64-bit tickets.
const TICKET_SCALARS: u8 = 4;

impl Recording {
    /// `hostcall_argument` is the offset of the hidden argument through which `printf` reaches the host.
    pub fn plan(program: &Program, source: &Source, options: &Options, hostcall_argument: Option<u32>) -> Self {
        let Options { checks_global, checks_barriers, .. } = *options;
        let mut recording = Self::default();
        let Some(shared) = policy::shared_accesses(program, options) else { return recording };
        let intents = Intents::find(program, source, checks_global, hostcall_argument);
        let policy = Policy::new(program, shared, intents, checks_global);
        let contexts = Contexts::choose(program, &policy.intents);
        (recording.has_tickets, recording.may_wait_for_workgroups) = (policy.has_tickets, policy.polls_global);
        let mut planner = Planner {
            program,
            policy: &policy,
            contexts: &contexts,
            checks_barriers,
            recording,
            block: 0,
            open: OpenRun::default(),
        };
        for block in 0..program.blocks.len() {
            planner.plan_block(block);
        }
        let mut recording = planner.recording;
        contexts.describe_runs(&mut recording);
        recording.pending = policy.pending;
        recording
    }
}

#[derive(Default)]
struct OpenRun {
    steps: Vec<Step>,
    capture: Capture,
    /// What must not change before the probe.
    frozen: RegSet,
    /// It has an access, a use that depends on the lanes, or a barrier whose lanes are checked.
    records_exec: bool,
    touches_lds: bool,
    tickets: Tickets,
}

struct Planner<'p> {
    program: &'p Program<'p>,
    policy: &'p Policy<'p>,
    contexts: &'p Contexts<'p>,
    checks_barriers: bool,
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
        self.open.steps.extend(self.contexts.follows_call(id).then_some(Step::Call));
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
        let uses = self.policy.intents.uses.get(&id).map_or(&[][..], Vec::as_slice);
        let adds_words = role.is_some() || !uses.is_empty();
        let counts_lanes = self.checks_barriers && matches!(role, Some(Role::Barrier | Role::BarrierSignal));
        // The packer clears the EXEC of a record whose accesses all turn out not to matter.
        let may_lose_exec =
            counts_lanes && !had_lds_access && self.open.steps.iter().any(|it| matches!(it, Step::Access(_)));
        let is_full = adds_words && !self.open.capture.has_room_for_another_access(&self.program.descriptor);
        if takes_tickets || is_full || may_lose_exec {
            self.close(here);
        }
        self.add_counter_steps(id);
        self.open.steps.extend(self.policy.fence(id).map(Step::Fence));
        uses.iter().for_each(|planned| self.add_use(id, planned));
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
        if counts_lanes {
            self.freeze();
        }

        let before = self.policy.pending[id];
        let changes_operands = node.writes.overlaps(&self.open.frozen)
            || self.open.records_exec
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

    fn add_use(&mut self, id: NodeId, planned: &PlannedUse) {
        let (memory, facts) = (self.program.nodes[id].memory, self.program.descriptor.target.facts());
        let capture = &mut self.open.capture;
        let lanes = planned.lanes.iter().filter_map(|&lanes| match lanes {
            PlannedLanes::Exec { is_inverted } => Some(Lanes::Exec { is_inverted }),
            PlannedLanes::Mask { reg, is_inverted } => Some(Lanes::Mask { words: capture.mask(reg), is_inverted }),
            PlannedLanes::InRange => match capture.addresses(memory?.address, facts).pop()? {
                Address::Buffer(buffer) => Some(Lanes::InRange { buffer, bytes: memory?.bytes }),
                _ => None,
            },
        });
        let lanes: Vec<_> = lanes.collect();
        if !lanes.is_empty() || planned.to.is_some() {
            self.freeze();
        }
        match self.open.steps.last_mut() {
            Some(Step::Use(last)) if (last.to, planned.to) == (None, None) && last.lanes == lanes => {
                last.from.extend(planned.from.iter().filter(|route| !last.from.contains(route)).collect::<Vec<_>>());
            }
            _ => {
                let point = self.recording.point(id);
                self.open.steps.push(Step::Use(Use { point, from: planned.from.clone(), to: planned.to, lanes }));
            }
        }
    }

    /// EXEC and what has been captured must not change before the probe.
    fn freeze(&mut self) {
        self.open.frozen = self.open.capture.registers(&self.program.descriptor);
        self.open.frozen |= RegSet::of_scalar(Reg::EXEC);
        self.open.records_exec = true;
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
                is_coherent: is_coherent(self.program, memory),
                intent: Intent::default(),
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
        self.freeze();
        self.open.touches_lds |= memory.address.space() == consan_isa::Space::Lds;
        if takes_tickets {
            self.open.tickets = if self.policy.acquires(id, memory) { Tickets::Around } else { Tickets::Before };
        }
    }

    fn close(&mut self, placement: Placement) {
        if self.open.steps.is_empty() {
            return;
        }
        let OpenRun { steps, capture, records_exec, tickets, .. } = std::mem::take(&mut self.open);
        let run = RunId(self.recording.runs.len() as u32);
        let scalars = capture.scalars.len() as u8 + if tickets == Tickets::None { 0 } else { TICKET_SCALARS };
        self.recording.runs.push(Run { scalars, vectors: capture.vectors.len() as u8, steps, context: None });
        self.recording.probes.push(Probe { run, block: self.block, placement, capture, records_exec, tickets });
    }
}
