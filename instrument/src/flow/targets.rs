//! Where indirect jumps and calls go: tracks the addresses that a program computes from `s_getpc_b64`.
//!
//! A register that holds a function's address before a call, and is called through after it, is taken to have been
//! preserved: results come back in VGPRs.

use std::collections::{BTreeMap, BTreeSet};

use consan_isa::{Address, Class, File, Flow, MemoryKind, Op, Operand, Reg};

use super::{Node, Program, RegSet};
use crate::object::CodeObject;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resolution {
    Known(u64),
    /// Sorted.
    Guessed(Vec<u64>),
    Return,
}

impl Resolution {
    pub fn addresses(&self) -> &[u64] {
        match self {
            Self::Known(address) => std::slice::from_ref(address),
            Self::Guessed(addresses) => addresses,
            Self::Return => &[],
        }
    }

    /// Admits both. Resolutions only widen as more code is found, so exploration ends.
    pub fn merged(&self, other: &Self) -> Self {
        if self == other {
            return self.clone();
        }
        let all: BTreeSet<u64> = self.addresses().iter().chain(other.addresses()).copied().collect();
        Self::Guessed(all.into_iter().collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Scalar(u16),
    /// A lane of a VGPR, where SGPRs are spilled, or of a copy of that VGPR.
    Lane(Holder, u8),
    /// SCC, after an addition to an address's low word.
    Carry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Register {
        index: u16,
        is_accumulator: bool,
    },
    /// By the scalar register and the constant that address it.
    Stack(Option<u16>, i32),
}

impl Holder {
    fn register(reg: Reg) -> Self {
        Self::Register { index: reg.index, is_accumulator: reg.file == File::Accumulator }
    }

    fn is_written_by(self, node: &Node, program: &Program) -> bool {
        let Self::Register { index, is_accumulator } = self else { return false };
        let file = if is_accumulator { File::Accumulator } else { File::Vector };
        node.writes.overlaps(&RegSet::of([Reg { file, index, count: 1 }], &program.descriptor))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Word {
    Constant(u32),
    Low(u32),
    /// The same after a copy of its VGPR, which EXEC or a stray store could have spoilt.
    LikelyLow(u32),
    /// The high word of this address.
    High(u64),
    /// This much was added to the low word.
    Carry(i64),
    /// Part of a computed address, but not the same on every path.
    Computed,
}

#[derive(Clone, Default, PartialEq)]
struct State(BTreeMap<Place, Word>);

impl State {
    fn word(&self, operand: Operand) -> Option<Word> {
        match operand.reg() {
            Some(reg) => self.0.get(&Place::Scalar(reg.index)).copied().filter(|_| reg.is_scalar()),
            None => operand.bits32().map(Word::Constant),
        }
    }

    fn resolution(&self, pair: Reg) -> Option<Resolution> {
        match (self.word(pair.word(0).into())?, self.word(pair.word(1).into())?) {
            (Word::Low(low), Word::High(address)) if low == address as u32 => Some(Resolution::Known(address)),
            (Word::LikelyLow(low), Word::High(address)) if low == address as u32 => {
                Some(Resolution::Guessed(vec![address]))
            }
            _ => None,
        }
    }

    /// Keeps what holds in both. Tells whether anything changed.
    fn meet(&mut self, other: &Self) -> bool {
        let is_address = |word: &Word| !matches!(word, Word::Constant(_) | Word::Carry(_));
        let met = self.0.iter().filter_map(|(place, own)| match other.0.get(place)? {
            same if same == own => Some((*place, *own)),
            other => (is_address(own) && is_address(other)).then_some((*place, Word::Computed)),
        });
        let met = Self(met.collect());
        std::mem::replace(self, met) != *self
    }

    /// Returns the address that the instruction completes, if it does.
    fn step(&mut self, node: &Node, program: &Program) -> Option<u64> {
        let (mut results, copy) = (self.results(node), whole_copy(node));
        results.extend(copy.into_iter().flat_map(|(from, to)| self.copied_lanes(from, to)));
        let keeps_lanes = node.inst.op == Op::VWritelaneB32 && lane(node).is_some();
        let indexes_scalars = node.inst.indexes_registers() && node.inst.class() == Class::Salu;
        self.0.retain(|place, _| match *place {
            Place::Scalar(index) => !node.writes.has_scalar(Reg::scalar(index, 1)) && !indexes_scalars,
            Place::Carry => !node.writes.has_scalar(Reg::SCC),
            Place::Lane(holder, own) if keeps_lanes => !holder.is_written_by(node, program) || lane(node) != Some(own),
            Place::Lane(holder, _) => !holder.is_written_by(node, program) && copy.is_none_or(|(_, to)| to != holder),
        });
        self.0.extend(results.iter().filter_map(|&(place, word)| Some((place, word?))));
        results.iter().find_map(|(_, word)| match word {
            Some(Word::High(address)) if matches!(node.inst.op, Op::SAddcU32 | Op::SSubbU32) => Some(*address),
            _ => None,
        })
    }

    fn copied_lanes(&self, from: Holder, to: Holder) -> impl Iterator<Item = (Place, Option<Word>)> {
        self.0.range(Place::Lane(from, 0)..=Place::Lane(from, u8::MAX)).filter_map(move |(place, word)| {
            let Place::Lane(_, lane) = *place else { return None };
            match *word {
                Word::Low(low) => Some((Place::Lane(to, lane), Some(Word::LikelyLow(low)))),
                Word::Constant(_) => None,
                word => Some((Place::Lane(to, lane), Some(word))),
            }
        })
    }

    fn results(&self, node: &Node) -> Vec<(Place, Option<Word>)> {
        let Some(result) = node.inst.results().first().and_then(|operand| operand.reg()) else { return Vec::new() };
        let (first, second) = (Place::Scalar(result.index), Place::Scalar(result.index + 1));
        let operands = node.inst.sources();
        let source = |number: usize| self.word(*operands.get(number)?);
        let sign = if matches!(node.inst.op, Op::SSubU32 | Op::SSubbU32) { -1 } else { 1 };
        match (node.inst.op, source(0), source(1)) {
            (Op::SGetpcB64, ..) => {
                vec![(first, Some(Word::Low(node.end() as u32))), (second, Some(Word::High(node.end())))]
            }
            (Op::SMovB32, Some(Word::Constant(_)), _) => Vec::new(),
            (Op::SMovB32, word, _) | (Op::SSextI32I16, word @ Some(Word::High(_)), _) => vec![(first, word)],
            (Op::SMovB64, word, _) if let Some(pair) = operands[0].reg() => {
                vec![(first, word), (second, self.word(pair.word(1).into()))]
            }
            (Op::SAddI32, Some(Word::Constant(a)), Some(Word::Constant(b))) => {
                vec![(first, Some(Word::Constant(a.wrapping_add(b))))]
            }
            // Assembly takes the magnitude only on the path where the distance is negative.
            (Op::SAbsI32, Some(Word::Constant(distance)), _) if (distance as i32) < 0 => {
                vec![(first, Some(Word::Constant(distance.wrapping_neg())))]
            }
            (Op::SAddU32 | Op::SSubU32, Some(Word::Low(low)), Some(Word::Constant(distance))) => {
                let distance = sign * i64::from(distance);
                vec![
                    (first, Some(Word::Low(low.wrapping_add(distance as u32)))),
                    (Place::Carry, Some(Word::Carry(distance))),
                ]
            }
            (Op::SAddcU32 | Op::SSubbU32, Some(Word::High(address)), Some(Word::Constant(high)))
                if let Some(Word::Carry(low)) = self.0.get(&Place::Carry) =>
            {
                let distance = (i64::from(high) << 32).wrapping_mul(sign).wrapping_add(*low);
                vec![(first, Some(Word::High(address.wrapping_add_signed(distance))))]
            }
            (Op::VWritelaneB32, word, _) if let Some(lane) = lane(node) => {
                vec![(Place::Lane(Holder::register(result), lane), word)]
            }
            (Op::VReadlaneB32, ..) if let (Some(vector), Some(lane)) = (operands[0].reg(), lane(node)) => {
                vec![(first, self.0.get(&Place::Lane(Holder::register(vector), lane)).copied())]
            }
            _ => Vec::new(),
        }
    }
}

/// The constant lane of `v_readlane_b32` or `v_writelane_b32`.
fn lane(node: &Node) -> Option<u8> {
    node.inst.sources().get(1)?.bits32().map(|lane| lane as u8)
}

/// From where to where the instruction copies a VGPR. Unoptimised code spills the one that holds its spilled SGPRs.
fn whole_copy(node: &Node) -> Option<(Holder, Holder)> {
    if matches!(node.inst.op, Op::VMovB32 | Op::VAccvgprReadB32 | Op::VAccvgprWriteB32 | Op::VAccvgprMovB32) {
        let [from, to] = [node.inst.sources().first()?.reg()?, node.inst.results().first()?.reg()?];
        return (!from.is_scalar()).then(|| (Holder::register(from), Holder::register(to)));
    }
    let memory = node.memory.filter(|memory| memory.bytes == 4)?;
    let slot = match memory.address {
        Address::Scratch { base, lane: None, offset } => Holder::Stack(base.map(|base| base.index), offset),
        Address::Buffer { scalar_offset, index: None, lane_offset: None, offset, .. } => {
            Holder::Stack(scalar_offset.reg().map(|base| base.index), offset as i32)
        }
        _ => return None,
    };
    match memory.kind {
        MemoryKind::Store => Some((Holder::register(memory.data?), slot)),
        MemoryKind::Load => Some((slot, Holder::register(memory.result?))),
        _ => None,
    }
}

/// Resolves each indirect jump and call, by its address.
pub fn resolve(object: &CodeObject, program: &Program) -> Vec<(u64, Resolution)> {
    let target_of = |node: &Node| match node.flow {
        Flow::IndirectCall { target, .. } | Flow::IndirectJump { target } => Some(target),
        _ => None,
    };
    let last_nodes = || program.blocks.iter().map(|block| &program.nodes[block.last()]);
    if last_nodes().all(|node| target_of(node).is_none()) {
        return Vec::new();
    }
    let links: Vec<Operand> = last_nodes()
        .filter_map(|node| match node.flow {
            Flow::Call { link, .. } | Flow::IndirectCall { link, .. } => Some(link),
            _ => None,
        })
        .collect();

    let is_code = |address: &u64| address.is_multiple_of(4) && object.code_at(*address).is_some();
    let mut computed = BTreeSet::new();
    let mut jumps = Vec::new();
    for (block, state) in states_at_entry(program).into_iter().enumerate() {
        let mut state = state.unwrap_or_default();
        for node in program.nodes_of(block) {
            if let Some(target) = target_of(node) {
                let is_computed = target.reg().is_some() && state.word(target).is_some();
                jumps.push((node, target, target.reg().and_then(|pair| state.resolution(pair)), is_computed));
            }
            computed.extend(state.step(node, program).filter(is_code));
        }
    }

    let resolution = |node: &Node, target: Operand, found: Option<Resolution>, is_computed: bool| match found {
        Some(found) if found.addresses().iter().all(is_code) => found,
        _ if is_computed => Resolution::Guessed(computed.iter().copied().collect()),
        _ if matches!(node.flow, Flow::IndirectJump { .. }) && links.contains(&target) => Resolution::Return,
        _ => {
            let all: BTreeSet<u64> = computed.iter().chain(object.taken_functions()).copied().collect();
            Resolution::Guessed(all.into_iter().collect())
        }
    };
    jumps
        .into_iter()
        .map(|(node, target, found, is_computed)| (node.address, resolution(node, target, found, is_computed)))
        .collect()
}

fn states_at_entry(program: &Program) -> Vec<Option<State>> {
    let mut states = vec![None; program.blocks.len()];
    let mut work: BTreeSet<_> = program.function_entries().collect();
    for &entry in &work {
        states[entry] = Some(State::default());
    }
    while let Some(block) = work.pop_first() {
        let mut state: State = states[block].clone().unwrap_or_default();
        for node in program.nodes_of(block) {
            state.step(node, program);
        }
        for next in program.blocks[block].successors() {
            let has_changed = match &mut states[next] {
                Some(old) => old.meet(&state),
                empty => empty.replace(state.clone()).is_none(),
            };
            if has_changed {
                work.insert(next);
            }
        }
    }
    states
}
