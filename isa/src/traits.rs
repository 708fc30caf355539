//! What an operation's name says about it, worked out once for each.

use std::sync::OnceLock;

use crate::{Atomic, AtomicOp, AtomicType, Class, Half, MemoryKind, Op};

pub(crate) struct Traits {
    pub class: Class,
    pub access: Option<Access>,
    /// For two-address LDS instructions, the elements that one step of an offset skips.
    pub pair_stride: Option<u8>,
    pub reads_exec: bool,
    pub reads_vcc: bool,
    pub reads_scc: bool,
    pub reads_m0: bool,
    pub reads_result: bool,
    pub writes_exec: bool,
    pub writes_scc: bool,
    pub writes_m0: bool,
    /// It swaps its two operands.
    pub writes_source: bool,
    pub indexes_registers: bool,
    pub has_signed_immediate: bool,
    pub is_mixed_precision: bool,
    pub is_message: bool,
    pub has_cache_bits: bool,
    /// An atomic outside LDS, which a cache bit makes return.
    pub is_atomic: bool,
    /// A memory instruction that no counter tracks.
    pub is_uncounted: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub kind: MemoryKind,
    pub bytes: u8,
    pub is_signed: bool,
    pub half: Option<Half>,
}

const WRITE_SCC: &str = "s_add_i32 s_add_u32 s_sub_i32 s_sub_u32 s_addc s_subb s_addk s_min_i s_min_u s_max_i s_max_u \
    s_and s_or s_xor s_nand s_nor s_xnor s_not s_lshl s_lshr s_ashr s_bfe s_abs s_wqm s_bcnt s_quadmask s_cmp s_bitcmp \
    s_barrier_signal_isfirst s_barrier_leave s_alloc_vgpr";
const READ_SCC: &str = "s_addc s_subb s_cselect s_cmov s_cbranch_scc";
const READ_RESULT: &str = "s_addk s_mulk s_cmov s_bitset s_fmac v_mac_ v_fmac_ v_pk_fmac v_dot2c v_dot4c v_dot8c \
    v_smfmac v_swmmac v_writelane v_swap v_permlane v_cvt_pkaccum v_fma_mixlo v_fma_mixhi v_movreld v_movrelsd \
    s_movreld s_movrelsd v_cvt_sr_ v_cvt_pk_fp8 v_cvt_pk_bf8 v_cvt_scalef32_sr_pk_fp4 v_cvt_scalef32_pk_fp4";
const READ_M0: &str = "s_sendmsg s_ttracedata s_set_gpr_idx_on s_set_gpr_idx_idx s_set_gpr_idx_mode ds_gws ds_append \
    ds_consume ds_read_addtid ds_write_addtid ds_ordered_count";
const SIGNED_IMMEDIATE: &str = "s_branch s_cbranch s_call s_subvector s_barrier_wait";
const TRANSCENDENTAL: &str = "v_exp_ v_log_ v_rcp_ v_rsq_ v_sqrt_ v_sin_ v_cos_ v_s_";

fn starts_with_any(name: &str, prefixes: &str) -> bool {
    prefixes.split_ascii_whitespace().any(|prefix| name.starts_with(prefix))
}

impl Traits {
    pub fn of(op: Op) -> &'static Self {
        static TRAITS: [OnceLock<Traits>; Op::ALL.len()] = [const { OnceLock::new() }; _];
        TRAITS[op as usize].get_or_init(|| Self::new(op.name()))
    }

    fn new(name: &str) -> Self {
        let starts = |prefixes| starts_with_any(name, prefixes);
        let class = class(name);
        let access = match class {
            Class::Ds => lds_access(name),
            Class::Smem | Class::Vmem | Class::Flat => memory_access(name),
            _ => None,
        };
        let changes_exec = name.contains("_saveexec") || name.contains("_wrexec");
        let indexes_registers = name.contains("_movrel") || starts("v_swaprel s_set_gpr_idx_on");
        let is_vector = class.is_vector_alu() || class.is_vector_memory();
        let is_half_load = name.contains("_d16") && (name.contains("_load") || name.contains("_read"));
        let pair_stride = if name.contains("2st64") { 64 } else { 1 };
        Self {
            class,
            access,
            pair_stride: starts("ds_read2 ds_write2 ds_wrxchg2").then_some(pair_stride),
            reads_exec: is_vector && !starts("v_readlane v_writelane") || changes_exec || starts("s_cbranch_exec"),
            reads_vcc: starts("v_div_fmas s_cbranch_vcc"),
            reads_scc: starts(READ_SCC),
            reads_m0: starts(READ_M0) && !starts("s_sendmsg_rtn") || indexes_registers || name.contains("_lds_"),
            reads_result: starts(READ_RESULT) || is_half_load,
            writes_exec: changes_exec || starts("v_cmpx"),
            writes_scc: starts(WRITE_SCC),
            writes_m0: starts("s_set_gpr_idx_on s_set_gpr_idx_idx s_set_gpr_idx_mode"),
            writes_source: starts("v_swap") || starts("v_permlane") && name.contains("_swap"),
            indexes_registers,
            has_signed_immediate: starts(SIGNED_IMMEDIATE)
                || starts("s_movk s_cmovk s_addk s_mulk s_cmpk") && name.ends_with("_i32"),
            is_mixed_precision: starts("v_fma_mix"),
            is_atomic: name.contains("_atomic_"),
            has_cache_bits: access.is_some()
                || starts("buffer_wbl2 buffer_inv global_inv global_wb") && name != "buffer_invl2",
            is_message: starts("s_sendmsg s_get_barrier_state s_barrier_signal_isfirst"),
            is_uncounted: name.contains("prefetch") || starts("buffer_gl0_inv buffer_gl1_inv"),
        }
    }
}

fn class(name: &str) -> Class {
    [
        ("v_mfma v_smfmac v_wmma v_swmmac", Class::Matrix),
        (TRANSCENDENTAL, Class::Transcendental),
        ("v_", Class::Valu),
        ("ds_", Class::Ds),
        ("flat_", Class::Flat),
        ("global_ scratch_ buffer_ tbuffer_", Class::Vmem),
        ("s_load s_store s_buffer s_scratch s_atomic s_dcache s_mem s_atc s_gl1 s_prefetch", Class::Smem),
    ]
    .into_iter()
    .find(|(prefixes, _)| starts_with_any(name, prefixes))
    .map_or(Class::Salu, |(_, class)| class)
}

impl Access {
    fn new(kind: MemoryKind, bytes: u8, name: &str) -> Self {
        let half =
            if name.ends_with("_d16_hi") { Some(Half::High) } else { name.ends_with("_d16").then_some(Half::Low) };
        Self { kind, bytes, is_signed: false, half }
    }

    fn irregular(writes: bool) -> Self {
        Self::new(MemoryKind::Irregular { writes }, 0, "")
    }

    fn atomic(op: AtomicOp, ty: AtomicType, bytes: u8) -> Self {
        Self::new(MemoryKind::Atomic(Atomic { op, ty, returns: false }), bytes, "")
    }
}

fn atomic_op(name: &str) -> Option<AtomicOp> {
    [
        ("swap wrxchg", AtomicOp::Swap),
        ("cmpswap cmpst", AtomicOp::CompareSwap),
        ("add pk_add", AtomicOp::Add),
        ("csub sub_clamp", AtomicOp::SubClamp),
        ("sub", AtomicOp::Sub),
        ("rsub", AtomicOp::ReverseSub),
        ("cond_sub", AtomicOp::CondSub),
        ("min smin umin", AtomicOp::Min),
        ("max smax umax", AtomicOp::Max),
        ("and", AtomicOp::And),
        ("or_", AtomicOp::Or),
        ("xor", AtomicOp::Xor),
        ("inc", AtomicOp::Inc),
        ("dec", AtomicOp::Dec),
        ("mskor", AtomicOp::MaskOr),
        ("wrap", AtomicOp::Wrap),
    ]
    .into_iter()
    .find(|(prefixes, _)| starts_with_any(name, prefixes) || name == prefixes.trim_end_matches('_'))
    .map(|(_, op)| op)
}

/// `operation` is what follows `ds_` or `_atomic_`.
fn atomic(operation: &str) -> Option<Access> {
    let ty = match operation.rsplit('_').next()? {
        "f16" => AtomicType::PackedF16,
        "bf16" => AtomicType::PackedBf16,
        "f32" | "f64" => AtomicType::Float,
        "i32" | "i64" => AtomicType::Signed,
        _ if starts_with_any(operation, "smin smax") => AtomicType::Signed,
        _ => AtomicType::Unsigned,
    };
    let bytes = if operation.ends_with("64") || operation.ends_with("_x2") { 8 } else { 4 };
    Some(Access::atomic(atomic_op(operation)?, ty, bytes))
}

/// The number in a part of a name such as `b128`.
fn bits_in(part: &str) -> Option<u8> {
    part.strip_prefix(['b', 'i', 'u'])?.parse().ok()
}

fn lds_access(name: &str) -> Option<Access> {
    let operation = name.strip_prefix("ds_")?;
    if starts_with_any(operation, "nop gws swizzle permute bpermute ordered_count add_gs_reg sub_gs_reg") {
        return None;
    }
    if !starts_with_any(operation, "read write") {
        return Some(atomic(operation).unwrap_or(Access::irregular(true)));
    }
    let mut widths = operation.split('_').filter_map(bits_in);
    let bytes = widths.next()? / 8;
    let kind = match widths.next() {
        Some(element_bits) => MemoryKind::TransposingLoad { element_bits },
        None if operation.starts_with("read") => MemoryKind::Load,
        None => MemoryKind::Store,
    };
    Some(Access { is_signed: operation.contains("_i"), ..Access::new(kind, bytes, name) })
}

fn memory_access(name: &str) -> Option<Access> {
    if let Some((_, operation)) = name.split_once("_atomic_") {
        return Some(atomic(operation).unwrap_or(Access::irregular(true)));
    }
    let (kind, rest) = match name.split_once("_load_") {
        Some((_, rest)) => (MemoryKind::Load, rest.trim_start_matches("lds_")),
        None => (MemoryKind::Store, name.split_once("_store_")?.1),
    };
    let (kind, bytes, is_signed) = match rest.split('_').next()? {
        _ if name.starts_with("s_scratch") => return Some(Access::irregular(kind == MemoryKind::Store)),
        "ubyte" | "byte" => (kind, 1, false),
        "sbyte" => (kind, 1, true),
        "ushort" | "short" => (kind, 2, false),
        "sshort" => (kind, 2, true),
        "dword" | "addtid" => (kind, 4, false),
        "tr" if rest == "tr_b64" => (MemoryKind::TransposingLoad { element_bits: 8 }, 8, false),
        "tr" => (MemoryKind::TransposingLoad { element_bits: 16 }, 16, false),
        width => match width.strip_prefix("dwordx").and_then(|words| words.parse::<u8>().ok()) {
            Some(words) => (kind, 4 * words, false),
            None => return Some(Access::irregular(kind == MemoryKind::Store)),
        },
    };
    Some(Access { is_signed, ..Access::new(kind, bytes, name) })
}
