//! Reads a scalar instruction's sources and writes its result, around a function of their values.

use consan_isa::{Inst, Op, Operand};

use crate::handler::{Flow, Handler};
use crate::operand::{scalar_destination, scalar_source};
use crate::registers::{DISCARD, Registers, SCC, ZERO};

/// A register or a constant. The one that it is not contributes zero, so reading it takes no branch.
#[derive(Clone, Copy)]
pub struct Source {
    pub(super) index: u8,
    pub(super) constant: u64,
}

impl Source {
    pub fn of(operand: &Operand) -> Self {
        let constant = operand.bits32().unwrap_or(0).into();
        Self { index: scalar_source(operand).unwrap_or(ZERO), constant }
    }

    /// Constants depend on the operand's type.
    pub fn typed(operand: &Operand, op: Op, is_wide: bool) -> Self {
        let name = op.name();
        let is_half = name.ends_with("_f16");
        let constant = match *operand {
            Operand::Int(value) => value as u64,
            Operand::Float(value) if is_wide => value.f64_bits(),
            Operand::Float(value) if is_half => value.f16_bits().into(),
            Operand::Literal(bits) if name.ends_with("_i64") => bits as i32 as u64,
            _ => return Self::of(operand),
        };
        Self { index: ZERO, constant }
    }

    #[inline(always)]
    pub fn word(self, registers: &Registers) -> u32 {
        registers.scalar(self.index) | self.constant as u32
    }

    #[inline(always)]
    pub fn pair(self, registers: &Registers) -> u64 {
        registers.pair(self.index) | self.constant
    }
}

/// A type in which an operation takes a source or gives a result.
pub trait Value: Copy + 'static {
    const IS_WIDE: bool = false;
    fn read(source: Source, registers: &Registers) -> Self;
    fn write(self, index: u8, registers: &mut Registers);
}

macro_rules! values {
    ($($type:ty: $from:expr, $to:expr;)*) => {$(
        impl Value for $type {
            #[inline(always)]
            fn read(source: Source, registers: &Registers) -> Self {
                $from(source.word(registers))
            }

            #[inline(always)]
            fn write(self, index: u8, registers: &mut Registers) {
                registers.set_scalar(index, $to(self));
            }
        }
    )*};
}

values! {
    u32: |bits| bits, |value| value;
    i32: u32::cast_signed, i32::cast_unsigned;
    f32: f32::from_bits, f32::to_bits;
}

impl Value for u64 {
    const IS_WIDE: bool = true;

    #[inline(always)]
    fn read(source: Source, registers: &Registers) -> Self {
        source.pair(registers)
    }

    #[inline(always)]
    fn write(self, index: u8, registers: &mut Registers) {
        registers.set_pair(index, self);
    }
}

/// An operand that is not there.
impl Value for () {
    #[inline(always)]
    fn read(_: Source, _: &Registers) {}

    #[inline(always)]
    fn write(self, _: u8, _: &mut Registers) {}
}

#[derive(Clone, Copy)]
pub struct Operands {
    pub op: Op,
    result: Operand,
    pub sources: [Operand; 3],
}

impl Operands {
    pub fn of(inst: &Inst) -> Self {
        let sources = std::array::from_fn(|index| inst.sources().get(index).copied().unwrap_or(Operand::Null));
        Self { op: inst.op, result: inst.results().first().copied().unwrap_or(Operand::Null), sources }
    }

    /// Makes the result's old value the source after the first `count`.
    pub fn reading_result(mut self, count: usize) -> Self {
        self.sources[count] = self.result;
        self
    }

    pub fn destination(&self) -> u8 {
        scalar_destination(&self.result).unwrap_or(DISCARD)
    }

    pub fn source<T: Value>(&self, index: usize) -> Source {
        Source::typed(&self.sources[index], self.op, T::IS_WIDE)
    }

    /// `operation` takes two sources and SCC, and gives the result and perhaps a new SCC.
    pub fn build<A: Value, B: Value, R: Value>(
        self,
        operation: impl Fn(A, B, bool) -> (R, Option<bool>) + Send + Sync + 'static,
    ) -> Handler {
        let (destination, a, b) = (self.destination(), self.source::<A>(0), self.source::<B>(1));
        Box::new(move |wave| {
            let registers = &mut wave.registers;
            let (result, scc) = operation(A::read(a, registers), B::read(b, registers), registers.scalar(SCC) != 0);
            result.write(destination, registers);
            if let Some(scc) = scc {
                registers.set_scalar(SCC, scc.into());
            }
            Flow::Next
        })
    }

    /// Leaves SCC alone.
    pub fn plain<A: Value, B: Value, R: Value>(self, operation: impl Fn(A, B) -> R + Send + Sync + 'static) -> Handler {
        self.build(move |a, b, _| (operation(a, b), None))
    }

    pub fn flagged<A: Value, B: Value, R: Value>(
        self,
        operation: impl Fn(A, B) -> (R, bool) + Send + Sync + 'static,
    ) -> Handler {
        self.build(move |a, b, _| {
            let (result, scc) = operation(a, b);
            (result, Some(scc))
        })
    }

    /// SCC says whether the result is not zero.
    pub fn tested<A: Value, B: Value, R: Value + Default + PartialEq>(
        self,
        operation: impl Fn(A, B) -> R + Send + Sync + 'static,
    ) -> Handler {
        self.build(move |a, b, _| {
            let result = operation(a, b);
            (result, Some(result != R::default()))
        })
    }

    pub fn compare<A: Value, B: Value>(self, holds: impl Fn(A, B) -> bool + Send + Sync + 'static) -> Handler {
        self.build(move |a, b, _| ((), Some(holds(a, b))))
    }
}
