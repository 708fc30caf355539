//! A word for each active lane, in the shortest of a few forms.

use super::bytes::{take, take_u32};
use super::wide::with_wide_vectors;

pub const MAX_LANES: usize = 64;
pub(super) const LANE_BITS: usize = 6;

/// A form's tag holds its number in the low three bits, and a listed form's shift above them.
const UNIFORM: u8 = 0;
const AFFINE: u8 = 1;
const TILED: u8 = 2;
const LISTED_8: u8 = 3;
const LISTED_16: u8 = 4;
const LISTED_32: u8 = 5;
const FORM_BITS: u8 = 3;
const FORM_MASK: u8 = (1 << FORM_BITS) - 1;

/// The lanes whose bits are set, in order.
pub fn active_lanes(mut mask: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

pub(crate) fn all_lanes(wave_size: u8) -> u64 {
    u64::MAX >> (MAX_LANES - usize::from(wave_size))
}

/// Arithmetic wraps, and only active lanes mean anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Words<'a> {
    /// `base + lane * stride`. The stride is zero if all lanes agree.
    Affine {
        base: u32,
        stride: u32,
    },
    /// `base`, plus a stride for each bit that is set in the lane's number.
    Tiled {
        base: u32,
        strides: [u32; LANE_BITS],
    },
    Listed(Listed<'a>),
}

/// `base + (item << shift)`, with an item of `width` bytes for each active lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Listed<'a> {
    exec: u64,
    base: u32,
    shift: u8,
    width: u8,
    items: &'a [u8],
}

impl<'a> Words<'a> {
    pub(crate) const ZERO: Self = Self::Affine { base: 0, stride: 0 };

    /// Each lane's word, by lane number.
    #[inline(always)]
    pub fn expand(&self) -> [u32; MAX_LANES] {
        match *self {
            Self::Affine { base, stride } => {
                std::array::from_fn(|lane| base.wrapping_add(stride.wrapping_mul(lane as u32)))
            }
            Self::Tiled { base, strides } => {
                let mut words = [base; MAX_LANES];
                for (bit, stride) in strides.into_iter().enumerate() {
                    let (clear, set) = words.split_at_mut(1 << bit);
                    clear.iter().zip(set).for_each(|(from, to)| *to = from.wrapping_add(stride));
                }
                words
            }
            Self::Listed(listed) => match listed.width {
                1 => listed.expand(|[item]| item.into()),
                2 => listed.expand(|item| u16::from_le_bytes(item).into()),
                _ => listed.expand(u32::from_le_bytes),
            },
        }
    }

    /// The base and strides that it would have as [`Self::Tiled`], unless it is listed.
    pub(super) fn as_tiling(&self) -> Option<(u32, [u32; LANE_BITS])> {
        match *self {
            Self::Affine { base, stride } => Some((base, std::array::from_fn(|bit| stride << bit))),
            Self::Tiled { base, strides } => Some((base, strides)),
            Self::Listed(_) => None,
        }
    }

    /// Whether the first lanes of a wave have this form, given that lane 0 has.
    #[inline(always)]
    fn continues_through(&self, lanes: &[u32]) -> bool {
        let steps_by = |stride: u32, from: &[u32], to: &[u32]| {
            from.iter().zip(to).fold(0, |wrong, (from, to)| wrong | (to.wrapping_sub(*from) ^ stride)) == 0
        };
        match *self {
            Self::Affine { stride, .. } => steps_by(stride, lanes, &lanes[1..]),
            Self::Tiled { strides, .. } => {
                let mut holds = true;
                for (bit, stride) in strides.into_iter().enumerate() {
                    if let Some((clear, set)) = lanes.split_at_checked(1 << bit) {
                        holds &= steps_by(stride, clear, set);
                    }
                }
                holds
            }
            Self::Listed(_) => false,
        }
    }

    #[inline(always)]
    fn fits(&self, lanes: &[u32], exec: u64) -> bool {
        match exec {
            _ if !is_prefix(exec) => {
                let expected = self.expand();
                active_lanes(exec).all(|lane| expected[lane] == lanes[lane])
            }
            // A whole wave's length is a constant, so its loops unroll.
            u64::MAX => self.continues_through(&lanes[..MAX_LANES]),
            _ => self.continues_through(&lanes[..exec.trailing_ones() as usize]),
        }
    }

    pub(crate) fn take(bytes: &mut &'a [u8], exec: u64) -> Option<Self> {
        if exec == 0 {
            return Some(Self::ZERO);
        }
        let [tag] = take(bytes)?;
        let base = take_u32(bytes)?;
        let mut body = bytes.split_off(..body_bytes(tag, exec)?)?;
        Some(match tag & FORM_MASK {
            UNIFORM => Self::Affine { base, stride: 0 },
            AFFINE => Self::Affine { base, stride: take_u32(&mut body)? },
            TILED => Self::Tiled { base, strides: std::array::from_fn(|_| take_u32(&mut body).unwrap_or(0)) },
            form => Self::Listed(Listed { exec, base, shift: tag >> FORM_BITS, width: width(form), items: body }),
        })
    }

    /// Passes over `count` vectors.
    pub(crate) fn skip(bytes: &mut &[u8], exec: u64, count: u8) -> Option<()> {
        for _ in 0..if exec == 0 { 0 } else { count } {
            let [tag, ..] = take::<5>(bytes)?;
            bytes.split_off(..body_bytes(tag, exec)?)?;
        }
        Some(())
    }
}

impl Listed<'_> {
    #[inline(always)]
    fn expand<const WIDTH: usize>(&self, widen: impl Fn([u8; WIDTH]) -> u32) -> [u32; MAX_LANES] {
        let mut words = [0; MAX_LANES];
        let listed = self.items.as_chunks().0.iter().map(|&item| self.base.wrapping_add(widen(item) << self.shift));
        if is_prefix(self.exec) {
            words.iter_mut().zip(listed).for_each(|(word, value)| *word = value);
        } else {
            active_lanes(self.exec).zip(listed).for_each(|(lane, value)| words[lane] = value);
        }
        words
    }
}

fn is_prefix(exec: u64) -> bool {
    exec & exec.wrapping_add(1) == 0
}

fn width(listed_form: u8) -> u8 {
    1 << (listed_form - LISTED_8)
}

/// How many bytes follow a form's tag and base.
fn body_bytes(tag: u8, exec: u64) -> Option<usize> {
    match tag & FORM_MASK {
        UNIFORM => Some(0),
        AFFINE => Some(4),
        TILED => Some(4 * LANE_BITS),
        form @ LISTED_8..=LISTED_32 => Some(exec.count_ones() as usize * usize::from(width(form))),
        _ => None,
    }
}

/// Appends the active lanes' words. `lanes` has a word for each lane of the wave, and `exec` names no other.
pub(crate) fn push_words(out: &mut Vec<u8>, lanes: &[u32], exec: u64) {
    if exec != 0 {
        with_wide_vectors(
            #[inline(always)]
            || push_shortest_form(out, lanes, exec),
        );
    }
}

#[inline(always)]
fn push_shortest_form(out: &mut Vec<u8>, lanes: &[u32], exec: u64) {
    let prefix = is_prefix(exec).then(|| &lanes[..exec.trailing_ones() as usize]);
    let regular = match guess_affine(lanes, exec) {
        Some(words) if words.fits(lanes, exec) => Some(words),
        _ => match guess_tiled(lanes, exec) {
            Some(words) if words.fits(lanes, exec) => Some(words),
            _ => None,
        },
    };
    let mut push = |form: u8, base: u32, strides: &[u32]| {
        let [a, b, c, d] = base.to_le_bytes();
        out.extend_from_slice(&[form, a, b, c, d]);
        strides.iter().for_each(|stride| out.extend_from_slice(&stride.to_le_bytes()));
    };
    match (regular, prefix) {
        (Some(Words::Affine { base, stride: 0 }), _) => push(UNIFORM, base, &[]),
        (Some(Words::Affine { base, stride }), _) => push(AFFINE, base, &[stride]),
        (Some(Words::Tiled { base, strides }), _) => push(TILED, base, &strides),
        (_, Some(prefix)) => push_listed(out, prefix),
        (_, None) => {
            let mut gathered = [0; MAX_LANES];
            gathered.iter_mut().zip(active_lanes(exec)).for_each(|(word, lane)| *word = lanes[lane]);
            push_listed(out, &gathered[..exec.count_ones() as usize]);
        }
    }
}

/// The line through the first two active lanes, if it meets the last.
#[inline(always)]
fn guess_affine(lanes: &[u32], exec: u64) -> Option<Words<'static>> {
    let mut active = active_lanes(exec);
    let first = active.next()?;
    let stride = match active.next() {
        None => 0,
        Some(second) if second == first + 1 => lanes[second].wrapping_sub(lanes[first]),
        Some(second) => (lanes[second].wrapping_sub(lanes[first]) as i32 / (second - first) as i32) as u32,
    };
    let base = lanes[first].wrapping_sub(stride.wrapping_mul(first as u32));
    let last = exec.ilog2();
    (base.wrapping_add(stride.wrapping_mul(last)) == lanes[last as usize]).then_some(Words::Affine { base, stride })
}

/// The tiling through the first active lane and those one bit away from it, if it meets the last.
#[inline(always)]
fn guess_tiled(lanes: &[u32], exec: u64) -> Option<Words<'static>> {
    let first = exec.trailing_zeros() as usize;
    let strides: [u32; LANE_BITS] = std::array::from_fn(|bit| {
        let neighbour = first ^ (1 << bit);
        if exec >> neighbour & 1 == 1 { lanes[neighbour].wrapping_sub(lanes[first]) } else { 0 }
    });
    let offset = |lane: usize| {
        (0..LANE_BITS).fold(0u32, |sum, bit| sum.wrapping_add(if lane >> bit & 1 == 1 { strides[bit] } else { 0 }))
    };
    let base = lanes[first].wrapping_sub(offset(first));
    let last = exec.ilog2() as usize;
    (base.wrapping_add(offset(last)) == lanes[last]).then_some(Words::Tiled { base, strides })
}

#[inline(always)]
fn push_listed(out: &mut Vec<u8>, words: &[u32]) {
    // Items are bit fields, not differences from the least word, so that equal words give equal bytes to compress.
    let varying = words.iter().fold(0, |bits, word| bits | (word ^ words[0]));
    let shift = varying.trailing_zeros() % u32::BITS;
    let (form, base, shift) = match varying >> shift {
        0..=0xff => (LISTED_8, words[0] & !(0xff << shift), shift),
        0x100..=0xffff => (LISTED_16, words[0] & !(0xffff << shift), shift),
        _ => (LISTED_32, 0, 0),
    };
    out.push(form | (shift as u8) << FORM_BITS);
    out.extend_from_slice(&base.to_le_bytes());
    match form {
        LISTED_8 => push_items(out, words, |word| [(word >> shift) as u8]),
        LISTED_16 => push_items(out, words, |word| ((word >> shift) as u16).to_le_bytes()),
        _ => push_items(out, words, u32::to_le_bytes),
    }
}

/// Unlike `extend` with a flattened iterator, this vectorises.
#[inline(always)]
fn push_items<const WIDTH: usize>(out: &mut Vec<u8>, words: &[u32], narrow: impl Fn(u32) -> [u8; WIDTH]) {
    let start = out.len();
    out.resize(start + WIDTH * words.len(), 0);
    out[start..].as_chunks_mut().0.iter_mut().zip(words).for_each(|(item, &word)| *item = narrow(word));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks the round trip, and returns the packed length.
    fn packed_bytes(exec: u64, word: impl FnMut(u32) -> u32) -> usize {
        let lanes: Vec<u32> = (0..64).map(word).collect();
        let mut packed = Vec::new();
        push_words(&mut packed, &lanes, exec);
        let (mut taken, mut skipped) = (&packed[..], &packed[..]);
        let expanded = Words::take(&mut taken, exec).unwrap().expand();
        Words::skip(&mut skipped, exec, 1).unwrap();
        assert!(taken.is_empty() && skipped.is_empty());
        assert!(active_lanes(exec).all(|lane| expanded[lane] == lanes[lane]), "{exec:x} {lanes:x?}");
        packed.len()
    }

    #[test]
    fn each_pattern_gets_its_shortest_form() {
        assert_eq!(packed_bytes(0, |lane| lane), 0);
        assert_eq!(packed_bytes(!0, |_| 7), 5);
        assert_eq!(packed_bytes(!0, |lane| 1024 - 4 * lane), 9);
        assert_eq!(packed_bytes(0x4924_9240, |lane| 12 * lane), 9);
        assert_eq!(packed_bytes(!0, |lane| lane / 16 * 132 + lane % 16 * 4), 29);
        assert_eq!(packed_bytes(!0, |lane| 0x1_0000 + lane * lane % 251 * 4), 5 + 64);
        assert_eq!(packed_bytes(!0, |lane| ((lane * lane % 251) as f32).to_bits()), 5 + 128);
    }

    #[test]
    fn any_words_survive_under_any_exec() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let exec = [!0, rng.u64(..), rng.u64(..) & rng.u64(..), !0 >> rng.u32(..64), !0 << rng.u32(..64)];
            let (base, stride, row) = (rng.u32(..), rng.u32(..) >> rng.u32(..32), rng.u32(..));
            let (noise, shift, odd_lane) = (u32::MAX >> rng.u32(..32), rng.u32(..32), rng.u32(..64));
            let pattern = rng.u8(..4);
            packed_bytes(exec[rng.usize(..5)], |lane| match pattern {
                0 => base.wrapping_add(stride.wrapping_mul(lane)),
                1 => stride.wrapping_mul(lane).wrapping_add(u32::from(lane == odd_lane)),
                2 => stride.wrapping_mul(lane % 8).wrapping_add(row.wrapping_mul(lane / 8)),
                _ => base.wrapping_add((rng.u32(..) & noise) << shift),
            });
        }
    }
}
