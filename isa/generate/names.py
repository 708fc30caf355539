"""One name for each operation: gfx942's spelling if CDNA has it, else gfx1100's, else gfx1201's."""

import re

WIDTHS = {
    "u8": "ubyte", "i8": "sbyte", "b8": "byte", "u16": "ushort", "i16": "sshort", "b16": "short", "b32": "dword",
    "b64": "dwordx2", "b96": "dwordx3", "b128": "dwordx4", "b256": "dwordx8", "b512": "dwordx16",
}  # fmt: skip

# Applied in order, each to the result of the last.
RESPELLINGS = [
    (r"^v_dual_", "v_"),
    (r"_num_", "_"),
    (r"^s_wait_alu$", "s_waitcnt_depctr"),
    (r"^s_(add|sub|addk)_co_([iu]32)$", r"s_\1_\2"),
    (r"^s_add_co_ci_", "s_addc_"),
    (r"^s_sub_co_ci_", "s_subb_"),
    (r"^s_(and|or)_not1_", r"s_\1n2_"),
    (r"^s_(and|or)_not0_", r"s_\1n1_"),
    (r"^s_ctz_", "s_ff1_"),
    (r"^s_clz_i32_u", "s_flbit_i32_b"),
    (r"^s_cls_", "s_flbit_"),
    (r"^v_(add|sub|subrev)_nc_", r"v_\1_"),
    (r"^v_add_co_ci_", "v_addc_co_"),
    (r"^v_sub(rev|)_co_ci_", r"v_subb\1_co_"),
    (r"^v_mad_co_", "v_mad_"),
    (r"^v_cls_i32", "v_ffbh_i32"),
    (r"^v_clz_i32_u32", "v_ffbh_u32"),
    (r"^v_ctz_i32_b32", "v_ffbl_b32"),
    (r"^v_(cmpx?)_t_f", r"v_\1_tru_f"),
    (r"^v_cvt_floor_", "v_cvt_flr_"),
    (r"^v_cvt_nearest_", "v_cvt_rpi_"),
    (r"^v_cvt_pk_(norm|rtz)_", r"v_cvt_pk\1_"),
    (r"^v_dot2acc_", "v_dot2c_"),
    (r"^v_mul_dx9_zero_", "v_mul_legacy_"),
    (r"^ds_load", "ds_read"),
    (r"^ds_storexchg", "ds_wrxchg"),
    (r"^ds_store", "ds_write"),
    (r"_2addr_stride64", "2st64"),
    (r"_2addr", "2"),
    (r"_atomic_sub_clamp_", "_atomic_csub_"),
    (r"_atomic_(min|max)_i(32|64)$", r"_atomic_s\1_b\2"),
    (r"_atomic_(min|max)_u(32|64)$", r"_atomic_u\1_b\2"),
    (r"_atomic_(add|sub|inc|dec|and|or|xor|swap|cmpswap|[su]min|[su]max)_[bu]32$", r"_atomic_\1"),
    (r"_atomic_(add|sub|inc|dec|and|or|xor|swap|cmpswap|[su]min|[su]max)_[bu]64$", r"_atomic_\1_x2"),
    (r"_d16(_hi|)_format_", r"_format_d16\1_"),
]


def canonical(mnemonic: str) -> str:
    name = mnemonic
    for pattern, replacement in RESPELLINGS:
        name = re.sub(pattern, replacement, name)
    if access := re.fullmatch(r"(\w+_(?:load|store))(_d16|_d16_hi|)_([biu]\d+)", name):
        return f"{access[1]}_{WIDTHS[access[3]]}{access[2]}"
    # gfx90a runs the shape and the input type together, and leaves out the number of blocks.
    if mfma := re.fullmatch(r"v_mfma_(\w+)_(\d+)x\d+x(\d+)(f16|f32|f64|i8|bf16_1k)", name):
        result, side, depth, source = mfma[1], int(mfma[2]), int(mfma[3]), mfma[4].removesuffix("_1k")
        blocks = 64 * {"f32": 1, "f64": 1}.get(source, 4) // (side * depth)
        return f"v_mfma_{result}_{side}x{side}x{depth}{f'_{blocks}b' if blocks > 1 else ''}_{source}"
    return name


def variant_name(name: str) -> str:
    """CamelCase, with an underscore kept only between digits."""
    kept = re.sub(r"(?<=\d)_(?=\d)", "-", name)
    return "".join(part[0].upper() + part[1:] for part in kept.split("_")).replace("-", "_")
