//! Compares the addresses of accesses without knowing them.

use std::hash::BuildHasher;

use consan_isa::{Address, Space};
use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};

use crate::dataflow::{Access, Graph, Input, Kind, Operator, ValueId};

/// How many levels of an address's sums are taken apart.
const SUM_DEPTH: u8 = 2;

/// Two accesses of a lane with equal bases are as far apart as their offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub base: u64,
    pub offset: u32,
}

/// Of the access's first address, or of its second.
pub fn location(graph: &Graph, access: &Access, part: usize) -> Location {
    location_with(graph, access, part, |word| word)
}

/// With other values in place of those in its registers.
pub fn location_with(graph: &Graph, access: &Access, part: usize, replace: impl Fn(ValueId) -> ValueId) -> Location {
    let words: SmallVec<[ValueId; 4]> = access.address.iter().map(|&word| replace(word)).collect();
    // A pointer's high word changes with any sum, and follows from the low one.
    let (space, terms, rest): (_, SmallVec<[ValueId; 2]>, &[ValueId]) = match access.memory.address {
        Address::Flat { .. } => (Space::Flat, smallvec![words[0]], &[]),
        Address::Global { base: None, .. } => (Space::Global, smallvec![words[0]], &[]),
        Address::Global { .. } => (Space::Global, words[..2].into(), &[]),
        // Where all lanes have one address, compilers load with a scalar instruction what they store with a vector one.
        Address::Scalar { .. } => (Space::Global, words.iter().step_by(2).copied().collect(), &[]),
        address => (address.space(), smallvec![words[0]], &words[1..]),
    };
    let mut sum = Sum::default();
    terms.into_iter().for_each(|term| sum.add(graph, term, SUM_DEPTH));
    sum.varying.sort_unstable();
    sum.varying.extend(rest.iter().map(|&word| graph[word].fingerprint));
    let base = FxBuildHasher.hash_one((space as u8, sum.varying));
    Location { base, offset: sum.constant.wrapping_add(offset(access, part)) }
}

/// The terms of an address, whether the instruction adds them or earlier ones did.
#[derive(Default)]
struct Sum {
    /// By their fingerprints.
    varying: SmallVec<[u64; 8]>,
    constant: u32,
}

impl Sum {
    fn add(&mut self, graph: &Graph, term: ValueId, depth: u8) {
        let (rest, constant) = graph.split_offset(term);
        self.constant = self.constant.wrapping_add(constant);
        match rest.map(|id| &graph[id]) {
            Some(value) if value.kind == Kind::Operation(Operator::Add) && depth > 0 => {
                value.inputs.iter().for_each(|&term| self.add(graph, term, depth - 1))
            }
            rest => self.varying.extend(rest.map(|value| value.fingerprint)),
        }
    }
}

/// The constant in the instruction.
pub fn offset(access: &Access, part: usize) -> u32 {
    match access.memory.address {
        Address::LdsPair { offsets, .. } => offsets[part],
        Address::Lds { offset, .. } | Address::LdsByLane { offset } | Address::Buffer { offset, .. } => offset,
        Address::Flat { offset, .. }
        | Address::Global { offset, .. }
        | Address::GlobalByLane { offset, .. }
        | Address::Scratch { offset, .. }
        | Address::Scalar { offset, .. }
        | Address::ScalarBuffer { offset, .. } => offset as u32,
    }
}

pub fn parts(access: &Access) -> usize {
    1 + usize::from(matches!(access.memory.address, Address::LdsPair { .. }))
}

/// Which address a word of the result comes from, and which of its words it is.
pub fn part_of_result(access: &Access, word: usize) -> (usize, usize) {
    let each = (access.results.len() / parts(access)).max(1);
    (word / each, word % each)
}

/// Whether the address is in LDS, or is a flat one that was made from such an address.
pub fn is_in_lds(graph: &Graph, access: &Access) -> bool {
    let mut is_found = access.memory.address.space() == Space::Lds;
    if let Address::Flat { .. } = access.memory.address {
        graph.walk_back(&access.address[1..2], |_, value| {
            is_found |= value.kind == Kind::Input(Input::LdsAperture);
            value.copied_inputs().is_some() && !value.is_mask
        });
    }
    is_found
}

/// Where among the kernel's arguments a load reads, if it does.
pub fn argument_offset(graph: &Graph, access: &Access) -> Option<u32> {
    let (mut total, mut is_found) = (offset(access, 0), false);
    for (position, &word) in access.address.iter().enumerate() {
        match graph.split_offset(word) {
            (Some(base), constant) if graph[base].kind == Kind::Input(Input::Arguments) => {
                (total, is_found) = (total.wrapping_add(constant), true);
            }
            (None, constant) if position == 0 => total = total.wrapping_add(constant),
            _ => {}
        }
    }
    is_found.then_some(total)
}
