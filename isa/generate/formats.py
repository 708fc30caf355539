"""Where to put values when probing each instruction format. Positions are of a field's lowest bit."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Format:
    name: str
    bits: int
    opcode: int
    opcodes: range
    operands: dict[str, int]
    # Single bits to try, by the name of the flag that says an opcode accepts them.
    modifiers: dict[str, int] = field(default_factory=dict)
    # Bits of which some opcodes need one to be valid, or to show all their operands. The first that works is kept.
    extras: tuple[int, ...] = (0,)
    words: int = 2


def numbered(name: str, *positions: int) -> dict[str, int]:
    return {f"{name}{index}": position for index, position in enumerate(positions)}


SOURCES = numbered("Src", 32, 41, 50)
SHARED = [
    Format("Sop1", 0x17D << 23, 8, range(256), {"Dst": 16, "Src0": 0}, words=1),
    Format("Sop2", 2 << 30, 23, range(96), {"Dst": 16, "Src0": 0, "Src1": 8}, words=1),
    Format("Sopc", 0x17E << 23, 16, range(128), {"Src0": 0, "Src1": 8}, words=1),
    Format("Sopk", 0xB << 28, 23, range(29), {"Dst": 16, "Imm": 0}, words=1),
    Format("Sopp", 0x17F << 23, 16, range(128), {"Imm": 0}, words=1),
    Format("Vop1", 0x3F << 25, 9, range(256), {"Dst": 17, "Src0": 0}, extras=(0, 256), words=1),
    Format("Vop2", 0, 25, range(62), {"Dst": 17, "Src0": 0, "Src1": 9}, words=1),
    Format("Vopc", 0x3E << 25, 17, range(256), {"Src0": 0, "Src1": 9}, words=1),
]
PACKED = numbered("NEG", 61, 62, 63) | numbered("ABS", 8, 9, 10) | numbered("SEL", 11, 12, 13) | {"CLAMP": 15}
VOP3 = Format(
    "Vop3", 0x34 << 26, 16, range(896), {"Dst": 0, "Carry": 8} | SOURCES, PACKED | {"SEL3": 14, "OMOD": 59},
    (0, 1 << 40, 1 << 40 | 1 << 49, 1 << 40 | 1 << 49 | 1 << 58, 0x7E),
)  # fmt: skip
VOP3P = Format(
    "Vop3p", 0x1A7 << 23, 16, range(128), {"Dst": 0} | SOURCES, PACKED | numbered("SEL_HI", 59, 60, 14),
    (0, 3 << 59 | 1 << 14, 1 << 14),
)  # fmt: skip
MAI = replace(VOP3P, name="Mai", modifiers={}, extras=(0,))
DS = Format("Ds", 0x36 << 26, 18, range(256), {"Dst": 56, "Address": 32, "Data0": 40, "Data1": 48})
SMEM = Format("Smem", 0x3D << 26, 18, range(256), {"Dst": 6, "Base": 0, "ScalarOffset": 57})
FLAT = {"Dst": 56, "Address": 32, "Data0": 40}
BUFFER = {"Dst": 40, "Address": 32, "Base": 48, "ScalarOffset": 56}
FLAT12 = {"Dst": 32, "Address": 64, "Data0": 55}
BUFFER12 = {"Dst": 32, "Address": 64, "Base": 41, "ScalarOffset": 0}

CDNA = [
    *SHARED,
    VOP3,
    VOP3P,
    MAI,
    Format(
        "ScaledMai", 0xD3AC << 16 | (0x1A7 << 23 | 1 << 11) << 64, 80, range(128),
        {"Dst": 64, "Scale0": 32, "Scale1": 41} | numbered("Src", 96, 105, 114),
        numbered("SEL", 11, 12) | numbered("SEL_HI", 59, 60), words=4,
    ),
    replace(DS, opcode=17, modifiers={"GDS": 16}, extras=(0, 1 << 16)),
    replace(SMEM, bits=0x30 << 26, extras=(1 << 14 | 1 << 17, 0)),
    Format("Flat", 0x37 << 26, 18, range(128), FLAT, extras=(1 << 16, 0)),
    Format("Global", 0x37 << 26 | 2 << 14, 18, range(128), FLAT | {"Base": 48}, {"LDS": 13}, (1 << 16, 0)),
    Format("Scratch", 0x37 << 26 | 1 << 14, 18, range(128), FLAT | {"Base": 48}, {"LDS": 13}),
    Format("Mubuf", 0x38 << 26, 18, range(128), BUFFER, {"LDS": 16}, (1 << 12, 0, 1 << 16)),
    Format("Mtbuf", 0x3A << 26, 15, range(16), BUFFER, extras=(1 << 12,)),
]  # fmt: skip
RDNA = [
    *SHARED,
    replace(VOP3, bits=0x35 << 26, opcodes=range(1024)),
    replace(VOP3P, bits=0xCC << 24),
    replace(DS, modifiers={"GDS": 17}, extras=(0, 1 << 17)),
    # The Y half, beside an X half that is a move.
    Format("Vopd", 0x32 << 26 | 8 << 22, 17, range(32), {"Dst": 48, "Src0": 32, "Src1": 41}),
]
RDNA3 = [
    *RDNA,
    SMEM,
    Format("Flat", 0x37 << 26 | 0x7C << 48, 18, range(128), FLAT, extras=(1 << 14, 0)),
    Format("Global", 0x37 << 26 | 2 << 16, 18, range(128), FLAT | {"Base": 48}, extras=(1 << 14, 0)),
    Format("Scratch", 0x37 << 26 | 1 << 16, 18, range(128), FLAT | {"Base": 48}, extras=(1 << 55,)),
    Format("Mubuf", 0x38 << 26, 18, range(256), BUFFER, extras=(1 << 54, 1 << 54 | 1 << 14, 0)),
    Format("Mtbuf", 0x3A << 26, 15, range(16), BUFFER, extras=(1 << 54,)),
]
RDNA4 = [
    *RDNA,
    replace(SMEM, opcode=13, opcodes=range(64)),
    Format("Flat", 0xEC << 24 | 0x7C, 14, range(256), FLAT12, extras=(1 << 52, 0), words=3),
    Format("Global", 0xEE << 24, 14, range(256), FLAT12 | {"Base": 0}, extras=(1 << 52, 0, 0x7C), words=3),
    Format("Scratch", 0xED << 24, 14, range(256), FLAT12 | {"Base": 0}, extras=(1 << 49,), words=3),
    Format("Mubuf", 0x31 << 26, 14, range(256), BUFFER12, extras=(1 << 62, 1 << 62 | 1 << 52), words=3),
    Format("Mtbuf", 0x31 << 26, 14, range(256), BUFFER12, extras=(1 << 62,), words=3),
]
FORMATS = {"cdna": CDNA, "rdna3": RDNA3, "rdna4": RDNA4}
