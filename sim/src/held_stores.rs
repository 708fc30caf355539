//! Stores to host memory that strict mode holds back. [`crate::strict`] decides when they land.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::foreign::copy_whole;
use crate::sync::Unpoisoned;

const LINE_BYTES: u64 = 64;
const USUAL_LINES: usize = 256;
const DELAY: Duration = Duration::from_millis(4);
const DELAY_WHEN_OVERTAKEN: Duration = Duration::from_millis(25);

/// An address, and the bytes that are stored there.
pub type Run<'a> = (u64, &'a [u8]);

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
pub struct Lines {
    by_address: FxHashMap<u64, Line>,
    stores: u64,
    due: Option<Instant>,
    is_overtaken: bool,
}

impl Lines {
    pub fn count(&self) -> usize {
        self.by_address.len()
    }

    pub fn holds(&self, line: u64) -> bool {
        self.by_address.contains_key(&line)
    }

    /// What is held from now on belongs to a later instruction.
    pub fn begin_store(&mut self) {
        self.stores += 1;
    }

    pub fn land_soon(&mut self) {
        self.due.get_or_insert_with(|| Instant::now() + DELAY);
    }

    pub fn hold(&mut self, (mut address, mut bytes): Run, mut note_line: impl FnMut(u64)) {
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

    pub fn land(&mut self, address: u64, bytes: usize) {
        for address in (address - address % LINE_BYTES..address + bytes as u64).step_by(LINE_BYTES as usize) {
            if let Some(line) = self.by_address.remove(&address) {
                line.land(address);
            }
        }
    }

    /// The latest first.
    pub fn land_all(&mut self) {
        let mut lines: Vec<_> = self.by_address.iter().map(|(address, line)| (line.order, *address, line)).collect();
        lines.sort_unstable_by_key(|(order, ..)| *order);
        lines.into_iter().rev().for_each(|(_, address, line)| line.land(address));
        self.by_address.clear();
        self.by_address.shrink_to(USUAL_LINES);
        (self.due, self.is_overtaken) = (None, false);
    }

    pub fn overtake(&mut self) {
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
    pub fn change(&self, change: impl FnOnce(&mut Lines)) {
        let mut lines = self.lines.lock().unpoisoned();
        change(&mut lines);
        self.has_any.store(!lines.by_address.is_empty(), Ordering::Release);
        if lines.by_address.is_empty() {
            (lines.due, lines.is_overtaken) = (None, false);
        }
    }

    pub fn change_if_any(&self, change: impl FnOnce(&mut Lines)) {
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
