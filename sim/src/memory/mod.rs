//! Instructions that reach memory, and the rest of those that the memory units run.
//!
//! [`general`] carries out any vector access, a lane at a time. [`fast`] takes the common ones, checks their bounds
//! once for the wave, and falls back on [`general`] for anything unusual, errors included.

mod atomic;
mod buffer;
mod contiguous;
mod exchange;
mod fast;
mod general;
mod global;
mod global_barrier;
mod movers;
mod scalar;
mod survey;

use std::sync::atomic::{Ordering, fence};

pub use buffer::{SCRATCH_RESOURCE, SCRATCH_WAVE_OFFSET};
use consan_isa::{Address, Class, Half, Inst, Memory, MemoryKind, Op, Reg};
pub use global::copy_whole;
pub use global_barrier::GlobalBarriers;

use crate::handler::{Flow, Handler, Setup, Unsupported};
use crate::registers::{EXEC, ROWS, Registers, ZERO};
use crate::scalar::Source;

/// `None` if the instruction has no effect here.
pub fn compile(inst: &Inst, setup: &Setup, address: u64) -> Result<Option<Handler>, Unsupported> {
    let Some(memory) = inst.memory() else { return compile_other(inst, setup) };
    if inst.class() == Class::Smem {
        return scalar::compile(inst, &memory, address).map(Some);
    }
    let mut access = Access::new(&memory, setup, address)?;
    let after = match memory.kind {
        MemoryKind::Load | MemoryKind::Store | MemoryKind::Atomic(_) => None,
        MemoryKind::TransposingLoad { element_bits } => Some(exchange::transpose(&access, element_bits)),
        MemoryKind::LoadToLds { lds_offset, stride } => {
            access.result = Some(ROWS as u16);
            Some(general::write_to_lds(access, lds_offset, stride))
        }
        MemoryKind::Irregular { .. } if matches!(inst.op, Op::DsAppend | Op::DsConsume) => {
            return Ok(Some(general::count_lanes(access, inst.op == Op::DsAppend)));
        }
        MemoryKind::Irregular { .. } => return Err(Unsupported),
    };
    let handler = fast::compile(access).unwrap_or_else(|| Box::new(move |wave| general::run(wave, &access)));
    Ok(Some(match after {
        None => handler,
        Some(after) => Box::new(move |wave| match handler(wave) {
            Flow::Stop => Flow::Stop,
            _ => after(wave),
        }),
    }))
}

fn compile_other(inst: &Inst, setup: &Setup) -> Result<Option<Handler>, Unsupported> {
    Ok(Some(match inst.op {
        Op::DsPermuteB32 | Op::DsBpermuteB32 | Op::DsBpermuteFiB32 | Op::DsSwizzleB32 => {
            exchange::compile(inst, setup)?
        }
        Op::DsGwsInit | Op::DsGwsBarrier => global_barrier::compile(inst, setup)?,
        Op::SMemtime | Op::SMemrealtime => scalar::read_clock(inst)?,
        // The host's caches are coherent, but it lets a load pass an earlier store.
        Op::BufferInv
        | Op::BufferInvl2
        | Op::BufferWbinvl1
        | Op::BufferWbinvl1Vol
        | Op::BufferWbl2
        | Op::BufferGl1Inv
        | Op::GlobalInv
        | Op::GlobalWb
        | Op::GlobalWbinv => Box::new(|_| {
            fence(Ordering::SeqCst);
            Flow::Next
        }),
        Op::BufferGl0Inv | Op::DsNop => return Ok(None),
        // Cache control, probes and prefetches.
        _ if inst.class() == Class::Smem => return Ok(None),
        _ => return Err(Unsupported),
    }))
}

/// An address's parts, as places in a wave's registers.
#[derive(Clone, Copy)]
enum Place {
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
    Buffer(BufferPlace),
}

#[derive(Clone, Copy)]
struct BufferPlace {
    resource: u8,
    scalar_offset: Source,
    index: Option<u16>,
    lane_offset: Option<u16>,
    offset: u32,
    has_check_modes: bool,
}

/// A vector memory instruction, with its operands resolved.
#[derive(Clone, Copy)]
struct Access {
    instruction: u64,
    memory: Memory,
    place: Place,
    lanes: usize,
    /// For each lane and each address.
    bytes: usize,
    result: Option<u16>,
    data: [Option<u16>; 2],
    is_coherent: bool,
    keeps_other_half: bool,
}

impl Access {
    fn new(memory: &Memory, setup: &Setup, instruction: u64) -> Result<Self, Unsupported> {
        let row = |reg: Reg| setup.row_of(reg);
        let place = match memory.address {
            Address::Lds { base, offset } => Place::Lds { base: Some(row(base)), offset, second: None },
            Address::LdsPair { base, offsets } => {
                Place::Lds { base: Some(row(base)), offset: offsets[0], second: Some(offsets[1]) }
            }
            Address::LdsByLane { offset } => Place::Lds { base: None, offset, second: None },
            Address::Flat { pointer, offset } => {
                Place::Pointer { row: row(pointer), offset: offset.into(), is_flat: true }
            }
            Address::Global { base: None, lane, offset } => {
                Place::Pointer { row: row(lane), offset: offset.into(), is_flat: false }
            }
            Address::Global { base: Some(base), lane, offset } => {
                Place::Global { base: base.index as u8, lane: Some(row(lane)), offset: offset.into() }
            }
            Address::GlobalByLane { base, offset } => {
                Place::Global { base: base.index as u8, lane: None, offset: offset.into() }
            }
            Address::Scratch { base, lane, offset } => Place::Scratch {
                base: base.map_or(ZERO, |base| base.index as u8),
                lane: lane.map(row),
                offset: offset as u32,
            },
            Address::Buffer { resource, scalar_offset, index, lane_offset, offset } => Place::Buffer(BufferPlace {
                resource: resource.index as u8,
                scalar_offset: Source::of(&scalar_offset),
                index: index.map(row),
                lane_offset: lane_offset.map(row),
                offset,
                has_check_modes: setup.target.facts().has_range_check_modes,
            }),
            Address::Scalar { .. } | Address::ScalarBuffer { .. } => return Err(Unsupported),
        };
        Ok(Self {
            instruction,
            memory: *memory,
            place,
            lanes: setup.lanes,
            bytes: memory.bytes.into(),
            result: memory.result.map(row),
            data: [memory.data, memory.data2].map(|reg| reg.map(row)),
            is_coherent: memory.cache.intersects(setup.target.facts().coherence_bits),
            keeps_other_half: !setup.target.facts().has_sram_ecc,
        })
    }

    #[inline(always)]
    fn exec(&self, registers: &Registers) -> u64 {
        registers.mask(EXEC, self.lanes)
    }

    /// The rows that the value at one address takes.
    fn words(&self) -> usize {
        self.bytes.div_ceil(4)
    }

    fn narrowing(&self) -> Narrowing {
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
struct Narrowing {
    /// The bits that the sign fills.
    extension: u32,
    shift: u32,
    written: u32,
    kept: u32,
}

impl Narrowing {
    #[inline(always)]
    fn merge(self, old: u32, loaded: u32) -> u32 {
        let extended = ((loaded << self.extension) as i32 >> self.extension) as u32;
        old & self.kept | extended << self.shift & self.written
    }
}

#[inline(always)]
fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
