//! Runs the rewriter's own instructions on symbolic values, to learn what they leave changed.
//!
//! It knows the moves by which a value is saved and restored. Any other result is simply unknown.

use consan_isa::{Address, Class, Counter, Counters, Memory, MemoryKind, Op, Operand, Reg, WaveSize};
use smallvec::SmallVec;

use super::FaultKind;
use super::allocation::ProgramRegisters;
use super::code::{Node, scalars};

/// The lanes that were enabled when the run began, or the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lanes {
    Enabled,
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Scalar(u16),
    Vector(u16, Lanes),
    /// One lane of a VGPR, once it has been written alone.
    Lane(u16, u8),
    /// A word of private memory, by its offset.
    Private(u32, Lanes),
    /// A field of a hardware register, as `s_getreg_b32` names it.
    Hardware(u16),
}

const SCC: Location = Location::Scalar(Reg::SCC.index);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// What the location held when the run began. SCC's is 0 or 1.
    Initial(Location),
    /// The complement of a scalar register's initial value.
    Inverse(u16),
    Constant(u32),
    /// A location's initial value, with only these bits.
    Masked(Location, u32),
    /// The word at this offset from the address that an SGPR pair began with.
    Loaded {
        pair: u16,
        offset: u16,
    },
    /// The word at `offset` from the pointer that [`Value::Loaded`] finds at `pointer`.
    LoadedThrough {
        pair: u16,
        pointer: u16,
        offset: u16,
    },
    Unknown,
}

/// What a run may rely on.
pub struct Rules<'a> {
    pub usage: &'a ProgramRegisters,
    pub wave_size: WaveSize,
    /// The private memory that belongs to probes.
    pub spill_area: std::ops::Range<u32>,
}

#[derive(Clone, Default)]
pub struct SymbolicWave {
    changes: SmallVec<[(Location, Value); 24]>,
    /// The probes' own loads that have not been waited for.
    loads: SmallVec<[(Reg, Counters); 2]>,
    /// The counters on which none of the program's loads can be outstanding.
    drained: Counters,
    /// SCC's initial value, once a branch has shown it.
    pub initial_scc: Option<bool>,
}

impl SymbolicWave {
    /// For code that runs before the program has issued anything, or after its caller has waited.
    pub fn drained() -> Self {
        Self { drained: Counter::ALL.into_iter().fold(Counters::NONE, Counters::with), ..Self::default() }
    }

    pub fn get(&self, location: Location) -> Value {
        self.changes.iter().find(|(own, _)| *own == location).map_or(Value::Initial(location), |(_, value)| *value)
    }

    fn set(&mut self, location: Location, value: Value) {
        match self.changes.iter().position(|(own, _)| *own == location) {
            Some(index) if value == Value::Initial(location) => drop(self.changes.swap_remove(index)),
            Some(index) => self.changes[index].1 = value,
            None if value == Value::Initial(location) => {}
            None => self.changes.push((location, value)),
        }
    }

    /// The locations that may not hold their initial values.
    pub fn changed(&self) -> impl Iterator<Item = Location> {
        let known_scc = self.initial_scc.map(|scc| (SCC, Value::Constant(scc.into())));
        self.changes.iter().filter(move |change| Some(**change) != known_scc).map(|(location, _)| *location)
    }

    pub fn unfinished_load(&self) -> Option<Reg> {
        self.loads.first().map(|(reg, _)| *reg)
    }

    pub fn scc(&self) -> Value {
        match (self.get(SCC), self.initial_scc) {
            (Value::Initial(SCC), Some(scc)) => Value::Constant(scc.into()),
            (value, _) => value,
        }
    }

    pub fn has_initial_scc(&self) -> bool {
        self.scc() == Value::Initial(SCC)
    }

    /// Keeps what holds on both paths, and tells whether anything was lost.
    pub fn join(&mut self, other: &Self) -> bool {
        let locations = self.changes.iter().chain(&other.changes).map(|(location, _)| *location);
        let lost: SmallVec<[Location; 8]> = locations
            .filter(|&location| ![other.get(location), Value::Unknown].contains(&self.get(location)))
            .collect();
        lost.iter().for_each(|location| self.set(*location, Value::Unknown));
        let loads: SmallVec<[_; 2]> = other.loads.iter().filter(|load| !self.loads.contains(load)).copied().collect();
        self.loads.extend_from_slice(&loads);
        let drained = self.drained.iter().filter(|counter| other.drained.contains(*counter));
        let drained = drained.fold(Counters::NONE, Counters::with);
        std::mem::replace(&mut self.drained, drained) != drained || !lost.is_empty() || !loads.is_empty()
    }

    /// The effect of a routine that writes these registers, with any EXEC.
    pub fn clobber(&mut self, regs: &[Reg], rules: &Rules) -> Result<(), FaultKind> {
        self.check_access(regs, regs, rules)?;
        regs.iter().flat_map(|reg| reg.words()).for_each(|word| self.write(word, None, |_| Value::Unknown));
        Ok(())
    }

    pub fn step(&mut self, node: &Node, rules: &Rules) -> Result<(), FaultKind> {
        let inst = &node.inst;
        if let Some(wait) = inst.wait() {
            for (counter, _) in wait.iter().filter(|(_, outstanding)| *outstanding == 0) {
                self.drained = self.drained.with(counter);
                self.loads.retain(|(_, counters)| !counters.contains(counter));
            }
            return Ok(());
        }
        let writes = inst.writes();
        self.check_access(&if self.loads.is_empty() { writes } else { inst.reads() }, &writes, rules)?;
        let results = match node.class {
            Class::Salu => self.scalar_step(node, rules),
            Class::Valu => self.vector_step(node, rules),
            Class::Smem | Class::Vmem => match inst.memory() {
                Some(memory) => self.memory_step(node, &memory, rules)?,
                None if writes.is_empty() => Results::new(),
                None => return Err(FaultKind::Forbidden),
            },
            _ => return Err(FaultKind::Forbidden),
        };
        let lanes = self.enabled_lanes(rules);
        if inst.op == Op::VWritelaneB32 && !results.is_empty() {
            // The other lanes that were written alone keep their values.
            let index = writes[0].index;
            [Lanes::Enabled, Lanes::Disabled]
                .into_iter()
                .for_each(|own| self.set(Location::Vector(index, own), Value::Unknown));
        } else {
            let lanes = lanes.filter(|_| inst.op != Op::VWritelaneB32);
            let result =
                |location| results.iter().find(|(own, _)| *own == location).map_or(Value::Unknown, |(_, value)| *value);
            writes.iter().flat_map(|reg| reg.words()).for_each(|word| self.write(word, lanes, result));
        }
        for (location, value) in
            results.into_iter().filter(|(location, _)| !matches!(location, Location::Scalar(_) | Location::Vector(..)))
        {
            self.set(location, value);
        }
        Ok(())
    }

    fn check_access(&self, reads: &[Reg], writes: &[Reg], rules: &Rules) -> Result<(), FaultKind> {
        let own = self
            .loads
            .iter()
            .map(|(reg, _)| *reg)
            .find(|load| reads.iter().chain(writes).any(|reg| reg.overlaps(*load)));
        let programs = || writes.iter().flat_map(|reg| reg.words()).find(|word| self.awaits_program(*word, rules));
        own.or_else(programs).map_or(Ok(()), |reg| Err(FaultKind::InFlight(reg)))
    }

    fn awaits_program(&self, word: Reg, rules: &Rules) -> bool {
        let loads = rules.usage.loads_into(word);
        !loads.is_empty() && loads.iter().any(|counter| !self.drained.contains(counter))
    }

    /// `lanes` is `None` if they are not known.
    fn write(&mut self, word: Reg, lanes: Option<&[Lanes]>, value: impl Fn(Location) -> Value) {
        if word.is_scalar() {
            return self.set(Location::Scalar(word.index), value(Location::Scalar(word.index)));
        }
        self.changes.retain(|(location, _)| !matches!(location, Location::Lane(index, _) if *index == word.index));
        for own in lanes.unwrap_or(&[Lanes::Enabled, Lanes::Disabled]) {
            let location = Location::Vector(word.index, *own);
            self.set(location, if lanes.is_some() { value(location) } else { Value::Unknown });
        }
    }

    fn enabled_lanes(&self, rules: &Rules) -> Option<&'static [Lanes]> {
        let classify = |word: Reg| match self.get(Location::Scalar(word.index)) {
            Value::Initial(Location::Scalar(index)) if index == word.index => Some(&[Lanes::Enabled][..]),
            Value::Inverse(index) if index == word.index => Some(&[Lanes::Disabled][..]),
            Value::Constant(u32::MAX) => Some(&[Lanes::Enabled, Lanes::Disabled][..]),
            _ => None,
        };
        classify(Reg::EXEC_LO).filter(|low| rules.wave_size == WaveSize::Wave32 || classify(Reg::EXEC_HI) == Some(low))
    }

    /// A register that one of the program's loads may yet overwrite has no value worth saving.
    fn read(&self, word: Reg, location: Location, rules: &Rules) -> Value {
        if self.awaits_program(word, rules) { Value::Unknown } else { self.get(location) }
    }

    fn scalar(&self, operand: Operand, word: u8, rules: &Rules) -> Value {
        match operand {
            Operand::Reg(reg) if reg.is_scalar() => {
                self.read(reg.word(word), Location::Scalar(reg.word(word).index), rules)
            }
            Operand::Int(value) if word > 0 => Value::Constant((i32::from(value) >> 31) as u32),
            _ => operand.bits32().filter(|_| word == 0).map_or(Value::Unknown, Value::Constant),
        }
    }

    fn scalar_step(&self, node: &Node, rules: &Rules) -> Results {
        let inst = &node.inst;
        let source = |number: usize, word| self.scalar(inst.sources()[number], word, rules);
        let each_word = |value: &dyn Fn(u8) -> Value| {
            let words = inst.results()[0].reg().into_iter().flat_map(Reg::words);
            words.zip(0..).map(|(to, word)| (Location::Scalar(to.index), value(word))).collect()
        };
        let field = Location::Hardware(inst.immediate() as u16);
        match inst.op {
            Op::SMovB32 | Op::SMovB64 => each_word(&|word| source(0, word)),
            Op::SNotB32 | Op::SNotB64 => each_word(&|word| match source(0, word) {
                Value::Initial(Location::Scalar(index)) => Value::Inverse(index),
                Value::Inverse(index) => Value::Initial(Location::Scalar(index)),
                _ => Value::Unknown,
            }),
            Op::SOrSaveexecB32 | Op::SOrSaveexecB64 if inst.sources()[0] == Operand::Int(-1) => {
                let mut results: Results = each_word(&|word| self.get(Location::Scalar(Reg::EXEC.word(word).index)));
                let exec = Reg::EXEC.words().take(results.len());
                results.extend(exec.map(|word| (Location::Scalar(word.index), Value::Constant(u32::MAX))));
                results
            }
            Op::SCselectB32 if [source(0, 0), source(1, 0)] == [Value::Constant(1), Value::Constant(0)] => {
                each_word(&|_| self.scc())
            }
            Op::SCmpEqU32 | Op::SCmpLgU32 => match (source(0, 0), source(1, 0), inst.op == Op::SCmpEqU32) {
                (Value::Constant(left), Value::Constant(right), wants_equal) => {
                    one(SCC, Value::Constant(((left == right) == wants_equal).into()))
                }
                (Value::Initial(SCC), Value::Constant(0), false) => one(SCC, Value::Initial(SCC)),
                _ => Results::new(),
            },
            Op::SAndB32 if let (Value::Initial(location), Value::Constant(mask)) = (source(0, 0), source(1, 0)) => {
                each_word(&|_| Value::Masked(location, mask))
            }
            Op::SGetregB32 => each_word(&|_| self.get(field)),
            Op::SSetregB32 | Op::SSetregImm32B32 => one(field, source(1, 0)),
            _ => Results::new(),
        }
    }

    fn vector_step(&self, node: &Node, rules: &Rules) -> Results {
        const IDS: Location = Location::Vector(0, Lanes::Enabled);
        match (node.inst.op, node.inst.operands()) {
            (Op::VWritelaneB32, &[Operand::Reg(to), from, Operand::Int(lane)]) if is_lane(lane, rules) => {
                one(Location::Lane(to.index, lane as u8), self.scalar(from, 0, rules))
            }
            (Op::VReadlaneB32, &[Operand::Reg(to), Operand::Reg(from), Operand::Int(lane)]) => {
                one(Location::Scalar(to.index), self.get(Location::Lane(from.index, lane as u8)))
            }
            (Op::VAndB32, &[Operand::Reg(to), mask, from]) if from == Reg::vector(0, 1).into() => {
                let mask = mask.bits32().filter(|_| self.get(IDS) == Value::Initial(IDS));
                one(
                    Location::Vector(to.index, Lanes::Enabled),
                    mask.map_or(Value::Unknown, |mask| Value::Masked(IDS, mask)),
                )
            }
            _ => Results::new(),
        }
    }

    fn memory_step(&mut self, node: &Node, memory: &Memory, rules: &Rules) -> Result<Results, FaultKind> {
        self.loads.extend(memory.result.map(|result| (result, node.inst.counters())));
        match (memory.address, memory.kind) {
            (Address::Scratch { base, lane: None, offset }, MemoryKind::Load | MemoryKind::Store)
                if memory.bytes == 4 =>
            {
                let base = base.map_or(Value::Constant(0), |base| self.scalar(base.into(), 0, rules));
                let Value::Constant(base) = base else { return Err(FaultKind::StrayStore) };
                self.private_step(memory, base.wrapping_add_signed(offset), rules)
            }
            (Address::Scalar { base, index, offset }, MemoryKind::Load) => {
                let words = memory.result.filter(|_| index.is_none()).into_iter().flat_map(Reg::words);
                let loaded =
                    |(to, word): (Reg, i32)| (Location::Scalar(to.index), self.loaded(base, offset + 4 * word));
                Ok(words.zip(0..).map(loaded).collect())
            }
            (Address::Global { .. }, MemoryKind::Load) => Ok(Results::new()),
            (Address::Global { base, lane, .. }, MemoryKind::Store | MemoryKind::Atomic(_)) => {
                let is_programs =
                    base.into_iter().chain([lane]).flat_map(Reg::words).any(|word| self.is_programs(word, rules));
                if is_programs { Err(FaultKind::StrayStore) } else { Ok(Results::new()) }
            }
            _ => Err(FaultKind::Forbidden),
        }
    }

    /// Whether the register holds something that the program may have put in a register.
    fn is_programs(&self, word: Reg, rules: &Rules) -> bool {
        let location =
            if word.is_scalar() { Location::Scalar(word.index) } else { Location::Vector(word.index, Lanes::Enabled) };
        match self.get(location) {
            Value::Initial(Location::Scalar(index)) => {
                rules.usage.written_scalars & scalars(Reg::scalar(index, 1)) != 0
            }
            Value::Initial(Location::Vector(index, _)) => rules.usage.names_vector(index),
            _ => false,
        }
    }

    fn private_step(&self, memory: &Memory, offset: u32, rules: &Rules) -> Result<Results, FaultKind> {
        if !offset.is_multiple_of(4)
            || offset < rules.spill_area.start
            || offset.saturating_add(4) > rules.spill_area.end
        {
            return Err(FaultKind::StrayStore);
        }
        let lanes = self.enabled_lanes(rules);
        let transfer = |own: &Lanes| {
            let slot = Location::Private(offset, *own);
            match (memory.result, memory.data) {
                (Some(to), _) => (Location::Vector(to.index, *own), self.get(slot)),
                (_, Some(from)) if lanes.is_some() => {
                    (slot, self.read(from, Location::Vector(from.index, *own), rules))
                }
                _ => (slot, Value::Unknown),
            }
        };
        Ok(lanes.unwrap_or(&[Lanes::Enabled, Lanes::Disabled]).iter().map(transfer).collect())
    }

    fn loaded(&self, base: Reg, offset: i32) -> Value {
        let Ok(offset) = u16::try_from(offset) else { return Value::Unknown };
        match [0, 1].map(|word| self.get(Location::Scalar(base.word(word).index))) {
            [Value::Initial(Location::Scalar(pair)), Value::Initial(Location::Scalar(high))] if high == pair + 1 => {
                Value::Loaded { pair, offset }
            }
            [Value::Loaded { pair, offset: pointer }, high]
                if high == (Value::Loaded { pair, offset: pointer.wrapping_add(4) }) =>
            {
                Value::LoadedThrough { pair, pointer, offset }
            }
            _ => Value::Unknown,
        }
    }
}

/// The locations to which an instruction gives a known value.
type Results = SmallVec<[(Location, Value); 2]>;

fn one(location: Location, value: Value) -> Results {
    Results::from_slice(&[(location, value)])
}

fn is_lane(lane: i8, rules: &Rules) -> bool {
    (lane as u32) < rules.wave_size.lanes()
}
