//! Single checked accesses to global memory, which other threads and the host use at the same time.

use super::atomic::Update;
use crate::address_space::Region;
use crate::foreign::copy_whole;
use crate::stop::Stop;
use crate::strict;
use crate::wave::{Piece, Wave};

/// Checks a range of at least one byte, and gives the region in which it starts.
fn check(wave: &mut Wave, address: u64, bytes: usize) -> Result<Region, Stop> {
    let space = &wave.device.address_space;
    let region = wave.regions.find(space, address).ok_or(Stop::BadAddress(address))?;
    if address + bytes as u64 > region.end() {
        wave.regions.find(space, region.end()).ok_or(Stop::BadAddress(region.end()))?;
    }
    Ok(region)
}

/// Fills `piece`.
pub fn load(wave: &mut Wave, piece: &mut Piece, is_coherent: bool) -> Result<(), Stop> {
    let region = check(wave, piece.address, piece.length)?;
    if region.is_host && wave.device.config.is_strict {
        strict::load(wave, piece, is_coherent);
        return Ok(());
    }
    // SAFETY: the range has been checked, and the piece has room for it.
    unsafe { copy_whole(piece.address as *const u8, piece.data[..piece.length].as_mut_ptr(), piece.length) };
    note_read(wave, region);
    Ok(())
}

fn note_read(wave: &mut Wave, region: Region) {
    if let Some(observations) = &mut wave.observations {
        let is_foreign = region.is_host || region.is_shared;
        observations.traffic.read_foreign_memory |= is_foreign;
        observations.traffic.read_vram |= !is_foreign;
    }
}

/// In strict mode a store to the host goes to `held`, which the caller passes on to [`strict::store`].
pub fn store(wave: &mut Wave, piece: &Piece, held: &mut Vec<Piece>) -> Result<(), Stop> {
    let region = check(wave, piece.address, piece.length)?;
    let new = &piece.data[..piece.length];
    if let Some(observations) = &mut wave.observations {
        observations.traffic.wrote_host_memory |= region.is_host;
    }
    if region.is_host && wave.device.config.is_strict {
        held.push(*piece);
    } else {
        // SAFETY: the range has been checked.
        unsafe { copy_whole(new.as_ptr(), piece.address as *mut u8, new.len()) };
    }
    Ok(())
}

/// Gives the old value.
pub fn update(wave: &mut Wave, address: u64, update: &Update) -> Result<u64, Stop> {
    let region = check(wave, address, update.bytes)?;
    if !address.is_multiple_of(update.bytes as u64) {
        return Err(Stop::MisalignedAtomic(address));
    }
    if region.is_host && wave.device.config.is_strict {
        strict::before_atomic(wave);
    }
    // SAFETY: the range has been checked, and is aligned.
    let old = unsafe { update.apply_atomically(address as *mut u8) };
    note_read(wave, region);
    Ok(old)
}
