//! What each register and each word of the stack holds at one point.

use std::rc::Rc;

use consan_isa::Reg;

use super::value::{ScopeId, ValueId};

/// VGPRs and AGPRs. The words of the stack follow them.
pub const VECTOR_REGISTERS: usize = 512;
pub const LANES: usize = 64;

/// A VGPR or a word of the stack.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cell {
    pub value: ValueId,
    /// The lanes that hold spilled scalars instead, whatever EXEC is. The others are undefined here.
    pub lanes: Option<Rc<[ValueId; LANES]>>,
}

impl From<ValueId> for Cell {
    fn from(value: ValueId) -> Self {
        Self { value, lanes: None }
    }
}

impl Cell {
    pub fn lane(&self, lane: usize) -> ValueId {
        self.lanes.as_ref().map_or(ValueId::UNDEFINED, |lanes| lanes[lane])
    }

    pub fn set_lane(&mut self, lane: usize, value: ValueId) {
        Rc::make_mut(self.lanes.get_or_insert_with(|| Rc::new([ValueId::UNDEFINED; LANES])))[lane] = value;
    }

    pub fn all_values(&self) -> impl Iterator<Item = ValueId> {
        let lanes = self.lanes.iter().flat_map(|lanes| lanes.iter().copied());
        lanes.chain([self.value]).filter(|&value| value != ValueId::UNDEFINED)
    }
}

/// Shared until written. Cells past the end are undefined.
#[derive(Clone, Default)]
pub struct Cells(Rc<Vec<Cell>>);

impl Cells {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, index: usize) -> Cell {
        self.0.get(index).cloned().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Cell> {
        self.0.iter()
    }

    pub fn at(&mut self, index: usize) -> &mut Cell {
        let cells = Rc::make_mut(&mut self.0);
        if cells.len() <= index {
            cells.resize(index + 1, Cell::default());
        }
        &mut cells[index]
    }

    pub fn truncate(&mut self, length: usize) {
        if length < self.len() {
            Rc::make_mut(&mut self.0).truncate(length);
        }
    }

    /// The indices at which the two differ.
    pub fn differences(&self, other: &Self) -> Vec<usize> {
        if Rc::ptr_eq(&self.0, &other.0) {
            return Vec::new();
        }
        let common = self.0.iter().zip(other.0.iter()).enumerate().filter(|(_, (own, other))| own != other);
        let longer = if self.len() > other.len() { self } else { other };
        let rest =
            longer.iter().enumerate().skip(self.len().min(other.len())).filter(|(_, cell)| **cell != Cell::default());
        common.map(|(index, _)| index).chain(rest.map(|(index, _)| index)).collect()
    }
}

/// A scope that has been entered and not left.
#[derive(Clone)]
pub struct OpenScope {
    pub id: ScopeId,
    /// What the lanes that stayed outside still hold. `None` if there are none, or if they will not come back as they were.
    pub outside: Option<Cells>,
    /// For an `else`, the mask of its `if`.
    pub complement: Option<ValueId>,
}

/// All that has been stored on the stack at addresses that are not known. It is kept after the scalar registers.
pub const STRAY_STORES: usize = Reg::SCALAR_FILE_SIZE;

#[derive(Clone)]
pub struct State {
    /// But for EXEC, which is the mask of the last scope.
    pub scalars: [ValueId; STRAY_STORES + 1],
    /// As the active lanes see them.
    pub cells: Cells,
    /// The outermost first.
    pub scopes: Vec<OpenScope>,
    /// Whether EXEC is the last scope's mask, and not some of it. Compilers leave inner scopes open at a join if an
    /// outer one is about to end.
    pub has_exact_exec: bool,
}

impl State {
    pub fn scope(&self) -> ScopeId {
        self.scopes[self.scopes.len() - 1].id
    }
}
