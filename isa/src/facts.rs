//! The features in which processors differ, and their values in each family.

use std::ops::RangeInclusive;

use crate::instruction_set::InstructionSet;
use crate::{Cache, Caches, Counter, Op, WaveSize};

#[derive(Clone, Debug)]
pub struct Facts {
    pub(crate) instruction_set: InstructionSet,
    /// What generic code that loads on it is built for.
    pub generic_name: Option<&'static str>,
    /// Linux's `AMDGPU_FAMILY_*` number.
    pub driver_family: u32,
    /// The first is the compiler's default.
    pub wave_sizes: &'static [WaveSize],

    /// General SGPRs that an instruction can name.
    pub sgprs: u16,
    /// VGPRs and AGPRs that one wave can be given.
    pub max_vgprs: u16,
    pub has_agprs: bool,
    /// Vector registers in a SIMD, counted at 64 lanes each.
    pub vgprs_per_simd: u16,
    /// Vector registers are handed out in blocks of this many, counted at 64 lanes each.
    pub vgpr_block: u16,
    /// `None` where every wave gets all its SGPRs.
    pub sgprs_per_simd: Option<u16>,
    /// A register range of two or more VGPRs starts at an even one.
    pub aligns_vgpr_ranges: bool,
    /// The 16-bit halves of a VGPR are registers of their own: writing or loading one leaves the other usable.
    pub has_half_registers: bool,
    /// Registers carry check bits, so a load into half of one zeroes the other half.
    pub has_sram_ecc: bool,

    /// The compute units that can share a workgroup: on RDNA the two of a workgroup processor.
    pub paired_units: u8,
    pub waves_per_simd: u8,
    /// In the paired units together.
    pub simds: u8,
    /// In the paired units together.
    pub lds_bytes: u32,
    pub max_workgroup_lds_bytes: u32,
    /// LDS is handed out in blocks of this many bytes.
    pub lds_block: u32,

    /// The hardware sets up scratch addressing, with no help from user SGPRs or the kernel's prologue.
    pub has_architected_scratch: bool,
    /// Workgroup ids arrive in TTMP9 (x) and TTMP7 (y, and z in the high half).
    pub has_workgroup_ids_in_ttmps: bool,
    pub has_kernarg_preload: bool,
    /// With XNACK on, a wave survives a page fault, and so can use any of the process's memory.
    pub has_xnack: bool,
    pub has_split_barrier: bool,
    /// MODE has the IEEE and DX10_CLAMP bits.
    pub has_ieee_mode: bool,
    /// An instruction in the long vector encoding may have a literal.
    pub has_long_literals: bool,
    /// How much of the clock `s_getreg_b32` can read.
    pub cycle_counter_bits: u8,

    /// An inline float fills both halves of a packed operand that has no modifier to choose a half.
    pub repeats_inline_floats: bool,
    /// `fp8` and `bf8` have no infinity and no negative zero, unlike the OCP's formats.
    pub has_fnuz_fp8: bool,
    pub matrix_layout: MatrixLayout,
    /// `ds_permute_b32` and `ds_bpermute_b32` move data within groups of this many lanes.
    pub permute_lanes: u8,

    /// The offset field of global and scratch instructions.
    pub global_offsets: RangeInclusive<i32>,
    /// A buffer resource chooses its own kind of range check, and its size of swizzled element.
    pub has_range_check_modes: bool,
    /// What vector stores and atomics with no result count on.
    pub store_counter: Counter,
    /// What scalar loads and messages count on.
    pub scalar_counter: Counter,
    /// The highest value of [`Counter::Lds`].
    pub lds_counter_max: u8,
    /// A wave issues nothing that would overflow a counter, so its oldest operation has then completed.
    pub stalls_on_full_counter: bool,

    /// The cache bits of a load or store at system scope.
    pub system_scope: Cache,
    /// The cache bits of an atomic at device scope. One that returns adds [`Cache::RETURN`].
    pub device_atomic: Cache,
    /// The cache bits of which any marks a load or store as coherent with other waves.
    pub coherence_bits: Cache,
    pub caches: Caches,
    pub system_release: Release,
    /// Stores to fine-grained host memory may stay in L2 until they are written back.
    pub caches_host_memory: bool,

    pub hazards: Hazards,
}

/// A release at system scope, as LLVM writes it: the write-back, a wait for all stores, and then the flag's store.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    pub write_back: Option<Op>,
    /// Of both the write-back and the store.
    pub cache: Cache,
}

/// Which lanes hold which elements of a matrix instruction's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixLayout {
    Mfma,
    /// Each 16 lanes hold the whole of A and B.
    RepeatedWmma,
    /// Each element is held once.
    SplitWmma,
}

impl MatrixLayout {
    /// An integer product with `clamp` saturates each time that it has taken this many bits of a row of A.
    pub fn bits_between_saturations(self) -> usize {
        if self == Self::RepeatedWmma { 16 } else { 64 }
    }
}

/// The dependencies that the hardware does not wait for by itself, after LLVM's subtarget features.
#[derive(Clone, Copy, Debug)]
pub struct Hazards {
    /// Some pairs of instructions must lie a number of wait states apart.
    pub wait_states: bool,
    /// A vector instruction is decoded while earlier ones execute, which adds to those pairs.
    pub overlapped_decoding: bool,
    /// MFMA with inputs narrower than `f32` has a unit of its own, with other latencies.
    pub xdl_unit: bool,
    /// The results of MFMA come later still.
    pub late_matrix_results: bool,
    /// A transcendental result is not forwarded to the next few vector instructions.
    pub transcendental_use: bool,
    /// In wave64, results are forwarded wrongly around a change of EXEC, and an SGPR may be overwritten while it is
    /// still being read as a lane mask.
    pub wave64_forwarding: bool,
    /// Once the VALU has read an SGPR pair, each later write to that pair must be waited for.
    pub sgpr_read: bool,
    /// Code may turn off the waits between the VALU and memory instructions, and then has to write them itself.
    pub expert_scheduling: bool,
    /// Under XNACK, a page fault repeats a whole run of memory instructions, so none may overwrite another's operands.
    pub clause_replay: bool,
}

impl Hazards {
    pub(crate) const NONE: Self = Self {
        wait_states: false,
        overlapped_decoding: false,
        xdl_unit: false,
        late_matrix_results: false,
        transcendental_use: false,
        wave64_forwarding: false,
        sgpr_read: false,
        expert_scheduling: false,
        clause_replay: false,
    };
}

impl Facts {
    /// Two thirds of RDNA's usual register file.
    pub(crate) const fn with_fewer_vgprs(self) -> Self {
        Self { vgprs_per_simd: 512, vgpr_block: 8, ..self }
    }
}

pub(crate) const CDNA2: Facts = Facts {
    instruction_set: InstructionSet::Cdna2,
    generic_name: None,
    driver_family: 141,
    wave_sizes: &[WaveSize::Wave64],
    sgprs: 102,
    max_vgprs: 512,
    has_agprs: true,
    vgprs_per_simd: 512,
    vgpr_block: 8,
    sgprs_per_simd: Some(800),
    aligns_vgpr_ranges: true,
    has_half_registers: false,
    has_sram_ecc: true,
    paired_units: 1,
    waves_per_simd: 8,
    simds: 4,
    lds_bytes: 64 << 10,
    max_workgroup_lds_bytes: 64 << 10,
    lds_block: 512,
    has_architected_scratch: false,
    has_workgroup_ids_in_ttmps: false,
    has_kernarg_preload: true,
    has_xnack: true,
    has_split_barrier: false,
    has_ieee_mode: true,
    has_long_literals: false,
    cycle_counter_bits: 0,
    repeats_inline_floats: false,
    has_fnuz_fp8: false,
    matrix_layout: MatrixLayout::Mfma,
    permute_lanes: 64,
    global_offsets: -4096..=4095,
    has_range_check_modes: false,
    store_counter: Counter::VectorMemory,
    scalar_counter: Counter::Lds,
    lds_counter_max: 15,
    stalls_on_full_counter: true,
    system_scope: Cache::GLC,
    device_atomic: Cache::NONE,
    coherence_bits: Cache::GLC,
    caches: Caches::CDNA2,
    system_release: Release { write_back: Some(Op::BufferWbl2), cache: Cache::NONE },
    caches_host_memory: false,
    hazards: Hazards { wait_states: true, clause_replay: true, ..Hazards::NONE },
};

pub(crate) const CDNA3: Facts = Facts {
    instruction_set: InstructionSet::Cdna3,
    generic_name: Some("gfx9-4-generic"),
    has_architected_scratch: true,
    has_fnuz_fp8: true,
    system_scope: Cache::SC0.with(Cache::SC1),
    coherence_bits: Cache::SC0.with(Cache::SC1),
    caches: Caches::CDNA3,
    system_release: Release { write_back: Some(Op::BufferWbl2), cache: Cache::SC0.with(Cache::SC1) },
    caches_host_memory: true,
    hazards: Hazards { overlapped_decoding: true, xdl_unit: true, ..CDNA2.hazards },
    ..CDNA2
};

pub(crate) const CDNA4: Facts = Facts {
    instruction_set: InstructionSet::Cdna4,
    lds_bytes: 160 << 10,
    max_workgroup_lds_bytes: 160 << 10,
    lds_block: 1280,
    has_fnuz_fp8: false,
    hazards: Hazards { late_matrix_results: true, ..CDNA3.hazards },
    ..CDNA3
};

pub(crate) const RDNA3: Facts = Facts {
    instruction_set: InstructionSet::Rdna3,
    generic_name: Some("gfx11-generic"),
    driver_family: 145,
    wave_sizes: &[WaveSize::Wave32, WaveSize::Wave64],
    has_long_literals: true,
    sgprs: 106,
    max_vgprs: 256,
    has_agprs: false,
    vgprs_per_simd: 768,
    vgpr_block: 12,
    sgprs_per_simd: None,
    aligns_vgpr_ranges: false,
    has_half_registers: true,
    has_sram_ecc: false,
    paired_units: 2,
    waves_per_simd: 16,
    lds_bytes: 128 << 10,
    has_architected_scratch: true,
    has_kernarg_preload: false,
    has_xnack: false,
    cycle_counter_bits: 20,
    repeats_inline_floats: true,
    matrix_layout: MatrixLayout::RepeatedWmma,
    permute_lanes: 32,
    has_range_check_modes: true,
    store_counter: Counter::VectorStore,
    lds_counter_max: 63,
    stalls_on_full_counter: false,
    caches: Caches::RDNA3,
    system_release: Release { write_back: None, cache: Cache::NONE },
    hazards: Hazards { transcendental_use: true, wave64_forwarding: true, ..Hazards::NONE },
    ..CDNA2
};

pub(crate) const RDNA3_5: Facts = Facts {
    instruction_set: InstructionSet::Rdna3_5,
    driver_family: 150,
    hazards: Hazards { transcendental_use: false, ..RDNA3.hazards },
    ..RDNA3
};

pub(crate) const RDNA4: Facts = Facts {
    instruction_set: InstructionSet::Rdna4,
    generic_name: Some("gfx12-generic"),
    driver_family: 152,
    has_workgroup_ids_in_ttmps: true,
    has_split_barrier: true,
    has_ieee_mode: false,
    cycle_counter_bits: 64,
    matrix_layout: MatrixLayout::SplitWmma,
    permute_lanes: 64,
    global_offsets: -(1 << 23)..=(1 << 23) - 1,
    scalar_counter: Counter::Scalar,
    system_scope: Cache::SCOPE_SYS,
    device_atomic: Cache::SCOPE_DEV,
    coherence_bits: Cache::SCOPE_SYS,
    caches: Caches::RDNA4,
    system_release: Release { write_back: Some(Op::GlobalWb), cache: Cache::SCOPE_SYS },
    caches_host_memory: true,
    hazards: Hazards { sgpr_read: true, expert_scheduling: true, ..Hazards::NONE },
    ..RDNA3
};
