//! Scalar memory instructions.

use consan_isa::{Address, Inst, Memory, MemoryKind, Reg};

use super::atomic::Update;
use super::buffer::Resource;
use super::{global, poll};
use crate::clock;
use crate::foreign::copy_whole;
use crate::handler::{Flow, Handler, Unsupported};
use crate::observe::{LaneAccess, Operation};
use crate::operand::scalar_destination;
use crate::registers::{DISCARD, Registers, ZERO};
use crate::stop::Stop;
use crate::strict;
use crate::wave::{Piece, Sighting, Wave};

#[derive(Clone, Copy)]
struct ScalarAccess {
    instruction: u64,
    memory: Memory,
    base: u8,
    index: u8,
    offset: i64,
    /// Present if `base` is a buffer resource.
    has_check_modes: Option<bool>,
    result: u8,
}

pub(super) fn compile(inst: &Inst, memory: &Memory, instruction: u64) -> Result<Handler, Unsupported> {
    let (base, index, offset, has_check_modes) = match (memory.address, memory.kind) {
        (_, MemoryKind::Irregular { .. }) => return Err(Unsupported),
        (Address::Scalar { base, index, offset }, _) => (base, index, offset, None),
        (Address::ScalarBuffer { resource, index, offset }, _) => {
            (resource, index, offset, Some(inst.target.facts().has_range_check_modes))
        }
        _ => return Err(Unsupported),
    };
    let access = ScalarAccess {
        instruction,
        memory: *memory,
        base: base.index as u8,
        index: place(index, ZERO),
        offset: offset.into(),
        has_check_modes,
        result: place(memory.result, DISCARD),
    };
    let is_plain = memory.kind == MemoryKind::Load && has_check_modes.is_none() && !access.is_coherent(inst.target);
    Ok(match memory.bytes {
        4 if is_plain => load::<4>(access),
        8 if is_plain => load::<8>(access),
        12 if is_plain => load::<12>(access),
        16 if is_plain => load::<16>(access),
        32 if is_plain => load::<32>(access),
        64 if is_plain => load::<64>(access),
        _ => Box::new(move |wave| access.run(wave)),
    })
}

fn place(reg: Option<Reg>, otherwise: u8) -> u8 {
    reg.map_or(otherwise, |reg| reg.index as u8)
}

fn load<const BYTES: usize>(access: ScalarAccess) -> Handler {
    Box::new(move |wave| {
        let address = wave.registers.pair(access.base).wrapping_add(access.distance(&wave.registers)) & !3;
        match wave.regions.find(&wave.device.address_space, address) {
            Some(region) if address + BYTES as u64 <= region.end() && wave.may_hurry(&region) => {
                let result = &mut wave.registers.scalars[usize::from(access.result)..][..BYTES / 4];
                // SAFETY: both ranges have been checked.
                unsafe { copy_whole(address as *const u8, result.as_mut_ptr().cast(), BYTES) };
                Flow::Next
            }
            _ => access.run(wave),
        }
    })
}

impl ScalarAccess {
    fn is_coherent(&self, target: consan_isa::Target) -> bool {
        self.memory.cache.intersects(target.facts().coherence_bits)
    }

    #[inline(always)]
    fn distance(&self, registers: &Registers) -> u64 {
        u64::from(registers.scalar(self.index)).wrapping_add_signed(self.offset)
    }

    #[inline(never)]
    fn run(&self, wave: &mut Wave) -> Flow {
        self.try_run(wave).unwrap_or_else(|stop| wave.fail(stop))
    }

    fn try_run(&self, wave: &mut Wave) -> Result<Flow, Stop> {
        let (registers, bytes) = (&wave.registers, usize::from(self.memory.bytes));
        let (base, limit) = self.has_check_modes.map_or((registers.pair(self.base), None), |has_check_modes| {
            let resource = Resource::read(registers, self.base, has_check_modes, false);
            (resource.base, Some(resource.total_bytes()))
        });
        let distance = self.distance(registers);
        let address = base.wrapping_add(distance) & !(bytes.min(4) as u64 - 1);
        let room = limit.map_or(bytes, |limit| limit.saturating_sub(distance).min(bytes as u64) as usize);
        let [data, data2] = [self.memory.data, self.memory.data2].map(|reg| place(reg, ZERO));
        let mut words = [0_u32; 16];
        let operation = match self.memory.kind {
            _ if room == 0 => None,
            MemoryKind::Atomic(atomic) => {
                let [data, data2] = [data, data2].map(|index| registers.mask(index, 8 * bytes));
                let old = global::update(wave, address, &Update { atomic, bytes, data, data2 })?;
                words[..2].copy_from_slice(&bytemuck::cast::<_, [u32; 2]>(old));
                Some(Operation::Atomic)
            }
            MemoryKind::Store => {
                let value: [u32; 4] = std::array::from_fn(|word| registers.scalar(data + word as u8));
                let mut held = Vec::new();
                global::store(wave, &Piece { address, data: bytemuck::cast(value), length: room }, &mut held)?;
                strict::store(wave, held.iter().map(Piece::as_run), self.memory.cache);
                Some(Operation::Write)
            }
            _ => {
                let is_coherent = self.is_coherent(wave.device.config.target);
                let extents = |_: &Wave| vec![(address, room.min(16))];
                if is_coherent && poll::note(wave, self.instruction, address, extents) == Some(Sighting::Futile) {
                    return Ok(Flow::Retry);
                }
                let parts = bytemuck::bytes_of_mut(&mut words)[..room].chunks_mut(16);
                for (part, start) in parts.zip((0..).step_by(16)) {
                    let mut piece = Piece { address: address.wrapping_add(start), data: [0; 16], length: part.len() };
                    global::load(wave, &mut piece, is_coherent)?;
                    part.copy_from_slice(&piece.data[..part.len()]);
                }
                Some(Operation::Read)
            }
        };
        if let (Some(observations), Some(operation)) = (&mut wave.observations, operation) {
            let instruction = self.instruction;
            observations.note(LaneAccess { instruction, lane: None, is_lds: false, operation, address, bytes: room });
        }
        if self.memory.is_signed {
            words[0] = if bytes == 1 { words[0] as i8 as u32 } else { words[0] as i16 as u32 };
        }
        let count = bytes.div_ceil(4);
        wave.registers.scalars[usize::from(self.result)..][..count].copy_from_slice(&words[..count]);
        Ok(Flow::Next)
    }
}

pub(super) fn read_clock(inst: &Inst) -> Result<Handler, Unsupported> {
    let result = inst.results().first().and_then(scalar_destination).ok_or(Unsupported)?;
    Ok(Box::new(move |wave| {
        wave.registers.set_pair(result, clock::now());
        Flow::Next
    }))
}
