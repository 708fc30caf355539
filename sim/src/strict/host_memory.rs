//! What the host sees of a wave's stores, and what a wave sees of the host's.
//!
//! A store to host memory is held back, though other waves see it at once. On gfx90a and gfx1100 the wave's wait for it
//! lands it. The other targets need a system-scope write-back, and then the wait for that; this holds for uncached
//! memory too, as it does in the compiler's memory model. A word that looks like a flag overtakes the stores that are
//! still held, and those then stay back long enough for the host to act on it. All else lands within milliseconds.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use consan_isa::Cache;
use rustc_hash::FxHashMap;

use crate::memory::copy_whole;
use crate::sync::Unpoisoned;
use crate::wave::Wave;

const LINE_BYTES: u64 = 64;
const USUAL_LINES: usize = 256;
const MAX_LINES: usize = 1 << 14;
const DELAY: Duration = Duration::from_millis(4);
const DELAY_WHEN_OVERTAKEN: Duration = Duration::from_millis(25);
const FLAG_BYTES: usize = 8;

struct Line {
    bytes: [u8; LINE_BYTES as usize],
    written: u64,
    /// Later stores have higher numbers.
    order: u64,
}

impl Line {
    /// Writes each aligned run of up to eight bytes with one store.
    fn land(&self, address: u64) {
        let mut written = self.written;
        while written != 0 {
            let start = written.trailing_zeros() as usize;
            let length = ((written >> start).trailing_ones() as usize).min(8 - start % 8);
            // SAFETY: the store was checked when it was made, and all lines land before anything is unmapped.
            unsafe { copy_whole(self.bytes[start..].as_ptr(), (address + start as u64) as *mut u8, length) };
            written &= !(((1 << length) - 1) << start);
        }
    }
}

#[derive(Default)]
struct Lines {
    by_address: FxHashMap<u64, Line>,
    stores: u64,
    due: Option<Instant>,
    is_overtaken: bool,
}

impl Lines {
    fn hold(&mut self, (mut address, mut bytes): Run, mut note_line: impl FnMut(u64)) {
        while !bytes.is_empty() {
            let start = (address % LINE_BYTES) as usize;
            let (part, rest) = bytes.split_at(bytes.len().min(LINE_BYTES as usize - start));
            let empty = || Line { bytes: [0; LINE_BYTES as usize], written: 0, order: 0 };
            let line = self.by_address.entry(address - start as u64).or_insert_with(empty);
            line.bytes[start..start + part.len()].copy_from_slice(part);
            line.written |= u64::MAX >> (64 - part.len()) << start;
            if std::mem::replace(&mut line.order, self.stores) != self.stores {
                note_line(address - start as u64);
            }
            (address, bytes) = (address + part.len() as u64, rest);
        }
    }

    fn land(&mut self, address: u64, bytes: usize) {
        for address in (address - address % LINE_BYTES..address + bytes as u64).step_by(LINE_BYTES as usize) {
            if let Some(line) = self.by_address.remove(&address) {
                line.land(address);
            }
        }
    }

    /// The latest first.
    fn land_all(&mut self) {
        let mut lines: Vec<_> = self.by_address.iter().map(|(address, line)| (line.order, *address, line)).collect();
        lines.sort_unstable_by_key(|(order, ..)| *order);
        lines.into_iter().rev().for_each(|(_, address, line)| line.land(address));
        self.by_address.clear();
        self.by_address.shrink_to(USUAL_LINES);
        (self.due, self.is_overtaken) = (None, false);
    }

    fn overtake(&mut self) {
        if !self.by_address.is_empty() && !std::mem::replace(&mut self.is_overtaken, true) {
            self.due = Some(Instant::now() + DELAY_WHEN_OVERTAKEN);
        }
    }
}

/// The device's stores that the host has yet to see.
#[derive(Default)]
pub struct HeldStores {
    lines: Mutex<Lines>,
    has_any: AtomicBool,
}

impl HeldStores {
    fn change(&self, change: impl FnOnce(&mut Lines)) {
        let mut lines = self.lines.lock().unpoisoned();
        change(&mut lines);
        self.has_any.store(!lines.by_address.is_empty(), Ordering::Release);
        if lines.by_address.is_empty() {
            (lines.due, lines.is_overtaken) = (None, false);
        }
    }

    fn change_if_any(&self, change: impl FnOnce(&mut Lines)) {
        if self.has_any.load(Ordering::Acquire) {
            self.change(change);
        }
    }

    pub fn land_all(&self) {
        self.change_if_any(Lines::land_all);
    }

    pub fn land_overdue(&self, now: Instant) {
        self.change_if_any(|lines| {
            if lines.due.is_some_and(|due| due <= now) {
                lines.land_all();
            }
        });
    }

    /// Lands everything for the end of a dispatch, unless it has to stay back a little longer.
    pub fn release(&self) -> bool {
        let mut is_released = true;
        self.change_if_any(|lines| {
            is_released = !lines.is_overtaken;
            if is_released {
                lines.land_all();
            }
        });
        is_released
    }
}

/// One lane's part of an access.
#[derive(Clone, Copy)]
pub struct Piece {
    pub address: u64,
    pub data: [u8; 16],
    pub length: usize,
}

impl Piece {
    pub fn as_run(&self) -> Run<'_> {
        (self.address, &self.data[..self.length])
    }
}

/// An address, and the bytes that are stored there.
pub type Run<'a> = (u64, &'a [u8]);

#[derive(Default)]
pub struct HostView {
    /// The lines that the wave has stored to and not released, each with the number of that store.
    lines: Vec<(u64, u64)>,
    ends_with_flag: bool,
    /// The number of a write-back that has not been waited for.
    write_back: Option<u64>,
    /// The last load that the cache may answer again.
    cached: Option<Piece>,
}

impl HostView {
    pub fn reset(&mut self) {
        self.lines.clear();
        (self.write_back, self.cached) = (None, None);
    }

    pub fn invalidate(&mut self) {
        self.cached = None;
    }
}

/// Makes the stores of one instruction, whose addresses have been checked.
pub fn store<'a>(wave: &mut Wave, runs: impl Iterator<Item = Run<'a>> + Clone, cache: Cache) {
    let Some((first, _)) = runs.clone().next() else { return };
    let target = wave.device.config.target;
    let number = wave.scoreboard.stores(target.facts()).1 + 1;
    let view = &mut wave.host_view;
    let is_flag = runs.clone().all(|(address, bytes)| address == first && bytes.len() <= FLAG_BYTES);
    view.cached = None;
    wave.device.held_stores.change(|lines| {
        lines.stores += 1;
        if target.facts().caches_host_memory && cache.contains(target.facts().system_scope) {
            for (address, bytes) in runs {
                lines.hold((address, bytes), drop);
                lines.land(address, bytes.len());
            }
            if is_flag && view.lines.iter().any(|(line, _)| lines.by_address.contains_key(line)) {
                lines.overtake();
            }
            return;
        }
        view.ends_with_flag = is_flag;
        if view.lines.len() > MAX_LINES || lines.by_address.len() > MAX_LINES {
            view.lines.clear();
            lines.land_all();
        }
        runs.for_each(|run| lines.hold(run, |line| view.lines.push((line, number))));
        lines.due.get_or_insert_with(|| Instant::now() + DELAY);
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
        observations.traffic.read_host_memory = true;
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
            if view.lines.iter().any(|(line, _)| lines.by_address.contains_key(line)) {
                lines.overtake();
            }
        });
    }
}
