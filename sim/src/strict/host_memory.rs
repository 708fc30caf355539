//! What the host sees of a wave's stores, and what a wave sees of the host's.
//!
//! A store to host memory is held back, though other waves see it at once. On gfx90a and gfx1100 the wave's wait for it
//! lands it. The other targets need a system-scope write-back, and then the wait for that; this holds for uncached
//! memory too, as it does in the compiler's memory model. A word that looks like a flag overtakes the stores that are
//! still held, and those then stay back long enough for the host to act on it. All else lands within milliseconds.

use consan_isa::Cache;

use crate::foreign::copy_whole;
use crate::held_stores::Run;
use crate::wave::{Piece, Wave};

const MAX_LINES: usize = 1 << 14;
const FLAG_BYTES: usize = 8;

/// Makes the stores of one instruction, whose addresses have been checked.
pub fn store<'a>(wave: &mut Wave, runs: impl Iterator<Item = Run<'a>> + Clone, cache: Cache) {
    let Some((first, _)) = runs.clone().next() else { return };
    let target = wave.device.config.target;
    let number = wave.scoreboard.stores(target.facts()).1 + 1;
    let view = &mut wave.host_view;
    let is_flag = runs.clone().all(|(address, bytes)| address == first && bytes.len() <= FLAG_BYTES);
    view.cached = None;
    wave.device.held_stores.change(|lines| {
        lines.begin_store();
        if target.facts().caches_host_memory && cache.contains(target.facts().system_scope) {
            for (address, bytes) in runs {
                lines.hold((address, bytes), drop);
                lines.land(address, bytes.len());
            }
            if is_flag && view.lines.iter().any(|(line, _)| lines.holds(*line)) {
                lines.overtake();
            }
            return;
        }
        view.ends_with_flag = is_flag;
        if view.lines.len() > MAX_LINES || lines.count() > MAX_LINES {
            view.lines.clear();
            lines.land_all();
        }
        runs.for_each(|run| lines.hold(run, |line| view.lines.push((line, number))));
        lines.land_soon();
    });
}

/// Fills `piece` from checked memory. Unless the load `is_coherent`, repeating it gives the same value again.
pub fn load(wave: &mut Wave, piece: &mut Piece, is_coherent: bool) {
    let is_repeat = |cached: &Piece| (cached.address, cached.length) == (piece.address, piece.length);
    if let Some(cached) = wave.host_view.cached.filter(|cached| !is_coherent && is_repeat(cached)) {
        *piece = cached;
        return;
    }
    wave.device.held_stores.change_if_any(|lines| lines.land(piece.address, piece.length));
    // SAFETY: the caller has checked the address.
    unsafe { copy_whole(piece.address as *const u8, piece.data.as_mut_ptr(), piece.length) };
    wave.host_view.cached = (!is_coherent).then_some(*piece);
    if let Some(observations) = &mut wave.observations {
        observations.traffic.read_foreign_memory = true;
    }
}

pub fn before_atomic(wave: &mut Wave) {
    wave.device.held_stores.land_all();
    wave.host_view.reset();
}

pub(super) fn write_back(wave: &mut Wave) {
    let (retired, issued) = wave.scoreboard.stores(wave.device.config.target.facts());
    // Older compilers drop the wait after a write-back when nothing else is outstanding.
    wave.host_view.write_back = Some(if retired == issued { retired } else { issued + 1 });
    after_wait(wave);
}

pub(super) fn after_wait(wave: &mut Wave) {
    let target = wave.device.config.target;
    let (retired, _) = wave.scoreboard.stores(target.facts());
    if wave.host_view.write_back.take_if(|number| *number <= retired).is_some() {
        wave.host_view.lines.clear();
        wave.device.held_stores.land_all();
    } else if !target.facts().caches_host_memory {
        land_own(wave, retired);
    }
}

/// Lands the wave's stores as far as the one with this number.
fn land_own(wave: &mut Wave, last: u64) {
    let own = &mut wave.host_view.lines;
    let count = own.partition_point(|(_, number)| *number <= last);
    if count != 0 {
        let landing = own.drain(..count).rev();
        wave.device.held_stores.change_if_any(|lines| landing.for_each(|(line, _)| lines.land(line, 1)));
    }
}

/// After a barrier, another wave's release covers this one's stores, and this one sees the other's.
pub fn at_barrier(wave: &mut Wave) {
    wave.host_view.invalidate();
    if wave.device.config.target.facts().system_release.write_back.is_none() {
        land_own(wave, u64::MAX);
    }
}

pub fn at_end(wave: &mut Wave) {
    let view = &mut wave.host_view;
    if let Some((flag, _)) = view.lines.pop().filter(|_| view.ends_with_flag) {
        wave.device.held_stores.change_if_any(|lines| {
            lines.land(flag, 1);
            if view.lines.iter().any(|(line, _)| lines.holds(*line)) {
                lines.overtake();
            }
        });
    }
}
