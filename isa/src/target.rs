//! The supported processors, and one table of facts for each.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::{Cache, Counter, UnsupportedTarget};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Gfx90a,
    Gfx942,
    Gfx950,
    Gfx1100,
    Gfx1201,
}

/// Targets of one generation share their instruction formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generation {
    Cdna,
    Rdna3,
    Rdna4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveSize {
    Wave32,
    Wave64,
}

impl WaveSize {
    pub const fn lanes(self) -> u32 {
        32 * self.mask_words() as u32
    }

    /// The number of SGPRs that hold a bit for each lane.
    pub const fn mask_words(self) -> u8 {
        match self {
            Self::Wave32 => 1,
            Self::Wave64 => 2,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Facts {
    pub name: &'static str,
    pub generation: Generation,
    /// Major, minor and stepping.
    pub version: [u8; 3],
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
    pub waves_per_simd: u8,
    /// In a compute unit; on RDNA, in a workgroup processor, which is two of them.
    pub simds: u8,
    /// In a compute unit; on RDNA, in a workgroup processor.
    pub lds_bytes: u32,
    pub max_workgroup_lds_bytes: u32,
    /// LDS is handed out in blocks of this many bytes.
    pub lds_block: u32,
    /// The hardware sets up scratch addressing, with no help from user SGPRs or the kernel's prologue.
    pub has_architected_scratch: bool,
    /// Workgroup ids arrive in TTMP9 (x) and TTMP7 (y, and z in the high half).
    pub has_workgroup_ids_in_ttmps: bool,
    pub has_kernarg_preload: bool,
    pub has_split_barrier: bool,
    /// Registers carry check bits, so a load into half of one zeroes the other half.
    pub has_sram_ecc: bool,
    /// A register range of two or more VGPRs starts at an even one.
    pub aligns_vgpr_ranges: bool,
    /// The offset field of global and scratch instructions.
    pub global_offsets: RangeInclusive<i32>,
    /// What vector stores and atomics with no result count on.
    pub store_counter: Counter,
    /// What scalar loads and messages count on.
    pub scalar_counter: Counter,
    /// The cache bits of a load or store at system scope.
    pub system_scope: Cache,
    /// The cache bits of an atomic at device scope. One that returns adds [`Cache::RETURN`].
    pub device_atomic: Cache,
    /// The cache bits of which any marks a load or store as coherent with other waves.
    pub coherence_bits: Cache,
}

const GFX90A: Facts = Facts {
    name: "gfx90a",
    generation: Generation::Cdna,
    version: [9, 0, 10],
    wave_sizes: &[WaveSize::Wave64],
    sgprs: 102,
    max_vgprs: 512,
    has_agprs: true,
    vgprs_per_simd: 512,
    vgpr_block: 8,
    sgprs_per_simd: Some(800),
    waves_per_simd: 8,
    simds: 4,
    lds_bytes: 64 << 10,
    max_workgroup_lds_bytes: 64 << 10,
    lds_block: 512,
    has_architected_scratch: false,
    has_workgroup_ids_in_ttmps: false,
    has_kernarg_preload: true,
    has_split_barrier: false,
    has_sram_ecc: true,
    aligns_vgpr_ranges: true,
    global_offsets: -4096..=4095,
    store_counter: Counter::VectorMemory,
    scalar_counter: Counter::Lds,
    system_scope: Cache::GLC,
    device_atomic: Cache::NONE,
    coherence_bits: Cache::GLC,
};

const GFX942: Facts = Facts {
    name: "gfx942",
    version: [9, 4, 2],
    has_architected_scratch: true,
    system_scope: Cache::SC0.with(Cache::SC1),
    coherence_bits: Cache::SC0.with(Cache::SC1),
    ..GFX90A
};

const GFX950: Facts = Facts {
    name: "gfx950",
    version: [9, 5, 0],
    lds_bytes: 160 << 10,
    max_workgroup_lds_bytes: 160 << 10,
    lds_block: 1280,
    ..GFX942
};

const GFX1100: Facts = Facts {
    name: "gfx1100",
    generation: Generation::Rdna3,
    version: [11, 0, 0],
    wave_sizes: &[WaveSize::Wave32, WaveSize::Wave64],
    sgprs: 106,
    max_vgprs: 256,
    has_agprs: false,
    vgprs_per_simd: 768,
    vgpr_block: 12,
    sgprs_per_simd: None,
    waves_per_simd: 16,
    lds_bytes: 128 << 10,
    has_architected_scratch: true,
    has_kernarg_preload: false,
    has_sram_ecc: false,
    aligns_vgpr_ranges: false,
    store_counter: Counter::VectorStore,
    ..GFX90A
};

const GFX1201: Facts = Facts {
    name: "gfx1201",
    generation: Generation::Rdna4,
    version: [12, 0, 1],
    has_workgroup_ids_in_ttmps: true,
    has_split_barrier: true,
    global_offsets: -(1 << 23)..=(1 << 23) - 1,
    scalar_counter: Counter::Scalar,
    system_scope: Cache::SCOPE_SYS,
    device_atomic: Cache::SCOPE_DEV,
    coherence_bits: Cache::SCOPE_SYS,
    ..GFX1100
};

impl Target {
    pub const ALL: [Self; 5] = [Self::Gfx90a, Self::Gfx942, Self::Gfx950, Self::Gfx1100, Self::Gfx1201];

    pub fn facts(self) -> &'static Facts {
        static FACTS: [Facts; 5] = [GFX90A, GFX942, GFX950, GFX1100, GFX1201];
        &FACTS[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.facts().name
    }

    pub fn generation(self) -> Generation {
        self.facts().generation
    }

    pub fn default_wave_size(self) -> WaveSize {
        self.facts().wave_sizes[0]
    }
}

impl FromStr for Target {
    type Err = UnsupportedTarget;

    /// Features, as in `gfx90a:xnack-`, are ignored.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.split_once(':').map_or(text, |(name, _)| name);
        Self::ALL.into_iter().find(|target| target.name() == name).ok_or_else(|| UnsupportedTarget(name.to_owned()))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How much of a kernel can be resident at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occupancy {
    /// As limited by registers alone.
    pub waves_per_simd: u32,
    /// In a compute unit; on RDNA, in a workgroup processor. Zero if a workgroup does not fit.
    pub workgroups: u32,
}
