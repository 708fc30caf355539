//! Assembly text, as `llvm-objdump` prints it with true 16-bit registers.

mod immediates;
mod instruction;
mod modifiers;
mod numbers;
