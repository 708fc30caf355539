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

/// Operations whose floats need care of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    General,
    /// A signalling NaN must reach the operation as one.
    Selection,
    /// Rounds to nearest in any mode.
    Approximation,
}

pub struct Semantics {
    pub operation: Operation,
    pub shape: Shape,
    pub family: Family,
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
pub fn semantics(inst: &Inst, mut mode: impl FnMut() -> Mode) -> Option<Semantics> {
    let name = inst.op.name();
    let general = |operation: Option<Operation>| operation.map(|operation| (operation, Family::General));
    // In these all operands have one width, which ends the name.
    let of_one_width = general(integer::arithmetic(inst).or_else(|| float::arithmetic(inst)))
        .or_else(|| Some((float::selection(inst, &mut mode)?, Family::Selection)))
        .or_else(|| Some((float::approximation(inst)?, Family::Approximation)))
        .or_else(|| general(compare::compare(name)));
    if let Some((operation, family)) = of_one_width {
        let shape = if name.starts_with("v_pk_") { Shape::Packed } else { Shape::Plain };
        return Some(Semantics { operation, shape, family, is_narrow: name.ends_with("16") });
    }
    let (operation, shape) = match float::mixed(inst) {
        Some(operation) => (operation, Shape::Mixed),
        None => (dot::sum(inst).or_else(|| convert::conversion(inst, mode))?, Shape::Plain),
    };
    Some(Semantics { operation, shape, family: Family::General, is_narrow: false })
}
