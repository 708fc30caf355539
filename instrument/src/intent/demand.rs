//! Which bits of each value matter: compilers widen loads, and copy padding along with a structure.

use consan_isa::{Half, MemoryKind};

use crate::dataflow::{Access, Graph, Kind, Operator, Value, ValueId};

const ALL: u32 = u32::MAX;

pub struct Demand {
    /// For each value, the bits that can reach a store, an address, a branch or an atomic.
    used: Vec<u32>,
    /// Those of them that do more than get copied into a store.
    computed: Vec<u32>,
}

impl Demand {
    pub fn new(graph: &Graph) -> Self {
        let (mut stored, mut consumed) = (Vec::new(), Vec::new());
        for access in &graph.accesses {
            consumed.extend(access.address.iter().map(|&word| (word, ALL)));
            let data = access.data.iter().flatten().map(|&word| (word, stored_bits(access)));
            if access.memory.kind == MemoryKind::Store { stored.extend(data) } else { consumed.extend(data) }
        }
        consumed.extend(graph.sinks.iter().map(|sink| (sink.value, ALL)));
        let used = spread(graph, stored.into_iter().chain(consumed.iter().copied()).collect());
        for (id, value) in graph.values.iter().filter(|(id, _)| used[id.index()] != 0) {
            let operands = value.inputs.len() - value.copied_inputs().map_or(0, <[_]>::len);
            consumed.extend(
                (0..operands).map(|input| (value.inputs[input], of_input(graph, value, input, used[id.index()]))),
            );
        }
        Self { used, computed: spread(graph, consumed) }
    }

    pub fn is_used(&self, value: ValueId) -> bool {
        self.used[value.index()] != 0
    }

    /// A bit for each byte of one of a value's inputs that what is used of the value depends on.
    pub fn bytes_taken(&self, graph: &Graph, id: ValueId, position: usize) -> u8 {
        bytes_of(of_input(graph, &graph[id], position, self.used[id.index()]))
    }

    /// A bit for each byte of these words that is not used, and one for each that is only copied.
    pub fn idle_bytes(&self, words: &[ValueId]) -> (u64, u64) {
        let bytes = |bits: &[u32]| {
            words.iter().rev().fold(0u64, |mask, word| mask << 4 | u64::from(!bytes_of(bits[word.index()]) & 0xf))
        };
        let unused = bytes(&self.used);
        (unused, bytes(&self.computed) & !unused)
    }
}

/// A bit for each byte that has any of these bits.
pub fn bytes_of(bits: u32) -> u8 {
    bits.to_be_bytes().into_iter().fold(0, |mask, byte| mask << 1 | u8::from(byte != 0))
}

pub fn stored_bits(access: &Access) -> u32 {
    let low = ALL >> (32 - 8 * u32::from(access.memory.bytes.clamp(1, 4)));
    match access.memory.kind {
        MemoryKind::Store if access.memory.half == Some(Half::High) => low << 16,
        MemoryKind::Store => low,
        _ => ALL,
    }
}

fn spread(graph: &Graph, roots: Vec<(ValueId, u32)>) -> Vec<u32> {
    let mut demand = vec![0; graph.values.len()];
    roots.into_iter().for_each(|(value, bits)| demand[value.index()] |= bits);
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (id, value) in graph.values.iter().rev() {
            let bits = demand[id.index()];
            for (position, &input) in value.inputs.iter().enumerate().filter(|_| bits != 0) {
                let gained = of_input(graph, value, position, bits) & !demand[input.index()];
                demand[input.index()] |= gained;
                has_changed |= gained != 0 && input >= id;
            }
        }
    }
    demand
}

/// The bits of an input that these bits of the value depend on.
fn of_input(graph: &Graph, value: &Value, position: usize, bits: u32) -> u32 {
    let constant = value.inputs.get(1).filter(|_| position == 0).and_then(|&other| graph[other].constant());
    match (value.kind, constant) {
        (Kind::Bytes(bytes), _) => (bits >> (8 * position) & 0xff) << (8 * bytes[position]),
        (Kind::Select, _) if position == 0 => ALL,
        (Kind::Select | Kind::Join | Kind::Carried, _) => bits,
        (Kind::Operation(Operator::And), Some(mask)) if !value.is_mask => bits & mask,
        (Kind::Operation(operator), _) if operator.is_bitwise() => bits,
        (Kind::Operation(Operator::ShiftLeft), Some(count)) => bits.wrapping_shr(count),
        (Kind::Operation(Operator::ShiftRight), Some(count)) => bits.wrapping_shl(count),
        (Kind::Operation(Operator::ShiftRightSigned), Some(count)) => bits.wrapping_shl(count) | 1 << 31,
        (Kind::Operation(Operator::Add | Operator::Sub | Operator::Mul), _) => ALL >> bits.leading_zeros(),
        _ => ALL,
    }
}
