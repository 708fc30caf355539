//! The AMDGPU instruction sets: decoding, encoding and printing, what each instruction does to registers, counters
//! and memory, and kernel descriptors.

mod codes;
mod decode;
mod descriptor;
mod effects;
mod encode;
mod error;
mod facts;
mod inst;
mod instruction_set;
mod layout;
mod memory;
mod modifiers;
mod operand;
mod print;
mod tables;
mod target;
#[cfg(test)]
mod tests;
mod traits;
mod wait;
mod wave_size;

pub use decode::decode;
pub use descriptor::{Descriptor, Occupancy, SgprInput, SgprLayout};
pub use effects::{Class, Condition, Flow, RegList};
pub use encode::encode;
pub use error::{DecodeError, DescriptorError, EncodeError};
pub use facts::{Facts, Hazards, MatrixLayout, Release};
pub use inst::{Format, Inst};
pub use memory::{Address, Atomic, AtomicOp, AtomicType, Half, Memory, MemoryKind, Space};
pub use modifiers::{Cache, Dpp, DppControl, Extension, Modifiers, Sdwa, SdwaSelect, SdwaUnused};
pub use operand::{File, InlineFloat, Operand, Reg, Special};
pub use tables::Op;
pub use target::{Target, UnsupportedTarget};
pub use wait::{AluWait, Counter, Counters, Wait};
pub use wave_size::WaveSize;
