//! Any vector access, one lane at a time.

use std::ops::Range;

use consan_isa::MemoryKind;

use super::access::{Access, Addressing, BufferAddressing, lanes_of};
use super::atomic::Update;
use super::buffer::Resource;
use super::global;
use crate::address_space::{LDS_APERTURE, PRIVATE_APERTURE};
use crate::handler::{Flow, Handler};
use crate::observe::{LaneAccess, Operation};
use crate::registers::{M0, ROWS, Registers};
use crate::stop::Stop;
use crate::strict;
use crate::wave::{Piece, Wave};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Space {
    Lds,
    Scratch,
    Global,
}

/// The bytes that one lane reaches. Those out of range are left out: they read as zero, and drop what is written.
#[derive(Clone, Copy)]
struct Location {
    space: Space,
    address: u64,
    bytes: usize,
}

impl Location {
    fn in_lds(wave: &Wave, address: u32, bytes: usize) -> Self {
        let room = wave.lds.len().saturating_sub(address as usize);
        let bytes = if room >= bytes { bytes } else { room / 4 * 4 };
        Self { space: Space::Lds, address: address.into(), bytes }
    }

    fn range(&self) -> Range<usize> {
        self.address as usize..self.address as usize + self.bytes
    }

    fn note(&self, wave: &mut Wave, access: &Access, lane: usize, operation: Operation) {
        if let Some(observations) = wave.observations.as_mut().filter(|_| self.space != Space::Scratch) {
            let (instruction, is_lds) = (access.instruction, self.space == Space::Lds);
            let Self { address, bytes, .. } = *self;
            observations.note(LaneAccess { instruction, lane: Some(lane), is_lds, operation, address, bytes });
        }
    }
}

fn locate(wave: &Wave, access: &Access, lane: usize) -> [Option<Location>; 2] {
    let (registers, bytes) = (&wave.registers, access.bytes);
    let lane_of = |row: Option<u16>| row.map(|row| registers.row(row)[lane]);
    let location = |space, address| Location { space, address, bytes };
    let only = match access.addressing {
        Addressing::Lds { base, offset, second } => {
            let base = lane_of(base).unwrap_or((registers.scalar(M0) & 0xffff) + 4 * lane as u32);
            return [Some(offset), second]
                .map(|offset| Some(Location::in_lds(wave, base.wrapping_add(offset?), bytes)));
        }
        Addressing::Pointer { row, offset, is_flat } => {
            let (low, high) = (registers.row(row)[lane], registers.row(row + 1)[lane]);
            let sum = (u64::from(high) << 32 | u64::from(low)).wrapping_add_signed(offset);
            // An offset that crosses into an aperture is undefined on hardware, but clang 19 emits them.
            match (sum >> 32) as u32 {
                LDS_APERTURE if is_flat => Location::in_lds(wave, sum as u32, bytes),
                PRIVATE_APERTURE if is_flat => location(Space::Scratch, (sum as u32).into()),
                _ => location(Space::Global, sum),
            }
        }
        Addressing::Global { base, lane: row, offset } => {
            let distance = offset + i64::from(lane_of(row).unwrap_or(4 * lane as u32));
            location(Space::Global, registers.pair(base).wrapping_add_signed(distance))
        }
        Addressing::Scratch { base, lane: row, offset } => {
            let address = registers.scalar(base).wrapping_add(offset).wrapping_add(lane_of(row).unwrap_or(0));
            location(Space::Scratch, address.into())
        }
        Addressing::Buffer(BufferAddressing {
            resource,
            scalar_offset,
            index,
            lane_offset,
            offset,
            has_check_modes,
        }) => {
            let resource = Resource::read(registers, resource, has_check_modes, index.is_some());
            let resource = resource.skipping(scalar_offset.word(registers));
            let offset = offset.wrapping_add(lane_of(lane_offset).unwrap_or(0));
            if let Some(start) = resource.scratch_start() {
                location(Space::Scratch, start.wrapping_add(offset).into())
            } else {
                let (distance, bytes) = resource.locate(lane, lane_of(index).unwrap_or(0), offset, bytes);
                Location { space: Space::Global, address: resource.base + distance, bytes }
            }
        }
    };
    [Some(only), None]
}

/// The flat address that a lane reaches, unless it is in scratch.
pub(super) fn flat_address(wave: &Wave, access: &Access, lane: usize) -> Option<u64> {
    let [location, _] = locate(wave, access, lane);
    location.and_then(|at| match at.space {
        Space::Lds => Some(u64::from(LDS_APERTURE) << 32 | at.address),
        Space::Scratch => None,
        Space::Global => Some(at.address),
    })
}

/// The address and the number of the bytes that a lane reaches, if it reaches global memory.
pub(super) fn global_extent(wave: &Wave, access: &Access, lane: usize) -> Option<(u64, usize)> {
    let [location, _] = locate(wave, access, lane);
    location.filter(|at| at.space == Space::Global && at.bytes != 0).map(|at| (at.address, at.bytes))
}

/// One lane's value, of up to four words.
type Value = [u32; 4];

#[inline(always)]
fn read_value(registers: &Registers, access: &Access, row: Option<u16>, lane: usize) -> Value {
    let Some(row) = row else { return [0; 4] };
    let word = |word: u16| if usize::from(word) < access.words() { registers.row(row + word)[lane] } else { 0 };
    [word(0) >> access.narrowing().shift, word(1), word(2), word(3)]
}

/// Reads or writes a wave's own memory.
fn exchange(wave: &mut Wave, lane: usize, location: Location, value: &mut Value, writes: bool) -> Result<(), Stop> {
    let bytes = &mut bytemuck::bytes_of_mut(value)[..location.bytes];
    if location.space == Space::Lds {
        let lds = &mut wave.lds[location.range()];
        if writes {
            lds.copy_from_slice(bytes)
        } else {
            bytes.copy_from_slice(lds)
        }
        return Ok(());
    }
    if location.range().end > 4 * wave.scratch.len() {
        return Err(Stop::BeyondScratch { offset: location.address as u32, bytes: 4 * wave.scratch.len() });
    }
    for (address, byte) in location.range().zip(bytes) {
        let stored = &mut bytemuck::bytes_of_mut(&mut wave.scratch[address / 4][lane])[address % 4];
        if writes { *stored = *byte } else { *byte = *stored }
    }
    Ok(())
}

#[inline(never)]
pub(super) fn run(wave: &mut Wave, access: &Access) -> Flow {
    let mut held = Vec::new();
    wave.scoreboard.flat_lanes = [false; 2];
    for lane in lanes_of(access.exec(&wave.registers)) {
        if let Err(stop) = run_lane(wave, access, lane, &mut held) {
            return wave.fail(stop);
        }
    }
    strict::store(wave, held.iter().map(Piece::as_run), access.memory.cache);
    Flow::Next
}

fn run_lane(wave: &mut Wave, access: &Access, lane: usize, held: &mut Vec<Piece>) -> Result<(), Stop> {
    // Results may replace addresses and data, so those are all read first.
    let locations = locate(wave, access, lane);
    let read = |part: usize| read_value(&wave.registers, access, access.data[part], lane);
    let data = [read(0), read(1)];
    for (part, location) in locations.into_iter().flatten().enumerate() {
        wave.scoreboard.flat_lanes[usize::from(location.space == Space::Lds)] = true;
        let value = match access.memory.kind {
            _ if location.bytes == 0 => Value::default(),
            MemoryKind::Store => {
                location.note(wave, access, lane, Operation::Write);
                store(wave, lane, location, data[part], held)?;
                continue;
            }
            MemoryKind::Atomic(_) if location.bytes < access.bytes => Value::default(),
            MemoryKind::Atomic(atomic) => {
                location.note(wave, access, lane, Operation::Atomic);
                let (data, data2) = (low_pair(data[part]), low_pair(data[1]));
                let old = update(wave, lane, location, &Update { atomic, bytes: access.bytes, data, data2 })?;
                bytemuck::cast([old, 0])
            }
            _ => {
                location.note(wave, access, lane, Operation::Read);
                load(wave, lane, location, access.is_coherent)?
            }
        };
        if let Some(result) = access.result {
            let rows = &mut wave.registers.rows[usize::from(result) + part * access.words()..][..access.words()];
            rows.iter_mut().zip(value).for_each(|(row, word)| row[lane] = access.narrowing().merge(row[lane], word));
        }
    }
    Ok(())
}

fn low_pair(value: Value) -> u64 {
    u64::from(value[0]) | u64::from(value[1]) << 32
}

fn load(wave: &mut Wave, lane: usize, at: Location, is_coherent: bool) -> Result<Value, Stop> {
    if at.space != Space::Global {
        let mut value = Value::default();
        return exchange(wave, lane, at, &mut value, false).map(|()| value);
    }
    let mut piece = Piece { address: at.address, data: [0; 16], length: at.bytes };
    global::load(wave, &mut piece, is_coherent)?;
    Ok(bytemuck::cast(piece.data))
}

fn store(wave: &mut Wave, lane: usize, at: Location, mut value: Value, held: &mut Vec<Piece>) -> Result<(), Stop> {
    if at.space != Space::Global {
        return exchange(wave, lane, at, &mut value, true);
    }
    global::store(wave, &Piece { address: at.address, data: bytemuck::cast(value), length: at.bytes }, held)
}

fn update(wave: &mut Wave, lane: usize, at: Location, update: &Update) -> Result<u64, Stop> {
    if at.space == Space::Global {
        return global::update(wave, at.address, update);
    }
    let mut old = Value::default();
    exchange(wave, lane, at, &mut old, false)?;
    exchange(wave, lane, at, &mut bytemuck::cast([update.apply(low_pair(old)), 0]), true)?;
    Ok(low_pair(old))
}

/// The second half of a direct-to-LDS load, whose first has left the data in the staging rows.
pub(super) fn write_to_lds(access: Access, offset: i32, stride: u8) -> Handler {
    Box::new(move |wave| {
        let start = (wave.registers.scalar(M0) & 0x3_ffff).wrapping_add_signed(offset);
        for lane in lanes_of(access.exec(&wave.registers)) {
            let at = Location::in_lds(wave, start.wrapping_add(lane as u32 * u32::from(stride)), 4 * access.words());
            if at.bytes != 0 {
                at.note(wave, &access, lane, Operation::Write);
                for (word, row) in wave.lds[at.range()].as_chunks_mut().0.iter_mut().zip(&wave.registers.rows[ROWS..]) {
                    *word = row[lane].to_le_bytes();
                }
            }
        }
        Flow::Next
    })
}

/// `ds_append` and `ds_consume` move a counter by the number of active lanes, which all get its old value.
pub(super) fn count_lanes(access: Access, adds: bool) -> Handler {
    Box::new(move |wave| {
        let exec = access.exec(&wave.registers);
        let [Some(at), _] = locate(wave, &access, 0) else { return Flow::Next };
        let counter = wave.lds.get_mut(at.range()).and_then(|bytes| bytes.first_chunk_mut());
        let old = counter.map_or(0, |counter| {
            let old = u32::from_le_bytes(*counter);
            let step = if adds { exec.count_ones() } else { exec.count_ones().wrapping_neg() };
            *counter = old.wrapping_add(step).to_le_bytes();
            old
        });
        if let Some(result) = access.result {
            lanes_of(exec).for_each(|lane| wave.registers.row_mut(result)[lane] = old);
        }
        Flow::Next
    })
}
