//! A software GPU beneath the unmodified ROCm runtime, loaded with `LD_PRELOAD`.

pub mod handler;
pub mod operand;
pub mod registers;
pub mod valu;
pub mod wave;
