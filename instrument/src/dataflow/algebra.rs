//! Makes values, in their simplest form: stack addresses must come out as constants, and bytes stay apart.

use std::hash::{BuildHasher, Hash};
use std::ops::{Index, Range};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::value::{At, Crossing, Input, Kind, Operator, Relation, Value, ValueId};

pub struct Values {
    pub(super) all: Vec<Value>,
    constants: FxHashMap<u32, ValueId>,
    /// Where new values are computed.
    pub(super) at: At,
}

/// A value, and one of its bytes.
pub type Byte = (ValueId, u8);

impl Index<ValueId> for Values {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.all[id.index()]
    }
}

impl Values {
    pub fn new() -> Self {
        let mut values = Self { all: Vec::new(), constants: FxHashMap::default(), at: At::default() };
        values.input(Input::Undefined);
        values
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (ValueId, &Value)> + ExactSizeIterator {
        self.all.iter().enumerate().map(|(index, value)| (ValueId(index as u32), value))
    }

    pub fn range(&self, indices: Range<usize>) -> impl Iterator<Item = (ValueId, &Value)> {
        (indices.start as u32..).map(ValueId).zip(&self.all[indices])
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// `detail` tells apart what the kind and the inputs do not.
    pub(super) fn add(&mut self, kind: Kind, inputs: &[ValueId], detail: impl Hash) -> ValueId {
        let fingerprint = self.fingerprint(inputs, (kind, detail));
        let passed = match kind {
            Kind::Select => &inputs[1..],
            Kind::Join
            | Kind::Carried
            | Kind::Operation(Operator::Add | Operator::And | Operator::Or | Operator::Xor) => inputs,
            _ => &[],
        };
        let is_mask =
            matches!(kind, Kind::Operation(Operator::Compare { .. })) || passed.iter().any(|&id| self[id].is_mask);
        let may_be_private =
            kind == Kind::Input(Input::PrivateAperture) || passed.iter().any(|&id| self[id].may_be_private);
        self.all.push(Value { kind, inputs: inputs.into(), at: self.at, fingerprint, is_mask, may_be_private });
        ValueId(self.all.len() as u32 - 1)
    }

    pub fn fingerprint(&self, inputs: &[ValueId], detail: impl Hash) -> u64 {
        let mix = |hash: u64, input: &ValueId| FxBuildHasher.hash_one((hash, self[*input].fingerprint));
        inputs.iter().fold(FxBuildHasher.hash_one(detail), mix)
    }

    /// A value that equals no other.
    pub(super) fn add_unique(&mut self, kind: Kind, inputs: &[ValueId]) -> ValueId {
        self.add(kind, inputs, self.all.len())
    }

    pub(super) fn input(&mut self, input: Input) -> ValueId {
        self.add_unique(Kind::Input(input), &[])
    }

    pub(super) fn constant(&mut self, bits: u32) -> ValueId {
        self.constants.get(&bits).copied().unwrap_or_else(|| {
            let id = self.add(Kind::Constant(bits), &[], ());
            self.constants.insert(bits, id);
            id
        })
    }

    pub(super) fn binary(&mut self, operator: Operator, a: ValueId, b: ValueId) -> ValueId {
        self.simplified(operator, a, b).unwrap_or_else(|| self.add(Kind::Operation(operator), &[a, b], ()))
    }

    pub(super) fn with_constant(&mut self, operator: Operator, a: ValueId, bits: u32) -> ValueId {
        let b = self.constant(bits);
        self.binary(operator, a, b)
    }

    pub(super) fn not(&mut self, value: ValueId) -> ValueId {
        match self[value] {
            Value { kind: Kind::Operation(Operator::Xor), ref inputs, .. }
                if self[inputs[1]].constant() == Some(!0) =>
            {
                inputs[0]
            }
            _ => self.with_constant(Operator::Xor, value, !0),
        }
    }

    pub(super) fn compare(&mut self, relation: Relation, is_negated: bool, a: ValueId, b: ValueId) -> ValueId {
        self.binary(Operator::Compare { relation, is_negated }, a, b)
    }

    fn simplified(&mut self, operator: Operator, a: ValueId, b: ValueId) -> Option<ValueId> {
        use Operator::*;
        // Masks keep their shape, by which their scopes are found.
        if self[a].is_mask || self[b].is_mask {
            return None;
        }
        let is_aperture =
            |id: ValueId| matches!(self[id].kind, Kind::Input(Input::PrivateAperture | Input::LdsAperture));
        let zero = (ValueId::UNDEFINED, 0);
        Some(match (operator, self[a].constant(), self[b].constant()) {
            (_, Some(a), Some(b)) => self.constant(operator.fold(a, b)?),
            (Add | Sub, ..) if is_aperture(a) => a,
            (Add, ..) if is_aperture(b) => b,
            (Add | Mul | And | Or | Xor | Compare { relation: Relation::Overflows, .. }, Some(_), None) => {
                self.binary(operator, b, a)
            }
            (Add | Sub | Or | Xor | ShiftLeft | ShiftRight | ShiftRightSigned, _, Some(0)) | (Mul, _, Some(1)) => a,
            (Mul | Compare { relation: Relation::Overflows, is_negated: false }, _, Some(0)) => b,
            (And, _, Some(bits)) if bits.to_le_bytes().iter().all(|byte| [0, 0xff].contains(byte)) => {
                self.bytes(std::array::from_fn(|i| if bits >> (8 * i) & 1 == 1 { (a, i as u8) } else { zero }))
            }
            (ShiftLeft | ShiftRight, _, Some(bits @ (8 | 16 | 24))) => {
                let from = |i: usize| {
                    if operator == ShiftLeft { i.wrapping_sub(bits as usize / 8) } else { i + bits as usize / 8 }
                };
                self.bytes(std::array::from_fn(|i| if from(i) < 4 { (a, from(i) as u8) } else { zero }))
            }
            (Or, ..) => {
                let either = |i| match [(a, i), (b, i)].map(|byte| (byte, self.constant_byte(self.source(byte)))) {
                    [(other, _), (_, Some(0))] | [(_, Some(0)), (other, _)] => Some(other),
                    _ => None,
                };
                self.bytes([either(0)?, either(1)?, either(2)?, either(3)?])
            }
            _ => return None,
        })
    }

    pub(super) fn select(&mut self, mask: ValueId, set: ValueId, clear: ValueId) -> ValueId {
        // A constant may be stale if the stack was written where that cannot be followed, so no data is dropped.
        let is_data = |id: ValueId| !self[id].inputs.is_empty() || matches!(self[id].kind, Kind::Loaded { .. });
        match self[mask].constant() {
            _ if set == clear => set,
            Some(0) if !is_data(set) => clear,
            Some(u32::MAX) if !is_data(clear) => set,
            _ => self.add(Kind::Select, &[mask, set, clear], ()),
        }
    }

    pub(super) fn crossed(&mut self, crossing: Crossing, inputs: &[ValueId]) -> ValueId {
        match crossing {
            Crossing::Broadcast if self.is_uniform_leaf(inputs[0]) => inputs[0],
            _ => self.add(Kind::Crossed(crossing), inputs, self.at.node),
        }
    }

    fn is_uniform_leaf(&self, id: ValueId) -> bool {
        matches!(
            self[id].kind,
            Kind::Constant(_) | Kind::Input(Input::Arguments | Input::PrivateAperture | Input::LdsAperture)
        )
    }

    /// A mask as a number, in which a lane sees every lane's bit.
    pub(super) fn as_number(&mut self, value: ValueId) -> ValueId {
        if self[value].is_mask { self.crossed(Crossing::Broadcast, &[value]) } else { value }
    }

    /// Undefined bytes are zero.
    pub(super) fn bytes(&mut self, bytes: [Byte; 4]) -> ValueId {
        let bytes = bytes.map(|byte| self.source(byte));
        if (0..).zip(bytes).all(|(i, byte)| byte == (bytes[0].0, i)) {
            return bytes[0].0;
        }
        match bytes.map(|byte| self.constant_byte(byte)) {
            [Some(a), Some(b), Some(c), Some(d)] => self.constant(u32::from_le_bytes([a, b, c, d])),
            _ => self.add(Kind::Bytes(bytes.map(|byte| byte.1)), &bytes.map(|byte| byte.0), ()),
        }
    }

    /// `count` bytes from the `first` on, extended.
    pub(super) fn extract(&mut self, value: ValueId, first: u8, count: u8, is_signed: bool) -> ValueId {
        let byte = |i: u8| if i < count { (value, first + i) } else { (ValueId::UNDEFINED, 0) };
        let unsigned = self.bytes([0, 1, 2, 3].map(byte));
        if !is_signed {
            return unsigned;
        }
        let rest = 32 - 8 * u32::from(count);
        let raised = self.with_constant(Operator::ShiftLeft, unsigned, rest);
        self.with_constant(Operator::ShiftRightSigned, raised, rest)
    }

    /// `old`, with the low bytes of `value` in `count` bytes from the `first` on.
    pub(super) fn insert(&mut self, old: ValueId, value: ValueId, first: u8, count: u8) -> ValueId {
        self.bytes(
            [0, 1, 2, 3].map(|i| if (first..first + count).contains(&i) { (value, i - first) } else { (old, i) }),
        )
    }

    /// `None` unless the field lies within the word.
    pub(super) fn bit_field(&mut self, value: ValueId, first: u32, bits: u32, is_signed: bool) -> Option<ValueId> {
        let above = 32u32.checked_sub(first + bits).filter(|_| bits > 0)?;
        let lowered = self.with_constant(Operator::ShiftRight, value, first);
        let field = self.with_constant(Operator::And, lowered, u32::MAX >> (first + above));
        if !is_signed {
            return Some(field);
        }
        let raised = self.with_constant(Operator::ShiftLeft, field, first + above);
        Some(self.with_constant(Operator::ShiftRightSigned, raised, first + above))
    }

    /// A sum or a difference, and the mask of its carries. Nobody tests the carry of a high word, so that is vague.
    pub(super) fn with_carry(
        &mut self,
        operator: Operator,
        a: ValueId,
        b: ValueId,
        carry: Option<ValueId>,
    ) -> (ValueId, ValueId) {
        let partial = self.binary(operator, a, b);
        let Some(carry) = carry else {
            let relation = if operator == Operator::Add { Relation::Overflows } else { Relation::Less };
            return (partial, self.compare(relation, false, a, b));
        };
        let [one, zero] = [1, 0].map(|bits| self.constant(bits));
        let bit = self.select(carry, one, zero);
        let test = Kind::Operation(Operator::Compare { relation: Relation::Other, is_negated: false });
        (self.binary(operator, partial, bit), self.add(test, &[a, b, bit], operator))
    }

    pub(super) fn wide_add(&mut self, a: [ValueId; 2], b: [ValueId; 2]) -> [ValueId; 2] {
        let (low, carry) = self.with_carry(Operator::Add, a[0], b[0], None);
        [low, self.with_carry(Operator::Add, a[1], b[1], Some(carry)).0]
    }

    /// To the left, or to the right with zeros.
    pub(super) fn wide_shift(&mut self, operator: Operator, [low, high]: [ValueId; 2], count: u32) -> [ValueId; 2] {
        let is_left = operator == Operator::ShiftLeft;
        let (leading, trailing, back) =
            if is_left { (high, low, Operator::ShiftRight) } else { (low, high, Operator::ShiftLeft) };
        let moved = self.with_constant(operator, trailing, count % 32);
        let (leading, trailing) = match count % 64 {
            0 => (leading, trailing),
            count @ 1..32 => {
                let (kept, gained) =
                    (self.with_constant(operator, leading, count), self.with_constant(back, trailing, 32 - count));
                (self.binary(Operator::Or, kept, gained), moved)
            }
            _ => (moved, self.constant(0)),
        };
        if is_left { [trailing, leading] } else { [leading, trailing] }
    }

    fn source(&self, (value, byte): Byte) -> Byte {
        match self[value].kind {
            Kind::Bytes(bytes) => (self[value].inputs[usize::from(byte)], bytes[usize::from(byte)]),
            _ => (value, byte),
        }
    }

    fn constant_byte(&self, (value, byte): Byte) -> Option<u8> {
        let bits = if value == ValueId::UNDEFINED { 0 } else { self[value].constant()? };
        Some(bits.to_le_bytes()[usize::from(byte)])
    }
}
