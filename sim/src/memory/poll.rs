//! Holds a wave back from a poll that would only repeat itself. See [`Polls`](crate::wave::Polls).

use consan_isa::{Atomic, AtomicOp, MemoryKind};

use super::access::{Access, lanes_of};
use super::general;
use crate::handler::{Flow, Handler};
use crate::wave::{Sighting, Watch, Wave};

/// An address in global memory, and a number of bytes.
pub type Extent = (u64, usize);

/// Whether the instruction has to wait. `extents` gives all that it reads, which begins at `address`.
#[inline]
pub fn is_futile(wave: &mut Wave, instruction: u64, address: u64, extents: impl FnOnce(&Wave) -> Vec<Extent>) -> bool {
    if wave.polls.are_ignored {
        return false;
    }
    let sighting = wave.polls.note(instruction, address);
    if sighting == Sighting::Repeated {
        let extents = extents(wave);
        watch(wave, extents);
    }
    sighting == Sighting::Futile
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

/// Adds the test to a vector access that may be a poll.
pub fn guard(access: Access, handler: Handler) -> Handler {
    let atomic = match access.memory.kind {
        _ if access.is_in_lds() => return handler,
        MemoryKind::Load if access.is_coherent => None,
        MemoryKind::Atomic(atomic) if atomic.returns => Some(atomic),
        _ => return handler,
    };
    Box::new(move |wave| {
        if atomic.is_some_and(|atomic| moves_counter(atomic, wave, &access)) {
            return handler(wave);
        }
        let Some(must_wait) = test(wave, &access) else { return handler(wave) };
        if must_wait {
            return Flow::Retry;
        }
        let flow = handler(wave);
        if atomic.is_some() {
            wave.polls.note_atomic_done();
        }
        flow
    })
}

/// The test for the accesses that have no [`guard`], which are too common to pay for one.
#[cold]
pub fn is_futile_after_invalidation(wave: &mut Wave, access: &Access) -> bool {
    let is_plain_load = access.memory.kind == MemoryKind::Load && !access.is_coherent;
    let Some(must_wait) = is_plain_load.then(|| test(wave, access)).flatten() else { return false };
    wave.polls.follows_invalidation = must_wait;
    must_wait
}

/// Whether the access has to wait, unless it is not tested.
fn test(wave: &mut Wave, access: &Access) -> Option<bool> {
    let exec = access.exec(&wave.registers);
    let (address, _) =
        general::global_extent(wave, access, lanes_of(exec).next().filter(|_| !wave.polls.are_ignored)?)?;
    let extents = |wave: &Wave| lanes_of(exec).filter_map(|lane| general::global_extent(wave, access, lane)).collect();
    Some(is_futile(wave, access.instruction, address, extents))
}

/// An atomic that moves a counter is no poll, and threads fight over its word enough without reading it first.
fn moves_counter(atomic: Atomic, wave: &Wave, access: &Access) -> bool {
    let lane = access.exec(&wave.registers).trailing_zeros() as usize % 64;
    matches!(atomic.op, AtomicOp::Add | AtomicOp::Sub | AtomicOp::Inc | AtomicOp::Dec)
        && access.data[0].is_some_and(|row| wave.registers.row(row)[lane] != 0)
}
