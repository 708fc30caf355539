//! The generated opcode tables, and indexes into them.

mod index;
mod row;
mod rows;
mod shape;
mod shapes;

pub(crate) use index::Table;
pub(crate) use row::Row;
pub(crate) use shape::{Kind, Shape, Slot, flag, style};
