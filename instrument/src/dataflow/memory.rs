//! Memory instructions. The stack is followed word by word; any other memory gives an [`Access`].

use consan_isa::{Address, Half, Memory, MemoryKind, Operand, Reg};

use super::graph::{Access, SinkKind, Words};
use super::machine::Machine;
use super::state::{STRAY_STORES, VECTOR_REGISTERS};
use super::value::{Crossing, Input, Kind, Operator, ValueId};

/// Addresses above this are not followed.
const MAX_STACK_BYTES: u32 = 16 << 10;

/// Whether an address is in private memory.
#[derive(Clone, Copy, PartialEq)]
enum Privacy {
    Never,
    Perhaps,
    Always,
}

impl Machine<'_> {
    pub fn run_access(&mut self, memory: &Memory) {
        let address: Words =
            registers_of(memory).into_iter().flat_map(|reg| self.numbers(reg).collect::<Words>()).collect();
        let privacy = self.privacy(memory, &address);
        let is_plain = matches!(memory.kind, MemoryKind::Load | MemoryKind::Store);
        if privacy == Privacy::Always && is_plain {
            let start = self.stack_address(memory).filter(|&start| start < MAX_STACK_BYTES);
            match start.filter(|start| start.is_multiple_of(memory.bytes.min(4).into())) {
                Some(_) if self.has_inverse_exec() => return,
                Some(start) => return self.access_stack(memory, start),
                None => address.iter().for_each(|&word| self.sink(word, SinkKind::Used)),
            }
        }
        let data =
            [memory.data, memory.data2].map(|reg| reg.map_or_else(Words::new, |reg| self.numbers(reg).collect()));
        let stack = (privacy != Privacy::Never).then(|| self.access_stack_somewhere(memory, &address, &data));
        let mut results: Words =
            Words::from_elem(stack.unwrap_or_default(), memory.result.map_or(0, |reg| reg.count.into()));
        if privacy != Privacy::Always || !is_plain {
            let loaded = self.add_access(memory, address, data);
            for (result, loaded) in results.iter_mut().zip(loaded) {
                *result = if stack.is_some() { self.opaque(&[loaded, *result], ()) } else { loaded };
            }
        }
        if matches!(memory.kind, MemoryKind::TransposingLoad { .. }) {
            let transposed = self.values.crossed(Crossing::Other, &results);
            results.fill(transposed);
        }
        (0..).zip(results).for_each(|(word, value)| self.put_loaded(memory, word, value));
    }

    fn add_access(&mut self, memory: &Memory, address: Words, data: [Words; 2]) -> Words {
        let access = self.accesses.len() as u32;
        let results: Words = (0..memory.result.map_or(0, |reg| reg.count))
            .map(|word| {
                let id = self.values.add_unique(Kind::Loaded { access, word }, &[]);
                if memory.kind == MemoryKind::Load {
                    let modifiers = self.program.nodes[self.values.at.node].inst.modifiers;
                    let detail = (memory.address.space() as u8, memory.bytes, modifiers.offset, word);
                    self.values.all[id.index()].fingerprint = self.values.fingerprint(&address, detail);
                }
                id
            })
            .collect();
        self.accesses.push(Access { at: self.values.at, memory: *memory, address, data, results: results.clone() });
        results
    }

    fn put_loaded(&mut self, memory: &Memory, word: u8, mut value: ValueId) {
        let Some(result) = memory.result.map(Operand::Reg) else { return };
        if matches!(memory.bytes, 1 | 2) {
            value = self.values.extract(value, 0, memory.bytes, memory.is_signed);
        }
        if let Some(half) = memory.half {
            let old = self.number(result, 0);
            value = self.values.insert(old, value, first_byte(half), 2);
        }
        self.put(result, word, value);
    }

    fn privacy(&self, memory: &Memory, address: &[ValueId]) -> Privacy {
        let marker = match memory.address {
            Address::Scratch { .. } => return Privacy::Always,
            Address::Flat { .. } => &self.values[address[1]],
            Address::Buffer { resource, .. } if resource.is_scalar() => {
                &self.values[self.state.scalars[usize::from(resource.index)]]
            }
            _ => return Privacy::Never,
        };
        match marker.kind {
            Kind::Input(Input::PrivateAperture) => Privacy::Always,
            _ if marker.may_be_private => Privacy::Perhaps,
            _ => Privacy::Never,
        }
    }

    fn stack_address(&mut self, memory: &Memory) -> Option<u32> {
        let unit = self.stack_unit();
        let mut known = |operand: Option<Operand>| {
            let value = self.number(operand.unwrap_or(Operand::Null), 0);
            self.values[value].constant()
        };
        let (base, lane, offset) = match memory.address {
            Address::Scratch { base, lane, offset } => (known(base.map(Operand::Reg))?, lane, offset as u32),
            Address::Flat { pointer, offset } => (0, Some(pointer), offset as u32),
            Address::Buffer { scalar_offset, index: None, lane_offset, offset, .. } => {
                (known(Some(scalar_offset))? / unit, lane_offset, offset)
            }
            _ => return None,
        };
        Some(base.wrapping_add(known(lane.map(Operand::Reg))?).wrapping_add(offset))
    }

    fn access_stack(&mut self, memory: &Memory, start: u32) {
        let (first, byte) = (VECTOR_REGISTERS + start as usize / 4, (start % 4) as u8);
        let is_whole = memory.bytes >= 4;
        for word in 0..memory.bytes.div_ceil(4) {
            let index = first + usize::from(word);
            let mut slot = self.state.cells.get(index);
            match (memory.data.map(Operand::Reg), memory.result) {
                (Some(data), _) if is_whole => *self.state.cells.at(index) = self.cell(data, word),
                (Some(data), _) => {
                    let value = self.number(data, 0);
                    let value = self.values.extract(value, memory.half.map_or(0, first_byte), memory.bytes, false);
                    *self.state.cells.at(index) = self.values.insert(slot.value, value, byte, memory.bytes).into();
                }
                (None, Some(result)) => {
                    if slot == Default::default() {
                        slot.value = self.state.scalars[STRAY_STORES];
                    }
                    if is_whole {
                        self.put(result.into(), word, slot);
                    } else {
                        let value = self.values.extract(slot.value, byte, memory.bytes, false);
                        self.put_loaded(memory, 0, value);
                    }
                }
                (None, None) => {}
            }
        }
    }

    /// An element of an array, by an index that is not known. Returns what a load may get.
    fn access_stack_somewhere(&mut self, memory: &Memory, address: &[ValueId], data: &[Words; 2]) -> ValueId {
        let stray = self.state.scalars[STRAY_STORES];
        if memory.data.is_some() {
            let stored: Words = data.iter().flatten().copied().chain([stray]).collect();
            data.iter().flatten().for_each(|&word| self.sink(word, SinkKind::Used));
            self.state.scalars[STRAY_STORES] = self.opaque(&stored, ());
        }
        if memory.result.is_none() {
            return ValueId::UNDEFINED;
        }
        let array = address.first().and_then(|&low| self.array_start(low, 8)).unwrap_or(0) as usize;
        let slots = self.state.cells.iter().skip(VECTOR_REGISTERS + array / 4).map(|cell| cell.value);
        let is_data = |&id: &ValueId| !matches!(self.values[id].kind, Kind::Constant(_) | Kind::Input(_));
        let sources: Vec<_> = slots.filter(is_data).chain([stray]).chain(address.iter().copied()).collect();
        self.opaque(&sources, ())
    }

    /// The least constant among the terms of an address.
    fn array_start(&self, address: ValueId, steps: u8) -> Option<u32> {
        let (value, steps) = (&self.values[address], steps.checked_sub(1)?);
        match value.kind {
            Kind::Constant(start) => Some(if start < MAX_STACK_BYTES { start } else { 0 }),
            Kind::Operation(Operator::Add) => {
                value.inputs.iter().filter_map(|&term| self.array_start(term, steps)).min()
            }
            _ => None,
        }
    }
}

fn first_byte(half: Half) -> u8 {
    if half == Half::High { 2 } else { 0 }
}

fn registers_of(memory: &Memory) -> smallvec::SmallVec<[Reg; 4]> {
    let from_m0 = matches!(memory.kind, MemoryKind::LoadToLds { .. } | MemoryKind::Irregular { .. }).then_some(Reg::M0);
    let registers = match memory.address {
        Address::Lds { base, .. } | Address::LdsPair { base, .. } | Address::GlobalByLane { base, .. } => {
            [Some(base), None, None, None]
        }
        Address::LdsByLane { .. } => [Some(Reg::M0), None, None, None],
        Address::Flat { pointer, .. } => [Some(pointer), None, None, None],
        Address::Global { base, lane, .. } => [Some(lane), base, None, None],
        Address::Scratch { base, lane, .. } => [lane, base, None, None],
        Address::Buffer { resource, scalar_offset, index, lane_offset, .. } => {
            [lane_offset, index, scalar_offset.reg(), Some(resource)]
        }
        Address::Scalar { base, index, .. } | Address::ScalarBuffer { resource: base, index, .. } => {
            [Some(base), index, None, None]
        }
    };
    registers.into_iter().chain([from_m0]).flatten().collect()
}
