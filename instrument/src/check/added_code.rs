//! Follows every path through the code that was added between two of the program's instructions.

use std::cell::OnceCell;

use consan_isa::{Class, Condition, Flow, Op, Reg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::allocation::ProgramRegisters;
use super::code::{Code, Index, Node, Scalars, scalars};
use super::program::{self, Destination};
use super::symbolic::{Location, Rules, SymbolicWave, Value};
use super::vector_liveness::LiveVectors;
use super::{Fault, FaultKind, Original, entry, liveness};
use crate::Origin;

/// Where a path leaves added code, and in what state.
type Exit = (Index, SymbolicWave);

pub fn check(original: &Original, code: &Code, usage: &ProgramRegisters) -> Result<(), Fault> {
    let has_private_memory = code.descriptor.has_scratch;
    let spill_area = original.private_bytes..if has_private_memory { code.descriptor.private_bytes } else { 0 };
    let mut added = AddedCode {
        code,
        rules: Rules { usage, wave_size: code.descriptor.wave_size, spill_area },
        live: liveness::live_scalars(code, (1 << original.descriptor.sgpr_limit()) - 1),
        live_vectors: OnceCell::new(),
        routines: FxHashMap::default(),
        exits: FxHashMap::default(),
    };
    added.check_entry(original)?;
    for (index, node) in code.nodes.iter().enumerate() {
        let Some(address) = node.address() else { continue };
        for (start, destination) in program::edges(original, code, index).into_iter().flatten() {
            let exits = added.exits_from(start)?;
            let is_right = |exit: &Index| {
                let reached = &code.nodes[*exit];
                let is_own_half = reached.origin == node.origin && program::is_start(node);
                original.arrives_at(address, destination, reached)
                    && (program::is_start(reached) || is_own_half)
                    && reached.address() == code.nodes[exits[0]].address()
            };
            if exits.is_empty() || !exits.iter().all(is_right) {
                return Err(node.fault(FaultKind::Flow));
            }
        }
    }
    Ok(())
}

struct AddedCode<'a> {
    code: &'a Code<'a>,
    rules: Rules<'a>,
    live: Vec<Scalars>,
    /// Most probes leave the program's VGPRs alone.
    live_vectors: OnceCell<LiveVectors>,
    /// By its start, the end of each of the probes' routines and the registers that it writes.
    routines: FxHashMap<Index, (Index, Vec<Reg>)>,
    /// By its start, the exits of each stretch of added code that has passed.
    exits: FxHashMap<Index, SmallVec<[Index; 2]>>,
}

impl AddedCode<'_> {
    fn check_entry(&mut self, original: &Original) -> Result<(), Fault> {
        let start = entry::start(original);
        let exits = self.run(0, SymbolicWave::drained())?;
        if !exits.iter().any(|(exit, _)| self.code.nodes[*exit].is_program()) {
            return Err(self.code.nodes[0].fault(FaultKind::Flow));
        }
        for (exit, wave) in &exits {
            let node = &self.code.nodes[*exit];
            let is_right = match node.flow {
                Flow::IndirectJump { target } if !node.is_program() => {
                    entry::holds_address(wave, target, original.load_base.wrapping_add(start))
                }
                _ => program::is_start(node) && original.arrives_at(start, Destination::Address(start), node),
            };
            if !is_right {
                return Err(node.fault(FaultKind::Flow));
            }
            // The original needs what the clone of it needs.
            let live = if node.is_program() { self.live[*exit] } else { self.live[0] };
            entry::check_inputs(original, &self.code.descriptor, wave, live).map_err(|kind| node.fault(kind))?;
            entry::check_workgroup_y(original, self.code, node, wave)?;
            // Other registers start undefined, or have just been checked.
            let must_stay = |location: &Location| match *location {
                Location::Scalar(index) => {
                    (Reg::ttmp(0).index..Reg::SCC.index).contains(&index) && index != Reg::M0.index
                }
                location => matches!(location, Location::Hardware(_)),
            };
            self.check_restored(*exit, wave, wave.changed().filter(must_stay), live)?;
        }
        Ok(())
    }

    /// Checks the added code that starts here, which may be empty, and returns the instructions at which it ends.
    fn exits_from(&mut self, start: Index) -> Result<SmallVec<[Index; 2]>, Fault> {
        if self.code.nodes[start].is_program() {
            return Ok(SmallVec::from_slice(&[start]));
        }
        if let Some(exits) = self.exits.get(&start) {
            return Ok(exits.clone());
        }
        let mut exits = SmallVec::new();
        for (exit, wave) in self.run(start, SymbolicWave::default())? {
            let node = &self.code.nodes[exit];
            match node.origin {
                Origin::Unreachable => {}
                _ if !node.is_program() => return Err(node.fault(FaultKind::Flow)),
                _ if node.flow == Flow::End => {}
                _ => self.check_restored(exit, &wave, wave.changed(), self.live[exit])?,
            }
            exits.push(exit);
        }
        self.exits.insert(start, exits.clone());
        Ok(exits)
    }

    fn check_restored(
        &self,
        exit: Index,
        wave: &SymbolicWave,
        mut changed: impl Iterator<Item = Location>,
        live: Scalars,
    ) -> Result<(), Fault> {
        // EXEC always counts, since it decides which lanes of a VGPR later probes save.
        let live = live | scalars(Reg::exec(self.rules.wave_size));
        let flaw = changed.find_map(|location| match location {
            Location::Scalar(index) => {
                let reg = Reg::scalar(index, 1);
                (live & scalars(reg) != 0).then_some(FaultKind::NotRestored(reg))
            }
            Location::Vector(index, _) | Location::Lane(index, _) => {
                let is_live = || self.live_vectors.get_or_init(|| LiveVectors::of(self.code)).has(exit, index);
                let is_agpr = self.code.descriptor.accum_offset.is_some_and(|offset| index >= offset);
                (self.rules.usage.names_vector(index) && (is_agpr || is_live()))
                    .then_some(FaultKind::NotRestored(Reg::vector(index, 1)))
            }
            Location::Hardware(_) => Some(FaultKind::ModeNotRestored),
            Location::Private(..) => None,
        });
        flaw.or(wave.unfinished_load().map(FaultKind::InFlight))
            .map_or(Ok(()), |kind| Err(self.code.nodes[exit].fault(kind)))
    }

    /// Runs every path from `start` until it reaches the program, a trap or an indirect jump. Paths that meet are
    /// merged, unless they know different things about SCC.
    fn run(&mut self, start: Index, wave: SymbolicWave) -> Result<Vec<Exit>, Fault> {
        let code = self.code;
        let mut states: Vec<(Index, SymbolicWave, bool)> = vec![(start, wave, true)];
        let mut exits = Vec::new();
        while let Some(state) = states.iter_mut().filter(|(.., is_new)| *is_new).min_by_key(|(index, ..)| *index) {
            state.2 = false;
            let (mut index, mut wave) = (state.0, state.1.clone());
            let mut reach = |index: Index, wave: SymbolicWave| match states
                .iter_mut()
                .find(|(own, old, _)| *own == index && old.initial_scc == wave.initial_scc)
            {
                Some((_, old, is_new)) => *is_new |= old.join(&wave),
                None => states.push((index, wave, true)),
            };
            loop {
                let node = &code.nodes[index];
                let is_trap = node.origin == Origin::Unreachable && matches!(node.flow, Flow::Trap { .. });
                if node.is_program() || is_trap || matches!(node.flow, Flow::IndirectJump { .. }) {
                    exits.push((index, wave));
                    break;
                }
                self.step(node, &mut wave)?;
                match (node.flow, node.target) {
                    (Flow::Branch { .. }, Some(target)) => break reach(target, wave),
                    (Flow::ConditionalBranch { condition, .. }, Some(target)) => {
                        for (to, is_taken) in [(target, true), (index + 1, false)] {
                            assuming(&wave, condition, is_taken).into_iter().for_each(|wave| reach(to, wave));
                        }
                        break;
                    }
                    _ if code.is_branch_target[index + 1] => break reach(index + 1, wave),
                    _ => index += 1,
                }
            }
        }
        Ok(exits)
    }

    fn step(&mut self, node: &Node, wave: &mut SymbolicWave) -> Result<(), Fault> {
        let is_plain =
            matches!(node.flow, Flow::Next | Flow::Branch { .. } | Flow::ConditionalBranch { .. } | Flow::Call { .. });
        let has_hidden_effect =
            node.class == Class::Salu && (!node.inst.counters().is_empty() || node.inst.op == Op::SSetvskip);
        if !is_plain || has_hidden_effect || node.inst.indexes_registers() {
            return Err(node.fault(FaultKind::Forbidden));
        }
        wave.step(node, &self.rules).map_err(|kind| node.fault(kind))?;
        if let (Flow::Call { .. }, Some(start)) = (node.flow, node.target) {
            let start = self.code.past_hops(start);
            self.check_routine(node, start)?;
            wave.clobber(&self.routines[&start].1, &self.rules).map_err(|kind| node.fault(kind))?;
        }
        Ok(())
    }

    /// A routine is a stretch of code that calls nothing, saves nothing, and ends by returning through the caller's link.
    fn check_routine(&mut self, call: &Node, start: Index) -> Result<(), Fault> {
        let nodes = &self.code.nodes;
        let known_end = self.routines.get(&start).map(|(end, _)| *end);
        let end = known_end
            .or_else(|| (start..nodes.len()).find(|&index| matches!(nodes[index].flow, Flow::IndirectJump { .. })));
        let returns = |end: &Index| matches!((call.flow, nodes[*end].flow), (Flow::Call { link, .. }, Flow::IndirectJump { target }) if link == target);
        let end = end.filter(returns).ok_or_else(|| call.fault(FaultKind::Flow))?;
        if known_end.is_some() {
            return Ok(());
        }
        let mut writes = Vec::new();
        for node in &nodes[start..=end] {
            // An island of hops may lie in the middle of it.
            let leaves =
                node.origin != Origin::Hop && node.target.is_some_and(|target| !(start..=end).contains(&target));
            if node.is_program() || node.is_call() || leaves || node.writes & nodes[end].reads != 0 {
                return Err(node.fault(FaultKind::Flow));
            }
            writes.extend(node.inst.writes().iter().flat_map(|reg| reg.words()));
        }
        writes.sort_unstable();
        writes.dedup();
        // What its callers have put in the registers is not known here.
        let mut wave = SymbolicWave::drained();
        let named: Vec<_> = nodes[start..=end].iter().flat_map(|node| node.inst.reads()).collect();
        wave.clobber(&named, &self.rules).map_err(|kind| call.fault(kind))?;
        for (exit, wave) in self.run(start, wave)? {
            if exit != end {
                return Err(nodes[exit].fault(FaultKind::Flow));
            }
            let keeps_state =
                wave.changed().any(|location| matches!(location, Location::Private(..) | Location::Hardware(_)));
            let flaw = wave.unfinished_load().map(FaultKind::InFlight).or(keeps_state.then_some(FaultKind::Forbidden));
            flaw.map_or(Ok(()), |kind| Err(nodes[end].fault(kind)))?;
        }
        self.routines.insert(start, (end, writes));
        Ok(())
    }
}

/// The state on one way out of a conditional branch, unless that way cannot be taken.
fn assuming(wave: &SymbolicWave, condition: Condition, is_taken: bool) -> Option<SymbolicWave> {
    let scc = match condition {
        Condition::SccOne => is_taken,
        Condition::SccZero => !is_taken,
        _ => return Some(wave.clone()),
    };
    if matches!(wave.scc(), Value::Constant(known) if known != u32::from(scc)) {
        return None;
    }
    let mut wave = wave.clone();
    if wave.has_initial_scc() {
        wave.initial_scc = Some(scc);
    }
    Some(wave)
}
