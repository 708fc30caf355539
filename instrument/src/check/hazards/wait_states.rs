//! CDNA's wait states: how many instructions, or their worth in `s_nop`, must lie between two others.

use consan_isa::{Class, Extension, Format, Inst, Op, Operand, Reg, SdwaSelect};

use super::walk::{Step, Walker, names_as_source, reads, vector_result};
use crate::check::Fault;
use crate::check::code::{Code, Node, scalars};

const LONGEST_MATRIX_WAIT: u8 = 20;
const LONGEST_SCALAR_WAIT: u8 = 5;
const MODE: i32 = 1;
const VSKIP_BIT: i32 = 28;

pub fn check(code: &Code) -> Result<(), Fault> {
    let mut walker = Walker::new(code);
    for (index, first) in code.nodes.iter().enumerate() {
        let window = window(first);
        if window == 0 {
            continue;
        }
        walker.walk(index, 0, |passed, second| {
            let is_programs = first.is_program() && second.is_program();
            match passed + wait_states(&second.inst) {
                _ if !is_programs && passed < needed(first, second) => Step::Hazard,
                passed if passed < window => Step::Continue(passed),
                _ => Step::Safe,
            }
        })?;
    }
    Ok(())
}

fn wait_states(inst: &Inst) -> u8 {
    if inst.op == Op::SNop { (inst.immediate() & 15) as u8 + 1 } else { 1 }
}

/// The most that anything may have to wait after this instruction.
fn window(node: &Node) -> u8 {
    match node.class {
        Class::Matrix => LONGEST_MATRIX_WAIT,
        Class::Valu | Class::Transcendental if node.writes != 0 => LONGEST_SCALAR_WAIT,
        Class::Valu if node.inst.is_dot_product() => 3,
        Class::Valu | Class::Transcendental | Class::Vmem | Class::Flat => 2,
        Class::Salu if changed_hardware_register(node).is_some() => 2,
        Class::Salu if node.writes & scalars(Reg::M0) != 0 => 1,
        _ => 0,
    }
}

fn needed(first: &Node, second: &Node) -> u8 {
    match first.class {
        Class::Matrix => after_matrix(first, second),
        Class::Valu | Class::Transcendental => {
            after_scalar_result(first, second).max(after_vector_result(first, second))
        }
        Class::Vmem | Class::Flat => after_store(first, second),
        _ => after_salu(first, second),
    }
}

fn overlaps_decoding(node: &Node) -> bool {
    node.inst.target.facts().hazards.overlapped_decoding
}

fn is_dpp(node: &Node) -> bool {
    matches!(node.inst.modifiers.extension, Extension::Dpp(_))
}

fn swaps_lanes(node: &Node) -> bool {
    matches!(node.inst.op, Op::VPermlane16SwapB32 | Op::VPermlane32SwapB32)
}

fn after_scalar_result(first: &Node, second: &Node) -> u8 {
    if first.writes == 0 {
        return 0;
    }
    let exec = scalars(Reg::EXEC);
    let (writes_exec, shared) = (first.writes & exec != 0, first.writes & second.reads);
    let is_new = overlaps_decoding(second);
    let selects_lane = || second.inst.sources()[1].reg().is_some_and(|lane| first.writes & scalars(lane) != 0);
    match (second.class, second.inst.op) {
        (Class::Vmem | Class::Flat, _) if shared != 0 => 5,
        (Class::Salu | Class::Smem | Class::Ds | Class::Vmem | Class::Flat, _) => 0,
        _ if writes_exec && is_dpp(second) => 5,
        (_, Op::VReadlaneB32 | Op::VWritelaneB32) if selects_lane() => 4,
        (_, Op::VDivFmasF32 | Op::VDivFmasF64) if shared & scalars(Reg::VCC) != 0 => 4,
        (_, Op::VReadlaneB32 | Op::VReadfirstlaneB32 | Op::VWritelaneB32) if writes_exec && is_new => 4,
        _ if writes_exec && (second.class == Class::Matrix || swaps_lanes(second)) => 4,
        _ if is_new && (shared & !exec != 0 || writes_exec && names_as_source(second, Reg::EXEC)) => 2,
        _ => 0,
    }
}

fn after_vector_result(first: &Node, second: &Node) -> u8 {
    let is_valu = second.class.is_vector_alu();
    let Some(result) = vector_result(first).filter(|_| is_valu || second.class.is_vector_memory()) else { return 0 };
    let is_written = second.inst.writes().overlaps(result);
    if !is_written && !reads(second, result) {
        return 0;
    }
    let (is_read, is_new) = (names_as_source(second, result), overlaps_decoding(second));
    match second.inst.op {
        op if first.inst.is_dot_product()
            && op != first.inst.op
            && second.class != Class::Matrix
            && (is_read || is_valu) =>
        {
            3
        }
        _ if !is_valu => 0,
        _ if is_read && (is_dpp(second) || swaps_lanes(second) || second.class == Class::Matrix) => 2,
        _ if swaps_lanes(second) || is_dpp(second) && reads(second, result) => 2,
        _ if !is_new => 0,
        Op::VReadlaneB32 | Op::VReadfirstlaneB32 => 1,
        _ if first.class == Class::Transcendental && second.class != Class::Transcendental && reads(second, result) => {
            1
        }
        _ => shifts_result(&first.inst).into(),
    }
}

/// Whether the result is moved to another part of its register, which forwarding does not follow.
fn shifts_result(inst: &Inst) -> bool {
    match inst.modifiers.extension {
        Extension::Sdwa(sdwa) => sdwa.dst != SdwaSelect::Dword,
        _ => inst.format == Format::Vop3 && inst.modifiers.op_sel & 8 != 0,
    }
}

/// A store of more than eight bytes reads its data late.
fn after_store(first: &Node, second: &Node) -> u8 {
    let Some(result) = vector_result(second).filter(|_| second.class.is_vector_alu()) else { return 0 };
    let is_buffer = matches!(first.inst.format, Format::Mubuf | Format::Mtbuf);
    let has_offset_register = is_buffer && matches!(first.inst.sources().last(), Some(Operand::Reg(_)));
    let mut sources = first.inst.sources().iter().filter_map(|source| source.reg());
    let is_overwritten = !has_offset_register && sources.any(|data| data.count > 2 && data.overlaps(result));
    u8::from(is_overwritten) * (1 + u8::from(overlaps_decoding(second)))
}

/// The number of the register, and whether VSKIP is among the bits that change.
fn changed_hardware_register(node: &Node) -> Option<(i32, bool)> {
    match node.inst.op {
        Op::SSetvskip => Some((MODE, true)),
        Op::SSetregB32 | Op::SSetregImm32B32 => {
            let field = node.inst.immediate();
            let (number, offset, width) = (field & 63, field >> 6 & 31, (field >> 11) + 1);
            Some((number, number == MODE && (offset..offset + width).contains(&VSKIP_BIT)))
        }
        _ => None,
    }
}

fn after_salu(first: &Node, second: &Node) -> u8 {
    if let Some((number, changes_vskip)) = changed_hardware_register(first) {
        let is_same = matches!(second.inst.op, Op::SGetregB32 | Op::SSetregB32 | Op::SSetregImm32B32)
            && second.inst.immediate() & 63 == number;
        let is_vector = second.class.is_vector_alu() || second.class.is_vector_memory();
        return if is_same || changes_vskip && is_vector && first.inst.op != Op::SSetvskip { 2 } else { 0 };
    }
    let uses_m0_early =
        second.class.is_vector_memory() || second.inst.indexes_registers() || second.inst.op == Op::SSendmsg;
    (uses_m0_early && first.writes & second.reads & scalars(Reg::M0) != 0 && !names_as_source(second, Reg::M0)).into()
}

/// How long an MFMA takes, read from a name such as `v_mfma_f32_32x32x4_2b_f16`.
struct Timing {
    passes: u8,
    /// Its inputs are narrower than `f32`, so on gfx942 and later it runs in the XDL unit.
    is_narrow: bool,
}

impl Timing {
    fn of(inst: &Inst) -> Self {
        let name = inst.op.name();
        let is_narrow = !name.ends_with("_f32");
        let has_blocks = name.contains("b_");
        let has_fp8 = matches!(inst.modifiers.extension, Extension::Mfma { cbsz, blgp, .. } if cbsz < 2 || blgp < 2);
        let is_slow =
            !inst.target.facts().hazards.xdl_unit || has_blocks || !is_narrow || name.ends_with("f8f6f4") && has_fp8;
        let passes = match () {
            _ if name.contains("_4x4x") => 2,
            _ if name.contains("_16x16x") => 4 << u8::from(is_slow),
            _ => 8 << u8::from(is_slow),
        };
        Self { passes, is_narrow }
    }
}

fn after_matrix(first: &Node, second: &Node) -> u8 {
    let is_memory = second.class.is_vector_memory();
    if !is_memory && !matches!(second.class, Class::Valu | Class::Transcendental) {
        return 0;
    }
    let (hazards, name) = (first.inst.target.facts().hazards, first.inst.op.name());
    let overwrites = |reg: Reg| second.inst.writes().overlaps(reg);
    let uses_result = vector_result(first).is_some_and(|result| reads(second, result) || overwrites(result));
    if name.ends_with("f64") {
        return match (name.contains("_4x4x"), is_memory && second.inst.results().is_empty()) {
            _ if !uses_result => 0,
            (true, true) => 9,
            (true, false) => 6,
            (false, true) => 18,
            (false, false) if hazards.late_matrix_results => 19,
            (false, false) => 11,
        };
    }
    let overwrites_addend = first.inst.sources().get(2).and_then(|addend| addend.reg()).is_some_and(overwrites);
    if !uses_result && !overwrites_addend {
        return 0;
    }
    let Timing { passes, is_narrow } = Timing::of(&first.inst);
    match () {
        _ if !uses_result && (name.starts_with("v_smfmac") || hazards.xdl_unit && !is_narrow) => 0,
        _ if !uses_result => passes - 1,
        _ if !hazards.xdl_unit => passes + 3,
        _ if !is_narrow => passes + 2,
        _ => passes + 3 + u8::from(hazards.late_matrix_results && passes > 2),
    }
}
