//! The program's code objects, their kernels, and the kernels' clones.

mod image;
mod kernel;
mod loads;
mod object;

pub use kernel::{CloneShape, KernelClone, KnownKernel, SelectedKernel, note_nameless};
pub use loads::{Load, Loads};
