//! Common vector accesses: bounds are checked once for the wave, and a [`Mover`] does the rest.
//!
//! Each attempt gives `None`, having changed nothing, if the general path has to take over.

use consan_isa::MemoryKind;

use super::buffer::Resource;
use super::movers::{self, Mover, Operands, Span, extent, interleave, is_uniform};
use super::{Access, BufferPlace, Narrowing, Place, general, lanes_of};
use crate::address_space::{LDS_APERTURE, PRIVATE_APERTURE};
use crate::handler::{Flow, Handler, has_avx2};
use crate::registers::{ROWS, Row, STAGING_ROWS};
use crate::wave::Wave;

static ZEROS: Row = [0; 64];

#[derive(Clone, Copy)]
struct Plan {
    mover: Mover,
    /// Moves at most a word, for scratch, where a lane's words lie a row apart.
    word_mover: Mover,
    rows: [usize; 2],
    distance: i32,
    narrowing: Narrowing,
    bytes: u32,
    is_load: bool,
    /// It may be polling the host.
    is_coherent_load: bool,
}

pub(super) fn compile(access: Access) -> Option<Handler> {
    let is_load = !matches!(access.memory.kind, MemoryKind::Store | MemoryKind::Atomic(_));
    let first = if is_load { access.result } else { access.data[0] }?;
    let rows = [first, access.data[1].unwrap_or(first)].map(usize::from);
    let distance = match access.place {
        Place::Lds { offset, second: Some(second), .. } => second as i32 - offset as i32,
        _ => 0,
    };
    let plan = Plan {
        mover: movers::choose(&access, access.bytes)?,
        word_mover: movers::choose(&access, access.bytes.min(4))?,
        rows,
        distance,
        narrowing: access.narrowing(),
        bytes: access.bytes as u32,
        is_load,
        is_coherent_load: is_load && access.is_coherent,
    };
    let is_in_file = rows.iter().all(|row| row + 2 * access.words() <= ROWS + STAGING_ROWS);
    // SAFETY: the host has the features.
    (is_in_file && has_avx2()).then(|| unsafe { handler(access, plan) })?
}

#[target_feature(enable = "avx2,bmi1,bmi2")]
fn handler(access: Access, plan: Plan) -> Option<Handler> {
    /// The closure must be written here to inherit the features.
    macro_rules! attempt {
        (|$wave:ident, $exec:ident| $body:expr) => {
            Some(Box::new(move |$wave: &mut Wave| {
                let $exec = access.exec(&$wave.registers);
                let is_done = $exec == 0 || $wave.observations.is_none() && $body.is_some();
                if is_done { Flow::Next } else { general::run($wave, &access) }
            }))
        };
    }
    match access.place {
        Place::Lds { base: Some(row), offset, .. } => attempt!(|wave, exec| plan.lds(wave, row, offset, exec)),
        Place::Global { base, lane: Some(row), offset } => attempt!(|wave, exec| {
            plan.global(wave, wave.registers.pair(base).wrapping_add_signed(offset), Some(row), 0, exec)
        }),
        Place::Pointer { row, offset, is_flat } => {
            attempt!(|wave, exec| plan.pointer(wave, row, offset, is_flat, exec))
        }
        Place::Scratch { base, lane, offset } => {
            attempt!(|wave, exec| plan.scratch(wave, lane, wave.registers.scalar(base).wrapping_add(offset), exec))
        }
        Place::Buffer(place) if place.index.is_none() => attempt!(|wave, exec| plan.buffer(wave, &place, exec)),
        Place::Lds { .. } | Place::Global { .. } | Place::Buffer(_) => None,
    }
}

#[inline(always)]
fn offsets(wave: &Wave, row: Option<u16>) -> &Row {
    row.map_or(&ZEROS, |row| wave.registers.row(row))
}

impl Plan {
    #[inline(always)]
    fn operands(&self, wave: &mut Wave, skipped: usize) -> Operands {
        let file = wave.registers.rows.as_mut_ptr();
        let rows = [file.wrapping_add(self.rows[0] + skipped), file.wrapping_add(self.rows[1])];
        Operands { rows, distance: self.distance as isize, narrowing: self.narrowing }
    }

    /// # Safety
    ///
    /// The host has AVX2, and all that the lanes of `mask` reach from `base` is valid.
    #[inline(always)]
    unsafe fn transfer(&self, wave: &mut Wave, base: *mut u8, row: Option<u16>, bias: u32, mask: u64) -> Option<()> {
        let operands = self.operands(wave, 0);
        // Both pointers into the registers must come from one borrow, since they may meet.
        let file = operands.rows[0].wrapping_sub(self.rows[0]).cast_const();
        let offsets = row.map_or(&raw const ZEROS, |row| file.wrapping_add(usize::from(row) % ROWS));
        // SAFETY: as the caller promises. The rows were checked when the plan was made.
        unsafe { (self.mover)(&Span { base, offsets, bias, mask }, &operands) };
        Some(())
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn lds(&self, wave: &mut Wave, row: u16, bias: u32, mask: u64) -> Option<()> {
        let (least, greatest) = extent(wave.registers.row(row), bias, mask);
        let start = i64::from(least) + i64::from(self.distance.min(0));
        let end = i64::from(greatest) + i64::from(self.distance.max(0)) + i64::from(self.bytes);
        if start < 0 || end > wave.lds.len() as i64 {
            return None;
        }
        let base = wave.lds.as_mut_ptr();
        // SAFETY: the extent lies in LDS.
        unsafe { self.transfer(wave, base, Some(row), bias, mask) }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn global(&self, wave: &mut Wave, base: u64, row: Option<u16>, bias: u32, mask: u64) -> Option<()> {
        let (least, greatest) = extent(offsets(wave, row), bias, mask);
        let start = base.wrapping_add(least.into());
        let region = wave.regions.find(&wave.device.address_space, start)?;
        let end = start + u64::from(greatest - least) + u64::from(self.bytes);
        if end > region.end() || !wave.may_hurry(&region) || region.is_host && self.is_coherent_load {
            return None;
        }
        // SAFETY: the extent lies in one region.
        unsafe { self.transfer(wave, base as *mut u8, row, bias, mask) }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn pointer(&self, wave: &mut Wave, row: u16, offset: i64, is_flat: bool, mask: u64) -> Option<()> {
        let high_words = wave.registers.row(row + 1);
        let high = high_words[mask.trailing_zeros() as usize % 64];
        if !is_uniform(high_words, high, mask) {
            return None;
        }
        wave.scoreboard.flat_lanes = [high != LDS_APERTURE, high == LDS_APERTURE];
        match high {
            LDS_APERTURE if is_flat => self.lds(wave, row, offset as u32, mask),
            PRIVATE_APERTURE if is_flat => self.scratch(wave, Some(row), offset as u32, mask),
            _ => self.global(wave, (u64::from(high) << 32).wrapping_add_signed(offset), Some(row), 0, mask),
        }
    }

    #[target_feature(enable = "avx2")]
    fn scratch(&self, wave: &mut Wave, row: Option<u16>, bias: u32, mask: u64) -> Option<()> {
        let (_, greatest) = extent(offsets(wave, row), bias, mask);
        let mut places = [0; 64];
        let is_aligned = interleave(offsets(wave, row), bias, mask, &mut places) & (self.bytes.min(4) - 1) == 0;
        if !is_aligned || greatest as usize + self.bytes as usize > 4 * wave.scratch.len() {
            return None;
        }
        for word in 0..self.bytes.div_ceil(4) as usize {
            let span = Span { base: wave.scratch[word..].as_mut_ptr().cast(), offsets: &places, bias: 0, mask };
            // SAFETY: the extent lies in scratch, and the rows were checked when the plan was made.
            unsafe { (self.word_mover)(&span, &self.operands(wave, word)) };
        }
        Some(())
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn buffer(&self, wave: &mut Wave, place: &BufferPlace, exec: u64) -> Option<()> {
        let resource = Resource::read(&wave.registers, place.resource, place.generation, false);
        let (scalar_offset, row) = (place.scalar_offset.word(&wave.registers), place.lane_offset);
        if let Some(start) = resource.scratch_start(scalar_offset) {
            return self.scratch(wave, row, start.wrapping_add(place.offset), exec);
        }
        if !resource.is_raw() {
            return None;
        }
        let mut outside = 0;
        let offsets = offsets(wave, row);
        if u64::from(extent(offsets, place.offset, exec).1) + u64::from(self.bytes) > resource.records.into() {
            // Code often masks lanes by pointing them far out of range.
            for lane in lanes_of(exec) {
                match resource.bytes_in_range(0, offsets[lane].wrapping_add(place.offset), self.bytes as usize) {
                    0 => outside |= 1 << lane,
                    bytes if bytes == self.bytes as usize => {}
                    _ => return None,
                }
            }
        }
        if outside != exec {
            self.global(wave, resource.base + u64::from(scalar_offset), row, place.offset, exec & !outside)?;
        }
        if self.is_load && outside != 0 {
            for row in &mut wave.registers.rows[self.rows[0]..][..self.bytes.div_ceil(4) as usize] {
                lanes_of(outside).for_each(|lane| row[lane] = self.narrowing.merge(row[lane], 0));
            }
        }
        Some(())
    }
}
