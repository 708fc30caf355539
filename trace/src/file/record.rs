//! A packed record, and what it means.

use crate::file::block::Block;
use crate::model::address::{self, Apertures, Registers, Resolved, Stored};
use crate::model::bytes::{take_u64, take_varint};
use crate::model::kernel::{Kernel, Layout, Part};
use crate::model::rows::Rows;
use crate::model::table::{Access, Address, Run, RunId, Scalar, Use, Value, Vector};
use crate::model::validate::MAX_STORED_BYTES;
use crate::model::wide::with_wide_vectors;
use crate::model::words::{MAX_LANES, Words, active_lanes, all_lanes};

pub(crate) const TICKET_BYTES: usize = 16;

/// Where a checked record lies in its block's addresses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordSpan {
    run_id: RunId,
    exec: u64,
    pub start: u32,
    /// Where its scalars start.
    words: u32,
    /// Where its tickets start.
    key_end: u32,
    pub end: u32,
    /// Which of the block's values are its own, if it has any.
    value: u32,
}

impl RecordSpan {
    /// Checks the record at `start`. Also returns whether it has an entry among the values.
    #[inline]
    pub fn parse(kernel: &Kernel, addresses: &[u8], start: u32, value: u32) -> Option<(Self, bool)> {
        let position = |rest: &[u8]| (addresses.len() - rest.len()) as u32;
        let mut bytes = addresses.get(start as usize..)?;
        let head = take_varint(&mut bytes)?;
        let run_id = RunId(head >> 1);
        let layout = kernel.layouts.get(run_id.index())?;
        let exec = all_lanes(kernel.table().wave_size) & if head & 1 == 1 { take_u64(&mut bytes)? } else { !0 };
        let words = position(bytes);
        bytes.split_off(..4 * layout.addresses.scalars.len())?;
        Words::skip(&mut bytes, exec, layout.addresses.vectors.len() as u8)?;
        let key_end = position(bytes);
        if layout.tickets.is_some() {
            bytes.split_off(..TICKET_BYTES)?;
        }
        Some((Self { run_id, exec, start, words, key_end, end: position(bytes), value }, !layout.values.is_empty()))
    }
}

/// The two tickets of an access. One that cannot acquire has the same for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tickets {
    pub before: u64,
    pub after: u64,
}

/// One execution of a [`Run`] by one wave. Nothing is expanded until it is asked for.
///
/// The methods that take an [`Access`] want one of this record's run.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub(crate) block: &'a Block,
    pub(crate) apertures: Apertures,
    pub(crate) span: RecordSpan,
}

impl<'a> Record<'a> {
    #[inline]
    pub fn run_id(&self) -> RunId {
        self.span.run_id
    }

    #[inline]
    pub fn run(&self) -> &'a Run {
        &self.block.kernel.table().runs[self.span.run_id.index()]
    }

    /// It is zero in a record that was kept only for its waits or barriers.
    #[inline]
    pub fn exec(&self) -> u64 {
        self.span.exec
    }

    /// The run, EXEC and addresses, without stored values or tickets.
    ///
    /// Within a dispatch, equal keys mean equal steps on equal bytes. No key is a prefix of another, so a string of
    /// keys stands for a sequence of records.
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        &self.block.addresses()[self.span.start as usize..self.span.key_end as usize]
    }

    pub fn tickets(&self) -> Option<Tickets> {
        let mut bytes = &self.block.addresses()[self.span.key_end as usize..self.span.end as usize];
        Some(Tickets { before: take_u64(&mut bytes)?, after: take_u64(&mut bytes)? })
    }

    /// The bytes that each lane touches.
    pub fn resolve(&self, access: &Access) -> Resolved {
        address::resolve(&access.address, access.bytes, self, self.block.lds_bytes.into())
    }

    /// The same bytes for much less work, if they follow a simple pattern.
    pub fn rows(&self, access: &Access) -> Option<Rows> {
        Rows::of(access, self, |vector| self.words(vector), self.block.lds_bytes)
    }

    /// As [`Self::resolve`], but with the bytes that lie beyond the end of LDS, or before its start and so wrap around.
    pub fn resolve_unclipped(&self, access: &Access) -> Resolved {
        let mut resolved = address::resolve(&access.address, access.bytes, self, u64::MAX);
        if matches!(access.address, Address::Flat { .. }) {
            let is_below = |lane: usize| self.apertures.is_just_below_lds((resolved.addresses[lane] >> 32) as u32);
            let below = address::lanes_where(resolved.global, is_below);
            active_lanes(below).for_each(|lane| resolved.addresses[lane] &= u64::from(u32::MAX));
            (resolved.lds, resolved.global) = (resolved.lds | below, resolved.global & !below);
        }
        resolved
    }

    /// The lanes in which the values pass.
    pub fn lanes(&self, used: &Use) -> u64 {
        used.lanes.iter().fold(!0, |all, lanes| all & address::lanes(lanes, self))
    }

    /// What each active lane stores. The first call in a block decompresses its values.
    pub fn stored(&self, access: &Access) -> [Stored; MAX_LANES] {
        let mut stored = [Stored::Unknown; MAX_LANES];
        if access.value == Value::Unknown || !self.has_intact_values() {
            return stored;
        }
        match &access.value {
            Value::Unknown => {}
            Value::Words { words, skip } => {
                let (skip, length) = (usize::from(*skip), usize::from(access.bytes));
                let vectors: Vec<_> = words[..(skip + length).div_ceil(4)].iter().map(|&at| self.vector(at)).collect();
                let mask = u128::MAX >> (8 * (MAX_STORED_BYTES - length));
                for lane in active_lanes(self.exec()) {
                    let word = |at: usize| vectors.get(at).map_or(0, |vector| u64::from(vector[lane]));
                    let unaligned = |at: usize| ((word(at + 1) << 32 | word(at)) >> (8 * (skip % 4))) as u32;
                    let value = (0..4).fold(0, |all, at| all | u128::from(unaligned(skip / 4 + at)) << (32 * at));
                    stored[lane] = Stored::Bytes((value & mask).to_le_bytes());
                }
            }
            Value::Loaded(source) => {
                let source = address::resolve(source, access.bytes, self, 0);
                for lane in active_lanes(self.exec()) {
                    stored[lane] = match source.global >> lane & 1 {
                        1 => Stored::Loaded { address: source.addresses[lane], bytes: source.bytes[lane] },
                        _ => Stored::Loaded { address: 0, bytes: 0 },
                    };
                }
            }
        }
        stored
    }

    /// Each lane's nth word of what it stores, unless that is unknown or was loaded. Bytes beyond the access are junk.
    pub fn stored_word(&self, access: &Access, word: usize) -> Option<[u32; MAX_LANES]> {
        let Value::Words { words, skip } = &access.value else { return None };
        let (first, shift) = (usize::from(skip / 4) + word, 8 * u32::from(skip % 4));
        let vector = |at: usize| words.get(at).map_or([0; MAX_LANES], |&vector| self.vector(vector));
        self.has_intact_values().then(|| match shift {
            0 => vector(first),
            _ => {
                let (low, high) = (vector(first), vector(first + 1));
                std::array::from_fn(|lane| low[lane] >> shift | high[lane] << (32 - shift))
            }
        })
    }

    fn layout(&self) -> &'a Layout {
        &self.block.kernel.layouts[self.span.run_id.index()]
    }

    fn has_intact_values(&self) -> bool {
        let part = &self.layout().values;
        let check = |mut bytes: &[u8]| {
            bytes.split_off(..4 * part.scalars.len())?;
            Words::skip(&mut bytes, self.exec(), part.vectors.len() as u8)
        };
        let is_intact = part.is_empty() || self.block.value(self.span.value).and_then(check).is_some();
        if !is_intact {
            self.block.report_malformed();
        }
        is_intact
    }

    /// The part in which `position` finds a word, that position, and the part's bytes.
    fn find(&self, position: impl Fn(&Part) -> Option<usize>) -> Option<(&'a Part, usize, &'a [u8])> {
        let Layout { addresses, values, .. } = self.layout();
        match position(addresses) {
            Some(at) => Some((addresses, at, &self.block.addresses()[self.span.words as usize..])),
            None => Some((values, position(values)?, self.block.value(self.span.value)?)),
        }
    }

    fn words(&self, vector: Vector) -> Words<'a> {
        let found = self.find(|part| part.vectors.iter().position(|&each| each == vector));
        let words = found.and_then(|(part, position, bytes)| {
            let mut bytes = bytes.get(4 * part.scalars.len()..)?;
            Words::skip(&mut bytes, self.exec(), position as u8)?;
            Words::take(&mut bytes, self.exec())
        });
        words.unwrap_or(Words::ZERO)
    }
}

impl Registers for Record<'_> {
    fn exec(&self) -> u64 {
        self.span.exec
    }

    fn apertures(&self) -> Apertures {
        self.apertures
    }

    fn scalar(&self, scalar: Scalar) -> u32 {
        let found = self.find(|part| part.scalars.iter().position(|&each| each == scalar));
        found.and_then(|(_, at, bytes)| bytes.as_chunks().0.get(at)).map_or(0, |&word| u32::from_le_bytes(word))
    }

    fn vector(&self, vector: Vector) -> [u32; MAX_LANES] {
        let words = self.words(vector);
        with_wide_vectors(
            #[inline(always)]
            || words.expand(),
        )
    }
}
