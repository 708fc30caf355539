//! Compares the addresses of accesses without knowing them.

use std::hash::BuildHasher;

use consan_isa::Address;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::dataflow::{Access, Graph, Input, Kind, ValueId};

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
    let (varying, constant) = graph.split_offset(words[0]);
    let is_wide = matches!(access.memory.address, Address::Flat { .. } | Address::Global { base: None, .. });
    // A pointer's high word changes with any sum, and follows from the low one.
    let rest = words[1..].iter().filter(|_| !is_wide).map(|&word| graph[word].fingerprint);
    let parts: SmallVec<[u64; 4]> = varying.map(|word| graph[word].fingerprint).into_iter().chain(rest).collect();
    let base = FxBuildHasher.hash_one((access.memory.address.space() as u8, parts));
    Location { base, offset: constant.wrapping_add(offset(access, part)) }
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
    let mut is_found = access.memory.address.space() == consan_isa::Space::Lds;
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
