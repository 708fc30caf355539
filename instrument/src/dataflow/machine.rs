//! Reads and writes registers for one instruction after another, and collects what they make.

use consan_isa::{File, Operand, Reg, Special};

use super::algebra::Values;
use super::graph::{Access, Gate, Scope, ScopeKind, Sink, SinkKind};
use super::state::{Cell, OpenScope, STRAY_STORES, State, VECTOR_REGISTERS};
use super::value::{Crossing, Input, Kind, Operator, Relation, ValueId};
use crate::flow::Program;

const STACK_POINTER: usize = 32;
/// The stack pointer of a function whose callers are not followed. Its arguments lie below.
const UNKNOWN_CALLERS_STACK: u32 = 1024;

pub struct Machine<'p> {
    pub program: &'p Program<'p>,
    pub values: Values,
    pub accesses: Vec<Access>,
    pub sinks: Vec<Sink>,
    pub scopes: Vec<Scope>,
    pub gates: rustc_hash::FxHashMap<ValueId, [Option<Gate>; 2]>,
    pub state: State,
    apertures: [ValueId; 2],
}

impl<'p> Machine<'p> {
    pub fn new(program: &'p Program<'p>) -> Self {
        let mut values = Values::new();
        let apertures = [Input::LdsAperture, Input::PrivateAperture].map(|input| values.input(input));
        let state = State {
            scalars: [ValueId::UNDEFINED; _],
            cells: Default::default(),
            scopes: Vec::new(),
            has_exact_exec: true,
        };
        let (accesses, sinks, scopes, gates) = Default::default();
        Self { program, values, accesses, sinks, scopes, gates, state, apertures }
    }

    /// Sets the state in which the kernel starts, or a function whose callers are not followed.
    pub fn enter(&mut self, is_kernel: bool) {
        use consan_isa::SgprInput::{KernargPointer, PrivateSegmentBuffer};

        let mask = self.values.input(Input::Unknown);
        self.values.all[mask.index()].is_mask = true;
        self.scopes.push(Scope { parent: None, mask, kind: ScopeKind::Widened });
        self.state = State {
            scalars: std::array::from_fn(|_| self.values.input(Input::Unknown)),
            cells: Default::default(),
            scopes: vec![OpenScope { id: self.scopes.len() as u32 - 1, outside: None, complement: None }],
            has_exact_exec: true,
        };
        self.state.scalars[STRAY_STORES] = ValueId::UNDEFINED;
        let layout = self.program.descriptor.sgpr_layout();
        let mut scratch_resource = layout.get(PrivateSegmentBuffer).map(|reg| usize::from(reg.index));
        if is_kernel {
            *self.state.cells.at(0) = self.values.input(Input::Threads).into();
            if let Some(pointer) = layout.get(KernargPointer) {
                self.state.scalars[usize::from(pointer.index)] = self.values.input(Input::Arguments);
            }
        } else {
            (0..VECTOR_REGISTERS)
                .for_each(|index| *self.state.cells.at(index) = self.values.input(Input::Unknown).into());
            self.state.scalars[STACK_POINTER] = self.values.constant(UNKNOWN_CALLERS_STACK * self.stack_unit());
            scratch_resource = scratch_resource.map(|_| 0);
        }
        if let Some(index) = scratch_resource {
            self.state.scalars[index] = self.apertures[1];
        }
    }

    /// Without architected scratch, scalar stack addresses count the bytes of a whole wave.
    pub fn stack_unit(&self) -> u32 {
        let descriptor = &self.program.descriptor;
        if descriptor.target.facts().has_architected_scratch { 1 } else { descriptor.wave_size.lanes() }
    }

    /// After a return, the callee's frame is dead.
    pub fn pop_stack_frame(&mut self) {
        if let Some(top) = self.values[self.state.scalars[STACK_POINTER]].constant() {
            self.state.cells.truncate(VECTOR_REGISTERS + (top / self.stack_unit()).div_ceil(4) as usize);
        }
    }

    pub fn exec(&self) -> ValueId {
        self.scopes[self.state.scope() as usize].mask
    }

    pub fn cell_index(&self, word: Reg) -> usize {
        let first = if word.file == File::Accumulator { self.program.descriptor.accum_offset.unwrap_or(0) } else { 0 };
        usize::from(first + word.index) % VECTOR_REGISTERS
    }

    /// One word of an operand, for a copy or for logic on masks.
    pub fn cell(&mut self, operand: Operand, word: u8) -> Cell {
        match operand {
            Operand::Reg(reg) if !reg.is_scalar() => self.state.cells.get(self.cell_index(reg.word(word % reg.count))),
            _ => self.scalar(operand, word).into(),
        }
    }

    pub fn scalar(&mut self, operand: Operand, word: u8) -> ValueId {
        let is_clear = |machine: &mut Self, reg: Reg| {
            let (bits, zero) = (machine.number(reg.into(), 0), machine.values.constant(0));
            machine.values.compare(Relation::Equal, false, bits, zero)
        };
        match (operand, word) {
            (Operand::Reg(reg), _) if reg.word(word % reg.count).overlaps(Reg::EXEC) => self.exec(),
            (Operand::Reg(reg), _) => self.state.scalars[usize::from(reg.word(word % reg.count).index)],
            (Operand::Special(Special::SharedBase), 1) => self.apertures[0],
            (Operand::Special(Special::PrivateBase), 1) => self.apertures[1],
            (Operand::Special(Special::VccZero), _) => is_clear(self, Reg::VCC),
            (Operand::Special(Special::ExecZero), _) => is_clear(self, Reg::EXEC),
            (Operand::Special(Special::Scc), _) => self.scalar(Reg::SCC.into(), 0),
            (Operand::Special(_), _) => self.values.input(Input::Unknown),
            (Operand::Int(..0), 1) => self.values.constant(!0),
            (_, 0) => self.values.constant(operand.bits32().unwrap_or(0)),
            _ => self.values.constant(0),
        }
    }

    /// One word of an operand, for arithmetic.
    pub fn number(&mut self, operand: Operand, word: u8) -> ValueId {
        let cell = self.cell(operand, word);
        let Some(reg) = operand.reg().filter(|reg| !reg.is_scalar()) else { return self.values.as_number(cell.value) };
        let mut sources: smallvec::SmallVec<[ValueId; 4]> = cell.all_values().collect();
        // Lanes that were inactive in an outer scope hold what they held when it began.
        let scopes = &self.state.scopes;
        if let Some(widened) = scopes.iter().rposition(|open| self.scopes[open.id as usize].kind == ScopeKind::Widened)
        {
            let index = self.cell_index(reg.word(word % reg.count));
            let older = scopes[..widened].iter().filter_map(|open| Some(open.outside.as_ref()?.get(index).value));
            sources.extend(older.filter(|&value| value != cell.value && value != ValueId::UNDEFINED));
        }
        if sources.iter().all(|&source| source == cell.value) {
            return cell.value;
        }
        self.values.crossed(Crossing::Other, &sources)
    }

    pub fn numbers(&mut self, reg: Reg) -> impl Iterator<Item = ValueId> {
        (0..reg.count).map(move |word| self.number(reg.into(), word))
    }

    /// Writes one word of any register but EXEC.
    pub fn put(&mut self, result: Operand, word: u8, cell: impl Into<Cell>) {
        let Some(reg) = result.reg().filter(|reg| word < reg.count).map(|reg| reg.word(word)) else { return };
        if reg.is_scalar() {
            self.state.scalars[usize::from(reg.index)] = cell.into().value;
        } else {
            let index = self.cell_index(reg);
            *self.state.cells.at(index) = cell.into();
        }
    }

    pub fn sink(&mut self, value: ValueId, kind: SinkKind) {
        if !matches!(self.values[value].kind, Kind::Constant(_) | Kind::Input(_)) {
            self.sinks.push(Sink { at: self.values.at, value, kind });
        }
    }

    /// A value that depends on the inputs in some way. `detail` tells apart the ways.
    pub fn opaque(&mut self, inputs: &[ValueId], detail: impl std::hash::Hash) -> ValueId {
        self.values.add(Kind::Operation(Operator::Other), inputs, detail)
    }
}
