//! Whether a kernel expects LDS, told without following its control flow.

use consan_isa::{Descriptor, MemoryKind, Operand, Space, Special, decode};

use super::{CodeObject, Kernel};

/// It misses what only a callee does, unless the compiler has noted that the kernel has dynamic LDS.
pub fn expects_lds(object: &CodeObject, kernel: &Kernel) -> bool {
    if object.metadata(kernel).is_ok_and(|metadata| metadata.has_dynamic_lds) {
        return true;
    }
    let Ok(descriptor) = Descriptor::parse(object.target(), &kernel.descriptor) else { return false };
    let bytes = object.function_at(kernel.entry).map_or(0, |function| function.size as usize);
    let mut code = object.code_at(kernel.entry).map_or(&[][..], |code| &code[..bytes.min(code.len())]);
    let mut accesses_lds = false;
    while let Ok(inst) = decode(descriptor.target, descriptor.wave_size, code) {
        // An atomic on a generic pointer tests for this aperture, and has an LDS instruction for that case alone.
        if inst.sources().contains(&Operand::Special(Special::SharedBase)) {
            return false;
        }
        accesses_lds |= inst.memory().is_some_and(|memory| {
            memory.address.space() == Space::Lds || matches!(memory.kind, MemoryKind::LoadToLds { .. })
        });
        code = &code[inst.size.into()..];
    }
    accesses_lds
}
