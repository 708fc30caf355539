//! The immediates that have a syntax of their own.

use std::fmt::{self, Formatter};

use crate::instruction_set::{Generation, InstructionSet};
use crate::tables::{Slot, style};
use crate::wait::{gather, waitcnt_fields};
use crate::{Counter, Inst, Op, Target};

pub(super) fn write(f: &mut Formatter<'_>, inst: &Inst, slot: &Slot, value: u16) -> fmt::Result {
    let generation = inst.target.generation();
    match inst.op {
        Op::SWaitcnt => {
            let name = |counter| match counter {
                Counter::VectorMemory => "vmcnt",
                Counter::Export => "expcnt",
                _ => "lgkmcnt",
            };
            limits(f, value, waitcnt_fields(generation).iter().map(|(counter, mask)| (name(*counter), *mask)))
        }
        Op::SWaitcntDepctr if value & 0x60 == 0 => limits(f, value, DEPENDENCY_COUNTERS.into_iter()),

        Op::SDelayAlu => delay(f, value),
        Op::SGetregB32 | Op::SSetregB32 | Op::SSetregImm32B32 => hardware_register(f, inst.target, value),
        Op::SSendmsg | Op::SSendmsghalt | Op::SSendmsgRtnB32 | Op::SSendmsgRtnB64 => message(f, generation, value),
        Op::SSetGprIdxOn | Op::SSetGprIdxMode if value < 16 => {
            let modes =
                ["SRC0", "SRC1", "SRC2", "DST"].into_iter().enumerate().filter(|(bit, _)| value >> bit & 1 != 0);
            write!(f, "gpr_idx({})", modes.map(|(_, name)| name).collect::<Vec<_>>().join(","))
        }
        Op::SWaitcntDepctr | Op::SSetGprIdxOn | Op::SSetGprIdxMode | Op::SVersion => write!(f, "{value:#x}"),
        _ if slot.is(style::DECIMAL) => write!(f, "{value}"),
        _ if slot.is(style::HEX) || value > 64 => write!(f, "{value:#x}"),
        _ => write!(f, "{value}"),
    }
}

const DEPENDENCY_COUNTERS: [(&str, u16); 7] = [
    ("depctr_hold_cnt", 0x80),
    ("depctr_sa_sdst", 1),
    ("depctr_va_vdst", 0xf000),
    ("depctr_va_sdst", 0xe00),
    ("depctr_va_ssrc", 0x100),
    ("depctr_va_vcc", 2),
    ("depctr_vm_vsrc", 0x1c),
];

/// The fields that are below their maximum, or all of them if none is.
fn limits(f: &mut Formatter<'_>, value: u16, fields: impl Iterator<Item = (&'static str, u16)> + Clone) -> fmt::Result {
    let waits_for_nothing = fields.clone().all(|(_, mask)| value & mask == mask);
    let mut separator = "";
    for (name, mask) in fields.filter(|(_, mask)| waits_for_nothing || value & mask != *mask) {
        write!(f, "{}{name}({})", std::mem::replace(&mut separator, " "), gather(value, mask))?;
    }
    Ok(())
}

fn delay(f: &mut Formatter<'_>, value: u16) -> fmt::Result {
    const DEPENDENCIES: &str = "NO_DEP VALU_DEP_1 VALU_DEP_2 VALU_DEP_3 VALU_DEP_4 TRANS32_DEP_1 TRANS32_DEP_2 \
        TRANS32_DEP_3 FMA_ACCUM_CYCLE_1 SALU_CYCLE_1 SALU_CYCLE_2 SALU_CYCLE_3";
    const SKIPS: &str = "SAME NEXT SKIP_1 SKIP_2 SKIP_3 SKIP_4";
    let fields = [
        ("instid0", value & 15, DEPENDENCIES),
        ("instskip", value >> 4 & 7, SKIPS),
        ("instid1", value >> 7 & 15, DEPENDENCIES),
    ];
    let mut separator = "";
    for (field, number, names) in fields.into_iter().filter(|(_, number, _)| *number != 0) {
        write!(f, "{}{field}(", std::mem::replace(&mut separator, " | "))?;
        match names.split(' ').nth(number.into()) {
            Some(name) => write!(f, "{name})")?,
            None => write!(f, "/* invalid {} value */)", field.trim_end_matches(['0', '1']))?,
        }
    }
    f.write_str(if separator.is_empty() { "0" } else { "" })
}

/// In a list of names by number, `-` marks a number that has none.
fn name_in(names: &'static str, number: u16) -> Option<&'static str> {
    names.split(' ').nth(number.into()).filter(|name| *name != "-")
}

fn hardware_register(f: &mut Formatter<'_>, target: Target, value: u16) -> fmt::Result {
    let names = match target.instruction_set() {
        InstructionSet::Cdna2 => {
            "- MODE STATUS TRAPSTS HW_ID GPR_ALLOC LDS_ALLOC IB_STS - - - - - - - SH_MEM_BASES TBA_LO \
            TBA_HI TMA_LO TMA_HI"
        }
        InstructionSet::Cdna3 | InstructionSet::Cdna4 => {
            "- MODE STATUS TRAPSTS HW_ID GPR_ALLOC LDS_ALLOC IB_STS - - - - - - - SH_MEM_BASES TBA_LO \
            TBA_HI TMA_LO TMA_HI XCC_ID SQ_PERF_SNAPSHOT_DATA SQ_PERF_SNAPSHOT_DATA1 \
            SQ_PERF_SNAPSHOT_PC_LO SQ_PERF_SNAPSHOT_PC_HI"
        }
        InstructionSet::Rdna3 | InstructionSet::Rdna3_5 => {
            "- MODE STATUS TRAPSTS - GPR_ALLOC LDS_ALLOC IB_STS - - - - - - - SH_MEM_BASES - - \
            PERF_SNAPSHOT_PC_LO PERF_SNAPSHOT_PC_HI FLAT_SCR_LO FLAT_SCR_HI - HW_ID1 HW_ID2 - - \
            PERF_SNAPSHOT_DATA - SHADER_CYCLES"
        }
        InstructionSet::Rdna4 => {
            "- WAVE_MODE WAVE_STATUS - WAVE_STATE_PRIV WAVE_GPR_ALLOC WAVE_LDS_ALLOC IB_STS - - \
            PERF_SNAPSHOT_DATA PERF_SNAPSHOT_PC_LO PERF_SNAPSHOT_PC_HI - - PERF_SNAPSHOT_DATA1 \
            PERF_SNAPSHOT_DATA2 WAVE_EXCP_FLAG_PRIV WAVE_EXCP_FLAG_USER WAVE_TRAP_CTRL \
            WAVE_SCRATCH_BASE_LO WAVE_SCRATCH_BASE_HI - WAVE_HW_ID1 WAVE_HW_ID2 - WAVE_SCHED_MODE - \
            - SHADER_CYCLES_LO SHADER_CYCLES_HI WAVE_DVGPR_ALLOC_LO WAVE_DVGPR_ALLOC_HI"
        }
    };
    let (number, offset, width) = (value & 63, value >> 6 & 31, (value >> 11) + 1);
    match name_in(names, number) {
        Some(name) => write!(f, "hwreg(HW_REG_{name}")?,
        None => write!(f, "hwreg({number}")?,
    }
    if (offset, width) == (0, 32) { f.write_str(")") } else { write!(f, ", {offset}, {width})") }
}

fn message(f: &mut Formatter<'_>, generation: Generation, value: u16) -> fmt::Result {
    let (names, returning) = match generation {
        Generation::Cdna => (
            "- INTERRUPT - - SAVEWAVE STALL_WAVE_GEN HALT_WAVES ORDERED_PS_DONE EARLY_PRIM_DEALLOC \
            GS_ALLOC_REQ GET_DOORBELL",
            "-",
        ),
        Generation::Rdna3 => (
            "- INTERRUPT HS_TESSFACTOR DEALLOC_VGPRS - STALL_WAVE_GEN HALT_WAVES - - GS_ALLOC_REQ",
            "RTN_GET_DOORBELL RTN_GET_DDID RTN_GET_TMA RTN_GET_REALTIME RTN_SAVE_WAVE RTN_GET_TBA \
            RTN_GET_TBA_TO_PC",
        ),
        Generation::Rdna4 => (
            "- INTERRUPT HS_TESSFACTOR DEALLOC_VGPRS - - - - - GS_ALLOC_REQ",
            "RTN_GET_DOORBELL RTN_GET_DDID RTN_GET_TMA RTN_GET_REALTIME RTN_SAVE_WAVE RTN_GET_TBA \
            RTN_GET_TBA_TO_PC RTN_GET_SE_AID_ID",
        ),
    };
    match value.checked_sub(128).map_or(name_in(names, value), |number| name_in(returning, number)) {
        Some(name) => write!(f, "sendmsg(MSG_{name})"),
        None if generation == Generation::Cdna && value & !0x37f == 0 => {
            write!(f, "sendmsg({}, {}, {})", value & 15, value >> 4 & 7, value >> 8)
        }
        None if generation != Generation::Cdna && value < 256 => write!(f, "sendmsg({value}, 0, 0)"),
        None => write!(f, "{value}"),
    }
}

pub(super) fn swizzle(f: &mut Formatter<'_>, pattern: u16) -> fmt::Result {
    let (and, or, xor) = (pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31);
    let group = 32 - and;
    match pattern {
        0xe000.. => write!(f, "swizzle(FFT,{and})"),
        0xc000.. => write!(f, "swizzle(ROTATE,{},{or})", xor & 1),
        0x8100.. => write!(f, "{pattern}"),
        0x8000.. => {
            let [a, b, c, d] = [0, 2, 4, 6].map(|shift| pattern >> shift & 3);
            write!(f, "swizzle(QUAD_PERM,{a},{b},{c},{d})")
        }
        _ if and == 31 && or == 0 && xor.is_power_of_two() => write!(f, "swizzle(SWAP,{xor})"),
        _ if and == 31 && or == 0 && xor > 0 && (xor + 1).is_power_of_two() => {
            write!(f, "swizzle(REVERSE,{})", xor + 1)
        }
        _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => {
            write!(f, "swizzle(BROADCAST,{group},{or})")
        }
        _ => {
            // What each bit of the source lane becomes when that bit of the lane is zero, and when it is one.
            let (from_zero, from_one) = (or ^ xor, (and | or) ^ xor);
            let letter =
                |bit: u16| ['0', 'p', 'i', '1'][usize::from((from_zero >> bit & 1) << 1 | from_one >> bit & 1)];
            write!(f, "swizzle(BITMASK_PERM,\"{}\")", (0..5).rev().map(letter).collect::<String>())
        }
    }
}

/// The default formats have no name here, since they are not printed.
pub(super) fn buffer_format(f: &mut Formatter<'_>, generation: Generation, format: u16) -> fmt::Result {
    const DATA: &str = "INVALID - 16 8_8 32 16_16 10_11_11 11_11_10 10_10_10_2 2_10_10_10 8_8_8_8 32_32 16_16_16_16 32_32_32 \
        32_32_32_32 RESERVED_15";
    const NUMBER: &str = "- SNORM USCALED SSCALED UINT SINT RESERVED_6 FLOAT";
    const UNIFIED: &str = "INVALID - 8_SNORM 8_USCALED 8_SSCALED 8_UINT 8_SINT 16_UNORM 16_SNORM 16_USCALED 16_SSCALED 16_UINT \
        16_SINT 16_FLOAT 8_8_UNORM 8_8_SNORM 8_8_USCALED 8_8_SSCALED 8_8_UINT 8_8_SINT 32_UINT 32_SINT \
        32_FLOAT 16_16_UNORM 16_16_SNORM 16_16_USCALED 16_16_SSCALED 16_16_UINT 16_16_SINT 16_16_FLOAT \
        10_11_11_FLOAT 11_11_10_FLOAT 10_10_10_2_UNORM 10_10_10_2_SNORM 10_10_10_2_UINT 10_10_10_2_SINT \
        2_10_10_10_UNORM 2_10_10_10_SNORM 2_10_10_10_USCALED 2_10_10_10_SSCALED 2_10_10_10_UINT \
        2_10_10_10_SINT 8_8_8_8_UNORM 8_8_8_8_SNORM 8_8_8_8_USCALED 8_8_8_8_SSCALED 8_8_8_8_UINT \
        8_8_8_8_SINT 32_32_UINT 32_32_SINT 32_32_FLOAT 16_16_16_16_UNORM 16_16_16_16_SNORM \
        16_16_16_16_USCALED 16_16_16_16_SSCALED 16_16_16_16_UINT 16_16_16_16_SINT 16_16_16_16_FLOAT \
        32_32_32_UINT 32_32_32_SINT 32_32_32_FLOAT 32_32_32_32_UINT 32_32_32_32_SINT 32_32_32_32_FLOAT";
    let names = match generation {
        Generation::Cdna => [("DATA_FORMAT", name_in(DATA, format & 15)), ("NUM_FORMAT", name_in(NUMBER, format >> 4))],
        _ => [("FMT", name_in(UNIFIED, format)), ("", None)],
    };
    let names: Vec<_> = names.into_iter().filter_map(|(kind, name)| Some(format!("BUF_{kind}_{}", name?))).collect();
    match format {
        1 => Ok(()),
        _ if names.is_empty() => write!(f, " format:{format}"),
        _ => write!(f, " format:[{}]", names.join(",")),
    }
}
