//! Moves, integer arithmetic and bit operations.

use consan_isa::{Extension, Inst, Op::*};

use super::convert::next_random;
use crate::valu::kernel::{Operation, common, rare};
use crate::valu::value::LaneId;

pub fn arithmetic(inst: &Inst) -> Option<Operation> {
    let saturating = if inst.modifiers.clamp { saturating(inst) } else { None };
    saturating.or_else(|| wrapping(inst)).or_else(|| bitwise(inst))
}

#[inline(always)]
fn unsigned_24(x: u32) -> u32 {
    x & 0xff_ffff
}

#[inline(always)]
fn signed_24(x: i32) -> i32 {
    x << 8 >> 8
}

#[inline(always)]
fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    a.min(b).max(a.max(b).min(c))
}

#[inline(always)]
fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let partial = a.wrapping_add(b);
    let sum = partial.wrapping_add(carry.into());
    (sum, (partial < a) | (sum < partial))
}

#[inline(always)]
fn subtract_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    (a.wrapping_sub(b).wrapping_sub(borrow.into()), (a < b) | ((a == b) & borrow))
}

fn wrapping(inst: &Inst) -> Option<Operation> {
    Some(match inst.op {
        VAddU32 | VAddI32 | VAddU16 | VPkAddU16 => common(u32::wrapping_add),
        VSubU32 | VSubI32 | VSubU16 | VPkSubU16 => common(u32::wrapping_sub),
        VSubrevU32 | VSubrevU16 => common(|a: u32, b: u32| b.wrapping_sub(a)),
        VAddI16 | VPkAddI16 => common(i32::wrapping_add),
        VSubI16 | VPkSubI16 => common(i32::wrapping_sub),
        VAdd3U32 => common(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        VAddCoU32 => common(|a: u32, b: u32| add_with_carry(a, b, false)),
        VSubCoU32 => common(|a: u32, b: u32| subtract_with_borrow(a, b, false)),
        VSubrevCoU32 => common(|a: u32, b: u32| subtract_with_borrow(b, a, false)),
        VAddcCoU32 => common(add_with_carry),
        VSubbCoU32 => common(subtract_with_borrow),
        VSubbrevCoU32 => common(|a: u32, b: u32, borrow: bool| subtract_with_borrow(b, a, borrow)),

        VMulLoU32 | VMulLoU16 | VPkMulLoU16 => common(u32::wrapping_mul),
        VMulHiU32 => common(|a: u32, b: u32| (u64::from(a).wrapping_mul(b.into()) >> 32) as u32),
        VMulHiI32 => common(|a: i32, b: i32| (i64::from(a).wrapping_mul(b.into()) >> 32) as i32),
        VMulU32U24 => common(|a: u32, b: u32| unsigned_24(a).wrapping_mul(unsigned_24(b))),
        VMulI32I24 => common(|a: i32, b: i32| signed_24(a).wrapping_mul(signed_24(b))),
        VMulHiU32U24 => rare(|a: u32, b: u32| ((u64::from(unsigned_24(a)) * u64::from(unsigned_24(b))) >> 32) as u32),
        VMulHiI32I24 => rare(|a: i32, b: i32| ((i64::from(signed_24(a)) * i64::from(signed_24(b))) >> 32) as i32),
        VMadU32U24 => common(|a: u32, b: u32, c: u32| unsigned_24(a).wrapping_mul(unsigned_24(b)).wrapping_add(c)),
        VMadI32I24 => common(|a: i32, b: i32, c: i32| signed_24(a).wrapping_mul(signed_24(b)).wrapping_add(c)),
        VMadU16 | VMadLegacyU16 | VPkMadU16 => common(|a: u32, b: u32, c: u32| a.wrapping_mul(b).wrapping_add(c)),
        VMadI16 | VMadLegacyI16 | VPkMadI16 => rare(|a: i32, b: i32, c: i32| a * b + c),
        VMadU64U32 => common(|a: u32, b: u32, c: u64| {
            let sum = u64::from(a).wrapping_mul(b.into()).wrapping_add(c);
            (sum, sum < c)
        }),
        // The flag is bit 64 of the exact sum, which is its sign.
        VMadI64I32 => common(|a: i32, b: i32, c: i64| {
            let product = i64::from(a).wrapping_mul(b.into());
            let sum = product.wrapping_add(c);
            (sum, (product & c | (product ^ c) & sum) < 0)
        }),

        VMinU32 | VMinU16 | VPkMinU16 => common(u32::min),
        VMaxU32 | VMaxU16 | VPkMaxU16 => common(u32::max),
        VMinI32 | VMinI16 | VPkMinI16 => common(i32::min),
        VMaxI32 | VMaxI16 | VPkMaxI16 => common(i32::max),
        VMin3U32 | VMin3U16 => common(|a: u32, b: u32, c: u32| a.min(b).min(c)),
        VMax3U32 | VMax3U16 => common(|a: u32, b: u32, c: u32| a.max(b).max(c)),
        VMin3I32 | VMin3I16 => common(|a: i32, b: i32, c: i32| a.min(b).min(c)),
        VMax3I32 | VMax3I16 => common(|a: i32, b: i32, c: i32| a.max(b).max(c)),
        VMed3U32 | VMed3U16 => rare(median::<u32>),
        VMed3I32 | VMed3I16 => common(median::<i32>),
        VMinmaxU32 => rare(|a: u32, b: u32, c: u32| a.min(b).max(c)),
        VMaxminU32 => rare(|a: u32, b: u32, c: u32| a.max(b).min(c)),
        VMinmaxI32 => rare(|a: i32, b: i32, c: i32| a.min(b).max(c)),
        VMaxminI32 => rare(|a: i32, b: i32, c: i32| a.max(b).min(c)),
        _ => return None,
    })
}

/// The forms with `clamp`, where the wrapping form would lose the excess.
fn saturating(inst: &Inst) -> Option<Operation> {
    let to_u32 = |x: i64| x.clamp(0, u32::MAX.into()) as u32;
    let to_i32 = |x: i64| x.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    let sum = move |(value, carry): (u32, bool)| (if carry { u32::MAX } else { value }, carry);
    let difference = move |(value, borrow): (u32, bool)| (if borrow { 0 } else { value }, borrow);
    let unsigned_mad = move |a, b, c: u32| to_u32(i64::from(unsigned_24(a)) * i64::from(unsigned_24(b)) + i64::from(c));
    let signed_mad = move |a, b, c: i32| to_i32(i64::from(signed_24(a)) * i64::from(signed_24(b)) + i64::from(c));
    Some(match inst.op {
        VAddU32 => common(u32::saturating_add),
        VSubU32 => common(u32::saturating_sub),
        VSubrevU32 => rare(|a: u32, b: u32| b.saturating_sub(a)),
        VAddI32 => rare(i32::saturating_add),
        VSubI32 => rare(i32::saturating_sub),
        VAddCoU32 => rare(move |a: u32, b: u32| sum(a.overflowing_add(b))),
        VSubCoU32 => rare(move |a: u32, b: u32| difference(a.overflowing_sub(b))),
        VSubrevCoU32 => rare(move |a: u32, b: u32| difference(b.overflowing_sub(a))),
        VAddcCoU32 => rare(move |a: u32, b: u32, carry: bool| sum(add_with_carry(a, b, carry))),
        VSubbCoU32 => rare(move |a: u32, b: u32, borrow: bool| difference(subtract_with_borrow(a, b, borrow))),
        VSubbrevCoU32 => rare(move |a: u32, b: u32, borrow: bool| difference(subtract_with_borrow(b, a, borrow))),
        VMulU32U24 => rare(move |a: u32, b: u32| unsigned_mad(a, b, 0)),
        VMulI32I24 => rare(move |a: i32, b: i32| signed_mad(a, b, 0)),
        VMadU32U24 => rare(unsigned_mad),
        VMadI32I24 => rare(signed_mad),
        VMulLoU16 | VPkMulLoU16 => rare(|a: u32, b: u32| (a * b).min(0xffff)),
        VMadU16 | VMadLegacyU16 | VPkMadU16 => rare(|a: u32, b: u32, c: u32| (a * b + c).min(0xffff)),
        VMadU64U32 => rare(|a: u32, b: u32, c: u64| {
            let product = u64::from(a) * u64::from(b);
            (product.saturating_add(c), product.checked_add(c).is_none())
        }),
        VMadI64I32 => rare(|a: i32, b: i32, c: i64| {
            let sum = (i64::from(a) * i64::from(b)).saturating_add(c);
            (sum, sum < 0)
        }),
        _ => return None,
    })
}

#[inline(always)]
fn low_bits(count: u32) -> u32 {
    !(u32::MAX << (count & 31))
}

#[inline(always)]
fn funnel_shift(high: u32, low: u32, count: u32) -> u32 {
    low >> (count & 31) | high << 1 << (!count & 31)
}

/// One byte of `v_perm_b32`. Selectors past the eight bytes give a sign, zeros or ones.
#[inline(always)]
fn select_byte(high: u32, low: u32, selector: u32) -> u32 {
    let is_sign = selector >= 8;
    let byte = if is_sign { (selector << 1 | 1) & 7 } else { selector };
    let chosen = (if byte >= 4 { high } else { low }) >> ((byte & 3) << 3);
    let data = if is_sign { chosen as i8 as i32 >> 7 } else { chosen as i32 } as u32 & 0xff;
    if selector >= 12 { u32::from(selector > 12) * 0xff } else { data }
}

#[inline(always)]
fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    select_byte(high, low, selectors & 0xff)
        | select_byte(high, low, selectors >> 8 & 0xff) << 8
        | select_byte(high, low, selectors >> 16 & 0xff) << 16
        | select_byte(high, low, selectors >> 24) << 24
}

fn truth_table(table: u8) -> Operation {
    let entries: [u32; 8] = std::array::from_fn(|index| u32::from(table >> index & 1).wrapping_neg());
    let choose = |by: u32, clear: u32, set: u32| clear ^ by & (clear ^ set);
    common(move |a: u32, b: u32, c: u32| {
        let by_c = |index: usize| choose(c, entries[index], entries[index + 1]);
        choose(a, choose(b, by_c(0), by_c(2)), choose(b, by_c(4), by_c(6)))
    })
}

fn bitwise(inst: &Inst) -> Option<Operation> {
    Some(match inst.op {
        VMovB32 | VMovB16 | VAccvgprReadB32 | VAccvgprWriteB32 | VAccvgprMovB32 => common(|a: u32| a),
        VMovB64 => common(|a: u64| a),
        VCndmaskB32 | VCndmaskB16 => common(|a: u32, b: u32, takes_b: bool| if takes_b { b } else { a }),

        VNotB32 | VNotB16 => common(|a: u32| !a),
        VAndB32 | VAndB16 => common(|a: u32, b: u32| a & b),
        VOrB32 | VOrB16 => common(|a: u32, b: u32| a | b),
        VXorB32 | VXorB16 => common(|a: u32, b: u32| a ^ b),
        VXnorB32 => common(|a: u32, b: u32| !(a ^ b)),
        VOr3B32 => common(|a: u32, b: u32, c: u32| a | b | c),
        VXor3B32 => common(|a: u32, b: u32, c: u32| a ^ b ^ c),
        VAndOrB32 => common(|a: u32, b: u32, c: u32| a & b | c),
        VXadU32 => common(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        VBfiB32 => common(|mask: u32, a: u32, b: u32| mask & a | !mask & b),
        VBitop3B32 | VBitop3B16 => match inst.modifiers.extension {
            Extension::TruthTable(table) => truth_table(table),
            _ => truth_table(0),
        },

        VLshlrevB32 => common(|count: u32, a: u32| a << (count & 31)),
        VLshrrevB32 => common(|count: u32, a: u32| a >> (count & 31)),
        VAshrrevI32 => common(|count: u32, a: i32| a >> (count & 31)),
        VLshlrevB16 | VPkLshlrevB16 => common(|count: u32, a: u32| a << (count & 15)),
        VLshrrevB16 | VPkLshrrevB16 => common(|count: u32, a: u32| a >> (count & 15)),
        VAshrrevI16 | VPkAshrrevI16 => common(|count: u32, a: i32| a >> (count & 15)),
        VLshlrevB64 => common(|count: u32, a: u64| a << (count & 63)),
        VLshrrevB64 => common(|count: u32, a: u64| a >> (count & 63)),
        VAshrrevI64 => common(|count: u32, a: i64| a >> (count & 63)),
        VLshlOrB32 => common(|a: u32, count: u32, b: u32| a << (count & 31) | b),
        VLshlAddU32 => common(|a: u32, count: u32, b: u32| (a << (count & 31)).wrapping_add(b)),
        VAddLshlU32 => common(|a: u32, b: u32, count: u32| a.wrapping_add(b) << (count & 31)),
        // In halves, which spares the shuffles between 32-bit and 64-bit lanes.
        VLshlAddU64 => common(|a: u64, count: u32, b: u64| {
            let (count, low, high) = (count & 7, a as u32, (a >> 32) as u32);
            let (sum, carry) = add_with_carry(low << count, b as u32, false);
            let upper = (high << count | low >> 1 >> (!count & 31)).wrapping_add((b >> 32) as u32);
            u64::from(sum) | u64::from(upper.wrapping_add(carry.into())) << 32
        }),

        VBfeU32 => common(|a: u32, offset: u32, width: u32| a >> (offset & 31) & low_bits(width)),
        VBfeI32 => common(|a: i32, offset: u32, width: u32| {
            let unused = width.wrapping_neg() & 31;
            if unused == 0 { 0 } else { a >> (offset & 31) << unused >> unused }
        }),
        VBfmB32 => rare(|width: u32, offset: u32| low_bits(width) << (offset & 31)),
        VAlignbitB32 => common(funnel_shift),
        VAlignbyteB32 => common(|high: u32, low: u32, bytes: u32| funnel_shift(high, low, bytes << 3)),
        VPermB32 => common(
            #[inline(always)]
            |high: u32, low: u32, selectors: u32| permute_bytes(high, low, selectors),
        ),
        VBfrevB32 => common(u32::reverse_bits),
        VBcntU32B32 => common(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        VMbcntLoU32B32 => common(|mask: u32, base: u32, LaneId(lane): LaneId| {
            (if lane < 32 { mask & low_bits(lane) } else { mask }).count_ones().wrapping_add(base)
        }),
        VMbcntHiU32B32 => common(|mask: u32, base: u32, LaneId(lane): LaneId| {
            (if lane < 32 { 0 } else { mask & low_bits(lane) }).count_ones().wrapping_add(base)
        }),
        VFfbhU32 => common(|a: u32| if a == 0 { u32::MAX } else { a.leading_zeros() }),
        VFfblB32 => common(|a: u32| if a == 0 { u32::MAX } else { a.trailing_zeros() }),
        VFfbhI32 => rare(|a: i32| if a == a >> 31 { u32::MAX } else { (a ^ a >> 31).leading_zeros() }),
        VPrngB32 => rare(next_random),
        _ => return None,
    })
}
