//! What each lanewise instruction computes in one lane.

mod compare;
mod convert;
mod directed;
mod dot;
mod float;
mod integer;

use consan_isa::Inst;

pub use convert::{Fp8Formats, next_random};
pub use directed::with_directed_rounding;

use super::kernel::Operation;
use super::mode::Mode;
use super::value::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Plain,
    /// The operation runs twice, for the low and the high values of its operands.
    Packed,
    /// `op_sel_hi` tells which sources are f16.
    Mixed,
}

pub struct Semantics {
    pub operation: Operation,
    pub shape: Shape,
    /// The operation's 32-bit types stand for 16-bit ones.
    is_narrow: bool,
}

impl Semantics {
    fn typed(&self, types: &'static [Type]) -> impl Iterator<Item = Type> + use<> {
        let is_narrow = self.is_narrow;
        types.iter().map(move |&own| if is_narrow { Type { element: own.element.narrowed(), ..own } } else { own })
    }

    pub fn sources(&self) -> impl Iterator<Item = Type> + use<> {
        self.typed(self.operation.sources)
    }

    pub fn results(&self) -> impl Iterator<Item = Type> + use<> {
        self.typed(self.operation.results)
    }
}

/// Calls `mode` only if the operation depends on it.
pub fn semantics(inst: &Inst, mode: impl FnOnce() -> Mode) -> Option<Semantics> {
    let name = inst.op.name();
    // In these families all operands have one width, which ends the name.
    if let Some(operation) =
        integer::arithmetic(inst).or_else(|| float::arithmetic(inst)).or_else(|| compare::compare(name))
    {
        let shape = if name.starts_with("v_pk_") { Shape::Packed } else { Shape::Plain };
        return Some(Semantics { operation, shape, is_narrow: name.ends_with("16") });
    }
    let (operation, shape) = match float::mixed(inst) {
        Some(operation) => (operation, Shape::Mixed),
        None => (dot::sum(inst).or_else(|| convert::conversion(inst, mode))?, Shape::Plain),
    };
    Some(Semantics { operation, shape, is_narrow: false })
}
