//! Common vector accesses: bounds are checked once for the wave, and a [`Mover`] does the rest.
//!
//! Each attempt gives `None`, having changed nothing, if the general path has to take over.

use consan_isa::{Cache, MemoryKind};

use super::access::{Access, Addressing, BufferAddressing, lanes_of};
use super::buffer::Resource;
use super::movers::{self, Layout, Mover, Span};
use super::survey::{Pattern, Survey, is_uniform, survey};
use super::{contiguous, general, poll};
use crate::address_space::{LDS_APERTURE, PRIVATE_APERTURE, Region};
use crate::handler::{Flow, Handler, has_avx2};
use crate::registers::{ROWS, Row, STAGING_ROWS};
use crate::strict;
use crate::wave::Wave;

static ZEROS: Row = [0; 64];
static WORDS: Row = {
    let (mut row, mut lane) = (ZEROS, 0);
    while lane < 64 {
        (row[lane], lane) = (4 * lane as u32, lane + 1);
    }
    row
};

#[derive(Clone, Copy)]
struct Plan {
    mover: Mover,
    /// Moves at most a word, for scratch, where a lane's words lie a row apart.
    word_mover: Mover,
    layout: Layout,
    bytes: u32,
    cache: Cache,
    is_load: bool,
    is_atomic: bool,
    moves_one_word: bool,
}

/// A register of offsets, if there is one, and what is added to them.
#[derive(Clone, Copy)]
struct Offsets {
    row: Option<u16>,
    bias: u32,
    mask: u64,
}

impl Offsets {
    #[inline(always)]
    fn values(self, wave: &Wave) -> &Row {
        self.row.map_or(&ZEROS, |row| wave.registers.row(row))
    }

    #[inline]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn survey(self, wave: &Wave) -> Survey {
        survey(self.values(wave), self.bias, self.mask)
    }
}

pub(super) fn compile(access: Access) -> Option<Handler> {
    let is_load = !matches!(access.memory.kind, MemoryKind::Store | MemoryKind::Atomic(_));
    let first = if is_load { access.result } else { access.data[0] }?;
    let atomic = match access.memory.kind {
        MemoryKind::Atomic(atomic) => Some((atomic, access.result.unwrap_or(ROWS as u16))),
        _ => None,
    };
    let (rows, is_atomic) = ([first, access.data[1].unwrap_or(first)], atomic.is_some());
    let (is_pair, distance) = match access.addressing {
        Addressing::Lds { offset, second: Some(second), .. } => (true, second as i32 - offset as i32),
        _ => (false, 0),
    };
    let plan = Plan {
        mover: movers::choose(&access, access.bytes)?,
        word_mover: movers::choose(&access, access.bytes.min(4))?,
        layout: Layout { rows, atomic, distance, narrowing: access.narrowing() },
        bytes: access.bytes as u32,
        cache: access.memory.cache,
        is_load,
        is_atomic,
        moves_one_word: access.bytes == 4 && !is_pair && !is_atomic,
    };
    let is_in_file =
        rows.into_iter().chain(access.result).all(|row| usize::from(row) + 2 * access.words() <= ROWS + STAGING_ROWS);
    // SAFETY: the host has the features.
    (is_in_file && has_avx2()).then(|| unsafe { handler(access, plan) })?
}

#[target_feature(enable = "avx2,bmi1,bmi2")]
fn handler(access: Access, plan: Plan) -> Option<Handler> {
    // What is seldom needed stays out of the closure, which then fits two cache lines.
    let (lanes, addressing, access) = (access.lanes, access.addressing, Box::new(access));
    /// The closure must be written here to inherit the features.
    macro_rules! attempt {
        (|$wave:ident, $mask:ident| $body:expr) => {
            Some(Box::new(move |$wave: &mut Wave| {
                if $wave.polls.is_suspected() && poll::blocks_suspect($wave, &access) {
                    return Flow::Retry;
                }
                let $mask = $wave.registers.mask(crate::registers::EXEC, lanes);
                let is_done = $mask == 0 || $wave.observations.is_none() && $body.is_some();
                if is_done { Flow::Next } else { general::run($wave, &access) }
            }))
        };
    }
    match addressing {
        Addressing::Lds { base: Some(row), offset, .. } => {
            attempt!(|wave, mask| match plan.contiguous(wave, row, mask) {
                Some((first, count)) => plan.lds_words(wave, first.wrapping_add(offset), count),
                None => plan.lds(wave, Offsets { row: Some(row), bias: offset, mask }),
            })
        }
        Addressing::Global { base, lane: Some(row), offset } => {
            // One load of both words would stall where an addition has just written one of them.
            let [low, high] = [base, base + 1];
            attempt!(|wave, mask| {
                let base = u64::from(wave.registers.scalar(high)) << 32 | u64::from(wave.registers.scalar(low));
                let base = base.wrapping_add_signed(offset);
                match plan.contiguous(wave, row, mask) {
                    Some((first, count)) => plan.global_words(wave, base.wrapping_add(first.into()), count),
                    None => plan.global(wave, base, Offsets { row: Some(row), bias: 0, mask }),
                }
            })
        }
        Addressing::Pointer { row, offset, is_flat } => {
            attempt!(|wave, mask| plan.pointer(wave, row, offset, is_flat, mask))
        }
        Addressing::Scratch { base, lane, offset } => attempt!(|wave, mask| {
            plan.scratch(wave, Offsets { row: lane, bias: wave.registers.scalar(base).wrapping_add(offset), mask })
        }),
        Addressing::Buffer(buffer) if buffer.index.is_none() => attempt!(|wave, mask| plan.buffer(wave, &buffer, mask)),
        Addressing::Lds { .. } | Addressing::Global { .. } | Addressing::Buffer(_) => None,
    }
}

impl Plan {
    /// # Safety
    ///
    /// The host has AVX2, and all that the lanes reach from `base` is valid.
    #[inline(always)]
    unsafe fn transfer(&self, wave: &mut Wave, base: *mut u8, offsets: Offsets, pattern: Pattern) -> Option<()> {
        // The offsets and the result may be one register, so both pointers come from one borrow.
        let file = wave.registers.rows.as_mut_ptr();
        let Offsets { row, bias, mask } = offsets;
        let offsets = row.map_or(&raw const ZEROS, |row| file.wrapping_add(usize::from(row) % ROWS));
        // SAFETY: as the caller promises. The rows were checked when the plan was made.
        unsafe { (self.mover)(&Span { base, offsets, mask, bias, pattern }, &self.layout, file) };
        Some(())
    }

    #[inline]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn lds(&self, wave: &mut Wave, offsets: Offsets) -> Option<()> {
        let Survey { least, greatest, pattern } = offsets.survey(wave);
        let start = least as isize + self.layout.distance.min(0) as isize;
        let end = greatest as isize + self.layout.distance.max(0) as isize + self.bytes as isize;
        if start < 0 || end as usize > wave.lds.len() {
            return None;
        }
        let base = wave.lds.as_mut_ptr();
        // SAFETY: the extent lies in LDS.
        unsafe { self.transfer(wave, base, offsets, pattern) }
    }

    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn global(&self, wave: &mut Wave, base: u64, offsets: Offsets) -> Option<()> {
        // Counters and flags are reached by one lane.
        let survey = if offsets.mask.is_power_of_two() {
            let only = offsets.values(wave)[offsets.mask.trailing_zeros() as usize % 64].wrapping_add(offsets.bias);
            Survey { least: only, greatest: only, pattern: Pattern::Scattered }
        } else {
            offsets.survey(wave)
        };
        self.global_surveyed(wave, base, offsets, survey)
    }

    #[inline]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn global_surveyed(&self, wave: &mut Wave, base: u64, offsets: Offsets, survey: Survey) -> Option<()> {
        let bytes = u64::from(survey.greatest - survey.least) + u64::from(self.bytes);
        self.check_global(wave, base.wrapping_add(survey.least.into()), bytes)?;
        let low_bits = |bits, lane: usize| bits | (base as u32).wrapping_add(offsets.values(wave)[lane]);
        if self.is_atomic && lanes_of(offsets.mask).fold(offsets.bias, low_bits) & (self.bytes - 1) != 0 {
            return None;
        }
        // SAFETY: the extent lies in one region, and an atomic is aligned.
        unsafe { self.transfer(wave, base as *mut u8, offsets, survey.pattern) }
    }

    #[inline(always)]
    fn check_global(&self, wave: &mut Wave, start: u64, bytes: u64) -> Option<Region> {
        let region = wave.regions.find(&wave.device.address_space, start)?;
        (start + bytes <= region.end() && wave.may_hurry(&region)).then_some(region)
    }

    /// Strict mode's stores to the host, which are common enough to deserve better than the general path.
    #[inline(never)]
    fn hold_words(&self, wave: &mut Wave, start: u64, count: usize) -> Option<()> {
        let region = wave.regions.find(&wave.device.address_space, start)?;
        (!self.is_load && start + 4 * count as u64 <= region.end()).then(|| {
            let words = wave.registers.rows[usize::from(self.layout.rows[0])];
            strict::store(wave, std::iter::once((start, bytemuck::cast_slice(&words[..count]))), self.cache);
        })
    }

    /// The first offset and the number of lanes, if they move consecutive words.
    #[inline(always)]
    fn contiguous(&self, wave: &Wave, row: u16, mask: u64) -> Option<(u32, usize)> {
        let offsets = wave.registers.row(row);
        let count = match mask {
            _ if !self.moves_one_word => return None,
            1 => 1,
            // SAFETY: there is a plan only if the host has the features.
            _ => unsafe { contiguous::lanes(offsets, mask) }?,
        };
        Some((offsets[0], count))
    }

    /// # Safety
    ///
    /// `count` words at the address are valid.
    #[inline(always)]
    unsafe fn move_words(&self, wave: &mut Wave, address: *mut u32, count: usize) -> Option<()> {
        let row = wave.registers.rows[usize::from(self.layout.rows[0])].as_mut_ptr();
        let (from, to) = if self.is_load { (address, row) } else { (row, address) };
        // SAFETY: as the caller promises. There is a plan only if the host has the features.
        unsafe { contiguous::copy(from, to, count) };
        Some(())
    }

    #[inline(always)]
    fn lds_words(&self, wave: &mut Wave, start: u32, count: usize) -> Option<()> {
        let address = wave.lds.get_mut(start as usize..start as usize + 4 * count)?.as_mut_ptr();
        // SAFETY: the words lie in LDS.
        unsafe { self.move_words(wave, address.cast(), count) }
    }

    #[inline(always)]
    fn global_words(&self, wave: &mut Wave, start: u64, count: usize) -> Option<()> {
        let Some(region) = self.check_global(wave, start, 4 * count as u64) else {
            return self.hold_words(wave, start, count);
        };
        if region.is_host && !self.is_load {
            contiguous::claim_ahead(start + 4 * count as u64, &mut wave.claimed_until);
        }
        // SAFETY: the words lie in one region.
        unsafe { self.move_words(wave, start as *mut u32, count) }
    }

    #[inline]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn pointer(&self, wave: &mut Wave, row: u16, offset: i64, is_flat: bool, mask: u64) -> Option<()> {
        let high_words = wave.registers.row(row + 1);
        let high = high_words[mask.trailing_zeros() as usize % 64];
        if !mask.is_power_of_two() && !is_uniform(high_words, high, mask) {
            return None;
        }
        wave.scoreboard.flat_lanes = [high != LDS_APERTURE, high == LDS_APERTURE];
        let low_words = Offsets { row: Some(row), bias: 0, mask };
        match high {
            // The mover of a flat atomic is for global memory.
            LDS_APERTURE if is_flat && self.is_atomic => None,
            LDS_APERTURE if is_flat => self.lds(wave, Offsets { bias: offset as u32, ..low_words }),
            PRIVATE_APERTURE if is_flat => self.scratch(wave, Offsets { bias: offset as u32, ..low_words }),
            _ => {
                let base = (u64::from(high) << 32).wrapping_add_signed(offset);
                match self.contiguous(wave, row, mask) {
                    Some((first, count)) => self.global_words(wave, base.wrapping_add(first.into()), count),
                    None => self.global(wave, base, low_words),
                }
            }
        }
    }

    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn scratch(&self, wave: &mut Wave, offsets: Offsets) -> Option<()> {
        let Survey { least, greatest, .. } = offsets.survey(wave);
        if self.is_atomic || greatest as usize + self.bytes as usize > 4 * wave.scratch.len() {
            return None;
        }
        let place = |offset: u32| offset / 4 * size_of::<Row>() as u32 + offset % 4;
        let is_misaligned = |offset: u32| offset & (self.bytes.min(4) - 1) != 0;
        let scattered: Row;
        let (places, bias, pattern) = if least == greatest && !is_misaligned(least) {
            (&WORDS, place(least), Pattern::ConsecutiveWords)
        } else {
            let own = offsets.values(wave).map(|offset| offset.wrapping_add(offsets.bias));
            if lanes_of(offsets.mask).any(|lane| is_misaligned(own[lane])) {
                return None;
            }
            // The mask keeps the inactive lanes' junk from overflowing.
            scattered = std::array::from_fn(|lane| place(own[lane] & 0xff_ffff) + WORDS[lane]);
            (&scattered, 0, Pattern::Scattered)
        };
        for word in 0..self.bytes.div_ceil(4) as usize {
            let base = wave.scratch[word..].as_mut_ptr().cast();
            let span = Span { base, offsets: places, mask: offsets.mask, bias, pattern };
            // SAFETY: the extent lies in scratch, and the rows were checked when the plan was made.
            unsafe { (self.word_mover)(&span, &self.layout, wave.registers.rows[word..].as_mut_ptr()) };
        }
        Some(())
    }

    #[inline]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn buffer(&self, wave: &mut Wave, buffer: &BufferAddressing, exec: u64) -> Option<()> {
        let resource = Resource::read(&wave.registers, buffer.resource, buffer.has_check_modes, false);
        let resource = resource.skipping(buffer.scalar_offset.word(&wave.registers));
        let mut offsets = Offsets { row: buffer.lane_offset, bias: buffer.offset, mask: exec };
        if let Some(start) = resource.scratch_start() {
            return self.scratch(wave, Offsets { bias: start.wrapping_add(buffer.offset), ..offsets });
        }
        if !resource.is_raw() {
            return None;
        }
        let survey = offsets.survey(wave);
        if u64::from(survey.greatest) + u64::from(self.bytes) <= resource.records.into() {
            return self.global_surveyed(wave, resource.base, offsets, survey);
        }
        if self.is_atomic {
            return None;
        }
        // Code often masks lanes by pointing them far out of range.
        for lane in lanes_of(exec) {
            match resource.bytes_in_range(
                0,
                offsets.values(wave)[lane].wrapping_add(buffer.offset),
                self.bytes as usize,
            ) {
                0 => offsets.mask &= !(1 << lane),
                bytes if bytes == self.bytes as usize => {}
                _ => return None,
            }
        }
        if offsets.mask != 0 {
            self.global(wave, resource.base, offsets)?;
        }
        if self.is_load {
            for row in &mut wave.registers.rows[usize::from(self.layout.rows[0])..][..self.bytes.div_ceil(4) as usize] {
                lanes_of(exec & !offsets.mask).for_each(|lane| row[lane] = self.layout.narrowing.merge(row[lane], 0));
            }
        }
        Some(())
    }
}
