"""LLVM's AMDGPU disassembler, the one behind llvm-mc and llvm-objdump, called in process."""

import ctypes
from dataclasses import dataclass

LIBRARY = "libLLVM.so.22.1"
MAX_BYTES = 20


@dataclass(frozen=True)
class Variant:
    """An instruction set at one wave size, and a processor that has it."""

    target: str
    generation: str
    lanes: int
    # Of a row's mask.
    bit: int


# A processor of each instruction set, in the order of `InstructionSet`, and the set's generation.
SETS = [
    ("gfx90a", "cdna"),
    ("gfx942", "cdna"),
    ("gfx950", "cdna"),
    ("gfx1100", "rdna3"),
    ("gfx1150", "rdna3"),
    ("gfx1201", "rdna4"),
]
VARIANTS = [
    Variant(target, generation, lanes, 2 * number + (lanes == 64))
    for number, (target, generation) in enumerate(SETS)
    for lanes in ([64] if generation == "cdna" else [32, 64])
]


class Disassembler:
    def __init__(self, variant: Variant) -> None:
        llvm = ctypes.CDLL(LIBRARY)
        for part in ("TargetInfo", "TargetMC", "Disassembler"):
            getattr(llvm, f"LLVMInitializeAMDGPU{part}")()
        features = "" if variant.generation == "cdna" else f"+real-true16,+wavefrontsize{variant.lanes}"
        create = llvm.LLVMCreateDisasmCPUFeatures
        create.restype = ctypes.c_void_p
        handle = create(b"amdgcn-amd-amdhsa", variant.target.encode(), features.encode(), None, 0, None, None)
        self._handle = ctypes.c_void_p(handle)
        self._disassemble = llvm.LLVMDisasmInstruction
        self._buffer = ctypes.create_string_buffer(1024)

    def __call__(self, bits: int) -> str:
        """The instruction's text, or "" if LLVM rejects it."""
        size = self._disassemble(
            self._handle,
            bits.to_bytes(MAX_BYTES, "little"),
            ctypes.c_uint64(MAX_BYTES),
            ctypes.c_uint64(0),
            self._buffer,
            ctypes.c_size_t(len(self._buffer)),
        )
        return self._buffer.value.decode().strip() if size else ""
