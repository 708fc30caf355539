"""Learns an opcode's operands and modifiers by changing one field at a time and reading the disassembly."""

import os
import re
from dataclasses import dataclass

from formats import Format
from llvm import Disassembler, Variant
from names import canonical

# A distinct register for each field, aligned for any width.
MARKERS = {
    "Dst": 16, "Src0": 32, "Src1": 48, "Src2": 64, "Carry": 80, "Scale0": 80, "Scale1": 96,
    "Address": 32, "Data0": 48, "Data1": 64, "Base": 80, "ScalarOffset": 96, "Imm": 1,
}  # fmt: skip
VGPR, ONE, HALF_FLOAT, LITERAL = 256, 129, 240, 255
LITERAL_VALUE = 0x12345678
# Instructions whose destination field is read instead.
DATA_IN_DST = re.compile(
    r"s_(cmpk|setreg|waitcnt_|cbranch_i_fork|atc_probe|\w*prefetch_)|(s_|t?buffer_)\w*(store|atomic)"
)
TAKES_MASK = re.compile(r"v_(cndmask|addc|subb)")
MATRIX = re.compile(r"v_s?mfmac?_[fi]")


@dataclass(frozen=True)
class Slot:
    field: str
    kind: str
    words: int
    style: tuple[str, ...] = ()


@dataclass(frozen=True)
class Shape:
    slots: tuple[Slot, ...]
    flags: tuple[str, ...]


def mnemonic_of(text: str) -> str:
    return re.sub(r"_(e32|e64|e64_dpp|dpp|sdwa)$", "", text.split(" ")[0])


def first_difference(left: str, right: str) -> int:
    return len(os.path.commonprefix([left, right]))


class Prober:
    def __init__(self, disassembler: Disassembler, variant: Variant, layout: Format, opcode: int) -> None:
        self.disassembler, self.variant, self.layout = disassembler, variant, layout
        candidates = [layout.bits | opcode << layout.opcode | extra for extra in layout.extras]
        self.bits = next((bits for bits in candidates if self.raw_text(bits)), candidates[0])
        self.mnemonic = mnemonic_of(self.raw_text(self.bits))

    def raw_text(self, bits: int) -> str:
        return self.disassembler(bits | LITERAL_VALUE << 32 * self.layout.words).split(" :: ")[-1]

    def text(self, bits: int) -> str:
        """Empty unless it is still this instruction, with valid operands."""
        text = self.raw_text(bits)
        return text if mnemonic_of(text) == self.mnemonic and "/*" not in text else ""

    def exists(self) -> bool:
        """Some formats share their opcode space, and only the name tells them apart."""
        name = self.mnemonic
        is_scaled = name.startswith("v_mfma_scale")
        return bool(name) and {
            "Vop3p": not MATRIX.match(name) and not name.startswith("v_mfma"),
            "Mai": bool(MATRIX.match(name)),
            "ScaledMai": is_scaled,
            "Mubuf": name.startswith("buffer"),
            "Mtbuf": name.startswith("tbuffer"),
        }.get(self.layout.name, True)

    def is_source(self, field: str) -> bool:
        """Whether the field has nine bits, and so can name a VGPR or something else."""
        is_short = self.layout.name in ("Vop2", "Vopc", "Vopd")
        is_scalar = self.layout.name.startswith("Sop")
        return field.startswith(("Src", "Scale")) and not is_scalar and not (is_short and field == "Src1")

    def put(self, field: str, value: int) -> int:
        position = self.layout.operands[field]
        if field == "Base" and self.layout.name == "Smem":
            value //= 2
        elif field == "Base" and self.layout.name in ("Mubuf", "Mtbuf") and self.variant.generation != "rdna4":
            value //= 4
        width = 9 if self.is_source(field) else 8 if field.startswith("Src") else value.bit_length()
        return self.bits & ~((1 << width) - 1 << position) | value << position

    def register(self, text: str, field: str) -> re.Match[str] | None:
        number = MARKERS[field] + (self.layout.name == "Vopd" and field == "Dst")
        return re.search(rf"\b([vsa])(?:{number}\b(\.l)?|\[{number}:(\d+)\])", text)

    def mark_registers(self) -> list[str]:
        """Puts its marker in each field that names a register, and returns those fields."""
        marked = []
        for field in self.layout.operands:
            # LLVM lets a VGPR pass as a lane mask in wave32.
            is_mask = field == "Src2" and bool(TAKES_MASK.match(canonical(self.mnemonic)))
            for value in [VGPR + MARKERS[field]] * (self.is_source(field) and not is_mask) + [MARKERS[field]]:
                bits = self.put(field, value)
                text = self.raw_text(bits)
                found = self.register(text, field)
                if found and mnemonic_of(text) == self.mnemonic and not text[found.end() :].startswith("/*"):
                    self.bits = bits
                    marked.append(field)
                    break
        return marked

    def accepts(self, field: str, value: int) -> bool:
        return bool(self.text(self.put(field, value)))

    def may_take_literal(self) -> bool:
        """LLVM crashes on a literal where only inline constants are allowed."""
        if re.search(r"barrier|wmma|alloc_vgpr", self.mnemonic):
            return False
        return self.variant.generation != "cdna" or self.layout.words == 1

    def register_slot(self, field: str, found: re.Match[str]) -> Slot:
        words = int(found[3]) - MARKERS[field] + 1 if found[3] else 1
        kind = {"v": "Vector", "a": "Accumulator", "s": "Scalar"}[found[1]]
        style = ["HALF"] if found[2] else []
        is_source = self.is_source(field) or (self.layout.name.startswith("Sop") and field != "Dst")
        if is_source and self.accepts(field, ONE):
            takes_scalar = self.accepts(field, MARKERS[field])
            kind = "ScalarSource" if kind == "Scalar" else "Any" if takes_scalar else "VectorOrConstant"
            if "0x3800" in self.text(self.put(field, HALF_FLOAT)):
                style.append("HEX_FLOAT")
            literal = self.text(self.put(field, LITERAL)) if self.may_take_literal() else ""
            style += ["LITERAL"] * bool(re.search("0x(1234)?5678", literal)) + ["NARROW"] * ("0x5678" in literal)
        elif field == "ScalarOffset" and self.layout.name != "Smem" and self.variant.generation != "rdna4":
            kind = "ScalarSource"
        return Slot(field, kind, words, tuple(style))

    def slots(self) -> tuple[Slot, ...]:
        marked = self.mark_registers()
        text = self.text(self.bits)
        assert text, f"{self.variant}: no valid form of {self.raw_text(self.bits)}"
        placed: list[tuple[int, Slot]] = []
        for field in self.layout.operands:
            if field in marked and (found := self.register(text, field)):
                placed.append((found.start(), self.register_slot(field, found)))
            elif self.layout.name[0] == "S" and (changed := self.text(self.put(field, 1))) not in ("", text):
                style = ["HEX"] * ("0x1" in changed.replace(hex(LITERAL_VALUE), ""))
                style += ["DECIMAL"] * self.text(self.put(field, 100)).endswith(" 100")
                placed.append((first_difference(text, changed), Slot(field, "Immediate", 0, tuple(style))))
        first_source = min((at for at, slot in placed if slot.field == "Src0"), default=0)
        for found in re.finditer(r"\bvcc", text):
            field = "VccResult" if found.start() < first_source else "VccSource"
            placed.append((found.start(), Slot(field, "Scalar", self.variant.lanes // 32)))
        if self.mnemonic == "v_dual_cndmask_b32":
            placed.append((len(text), Slot("VccSource", "Scalar", 1)))
        if found := re.search("0x(1234)?5678", text):
            placed.append((found.start(), Slot("Constant", "Immediate", 0, () if found[1] else ("NARROW",))))
        # On CDNA a scratch address shows one of its parts at a time.
        if self.layout.name == "Scratch" and "Address" not in marked and (off := text.find("off")) >= 0:
            placed.append((off, Slot("Address", "Vector", 1)))
        slots = [slot for _, slot in sorted(placed, key=lambda pair: pair[0])]
        if DATA_IN_DST.match(self.mnemonic):
            slots = [Slot("Data0", s.kind, s.words, s.style) if s.field == "Dst" else s for s in slots]
        return tuple(slots)

    def modifier_flags(self, slots: tuple[Slot, ...]) -> list[str]:
        has_carry = any(slot.field == "Carry" for slot in slots)
        text, flags, listed = self.text(self.bits), [], ""
        for flag, position in self.layout.modifiers.items():
            changed = self.text(self.bits ^ 1 << position)
            if flag in ("GDS", "LDS"):
                flags += [flag] * (f" {flag.lower()}" in text + changed and "_lds_" not in text)
                continue
            # A bit that means nothing to a 16-bit instruction makes LLVM print it with whole registers.
            is_fallback = ".l" in text and not re.search(r"\d\.[lh]", changed)
            if changed in ("", text) or (has_carry and 8 <= position < 15) or is_fallback:
                continue
            flags.append(flag)
            flags += ["NEG_IS_SEXT" + flag[-1]] * ("sext(" in changed)
            if found := re.search(r"op_sel:\[(.*?)\]", changed):
                listed = found[1]
        if listed:
            count = len(listed.split(","))
            lists_result = "SEL3" in flags or count > sum(slot.field.startswith("Src") for slot in slots)
            lists_result &= self.layout.name == "Vop3"
            flags += [f"LISTS{index}" for index in range(count - lists_result)] + ["LISTS3"] * lists_result
        return flags

    def extension_flags(self) -> list[str]:
        if self.layout.name not in ("Vop1", "Vop2", "Vopc", "Vop3", "Vop3p"):
            return []
        forms = {
            "DPP": (0xFA, 0xFF015100, "row_mask"),
            "DPP8": (0xE9, 0, "dpp8"),
            "SDWA": (0xF9, 0x600, "src0_sel"),
            "SDWA_DST": (0xF9, 0x600, "dst_sel"),
        }
        if self.layout.words == 1:
            for index, (dpp, sdwa) in enumerate([(20, 19), (22, 27)]):
                forms[f"NEG{index}"] = (0xFA, 0xFF015100 | 1 << dpp, r"-v|sext")
                forms[f"NEG_IS_SEXT{index}"] = (0xFA, 0xFF015100 | 1 << dpp, "sext")
                forms[f"ABS{index}"] = (0xFA, 0xFF015100 | 2 << dpp, r"\|")
                forms[f"SDWA_SEXT{index}"] = (0xF9, 0x600 | 1 << sdwa, "sext")
                forms[f"SDWA_FLOAT{index}"] = (0xF9, 0x600 | 2 << sdwa, "-v")
        return [
            flag
            for flag, (source, word, sign) in forms.items()
            if re.search(sign, self.disassembler(self.put("Src0", source) | word << 32 * self.layout.words))
        ]

    def shape(self) -> Shape:
        slots = self.slots()
        return Shape(slots, tuple(self.modifier_flags(slots) + self.extension_flags()))
