//! Turns each instruction that does not access memory into values.

use consan_isa::{Class, DppControl, Extension, Inst, Op, Operand, Reg, SdwaSelect, SdwaUnused};
use smallvec::{SmallVec, smallvec};

use super::graph::{Gate, GateLanes, SinkKind, Words};
use super::machine::Machine;
use super::semantics::{Description, Semantics, describe};
use super::state::{Cell, LANES};
use super::value::{Crossing, Kind, Operator, Relation, ValueId};

/// A word for a register. An instruction reads everything before it writes any.
type Writes = SmallVec<[(Reg, Cell); 4]>;

/// Operands that stand for the result's old value and for SCC, where an instruction reads those unnamed.
fn source(inst: &Inst, number: usize) -> Operand {
    let reads_result_first = matches!(inst.op, Op::SAddkI32 | Op::SMulkI32);
    match inst.sources().get(number) {
        Some(&operand) => operand,
        None if reads_result_first => inst.results()[0],
        None if number == 2 => Reg::SCC.into(),
        None => Operand::Null,
    }
}

impl Machine<'_> {
    pub fn run_operation(&mut self, inst: &Inst) {
        let mut writes = Writes::new();
        match inst.halves() {
            Some(halves) => halves.iter().for_each(|half| self.compute(half, &mut writes)),
            None => self.compute(inst, &mut writes),
        }
        let mut exec = None;
        for (word, cell) in writes {
            if word.overlaps(Reg::EXEC) {
                // The low word stands for both.
                exec = exec.or(Some(cell.value));
            } else {
                self.put(word.into(), 0, cell);
            }
        }
        exec.into_iter().for_each(|mask| self.set_exec(mask));
    }

    fn compute(&mut self, inst: &Inst, writes: &mut Writes) {
        let description = describe(inst.op);
        let written = inst.writes();
        if written.is_empty() {
            return self.everything_read(inst).into_iter().for_each(|value| self.sink(value, SinkKind::Used));
        }
        let start = writes.len();
        let mut operation = Operation { machine: self, inst, description, writes };
        let words = operation.listed().unwrap_or_else(|| operation.whole());
        for (word, cell) in
            inst.results().first().and_then(|result| result.reg()).iter().flat_map(|reg| reg.words()).zip(words)
        {
            let cell = if word.is_scalar() { cell } else { operation.placed(cell) };
            operation.writes.push((word, cell));
        }
        // What is left is mostly SCC, which tests the result.
        let is_missing = |writes: &Writes, word: Reg| writes[start..].iter().all(|(done, _)| *done != word);
        let mut rest = None;
        for word in written.iter().flat_map(|reg| reg.words()) {
            if is_missing(writes, word) {
                let value = *rest.get_or_insert_with(|| self.side_result(inst, &writes[start..], word));
                writes.push((word, value.into()));
            }
        }
    }

    fn side_result(&mut self, inst: &Inst, writes: &[(Reg, Cell)], word: Reg) -> ValueId {
        let tests_result = matches!(describe(inst.op).semantics, Semantics::Logic(..) | Semantics::SaveExec(..));
        match writes.first() {
            Some((_, result)) if word == Reg::SCC && tests_result => {
                let mut bits = self.values.as_number(result.value);
                if let Some((_, high)) = writes.get(1).filter(|(_, high)| !self.values[high.value].is_mask) {
                    bits = self.values.binary(Operator::Or, bits, high.value);
                }
                let zero = self.values.constant(0);
                self.values.compare(Relation::Equal, true, bits, zero)
            }
            _ => {
                let inputs = self.everything_read(inst);
                let operator = Operator::Compare { relation: Relation::Other, is_negated: false };
                self.values.add(Kind::Operation(operator), &inputs, inst.op)
            }
        }
    }

    /// A vector instruction's own use of EXEC is not among it.
    fn everything_read(&mut self, inst: &Inst) -> Words {
        let names_exec = inst.sources().iter().filter_map(|operand| operand.reg()).any(|reg| reg.overlaps(Reg::EXEC));
        let is_data = |reg: &Reg| !reg.overlaps(Reg::EXEC) || names_exec || inst.class() == Class::Salu;
        let mut inputs = Words::new();
        inst.reads().into_iter().filter(is_data).for_each(|reg| inputs.extend(self.numbers(reg)));
        inputs
    }
}

struct Operation<'a, 'p> {
    machine: &'a mut Machine<'p>,
    inst: &'a Inst,
    description: Description,
    writes: &'a mut Writes,
}

type Cells = SmallVec<[Cell; 2]>;

fn cells<const N: usize>(values: [ValueId; N]) -> Option<Cells> {
    Some(values.into_iter().map(Cell::from).collect())
}

impl Operation<'_, '_> {
    fn result_words(&self) -> u8 {
        self.inst.results().first().and_then(|result| result.reg()).map_or(0, |reg| reg.count)
    }

    fn is_scalar(&self) -> bool {
        self.inst.class() == Class::Salu
    }

    fn constant(&self, value: ValueId) -> Option<u32> {
        self.machine.values[value].constant()
    }

    /// A word of a source, after the instruction has chosen its lane and its bytes.
    fn word(&mut self, number: usize, word: u8) -> ValueId {
        let (modifiers, machine) = (&self.inst.modifiers, &mut *self.machine);
        let mut value = machine.number(source(self.inst, number), word);
        match modifiers.extension {
            Extension::Dpp(dpp) if number == 0 => value = machine.values.crossed(dpp_crossing(dpp), &[value]),
            Extension::Dpp8 { .. } if number == 0 => value = machine.values.crossed(Crossing::Exchange, &[value]),
            Extension::Sdwa(sdwa) if number < 2 => {
                let (first, count) = sdwa_bytes(sdwa.src[number]);
                value = machine.values.extract(value, first, count, sdwa.sext >> number & 1 == 1);
            }
            _ => {}
        }
        let is_mixed_half = self.inst.op == Op::VFmaMixF32 && modifiers.op_sel_hi >> number & 1 == 1;
        if self.description.reads_halves || is_mixed_half {
            value = machine.values.extract(value, 2 * (modifiers.op_sel >> number & 1), 2, false);
        }
        if (modifiers.neg | modifiers.abs) >> number & 1 == 1 {
            let operator = Operator::Arithmetic { float_bytes: None };
            value = machine.values.add(Kind::Operation(operator), &[value], (modifiers.neg, modifiers.abs));
        }
        value
    }

    fn first_words<const N: usize>(&mut self) -> [ValueId; N] {
        std::array::from_fn(|number| self.word(number, 0))
    }

    fn pair(&mut self, number: usize) -> [ValueId; 2] {
        [0, 1].map(|word| self.word(number, word))
    }

    /// The result as it lands in its VGPR, of which the instruction may write only a part.
    fn placed(&mut self, cell: Cell) -> Cell {
        let (modifiers, machine) = (&self.inst.modifiers, &mut *self.machine);
        let keeps_old = self.inst.reads_result();
        let ((first, count), keeps_old) = match modifiers.extension {
            Extension::Sdwa(sdwa) if sdwa.unused == SdwaUnused::SignExtend => {
                return machine.opaque(&[cell.value], ()).into();
            }
            Extension::Sdwa(sdwa) if sdwa.dst != SdwaSelect::Dword => (sdwa_bytes(sdwa.dst), keeps_old),
            Extension::Dpp(_) if keeps_old => {
                let old = machine.number(self.inst.results()[0], 0);
                return machine.opaque(&[cell.value, old], ()).into();
            }
            _ if self.description.writes_half => ((2 * (modifiers.op_sel >> 3 & 1), 2), keeps_old),
            _ => return cell,
        };
        let old = if keeps_old { machine.number(self.inst.results()[0], 0) } else { ValueId::UNDEFINED };
        machine.values.insert(old, cell.value, first, count).into()
    }

    /// One value for all words of the result.
    fn whole(&mut self) -> Cells {
        let inst = self.inst;
        let mut inputs = Words::new();
        for (number, operand) in inst.sources().iter().enumerate() {
            inputs.extend((0..operand.reg().map_or(1, |reg| reg.count)).map(|word| self.word(number, word)));
        }
        let is_unnamed =
            |reg: &Reg| !inst.sources().contains(&(*reg).into()) && (self.is_scalar() || !reg.overlaps(Reg::EXEC));
        let unnamed: SmallVec<[Reg; 2]> = inst.reads().into_iter().filter(is_unnamed).collect();
        unnamed.into_iter().for_each(|reg| inputs.extend(self.machine.numbers(reg)));
        let kind = match self.description.semantics {
            Semantics::Whole(operator) => Kind::Operation(operator),
            Semantics::Crossing(crossing) => Kind::Crossed(crossing),
            Semantics::ReadLane => Kind::Crossed(Crossing::Broadcast),
            Semantics::WriteLane => Kind::Crossed(Crossing::Other),
            _ => Kind::Operation(Operator::Other),
        };
        let value = match kind {
            Kind::Crossed(crossing) if !inputs.is_empty() => self.machine.values.crossed(crossing, &inputs),
            _ if inst.class() == Class::Smem || inputs.is_empty() => {
                self.machine.values.input(super::value::Input::Unknown)
            }
            _ => self.machine.values.add(kind, &inputs, (inst.op, inst.modifiers)),
        };
        // An instruction that swaps between lanes writes its source too.
        let others = inst.writes().into_iter().skip(1).filter(|reg| !reg.is_scalar()).flat_map(Reg::words);
        self.writes.extend(others.map(|word| (word, value.into())));
        smallvec![value.into(); self.result_words().into()]
    }

    /// The words of the first result, unless the instruction is not understood in this form.
    fn listed(&mut self) -> Option<Cells> {
        let inst = self.inst;
        if inst.modifiers.clamp || inst.modifiers.omod != 0 {
            return None;
        }
        match self.description.semantics {
            Semantics::Copy => Some((0..self.result_words()).map(|word| self.copy(word)).collect()),
            Semantics::Logic(operator, inversions) => Some(self.logic(operator, inversions, source(inst, 1))),
            Semantics::SaveExec(operator, inversions) => {
                let (old, new) = (self.machine.exec(), self.logic(operator, inversions, Reg::EXEC.into()));
                self.writes.extend(Reg::EXEC.words().map(|word| (word, new[0].clone())));
                cells([old; 2])
            }
            Semantics::Binary(operator) => {
                let [a, b] = self.first_words();
                cells([self.machine.values.binary(operator, a, b)])
            }
            Semantics::Reversed(operator) => {
                let [b, a] = self.first_words();
                cells([self.machine.values.binary(operator, a, b)])
            }
            Semantics::Chained(first, second) => {
                let [a, b, c] = self.first_words();
                let inner = self.machine.values.binary(first, a, b);
                cells([self.machine.values.binary(second, inner, c)])
            }
            Semantics::WithCarry { operator, has_carry_in, is_reversed } => {
                let [a, b] = swapped_if(is_reversed, self.first_words());
                let carry_in = has_carry_in.then(|| self.machine.scalar(source(inst, 2), 0));
                let (sum, carry) = self.machine.values.with_carry(operator, a, b, carry_in);
                let out = inst.results().get(1).map_or(Some(Reg::SCC), |result| result.reg());
                self.writes.extend(out.iter().flat_map(|reg| reg.words()).map(|word| (word, carry.into())));
                cells([sum])
            }
            Semantics::WideShift { operator, is_reversed } => {
                let (value, count) = (self.pair(usize::from(is_reversed)), self.word(usize::from(!is_reversed), 0));
                let count = self.constant(count)?;
                cells(self.machine.values.wide_shift(operator, value, count))
            }
            Semantics::WideAdd => {
                let (a, b) = (self.pair(0), self.pair(1));
                cells(self.machine.values.wide_add(a, b))
            }
            Semantics::WideShiftAdd => {
                let (a, count, b) = (self.pair(0), self.word(1, 0), self.pair(2));
                let count = self.constant(count)?;
                let shifted = self.machine.values.wide_shift(Operator::ShiftLeft, a, count);
                cells(self.machine.values.wide_add(shifted, b))
            }
            Semantics::WideMultiplyAdd => {
                let ([a, b], addend) = (self.first_words(), self.pair(2));
                let product = [self.machine.values.binary(Operator::Mul, a, b), self.machine.opaque(&[a, b], inst.op)];
                cells(self.machine.values.wide_add(product, addend))
            }
            Semantics::Compare { relation, is_negated, is_reversed } => self.compare(relation, is_negated, is_reversed),
            Semantics::Select => Some((0..self.result_words()).map(|word| self.select(word).into()).collect()),
            Semantics::ReadLane => {
                let lane = self.lane()?;
                let spilled = self.machine.cell(source(inst, 0), 0).lane(lane);
                cells([spilled]).filter(|_| spilled != ValueId::UNDEFINED)
            }
            Semantics::WriteLane => {
                let (lane, mut cell) = (self.lane()?, self.machine.cell(inst.results()[0], 0));
                cell.set_lane(lane, self.machine.scalar(source(inst, 0), 0));
                Some(smallvec![cell])
            }
            Semantics::Swap => {
                let [first, second] = [inst.results()[0], source(inst, 0)].map(|operand| self.machine.cell(operand, 0));
                self.writes.push((source(inst, 0).reg()?, first));
                Some(smallvec![second])
            }
            Semantics::Shuffle => {
                let [address, data] = self.first_words();
                let crossing = if self.has_xor(address, 6) { Crossing::Exchange } else { Crossing::Other };
                cells([self.machine.values.crossed(crossing, &[data, address])])
            }
            Semantics::PackedMove => cells([0, 1].map(|number| self.word(number, inst.modifiers.op_sel >> number & 1))),
            Semantics::PackedFloats => cells([inst.modifiers.op_sel, inst.modifiers.op_sel_hi].map(|choice| {
                let inputs: Words =
                    (0..inst.sources().len()).map(|number| self.word(number, choice >> number & 1)).collect();
                self.machine.values.add(
                    Kind::Operation(Operator::Arithmetic { float_bytes: Some(4) }),
                    &inputs,
                    inst.op,
                )
            })),
            Semantics::Crossing(_) | Semantics::Whole(_) => None,
            semantics => cells([self.rearranged(semantics)?]),
        }
    }

    /// The instructions that move bits or bytes about.
    fn rearranged(&mut self, semantics: Semantics) -> Option<ValueId> {
        let [a, b] = self.first_words();
        let c = if self.inst.sources().len() > 2 { self.word(2, 0) } else { ValueId::UNDEFINED };
        let [first, second, third] = [a, b, c].map(|value| self.constant(value));
        let values = &mut self.machine.values;
        let of_pair = |index: u32| if index < 4 { (b, index as u8) } else { (a, index as u8 - 4) };
        Some(match semantics {
            Semantics::BitField { is_signed } => values.bit_field(a, second? % 32, third? % 32, is_signed)?,
            Semantics::PackedBitField { is_signed } => {
                values.bit_field(a, second? % 32, second? >> 16 & 0x7f, is_signed)?
            }
            Semantics::BitInsert => {
                let [set, clear] =
                    [(b, first?), (c, !first?)].map(|(value, bits)| values.with_constant(Operator::And, value, bits));
                values.binary(Operator::Or, set, clear)
            }
            Semantics::Extract { first, count, is_signed } => values.extract(a, first, count, is_signed),
            Semantics::ConvertByte(byte) => {
                let byte = values.extract(a, byte, 1, false);
                self.machine.opaque(&[byte], Op::VCvtF32Ubyte0)
            }
            Semantics::Pack(is_high) => {
                let [low, high] = is_high.map(|is_high| 2 * u8::from(is_high));
                values.bytes([(a, low), (a, low + 1), (b, high), (b, high + 1)])
            }
            Semantics::Permute => {
                let [w, x, y, z] = third?.to_le_bytes().map(|selector| match selector {
                    0..8 => Some(of_pair(selector.into())),
                    12 => Some((ValueId::UNDEFINED, 0)),
                    _ => None,
                });
                values.bytes([w?, x?, y?, z?])
            }
            Semantics::Align(unit) => {
                let bits = third.map(|count| count.wrapping_mul(unit) % 32).filter(|bits| bits % 8 == 0)?;
                values.bytes([0, 1, 2, 3].map(|byte| of_pair(bits / 8 + byte)))
            }
            _ => return None,
        })
    }

    fn copy(&mut self, word: u8) -> Cell {
        let (modifiers, cell) = (&self.inst.modifiers, self.machine.cell(source(self.inst, 0), word));
        let is_plain = modifiers.extension == Extension::None && modifiers.neg | modifiers.abs == 0;
        let is_verbatim = self.is_scalar() || cell.lanes.is_some() && is_plain && !self.description.reads_halves;
        if is_verbatim { cell } else { self.word(0, word).into() }
    }

    fn logic(&mut self, operator: Operator, inversions: [bool; 3], second: Operand) -> Cells {
        let operands = [source(self.inst, 0), second];
        let mut results = Cells::new();
        let mut previous = None;
        for word in 0..self.result_words().max(1) {
            let read = [0, 1].map(|number| match self.is_scalar() {
                true => self.machine.scalar(operands[number], word),
                false => self.word(number, word),
            });
            // Both words of a mask are one value.
            if previous.replace(read) == Some(read) {
                results.push(results[0].clone());
                continue;
            }
            let values = &mut self.machine.values;
            let [a, b] = [0, 1].map(|number| if inversions[number] { values.not(read[number]) } else { read[number] });
            let value = if second == Operand::Null { a } else { values.binary(operator, a, b) };
            results.push(if inversions[2] { values.not(value) } else { value }.into());
            if values[value].inputs[..] == [a, b] && values[value].is_mask && operator != Operator::Xor {
                // An `and` hides one side where the other is clear, and an `or` where it is set.
                let gate = |input, other: usize| {
                    let reg = operands[other]
                        .reg()
                        .filter(|reg| reg.count == self.inst.wave_size.mask_words() || reg.overlaps(Reg::EXEC))?;
                    let lanes = if reg.overlaps(Reg::EXEC) { GateLanes::Exec } else { GateLanes::Register(reg) };
                    let is_inverted = inversions[other] != (operator == Operator::Or);
                    Some(Gate { input, mask: read[other], lanes, is_inverted })
                };
                self.machine.gates.insert(value, [gate(a, 1), gate(b, 0)]);
            }
        }
        results
    }

    fn compare(&mut self, relation: Relation, is_negated: bool, is_reversed: bool) -> Option<Cells> {
        let inst = self.inst;
        let is_wide = inst.op.name().ends_with("64");
        let [mut a, mut b] = swapped_if(is_reversed, self.first_words());
        let mut inputs: Words = smallvec![a, b];
        if is_wide {
            inputs.extend([0, 1].map(|number| self.word(number, 1)));
            let values = &mut self.machine.values;
            let [low, high] = [0, 2].map(|word| values.binary(Operator::Xor, inputs[word], inputs[word + 1]));
            (a, b) = (values.binary(Operator::Or, low, high), values.constant(0));
        }
        let values = &mut self.machine.values;
        let mask = match relation {
            Relation::Other => {
                values.add(Kind::Operation(Operator::Compare { relation, is_negated }), &inputs, inst.op)
            }
            _ => values.compare(relation, is_negated, a, b),
        };
        for reg in inst.writes() {
            let exec = self.machine.exec();
            let value =
                if reg.overlaps(Reg::EXEC) { self.machine.values.binary(Operator::And, exec, mask) } else { mask };
            self.writes.extend(reg.words().map(|word| (word, value.into())));
        }
        Some(Cells::new())
    }

    fn select(&mut self, word: u8) -> ValueId {
        let operand = source(self.inst, 2);
        let mask = self.machine.scalar(operand, 0);
        if self.is_scalar() {
            let [set, clear] = [0, 1].map(|number| self.machine.scalar(source(self.inst, number), word));
            let value = self.machine.values.select(mask, set, clear);
            // This is how SCC becomes a mask.
            let is_new_mask =
                value != set && value != clear && [set, clear].map(|arm| self.constant(arm)) == [Some(!0), Some(0)];
            self.machine.values.all[value.index()].is_mask |= is_new_mask;
            return value;
        }
        let [clear, set] = self.first_words();
        let value = self.machine.values.select(mask, set, clear);
        if let Some(reg) = operand.reg().filter(|reg| value != set && value != clear && !reg.overlaps(Reg::EXEC)) {
            let gate = |input, is_inverted| Some(Gate { input, mask, lanes: GateLanes::Register(reg), is_inverted });
            self.machine.gates.insert(value, [gate(set, false), gate(clear, true)]);
        }
        value
    }

    fn lane(&mut self) -> Option<usize> {
        let lane = self.machine.number(source(self.inst, 1), 0);
        self.constant(lane).map(|lane| lane as usize % LANES)
    }

    fn has_xor(&self, value: ValueId, steps: u8) -> bool {
        let value = &self.machine.values[value];
        value.kind == Kind::Operation(Operator::Xor) && !value.is_mask
            || steps > 0 && !value.is_mask && value.inputs.iter().any(|&input| self.has_xor(input, steps - 1))
    }
}

fn swapped_if(is_swapped: bool, [a, b]: [ValueId; 2]) -> [ValueId; 2] {
    if is_swapped { [b, a] } else { [a, b] }
}

/// The first byte, and how many.
fn sdwa_bytes(select: SdwaSelect) -> (u8, u8) {
    match select {
        SdwaSelect::Byte(byte) => (byte, 1),
        SdwaSelect::Word(word) => (2 * word, 2),
        SdwaSelect::Dword => (0, 4),
    }
}

fn dpp_crossing(dpp: consan_isa::Dpp) -> Crossing {
    match dpp.control {
        // Two shifts, each into half of the banks, make one exchange.
        DppControl::RowShl(_) | DppControl::RowShr(_) if dpp.bank_mask != 0xf => Crossing::Exchange,
        DppControl::QuadPerm(_) | DppControl::RowRor(_) | DppControl::RowXmask(_) => Crossing::Exchange,
        DppControl::RowMirror | DppControl::RowHalfMirror => Crossing::Exchange,
        _ => Crossing::Other,
    }
}
