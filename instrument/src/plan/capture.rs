//! Gives each register that an access depends on a place in the record, and describes the access in those terms.

use consan_isa::{Address, Descriptor, Facts, Half, Memory, Operand, Reg};
use consan_trace::table::{self, BufferAddress, BufferFamily, Scalar, Value, Vector};
use consan_trace::wire;

use crate::flow::RegSet;

/// The most that one instruction adds: a buffer store's index, offset and four words; its resource, offset and M0.
const MOST_VECTORS: u8 = 6;
const MOST_SCALARS: u8 = 6;
/// A record's header and scalars are stored from the lanes of one VGPR.
const SCALAR_LIMIT: u8 = 32 - wire::RECORD_HEADER_WORDS as u8;

/// Single words, each once.
#[derive(Clone, Debug, Default)]
pub struct Capture {
    pub scalars: Vec<Operand>,
    pub vectors: Vec<Reg>,
}

impl Capture {
    pub fn has_room_for_another_access(&self, descriptor: &Descriptor) -> bool {
        let (scalars, vectors) = (self.scalars.len() as u8 + MOST_SCALARS, self.vectors.len() as u8 + MOST_VECTORS);
        let words = wire::record_words(scalars, vectors, descriptor.wave_size.lanes() as u8);
        scalars <= SCALAR_LIMIT && 4 * words <= wire::MAX_RECORD_BYTES
    }

    pub fn registers(&self, descriptor: &Descriptor) -> RegSet {
        RegSet::of(
            self.scalars.iter().filter_map(|scalar| scalar.reg()).chain(self.vectors.iter().copied()),
            descriptor,
        )
    }

    fn scalar(&mut self, source: impl Into<Operand>) -> Scalar {
        Scalar(slot(&mut self.scalars, source.into()))
    }

    fn vector(&mut self, reg: Reg) -> Vector {
        Vector(slot(&mut self.vectors, reg))
    }

    fn scalars<const N: usize>(&mut self, reg: Reg) -> [Scalar; N] {
        std::array::from_fn(|word| self.scalar(reg.word(word as u8)))
    }

    fn pointer(&mut self, reg: Reg) -> [Vector; 2] {
        [self.vector(reg.word(0)), self.vector(reg.word(1))]
    }

    /// In wave32, its one word twice.
    pub fn mask(&mut self, reg: Reg) -> [Scalar; 2] {
        [0, reg.count - 1].map(|word| self.scalar(reg.word(word)))
    }

    /// An LDS address that starts at M0.
    pub fn by_lane(&mut self, base_mask: u32, offset: i32, stride: u8) -> table::Address {
        table::Address::LdsByLane { base: self.scalar(Reg::M0), base_mask, offset, stride }
    }

    /// Two for a two-address instruction, none for an address that records cannot hold.
    pub fn addresses(&mut self, address: Address, facts: &Facts) -> Vec<table::Address> {
        vec![match address {
            Address::Lds { base, offset } => table::Address::Lds { base: self.vector(base), offset },
            Address::LdsPair { base, offsets } => {
                return offsets.map(|offset| table::Address::Lds { base: self.vector(base), offset }).into();
            }
            Address::LdsByLane { offset } => self.by_lane(0xffff, offset as i32, 4),
            Address::Flat { pointer, offset } => table::Address::Flat { pointer: self.pointer(pointer), offset },
            Address::Global { base: None, lane, offset } => {
                table::Address::Global { pointer: self.pointer(lane), offset }
            }
            Address::Global { base: Some(base), lane, offset } => {
                table::Address::GlobalIndexed { base: self.scalars(base), index: self.vector(lane), offset }
            }
            Address::Scalar { base, index, offset } => {
                table::Address::Uniform { base: self.scalars(base), index: index.map(|reg| self.scalar(reg)), offset }
            }
            Address::Buffer { resource, scalar_offset, index, lane_offset, offset } => {
                table::Address::Buffer(BufferAddress {
                    family: if facts.has_range_check_modes { BufferFamily::Rdna } else { BufferFamily::Cdna },
                    resource: self.scalars(resource),
                    scalar_offset: (scalar_offset != Operand::Off && scalar_offset.bits32() != Some(0))
                        .then(|| self.scalar(scalar_offset)),
                    index: index.map(|reg| self.vector(reg)),
                    lane_offset: lane_offset.map(|reg| self.vector(reg)),
                    offset,
                })
            }
            Address::GlobalByLane { .. } | Address::Scratch { .. } | Address::ScalarBuffer { .. } => return Vec::new(),
        }]
    }

    /// What a store writes at its first or second address.
    pub fn stored(&mut self, memory: &Memory, address: usize) -> Value {
        // A record keeps stored values only as vectors, so a scalar store's value is not known.
        let data = [memory.data, memory.data2][address].filter(|data| !data.is_scalar());
        data.map_or(Value::Unknown, |data| Value::Words {
            words: data.words().map(|word| self.vector(word)).collect(),
            skip: if memory.half == Some(Half::High) { 2 } else { 0 },
        })
    }
}

fn slot<T: PartialEq>(slots: &mut Vec<T>, item: T) -> u8 {
    slots.iter().position(|own| *own == item).unwrap_or_else(|| {
        slots.push(item);
        slots.len() - 1
    }) as u8
}
