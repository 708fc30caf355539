//! The steps by which a loaded value comes to be used, and the parts of a word that take different ones.

use consan_isa::Reg;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::dataflow::{At, ValueId};
use crate::flow::NodeId;

/// Compilers speculate only a few instructions, so a select that is further from every load is the source's own.
pub const SELECT_DISTANCE: u8 = 8;
pub const WHOLE_WORD: u8 = 0xf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlannedLanes {
    Exec {
        is_inverted: bool,
    },
    Mask {
        reg: Reg,
        is_inverted: bool,
    },
    /// Those of the instruction's own store.
    InRange,
}

/// An instruction that takes a value, in some of the lanes that have it.
#[derive(Clone)]
pub struct Passage {
    pub at: At,
    pub input: ValueId,
    /// A bit for each byte of it that matters here.
    pub bytes: u8,
    /// What it makes of it. `None` at a store, an address or a branch.
    pub output: Option<ValueId>,
    pub lanes: SmallVec<[PlannedLanes; 2]>,
    pub mask: Option<ValueId>,
    /// Whether every lane that has the input takes it.
    pub is_whole: bool,
}

/// Passages by their input.
pub struct Onward<'a>(FxHashMap<ValueId, SmallVec<[&'a Passage; 4]>>);

impl<'a> Onward<'a> {
    pub fn new(passages: &'a [Passage]) -> Self {
        let mut onward = Self(FxHashMap::default());
        passages.iter().for_each(|passage| onward.0.entry(passage.input).or_default().push(passage));
        onward
    }

    /// Those that take any of these bytes.
    pub fn of(&self, value: ValueId, bytes: u8) -> impl Iterator<Item = &'a Passage> {
        self.0.get(&value).into_iter().flatten().copied().filter(move |passage| passage.bytes & bytes != 0)
    }

    /// Divides a word where its bytes are discarded in different places, as the halves of the last pair of an odd row are.
    pub fn parts(&self, word: ValueId) -> SmallVec<[u8; 4]> {
        if self.of(word, WHOLE_WORD).all(|passage| passage.bytes == WHOLE_WORD) {
            return [WHOLE_WORD].into_iter().collect();
        }
        let mut parts: Vec<(u8, Vec<_>)> = Vec::new();
        for byte in [1, 2, 4, 8].into_iter().filter(|&byte| self.of(word, byte).next().is_some()) {
            let places = self.first_discards(word, byte);
            match parts.iter_mut().find(|(_, known)| *known == places) {
                Some((bytes, _)) => *bytes |= byte,
                None => parts.push((byte, places)),
            }
        }
        parts.into_iter().map(|(bytes, _)| bytes).collect()
    }

    /// The nearest instructions at which only some lanes take what is made of these bytes, and the operand that it is.
    fn first_discards(&self, word: ValueId, bytes: u8) -> Vec<(NodeId, ValueId)> {
        let (mut places, mut reached) = (Vec::new(), vec![(word, bytes)]);
        for _ in 0..SELECT_DISTANCE {
            let (whole, partial): (Vec<_>, Vec<_>) =
                reached.iter().flat_map(|&(value, bytes)| self.of(value, bytes)).partition(|passage| passage.is_whole);
            places.extend(partial.iter().map(|passage| (passage.at.node, passage.input)));
            reached = whole.iter().filter_map(|passage| Some((passage.output?, WHOLE_WORD))).collect();
            reached.sort_unstable();
            reached.dedup();
        }
        places.sort_unstable();
        places.dedup();
        places
    }
}
