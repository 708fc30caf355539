//! Holds a wave back from a poll that would only repeat itself. See [`Polls`](crate::wave::Polls).

use consan_isa::{Atomic, AtomicOp, MemoryKind};

use super::access::{Access, lanes_of};
use super::general;
use crate::address_space::LDS_APERTURE;
use crate::handler::{Flow, Handler};
use crate::wave::{Sighting, Watch, Wave};

/// An address in global memory, and a number of bytes.
pub type Extent = (u64, usize);

/// Notes a poll, unless they are ignored. Its address is a flat one, and `extents` gives all the global memory that it reads.
#[inline]
pub fn note(
    wave: &mut Wave,
    instruction: u64,
    address: u64,
    extents: impl FnOnce(&Wave) -> Vec<Extent>,
) -> Option<Sighting> {
    let sighting =
        (!wave.polls.are_ignored).then(|| wave.polls.note(instruction, address, address >> 32 == LDS_APERTURE.into()));
    if sighting == Some(Sighting::Repeated) {
        let extents = extents(wave);
        watch(wave, extents);
    }
    sighting
}

fn watch(wave: &mut Wave, mut extents: Vec<Extent>) {
    extents.dedup();
    let watches = extents.into_iter().filter_map(|(address, bytes)| {
        let region = wave.regions.find(&wave.device.address_space, address)?;
        // SAFETY: the bytes lie in a region, and watches are dropped when any region goes.
        (address + bytes as u64 <= region.end()).then(|| unsafe { Watch::new(address, bytes) })
    });
    let watches = watches.collect();
    wave.polls.watch(watches);
}

fn note_vector(wave: &mut Wave, access: &Access) -> Option<Sighting> {
    let exec = access.exec(&wave.registers);
    let first = lanes_of(exec).next().filter(|lane| !moves_counter(wave, access, *lane))?;
    let extents = |wave: &Wave| lanes_of(exec).filter_map(|lane| general::global_extent(wave, access, lane)).collect();
    note(wave, access.instruction, general::flat_address(wave, access, first)?, extents)
}

/// Such an atomic is no poll, and threads fight over its word enough without reading it first.
fn moves_counter(wave: &Wave, access: &Access, lane: usize) -> bool {
    use AtomicOp::{Add, Dec, Inc, Sub};
    matches!(access.memory.kind, MemoryKind::Atomic(Atomic { op: Add | Sub | Inc | Dec, .. }))
        && access.data[0].is_some_and(|row| wave.registers.row(row)[lane] != 0)
}

fn returns_value(access: &Access) -> bool {
    matches!(access.memory.kind, MemoryKind::Load | MemoryKind::Atomic(Atomic { returns: true, .. }))
}

/// Other accesses are too common to pay for a test each time.
fn is_always_tested(access: &Access) -> bool {
    returns_value(access) && !access.is_in_lds() && (access.is_coherent || access.memory.kind != MemoryKind::Load)
}

pub fn guard(access: Access, handler: Handler) -> Handler {
    if !is_always_tested(&access) {
        return handler;
    }
    Box::new(move |wave| {
        let sighting = note_vector(wave, &access);
        if sighting == Some(Sighting::Futile) {
            return Flow::Retry;
        }
        let flow = handler(wave);
        if sighting == Some(Sighting::Repeated) && access.memory.kind != MemoryKind::Load {
            wave.polls.note_atomic_done();
        }
        flow
    })
}

/// Whether a suspected wave has to wait before this access.
#[cold]
pub fn blocks_suspect(wave: &mut Wave, access: &Access) -> bool {
    let sighting = (returns_value(access) && !is_always_tested(access)).then(|| note_vector(wave, access)).flatten();
    wave.polls.weigh(sighting);
    sighting == Some(Sighting::Futile)
}
