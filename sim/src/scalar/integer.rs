//! Integer and bit operations.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use consan_isa::{Inst, Op};

use super::operands::{Operands, Source, Value};
use crate::handler::{Flow, Handler};
use crate::registers::{EXEC, M0, SCC};
use crate::stop::Stop;

pub(super) fn compile(inst: &Inst, o: Operands) -> Option<Handler> {
    arithmetic(o).or_else(|| bits(o)).or_else(|| comparison(o)).or_else(|| relative_move(inst, o)).or_else(|| {
        let (operation, width) = o.op.name().strip_prefix("s_")?.rsplit_once('_')?;
        match width {
            "b32" => logic::<u32>(o, operation),
            "b64" => logic::<u64>(o, operation),
            _ => None,
        }
    })
}

fn arithmetic(o: Operands) -> Option<Handler> {
    let shift_add = |shift: u32| {
        o.flagged(move |a: u32, b: u32| {
            let sum = (u64::from(a) << shift) + u64::from(b);
            (sum as u32, sum >> 32 != 0)
        })
    };
    Some(match o.op {
        Op::SMovB32 | Op::SMovkI32 => o.plain(|a: u32, ()| a),
        Op::SMovB64 => o.plain(|a: u64, ()| a),
        Op::SCselectB32 => select::<u32>(o),
        Op::SCselectB64 => select::<u64>(o),
        Op::SCmovB32 | Op::SCmovkI32 => select::<u32>(o.reading_result(1)),
        Op::SCmovB64 => select::<u64>(o.reading_result(1)),
        Op::SAddU32 => o.flagged(u32::overflowing_add),
        Op::SSubU32 => o.flagged(u32::overflowing_sub),
        Op::SAddI32 => o.flagged(i32::overflowing_add),
        Op::SSubI32 => o.flagged(i32::overflowing_sub),
        Op::SAddkI32 => o.reading_result(1).flagged(i32::overflowing_add),
        Op::SAddcU32 => o.build(|a: u32, b: u32, carry| {
            let (sum, carry) = a.carrying_add(b, carry);
            (sum, Some(carry))
        }),
        Op::SSubbU32 => o.build(|a: u32, b: u32, borrow| {
            let (difference, borrow) = a.borrowing_sub(b, borrow);
            (difference, Some(borrow))
        }),
        Op::SAddNcU64 => o.plain(u64::wrapping_add),
        Op::SSubNcU64 => o.plain(u64::wrapping_sub),
        Op::SMulU64 => o.plain(u64::wrapping_mul),
        Op::SMulI32 => o.plain(u32::wrapping_mul),
        Op::SMulkI32 => o.reading_result(1).plain(u32::wrapping_mul),
        Op::SMulHiU32 => o.plain(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        Op::SMulHiI32 => o.plain(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        Op::SMinI32 => o.flagged(|a: i32, b: i32| (a.min(b), a < b)),
        Op::SMinU32 => o.flagged(|a: u32, b: u32| (a.min(b), a < b)),
        Op::SMaxI32 => o.flagged(|a: i32, b: i32| (a.max(b), a >= b)),
        Op::SMaxU32 => o.flagged(|a: u32, b: u32| (a.max(b), a >= b)),
        Op::SAbsI32 => o.tested(|a: i32, ()| a.wrapping_abs()),
        Op::SAbsdiffI32 => o.tested(|a: i32, b: i32| a.wrapping_sub(b).wrapping_abs()),
        Op::SLshl1AddU32 => shift_add(1),
        Op::SLshl2AddU32 => shift_add(2),
        Op::SLshl3AddU32 => shift_add(3),
        Op::SLshl4AddU32 => shift_add(4),
        _ => return None,
    })
}

fn select<T: Value>(o: Operands) -> Handler {
    o.build(|a: T, b: T, scc| (if scc { a } else { b }, None))
}

fn bits(o: Operands) -> Option<Handler> {
    Some(match o.op {
        Op::SLshlB32 => o.tested(u32::wrapping_shl),
        Op::SLshlB64 => o.tested(u64::wrapping_shl),
        Op::SLshrB32 => o.tested(u32::wrapping_shr),
        Op::SLshrB64 => o.tested(u64::wrapping_shr),
        Op::SAshrI32 => o.tested(i32::wrapping_shr),
        Op::SAshrI64 => o.tested(|a: u64, b: u32| (a as i64).wrapping_shr(b) as u64),
        Op::SNotB32 => o.tested(|a: u32, ()| !a),
        Op::SNotB64 => o.tested(|a: u64, ()| !a),
        Op::SBfmB32 => o.plain(|width: u32, at: u32| (1_u32.wrapping_shl(width) - 1).wrapping_shl(at)),
        Op::SBfmB64 => o.plain(|width: u32, at: u32| (1_u64.wrapping_shl(width) - 1).wrapping_shl(at)),
        Op::SBfeU32 => o.tested(|a: u32, b: u32| field(a.wrapping_shr(b).into(), b, false) as u32),
        Op::SBfeI32 => o.tested(|a: i32, b: u32| field(a.wrapping_shr(b) as u64, b, true) as u32),
        Op::SBfeU64 => o.tested(|a: u64, b: u32| field(a.wrapping_shr(b), b, false)),
        Op::SBfeI64 => o.tested(|a: u64, b: u32| field((a as i64).wrapping_shr(b) as u64, b, true)),
        Op::SBrevB32 => o.plain(|a: u32, ()| a.reverse_bits()),
        Op::SBrevB64 => o.plain(|a: u64, ()| a.reverse_bits()),
        Op::SBcnt0I32B32 => o.tested(|a: u32, ()| a.count_zeros()),
        Op::SBcnt0I32B64 => o.tested(|a: u64, ()| a.count_zeros()),
        Op::SBcnt1I32B32 => o.tested(|a: u32, ()| a.count_ones()),
        Op::SBcnt1I32B64 => o.tested(|a: u64, ()| a.count_ones()),
        Op::SFf0I32B32 => o.plain(|a: u32, ()| position(a.trailing_ones(), 32)),
        Op::SFf0I32B64 => o.plain(|a: u64, ()| position(a.trailing_ones(), 64)),
        Op::SFf1I32B32 => o.plain(|a: u32, ()| position(a.trailing_zeros(), 32)),
        Op::SFf1I32B64 => o.plain(|a: u64, ()| position(a.trailing_zeros(), 64)),
        Op::SFlbitI32B32 => o.plain(|a: u32, ()| position(a.leading_zeros(), 32)),
        Op::SFlbitI32B64 => o.plain(|a: u64, ()| position(a.leading_zeros(), 64)),
        Op::SFlbitI32 => o.plain(|a: u32, ()| position(a.leading_zeros().max(a.leading_ones()), 32)),
        Op::SFlbitI32I64 => o.plain(|a: u64, ()| position(a.leading_zeros().max(a.leading_ones()), 64)),
        Op::SSextI32I8 => o.plain(|a: u32, ()| i32::from(a as i8)),
        Op::SSextI32I16 => o.plain(|a: u32, ()| i32::from(a as i16)),
        Op::SBitset0B32 => o.reading_result(1).plain(|bit: u32, old: u32| old & !1_u32.wrapping_shl(bit)),
        Op::SBitset0B64 => o.reading_result(1).plain(|bit: u32, old: u64| old & !1_u64.wrapping_shl(bit)),
        Op::SBitset1B32 => o.reading_result(1).plain(|bit: u32, old: u32| old | 1_u32.wrapping_shl(bit)),
        Op::SBitset1B64 => o.reading_result(1).plain(|bit: u32, old: u64| old | 1_u64.wrapping_shl(bit)),
        Op::SWqmB32 => o.tested(|a: u32, ()| regroup(regroup(a.into(), 4, 1), 1, 4) as u32),
        Op::SWqmB64 => o.tested(|a: u64, ()| regroup(regroup(a, 4, 1), 1, 4)),
        Op::SQuadmaskB32 => o.tested(|a: u32, ()| regroup(a.into(), 4, 1) as u32),
        Op::SQuadmaskB64 => o.tested(|a: u64, ()| regroup(a, 4, 1)),
        Op::SBitreplicateB64B32 => o.plain(|a: u32, ()| regroup(a.into(), 1, 2)),
        Op::SPackLlB32B16 => o.plain(|a: u32, b: u32| a & 0xffff | b << 16),
        Op::SPackLhB32B16 => o.plain(|a: u32, b: u32| a & 0xffff | b & 0xffff_0000),
        Op::SPackHlB32B16 => o.plain(|a: u32, b: u32| a >> 16 | b << 16),
        Op::SPackHhB32B16 => o.plain(|a: u32, b: u32| a >> 16 | b & 0xffff_0000),
        _ => return None,
    })
}

/// The low bits of `value`, as many as bits 16 to 22 of `selector` say.
fn field(value: u64, selector: u32, is_signed: bool) -> u64 {
    match 64_u32.saturating_sub(selector >> 16 & 0x7f) {
        64 => 0,
        spare if is_signed => ((value << spare) as i64 >> spare) as u64,
        spare => value << spare >> spare,
    }
}

/// A search that runs off the end gives -1.
fn position(count: u32, width: u32) -> u32 {
    if count == width { u32::MAX } else { count }
}

/// Turns each group of `from` bits into one of `to` bits, which are all set if any was.
fn regroup(value: u64, from: u32, to: u32) -> u64 {
    let groups = (0..64 / from.max(to)).filter(|group| value >> (group * from) & ((1 << from) - 1) != 0);
    groups.map(|group| ((1 << to) - 1) << (group * to)).sum()
}

fn comparison(o: Operands) -> Option<Handler> {
    Some(match o.op {
        Op::SCmpEqI32 | Op::SCmpEqU32 | Op::SCmpkEqI32 | Op::SCmpkEqU32 => o.compare(|a: u32, b: u32| a == b),
        Op::SCmpLgI32 | Op::SCmpLgU32 | Op::SCmpkLgI32 | Op::SCmpkLgU32 => o.compare(|a: u32, b: u32| a != b),
        Op::SCmpGtI32 | Op::SCmpkGtI32 => o.compare(|a: i32, b: i32| a > b),
        Op::SCmpGeI32 | Op::SCmpkGeI32 => o.compare(|a: i32, b: i32| a >= b),
        Op::SCmpLtI32 | Op::SCmpkLtI32 => o.compare(|a: i32, b: i32| a < b),
        Op::SCmpLeI32 | Op::SCmpkLeI32 => o.compare(|a: i32, b: i32| a <= b),
        Op::SCmpGtU32 | Op::SCmpkGtU32 => o.compare(|a: u32, b: u32| a > b),
        Op::SCmpGeU32 | Op::SCmpkGeU32 => o.compare(|a: u32, b: u32| a >= b),
        Op::SCmpLtU32 | Op::SCmpkLtU32 => o.compare(|a: u32, b: u32| a < b),
        Op::SCmpLeU32 | Op::SCmpkLeU32 => o.compare(|a: u32, b: u32| a <= b),
        Op::SCmpEqU64 => o.compare(|a: u64, b: u64| a == b),
        Op::SCmpLgU64 => o.compare(|a: u64, b: u64| a != b),
        Op::SBitcmp0B32 => o.compare(|a: u32, bit: u32| a.wrapping_shr(bit) & 1 == 0),
        Op::SBitcmp1B32 => o.compare(|a: u32, bit: u32| a.wrapping_shr(bit) & 1 == 1),
        Op::SBitcmp0B64 => o.compare(|a: u64, bit: u32| a.wrapping_shr(bit) & 1 == 0),
        Op::SBitcmp1B64 => o.compare(|a: u64, bit: u32| a.wrapping_shr(bit) & 1 == 1),
        _ => return None,
    })
}

trait Bits:
    Value + Default + PartialEq + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Not<Output = Self>
{
}

impl Bits for u32 {}
impl Bits for u64 {}

/// `name` is an operation, alone or before `_saveexec` or `_wrexec`.
fn logic<T: Bits>(o: Operands, name: &str) -> Option<Handler> {
    let (operation, form) = name.split_once('_').unwrap_or((name, ""));
    match operation {
        "and" => logic_in_form(o, form, |a: T, b| a & b),
        "or" => logic_in_form(o, form, |a: T, b| a | b),
        "xor" => logic_in_form(o, form, |a: T, b| a ^ b),
        "nand" => logic_in_form(o, form, |a: T, b| !(a & b)),
        "nor" => logic_in_form(o, form, |a: T, b| !(a | b)),
        "xnor" => logic_in_form(o, form, |a: T, b| !(a ^ b)),
        "andn1" => logic_in_form(o, form, |a: T, b| !a & b),
        "andn2" => logic_in_form(o, form, |a: T, b| a & !b),
        "orn1" => logic_in_form(o, form, |a: T, b| !a | b),
        "orn2" => logic_in_form(o, form, |a: T, b| a | !b),
        _ => None,
    }
}

fn logic_in_form<T: Bits>(
    o: Operands,
    form: &str,
    operation: impl Fn(T, T) -> T + Send + Sync + 'static,
) -> Option<Handler> {
    let gives_old = match form {
        "" => return Some(o.tested(operation)),
        "saveexec" => true,
        "wrexec" => false,
        _ => return None,
    };
    let (destination, source) = (o.destination(), o.source::<T>(0));
    Some(Box::new(move |wave| {
        let registers = &mut wave.registers;
        let old = T::read(Source { index: EXEC, constant: 0 }, registers);
        let new = operation(T::read(source, registers), old);
        new.write(EXEC, registers);
        if gives_old { old } else { new }.write(destination, registers);
        registers.set_scalar(SCC, (new != T::default()).into());
        Flow::Next
    }))
}

/// Moves whose source or destination is M0 registers further on.
fn relative_move(inst: &Inst, o: Operands) -> Option<Handler> {
    let (words, distances): (u32, fn(u32) -> [u32; 2]) = match o.op {
        Op::SMovrelsB32 => (1, |m0| [m0, 0]),
        Op::SMovrelsB64 => (2, |m0| [m0, 0]),
        Op::SMovreldB32 => (1, |m0| [0, m0]),
        Op::SMovreldB64 => (2, |m0| [0, m0]),
        Op::SMovrelsd2B32 => (1, |m0| [m0 & 0x3ff, m0 >> 16 & 0x3ff]),
        _ => return None,
    };
    let source = if words == 1 { o.source::<u32>(0) } else { o.source::<u64>(0) };
    let (destination, allocated) = (o.destination(), inst.target.facts().sgprs);
    Some(Box::new(move |wave| {
        let distances = distances(wave.registers.scalar(M0));
        let mut places = [source.index, destination];
        for (place, distance) in places.iter_mut().zip(distances).filter(|(_, distance)| *distance != 0) {
            let index = u64::from(*place) + u64::from(distance);
            if index + u64::from(words) > allocated.into() {
                return wave.fail(Stop::BeyondAllocation { register: format!("s{index}"), allocated, file: "SGPRs" });
            }
            *place = index as u8;
        }
        let value = u64::read(Source { index: places[0], ..source }, &wave.registers);
        wave.registers.set_mask(places[1], 32 * words as usize, value);
        Flow::Next
    }))
}
