//! The layout of AQL packets.

use std::sync::atomic::Ordering;

use super::signal::Signal;
use crate::foreign::Foreign;

const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
// Formats of vendor packets. The runtime sends raw commands only to flush caches after it has loaded code.
const RAW_COMMANDS: u8 = 1;
const BARRIER_VALUE: u8 = 2;

#[derive(Clone, Copy)]
pub struct DispatchPacket {
    pub address: u64,
    pub workgroup_size: [u32; 3],
    /// In threads.
    pub grid: [u32; 3],
    pub private_bytes: u32,
    pub lds_bytes: u32,
    pub descriptor: u64,
    pub arguments: u64,
}

pub enum PacketKind {
    Dispatch(DispatchPacket),
    Barrier { is_open: bool },
    CacheFlush,
    Unknown(u32),
}

pub struct Packet {
    slot: Foreign,
    header: [u8; 4],
}

impl Packet {
    pub const BYTES: u64 = 64;

    /// `None` until the packet has been written.
    pub fn at(slot: Foreign) -> Option<Self> {
        let header = slot.atomic32(0).load(Ordering::Acquire).to_le_bytes();
        (header[0] != INVALID).then_some(Self { slot, header })
    }

    pub fn waits_for_earlier(&self) -> bool {
        self.header[1] & 1 != 0
    }

    pub fn completion_signal(&self) -> Option<Signal> {
        self.signal(56)
    }

    pub fn invalidate(&self) {
        self.slot.atomic16(0).store(INVALID.into(), Ordering::Release);
    }

    fn signal(&self, offset: u64) -> Option<Signal> {
        self.slot.follow(offset).map(Signal)
    }

    pub fn kind(&self) -> PacketKind {
        let mut satisfied = (1..=5).filter_map(|index| self.signal(8 * index)).map(|signal| signal.value() == 0);
        match (self.header[0], self.header[2]) {
            (DISPATCH, _) => PacketKind::Dispatch(self.dispatch()),
            (BARRIER_AND, _) => PacketKind::Barrier { is_open: satisfied.all(|is_zero| is_zero) },
            (BARRIER_OR, _) => PacketKind::Barrier { is_open: satisfied.reduce(|a, b| a || b).unwrap_or(true) },
            (VENDOR, BARRIER_VALUE) => PacketKind::Barrier { is_open: self.meets_condition() },
            (VENDOR, RAW_COMMANDS) => PacketKind::CacheFlush,
            _ => PacketKind::Unknown(u32::from_le_bytes(self.header)),
        }
    }

    fn meets_condition(&self) -> bool {
        let Some(signal) = self.signal(8) else { return true };
        let [wanted, mask]: [i64; 2] = self.slot.read(16);
        Signal::meets(signal.value() & mask, self.slot.read(32), wanted)
    }

    fn dispatch(&self) -> DispatchPacket {
        let dimensions = usize::from(self.header[2] & 3).max(1);
        let used = |sizes: [u32; 3]| std::array::from_fn(|axis| if axis < dimensions { sizes[axis] } else { 1 });
        DispatchPacket {
            address: self.slot.address(),
            workgroup_size: used(self.slot.read::<[u16; 3]>(4).map(u32::from)),
            grid: used(self.slot.read(12)),
            private_bytes: self.slot.read(24),
            lds_bytes: self.slot.read(28),
            descriptor: self.slot.read(32),
            arguments: self.slot.read(40),
        }
    }
}
