//! A vector memory instruction, with its operands resolved.

use consan_isa::{Address, Half, Memory, Reg};

use crate::handler::{Setup, Unsupported};
use crate::registers::{EXEC, Registers, ZERO};
use crate::scalar::Source;

/// Where in a wave's registers the parts of an address lie.
#[derive(Clone, Copy)]
pub enum Addressing {
    /// With no `base`, M0 plus four bytes a lane. The second offset is that of a two-address instruction.
    Lds {
        base: Option<u16>,
        offset: u32,
        second: Option<u32>,
    },
    /// A 64-bit address in each lane. If it `is_flat`, it may lie in LDS or scratch.
    Pointer {
        row: u16,
        offset: i64,
        is_flat: bool,
    },
    /// With no `lane`, four bytes a lane.
    Global {
        base: u8,
        lane: Option<u16>,
        offset: i64,
    },
    Scratch {
        base: u8,
        lane: Option<u16>,
        offset: u32,
    },
    Buffer(BufferAddressing),
}

#[derive(Clone, Copy)]
pub struct BufferAddressing {
    pub resource: u8,
    pub scalar_offset: Source,
    pub index: Option<u16>,
    pub lane_offset: Option<u16>,
    pub offset: u32,
    pub has_check_modes: bool,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub instruction: u64,
    pub memory: Memory,
    pub addressing: Addressing,
    pub lanes: usize,
    /// For each lane and each address.
    pub bytes: usize,
    pub result: Option<u16>,
    pub data: [Option<u16>; 2],
    pub is_coherent: bool,
    pub keeps_other_half: bool,
}

impl Access {
    pub fn new(memory: &Memory, setup: &Setup, instruction: u64) -> Result<Self, Unsupported> {
        let row = |reg: Reg| setup.row_of(reg);
        let addressing = match memory.address {
            Address::Lds { base, offset } => Addressing::Lds { base: Some(row(base)), offset, second: None },
            Address::LdsPair { base, offsets } => {
                Addressing::Lds { base: Some(row(base)), offset: offsets[0], second: Some(offsets[1]) }
            }
            Address::LdsByLane { offset } => Addressing::Lds { base: None, offset, second: None },
            Address::Flat { pointer, offset } => {
                Addressing::Pointer { row: row(pointer), offset: offset.into(), is_flat: true }
            }
            Address::Global { base: None, lane, offset } => {
                Addressing::Pointer { row: row(lane), offset: offset.into(), is_flat: false }
            }
            Address::Global { base: Some(base), lane, offset } => {
                Addressing::Global { base: base.index as u8, lane: Some(row(lane)), offset: offset.into() }
            }
            Address::GlobalByLane { base, offset } => {
                Addressing::Global { base: base.index as u8, lane: None, offset: offset.into() }
            }
            Address::Scratch { base, lane, offset } => Addressing::Scratch {
                base: base.map_or(ZERO, |base| base.index as u8),
                lane: lane.map(row),
                offset: offset as u32,
            },
            Address::Buffer { resource, scalar_offset, index, lane_offset, offset } => {
                Addressing::Buffer(BufferAddressing {
                    resource: resource.index as u8,
                    scalar_offset: Source::of(&scalar_offset),
                    index: index.map(row),
                    lane_offset: lane_offset.map(row),
                    offset,
                    has_check_modes: setup.target.facts().has_range_check_modes,
                })
            }
            Address::Scalar { .. } | Address::ScalarBuffer { .. } => return Err(Unsupported),
        };
        Ok(Self {
            instruction,
            memory: *memory,
            addressing,
            lanes: setup.lanes,
            bytes: memory.bytes.into(),
            result: memory.result.map(row),
            data: [memory.data, memory.data2].map(|reg| reg.map(row)),
            is_coherent: memory.cache.intersects(setup.target.facts().coherence_bits),
            keeps_other_half: !setup.target.facts().has_sram_ecc,
        })
    }

    #[inline(always)]
    pub fn exec(&self, registers: &Registers) -> u64 {
        registers.mask(EXEC, self.lanes)
    }

    pub fn is_in_lds(&self) -> bool {
        matches!(self.addressing, Addressing::Lds { .. })
    }

    /// The rows that the value at one address takes.
    pub fn words(&self) -> usize {
        self.bytes.div_ceil(4)
    }

    pub fn narrowing(&self) -> Narrowing {
        let (shift, written) = match self.memory.half {
            None => (0, u32::MAX),
            Some(Half::Low) => (0, 0xffff),
            Some(Half::High) => (16, 0xffff_0000),
        };
        let extension = if self.memory.is_signed { 32 - 8 * self.bytes.min(4) as u32 } else { 0 };
        Narrowing { extension, shift, written, kept: if self.keeps_other_half { !written } else { 0 } }
    }
}

/// How one or two bytes lie in a register. It leaves whole words as they are.
#[derive(Clone, Copy)]
pub struct Narrowing {
    /// The bits that the sign fills.
    pub extension: u32,
    pub shift: u32,
    pub written: u32,
    pub kept: u32,
}

impl Narrowing {
    #[inline(always)]
    pub fn merge(self, old: u32, loaded: u32) -> u32 {
        let extended = ((loaded << self.extension) as i32 >> self.extension) as u32;
        old & self.kept | extended << self.shift & self.written
    }
}

#[inline(always)]
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
