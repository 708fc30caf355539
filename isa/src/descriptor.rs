//! The 64-byte kernel descriptor, and the initial registers that it asks for.

use crate::{DescriptorError, Reg, Target, WaveSize};

/// A value that the hardware can place in SGPRs before a wave starts, in the order in which they are placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SgprInput {
    PrivateSegmentBuffer,
    DispatchPointer,
    QueuePointer,
    KernargPointer,
    DispatchId,
    FlatScratchInit,
    PrivateSegmentSize,
    /// The last of the user SGPRs.
    PreloadedArguments,
    WorkgroupIdX,
    WorkgroupIdY,
    WorkgroupIdZ,
    WorkgroupInfo,
    /// Present when scratch is enabled and not architected.
    ScratchWaveOffset,
}

impl SgprInput {
    pub const ALL: [Self; 13] = [
        Self::PrivateSegmentBuffer,
        Self::DispatchPointer,
        Self::QueuePointer,
        Self::KernargPointer,
        Self::DispatchId,
        Self::FlatScratchInit,
        Self::PrivateSegmentSize,
        Self::PreloadedArguments,
        Self::WorkgroupIdX,
        Self::WorkgroupIdY,
        Self::WorkgroupIdZ,
        Self::WorkgroupInfo,
        Self::ScratchWaveOffset,
    ];

    /// The bit that enables it, if one bit does.
    fn switch(self) -> Option<Field> {
        let position = self as u32;
        match self {
            Self::PreloadedArguments | Self::ScratchWaveOffset => None,
            _ if self.is_user() => Some(Field::new(PROPERTIES, position, 1)),
            _ => Some(Field::new(RSRC2, position - 1, 1)),
        }
    }

    fn is_user(self) -> bool {
        self as u8 <= Self::PreloadedArguments as u8
    }
}

/// Where each enabled input arrives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SgprLayout([Option<Reg>; SgprInput::ALL.len()]);

impl SgprLayout {
    pub fn get(&self, input: SgprInput) -> Option<Reg> {
        self.0[input as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (SgprInput, Reg)> {
        SgprInput::ALL.into_iter().filter_map(|input| Some((input, self.get(input)?)))
    }

    /// One more than the highest SGPR that holds an input.
    pub fn end(&self) -> u16 {
        self.iter().map(|(_, reg)| reg.indices().end as u16).max().unwrap_or(0)
    }
}

/// Public fields may be changed freely. [`Descriptor::to_bytes`] rounds register counts up to their granules and
/// keeps every field that is not named here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    pub target: Target,
    pub wave_size: WaveSize,
    pub lds_bytes: u32,
    /// For each lane.
    pub private_bytes: u32,
    pub kernarg_bytes: u32,
    /// From the descriptor to the first instruction.
    pub entry_offset: i64,
    /// VGPRs and AGPRs together.
    pub vgprs: u16,
    /// The VGPR that is AGPR 0, on targets that have AGPRs.
    pub accum_offset: Option<u16>,
    /// On CDNA this includes the six that back VCC, FLAT_SCRATCH and XNACK_MASK. On RDNA it is always 106.
    pub sgprs: u16,
    /// The system SGPRs start here. It may exceed what the enabled inputs need.
    pub user_sgprs: u8,
    pub preload_words: u8,
    /// In words, from the start of the arguments.
    pub preload_offset: u16,
    /// From 1 to 3. The ids are packed into `v0`, ten bits each.
    pub workitem_id_dimensions: u8,
    pub has_scratch: bool,
    pub has_dynamic_stack: bool,
    words: [u32; 16],
}

/// How much of a kernel can be resident at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occupancy {
    /// As limited by registers alone.
    pub waves_per_simd: u32,
    /// In a compute unit; on RDNA, in a workgroup processor. Zero if a workgroup does not fit.
    pub workgroups: u32,
}

const RSRC3: usize = 11;
const RSRC1: usize = 12;
const RSRC2: usize = 13;
const PROPERTIES: usize = 14;

#[derive(Clone, Copy)]
struct Field {
    word: usize,
    shift: u32,
    mask: u32,
}

impl Field {
    const ACCUM_OFFSET: Self = Self::new(RSRC3, 0, 6);
    const VGPR_GRANULES: Self = Self::new(RSRC1, 0, 6);
    const SGPR_GRANULES: Self = Self::new(RSRC1, 6, 4);
    const FLOAT_MODE: Self = Self::new(RSRC1, 12, 8);
    const DX10_CLAMP: Self = Self::new(RSRC1, 21, 1);
    const IEEE_MODE: Self = Self::new(RSRC1, 23, 1);
    const FP16_OVERFLOW: Self = Self::new(RSRC1, 26, 1);
    const WGP_MODE: Self = Self::new(RSRC1, 29, 1);
    const SCRATCH: Self = Self::new(RSRC2, 0, 1);
    const USER_SGPRS: Self = Self::new(RSRC2, 1, 5);
    const WORKITEM_IDS: Self = Self::new(RSRC2, 11, 2);
    const WAVE32: Self = Self::new(PROPERTIES, 10, 1);
    const DYNAMIC_STACK: Self = Self::new(PROPERTIES, 11, 1);
    const PRELOAD_WORDS: Self = Self::new(PROPERTIES, 16, 7);
    const PRELOAD_OFFSET: Self = Self::new(PROPERTIES, 23, 9);

    const fn new(word: usize, shift: u32, width: u32) -> Self {
        Self { word, shift, mask: (1 << width) - 1 }
    }

    fn get(self, words: &[u32; 16]) -> u32 {
        words[self.word] >> self.shift & self.mask
    }

    fn set(self, words: &mut [u32; 16], value: u32) {
        words[self.word] = words[self.word] & !(self.mask << self.shift) | (value & self.mask) << self.shift;
    }
}

/// On CDNA, the SGPRs at the top of an allocation that stand behind special registers.
const RESERVED_SGPRS: u16 = 6;
const SGPR_GRANULE: u16 = 8;
const SGPR_BLOCK: u16 = 16;
const ACCUM_GRANULE: u16 = 4;
const MAX_WORKGROUP_SIZE: u32 = 1024;

impl Descriptor {
    pub const SIZE: usize = 64;

    pub fn parse(target: Target, bytes: &[u8; Self::SIZE]) -> Result<Self, DescriptorError> {
        let (chunks, _) = bytes.as_chunks();
        let words: [u32; 16] = std::array::from_fn(|index| u32::from_le_bytes(chunks[index]));
        let get = |field: Field| field.get(&words) as u16;
        let facts = target.facts();
        let is_wave32 = get(Field::WAVE32) != 0 && facts.wave_sizes.contains(&WaveSize::Wave32);
        let mut descriptor = Self {
            target,
            wave_size: if is_wave32 { WaveSize::Wave32 } else { WaveSize::Wave64 },
            lds_bytes: words[0],
            private_bytes: words[1],
            kernarg_bytes: words[2],
            entry_offset: (u64::from(words[5]) << 32 | u64::from(words[4])) as i64,
            vgprs: 0,
            accum_offset: facts.has_agprs.then(|| (get(Field::ACCUM_OFFSET) + 1) * ACCUM_GRANULE),
            sgprs: facts.sgprs_per_simd.map_or(facts.sgprs, |_| (get(Field::SGPR_GRANULES) + 1) * SGPR_GRANULE),
            user_sgprs: get(Field::USER_SGPRS) as u8,
            preload_words: get(Field::PRELOAD_WORDS) as u8,
            preload_offset: get(Field::PRELOAD_OFFSET),
            workitem_id_dimensions: get(Field::WORKITEM_IDS) as u8 + 1,
            has_scratch: get(Field::SCRATCH) != 0,
            has_dynamic_stack: get(Field::DYNAMIC_STACK) != 0,
            words,
        };
        descriptor.vgprs = (get(Field::VGPR_GRANULES) + 1) * descriptor.vgpr_granule();
        descriptor.validate()?;
        Ok(descriptor)
    }

    fn validate(&self) -> Result<(), DescriptorError> {
        let facts = self.target.facts();
        let max_preload = if facts.has_kernarg_preload { 16 } else { 0 };
        [
            ("VGPR count", self.vgprs, 1..=facts.max_vgprs),
            ("SGPR count", self.sgprs, 1..=128),
            ("accum_offset", self.accum_offset.unwrap_or(1), 1..=256),
            ("user SGPR count", self.user_sgprs.into(), 0..=31),
            ("kernarg preload length", self.preload_words.into(), 0..=max_preload),
            ("kernarg preload offset", self.preload_offset, 0..=511),
            ("number of work-item ids", self.workitem_id_dimensions.into(), 1..=3),
        ]
        .into_iter()
        .find(|(_, value, range)| !range.contains(value))
        .map_or(Ok(()), |(field, value, _)| Err(DescriptorError { field, value: value.into() }))
    }

    pub fn to_bytes(&self) -> Result<[u8; Self::SIZE], DescriptorError> {
        self.validate()?;
        let mut words = self.words;
        words[..3].copy_from_slice(&[self.lds_bytes, self.private_bytes, self.kernarg_bytes]);
        words[4..6].copy_from_slice(&[self.entry_offset as u32, (self.entry_offset >> 32) as u32]);
        let mut set = |field: Field, value: u16| field.set(&mut words, value.into());
        set(Field::VGPR_GRANULES, self.vgprs.div_ceil(self.vgpr_granule()) - 1);
        if let Some(offset) = self.accum_offset {
            set(Field::ACCUM_OFFSET, offset.div_ceil(ACCUM_GRANULE) - 1);
        }
        if self.target.facts().sgprs_per_simd.is_some() {
            set(Field::SGPR_GRANULES, self.sgprs.div_ceil(SGPR_GRANULE) - 1);
        }
        set(Field::USER_SGPRS, self.user_sgprs.into());
        set(Field::PRELOAD_WORDS, self.preload_words.into());
        set(Field::PRELOAD_OFFSET, self.preload_offset);
        set(Field::WORKITEM_IDS, u16::from(self.workitem_id_dimensions) - 1);
        set(Field::SCRATCH, self.has_scratch.into());
        set(Field::DYNAMIC_STACK, self.has_dynamic_stack.into());
        set(Field::WAVE32, (self.wave_size == WaveSize::Wave32).into());
        Ok(std::array::from_fn(|index| words[index / 4].to_le_bytes()[index % 4]))
    }

    /// The step in which the descriptor counts VGPRs.
    pub fn vgpr_granule(&self) -> u16 {
        if self.target.facts().has_agprs || self.wave_size == WaveSize::Wave32 { 8 } else { 4 }
    }

    fn allocated_sgprs(&self) -> u16 {
        self.sgprs.next_multiple_of(SGPR_BLOCK)
    }

    /// The general SGPRs that lie within the allocation. On CDNA the top six of it may also back special registers.
    pub fn sgpr_limit(&self) -> u16 {
        self.allocated_sgprs().min(self.target.facts().sgprs)
    }

    /// Raises the allocation until `s0` to `s[count - 1]` are usable beside all the special registers.
    pub fn reserve_sgprs(&mut self, count: u16) {
        if self.target.facts().sgprs_per_simd.is_some() {
            self.sgprs = self.sgprs.max((count + RESERVED_SGPRS).next_multiple_of(SGPR_GRANULE));
        }
    }

    pub fn has_input(&self, input: SgprInput) -> bool {
        self.input_words(input) != 0
    }

    /// Whether code may take all of [`Reg::WORKGROUP_Y_AND_Z`] for y, since it does not ask for z.
    pub fn has_unmasked_workgroup_y(&self) -> bool {
        self.target.facts().has_workgroup_ids_in_ttmps
            && self.has_input(SgprInput::WorkgroupIdY)
            && !self.has_input(SgprInput::WorkgroupIdZ)
    }

    /// Has no effect on the two inputs that follow from `preload_words` and `has_scratch`. It leaves `user_sgprs`
    /// alone: see [`Descriptor::needed_user_sgprs`].
    pub fn set_input(&mut self, input: SgprInput, is_enabled: bool) {
        if let Some(field) = input.switch() {
            field.set(&mut self.words, is_enabled.into());
        }
    }

    fn input_words(&self, input: SgprInput) -> u8 {
        match input {
            SgprInput::PreloadedArguments => self.preload_words,
            SgprInput::ScratchWaveOffset => (self.has_scratch && !self.target.facts().has_architected_scratch).into(),
            _ if input.switch().is_some_and(|field| field.get(&self.words) == 0) => 0,
            SgprInput::PrivateSegmentBuffer => 4,
            SgprInput::PrivateSegmentSize => 1,
            _ if input.is_user() => 2,
            _ => 1,
        }
    }

    /// What the enabled user inputs add up to.
    pub fn needed_user_sgprs(&self) -> u8 {
        SgprInput::ALL.into_iter().filter(|input| input.is_user()).map(|input| self.input_words(input)).sum()
    }

    pub fn sgpr_layout(&self) -> SgprLayout {
        let mut next = 0;
        SgprLayout(SgprInput::ALL.map(|input| {
            if input == SgprInput::WorkgroupIdX {
                next = self.user_sgprs.into();
            }
            let reg = Reg::scalar(next, self.input_words(input));
            next += u16::from(reg.count);
            (reg.count != 0).then_some(reg)
        }))
    }

    /// The MODE register at entry: rounding in bits 0 to 3, denormals in 4 to 7, DX10_CLAMP in 8, IEEE in 9 and
    /// FP16_OVFL in 23. gfx12 has no bits 8 and 9.
    pub fn initial_mode(&self) -> u32 {
        let get = |field: Field| field.get(&self.words);
        let has_ieee_mode = self.target.facts().has_ieee_mode;
        let legacy = if has_ieee_mode { get(Field::DX10_CLAMP) << 8 | get(Field::IEEE_MODE) << 9 } else { 0 };
        get(Field::FLOAT_MODE) | legacy | get(Field::FP16_OVERFLOW) << 23
    }

    /// For workgroups of this many threads, each with `lds_bytes` of static and dynamic LDS together.
    pub fn occupancy(&self, workgroup_size: u32, lds_bytes: u32) -> Occupancy {
        let facts = self.target.facts();
        let per_wave64 = 64 / self.wave_size.lanes();
        let vgprs = u32::from(self.vgprs.max(1)).next_multiple_of(u32::from(facts.vgpr_block) * per_wave64);
        let by_vgprs = u32::from(facts.vgprs_per_simd) * per_wave64 / vgprs;
        let by_sgprs = facts.sgprs_per_simd.map_or(u16::MAX, |total| total / self.allocated_sgprs().max(1));
        let waves_per_simd = by_vgprs.min(by_sgprs.into()).min(facts.waves_per_simd.into());
        if workgroup_size > MAX_WORKGROUP_SIZE || lds_bytes > facts.max_workgroup_lds_bytes {
            return Occupancy { waves_per_simd, workgroups: 0 };
        }
        // In RDNA's CU mode a workgroup stays within one half of a workgroup processor.
        let parts = if Field::WGP_MODE.get(&self.words) == 0 { facts.paired_units.into() } else { 1 };
        let waves = workgroup_size.max(1).div_ceil(self.wave_size.lanes());
        let by_waves = waves_per_simd * (u32::from(facts.simds) / parts) / waves;
        let by_lds = (facts.lds_bytes / parts).checked_div(lds_bytes.next_multiple_of(facts.lds_block));
        Occupancy { waves_per_simd, workgroups: by_waves.min(by_lds.unwrap_or(u32::MAX)) * parts }
    }
}
