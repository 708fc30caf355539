//! Moves between lanes through the LDS unit.

use consan_isa::{Inst, Op};

use super::access::{Access, Addressing, lanes_of};
use crate::handler::{Flow, Handler, Setup, Unsupported};
use crate::registers::{EXEC, Row};

pub(super) fn compile(inst: &Inst, setup: &Setup) -> Result<Handler, Unsupported> {
    let row = |index: usize| inst.operands().get(index).and_then(|operand| setup.row(operand)).ok_or(Unsupported);
    let (result, first, offset, lanes) = (row(0)?, row(1)?, inst.modifiers.offset as u32, setup.lanes);
    let reach = lanes.min(setup.target.facts().permute_lanes.into());
    let chosen = move |addresses: &Row, lane: usize| {
        (lane & !(reach - 1) | (addresses[lane].wrapping_add(offset) as usize / 4) & (reach - 1)) % 64
    };
    Ok(match inst.op {
        Op::DsSwizzleB32 => {
            let sources: [u8; 64] = std::array::from_fn(|lane| swizzled(lane as u32, offset) as u8);
            exchange([result, first, first], lanes, false, move |moved, _, data, _| {
                moved.iter_mut().zip(sources).for_each(|(moved, source)| *moved = data[usize::from(source) % 64]);
            })
        }
        Op::DsPermuteB32 => exchange([result, first, row(2)?], lanes, false, move |moved, addresses, data, exec| {
            lanes_of(exec).for_each(|lane| moved[chosen(addresses, lane)] = data[lane]);
        }),
        op => exchange([result, first, row(2)?], lanes, op == Op::DsBpermuteFiB32, move |moved, addresses, data, _| {
            (0..lanes.min(64)).for_each(|lane| moved[lane] = data[chosen(addresses, lane)]);
        }),
    })
}

/// `route` gets the result, the addresses, the data and EXEC. The data of inactive lanes is zero unless it is `fetched`.
fn exchange(
    [result, addresses, data]: [u16; 3],
    lanes: usize,
    is_inactive_fetched: bool,
    route: impl Fn(&mut Row, &Row, &Row, u64) + Send + Sync + 'static,
) -> Handler {
    Box::new(move |wave| {
        let registers = &mut wave.registers;
        let exec = registers.mask(EXEC, lanes);
        let inactive = !exec & u64::MAX >> (64 - lanes);
        let mut data = *registers.row(data);
        if !is_inactive_fetched {
            lanes_of(inactive).for_each(|lane| data[lane] = 0);
        }
        let mut moved = [0; 64];
        route(&mut moved, registers.row(addresses), &data, exec);
        let result = registers.row_mut(result);
        lanes_of(inactive).for_each(|lane| moved[lane] = result[lane]);
        *result = moved;
        Flow::Next
    })
}

/// The lane that `ds_swizzle_b32` reads, which is in the same group of 32.
fn swizzled(lane: u32, pattern: u32) -> u32 {
    let (group, lane, mask) = (lane & 32, lane & 31, pattern & 31);
    let source = match pattern {
        0xe000.. => (lane.reverse_bits() >> 27 >> mask.count_ones()) | lane & mask,
        0xc000.. => {
            let distance = pattern >> 5 & 31;
            let rotated = if pattern & 1 << 10 == 0 { lane + distance } else { lane + 32 - distance };
            lane & mask | rotated & !mask
        }
        0x8000.. => lane & !3 | pattern >> (2 * (lane & 3)) & 3,
        _ => (lane & mask | pattern >> 5 & 31) ^ pattern >> 10 & 31,
    };
    group | source & 31
}

/// The second half of a transposing load. A group of lanes has loaded a matrix row by row, with a column for each
/// of them, and each ends up with its column.
pub(super) fn transpose(access: &Access, element_bits: u8) -> Handler {
    let group = if matches!(access.addressing, Addressing::Lds { .. }) { 16 } else { 8 };
    let (first, words, lanes) = (access.result.map_or(0, usize::from), access.words(), access.lanes);
    let (bits, elements) = (usize::from(element_bits), 8 * access.bytes / usize::from(element_bits));
    let access = *access;
    Box::new(move |wave| {
        let exec = access.exec(&wave.registers);
        let rows = &mut wave.registers.rows[first..first + words];
        let mut loaded = [0_u128; 64];
        for (lane, value) in loaded[..lanes].iter_mut().enumerate() {
            *value = rows.iter().rev().fold(0, |value, row| value << 32 | u128::from(row[lane]));
        }
        for lane in lanes_of(exec) {
            let column = (0..elements).rev().fold(0, |column, element| {
                let place = element * group + lane % group;
                let source = loaded[lane - lane % group + place / elements] >> (place % elements * bits);
                column << bits | source & ((1 << bits) - 1)
            });
            rows.iter_mut().enumerate().for_each(|(word, row)| row[lane] = (column >> (32 * word)) as u32);
        }
        Flow::Next
    })
}
