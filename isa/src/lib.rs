//! The AMDGPU instruction sets: decoding, encoding and printing, what each instruction does to registers, counters
//! and memory, and kernel descriptors.

mod caches;
mod codes;
mod counter;
mod decode;
mod descriptor;
mod effects;
mod encode;
mod error;
mod facts;
mod format;
mod inst;
mod instruction_set;
mod layout;
mod memory;
mod modifiers;
mod op;
mod operand;
mod print;
mod tables;
mod target;
#[cfg(test)]
mod tests;
mod wait;
mod wave_size;

pub use caches::{CacheEffect, Caches};
pub use counter::{Counter, Counters};
pub use decode::decode;
pub use descriptor::{Descriptor, Occupancy, SgprInput, SgprLayout};
pub use effects::{Class, Condition, Flow, RegList};
pub use encode::encode;
pub use error::{DecodeError, DescriptorError, EncodeError};
pub use facts::{Facts, Hazards, MatrixLayout, Release};
pub use format::Format;
pub use inst::Inst;
pub use memory::{Address, Memory, Space};
pub use modifiers::{Cache, Dpp, DppControl, Extension, Modifiers, Sdwa, SdwaSelect, SdwaUnused};
pub use op::{Atomic, AtomicOp, AtomicType, Half, MemoryKind, Op};
pub use operand::{File, InlineFloat, Operand, Reg, Special};
pub use target::{Target, UnsupportedTarget};
pub use wait::{AluWait, Wait};
pub use wave_size::WaveSize;
