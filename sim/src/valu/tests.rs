//! Runs every vector opcode, in forms found by decoding random words.

use std::collections::BTreeSet;
use std::ops::Range;

use consan_isa::{Class, Inst, Op, Reg, RegList, Target, WaveSize, decode};
use fastrand::Rng;

use super::compile_for;
use super::kernel::Host;
use crate::handler::Setup;
use crate::registers::{DISCARD, EXEC, ROWS, ZERO};
use crate::wave::Wave;

const FORMS_OF_EACH_OPCODE: usize = 4;
const ATTEMPTS: usize = 1000;
const MODES: [u32; 4] = [0x3f0, 0x3f0, 0x3c0, 0x80_0009];

/// The first word of each opcode in each vector format, with zero in its other fields, and the words before it.
fn headers() -> impl Iterator<Item = (&'static [u32], u32)> {
    let vop1 = (0..128).map(|opcode| 0x7e00_0000 | opcode << 9);
    let vop2 = (0..62).map(|opcode| opcode << 25);
    let vopc = (0..256).map(|opcode| 0x7c00_0000 | opcode << 17);
    let vopd = (0..512).map(|opcodes| 0xc800_0000 | opcodes << 17);
    let vop3 = (0xcc00..0xcc80).chain(0xd000..0xd800).map(|top| top << 16);
    let scaled_mfma = [0xd3ad_0800, 0xd3ae_0800].map(|header| (&[0xd3ac_0000, 0x0002_0301][..], header));
    vop1.chain(vop2).chain(vopc).chain(vopd).chain(vop3).map(|header| (&[][..], header)).chain(scaled_mfma)
}

/// Two words of operands and modifiers. Any one opcode allows few values, so the likely ones are favoured.
fn random_fields(random: &mut Rng, is_long: bool) -> [u32; 2] {
    let mut source = || {
        let choices = [0, 0, 256, 256 + 2 * random.u32(..64), random.u32(..512), random.u32(233..251)];
        choices[random.usize(..choices.len())]
    };
    let (first, sources) = (source(), source() | source() << 9 | source() << 18);
    let mut modifiers = |usual: u32, bits: u32| [0, usual, usual, random.u32(..1 << bits)][random.usize(..4)];
    let (low, high) = (modifiers(0x40, 8), modifiers(3, 5));
    [if is_long { low << 8 | (2 * random.u32(..4)) } else { first }, sources | high << 27]
}

fn random_forms(target: Target, wave_size: WaveSize, random: &mut Rng) -> Vec<Inst> {
    let mut forms = Vec::new();
    for (prefix, header) in headers() {
        let attempt = || {
            let [low, second] = random_fields(random, header >= 0xcc00_0000);
            let words = [prefix, &[header | low, second, random.u32(..)]].concat();
            decode(target, wave_size, bytemuck::cast_slice(&words)).ok()
        };
        forms.extend(std::iter::repeat_with(attempt).take(ATTEMPTS).flatten().take(FORMS_OF_EACH_OPCODE));
    }
    forms
}

/// Small floats of several widths, so that results are seldom NaN, whose bits may differ between hosts.
fn fill(wave: &mut Wave, random: &mut Rng) {
    let registers = &mut wave.registers;
    for word in registers.rows[..ROWS].as_flattened_mut().iter_mut().chain(&mut registers.scalars[..ZERO.into()]) {
        *word = random.u32(..) & 0xbbb7_bbb7;
    }
}

fn is_nan_in_some_width(word: u32) -> bool {
    word & 0x7c00_0000 == 0x7c00_0000 || word & 0x7c00 == 0x7c00
}

fn rows_of(reg: Reg, setup: &Setup) -> Range<u16> {
    setup.row(&reg.into()).map_or(0..0, |first| first..first + u16::from(reg.count))
}

/// Of the rows that the instruction names, the lanes that it is said not to read. The rewriter relies on that.
fn unread_lanes(inst: &Inst, setup: &Setup, exec: u64) -> Vec<(u16, u64)> {
    let rows = |regs: RegList| regs.into_iter().flat_map(|reg| rows_of(reg, setup)).collect::<BTreeSet<_>>();
    let (reads, writes) = (rows(inst.reads()), rows(inst.writes()));
    let of_source = if inst.reads_other_lanes() { 0 } else { !exec };
    let named = reads.union(&writes).filter(|_| !inst.indexes_registers());
    named.map(|&row| (row, if reads.contains(&row) { of_source } else { !0 })).collect()
}

fn invert(wave: &mut Wave, lanes: &[(u16, u64)], only: impl Fn(u16) -> u64) {
    for &(row, mask) in lanes {
        let chosen =
            wave.registers.row_mut(row).iter_mut().zip(0..).filter(|(_, lane)| (mask & only(row)) >> lane & 1 != 0);
        chosen.for_each(|(word, _)| *word = !*word);
    }
}

/// Returns the opcodes that have a handler.
fn compare_hosts(target: Target, wave_size: WaveSize) -> BTreeSet<Op> {
    let mut random = Rng::with_seed(1);
    let lanes = wave_size.lanes() as usize;
    let setup = Setup { target, lanes, accum_offset: 256, rows: ROWS as u16, initial_mode: MODES[0] };
    let [mut start, mut portable, mut vectorised] = [(); 3].map(|()| Wave::for_test(target));
    fill(&mut start, &mut random);
    let mut handled = BTreeSet::new();
    for inst in random_forms(target, wave_size, &mut random) {
        let (exec, mode) = (if random.bool() { u64::MAX } else { random.u64(..) }, MODES[random.usize(..MODES.len())]);
        // Only the vectorised handler is made for the wrong mode at first, so it must notice.
        let handlers = [(Host::PORTABLE, mode), (Host::detect(), MODES[0])]
            .map(|(host, initial_mode)| compile_for(host, &inst, &Setup { initial_mode, ..setup }));
        let [Ok(first), Ok(second)] = handlers else { continue };
        handled.insert(inst.op);
        for (wave, handler, hides_unread) in [(&mut portable, first, false), (&mut vectorised, second, true)] {
            let registers = &mut wave.registers;
            registers.rows[..ROWS].copy_from_slice(&start.registers.rows[..ROWS]);
            (registers.scalars, registers.mode) = (start.registers.scalars, mode);
            registers.set_pair(EXEC, exec);
            let unread = if hides_unread { unread_lanes(&inst, &setup, exec) } else { Vec::new() };
            invert(wave, &unread, |_| !0);
            handler(wave);
            // What has been overwritten stays.
            let written = |row| inst.writes().iter().any(|&reg| rows_of(reg, &setup).contains(&row));
            let enabled = if inst.class() == Class::Matrix { !0 } else { exec };
            invert(wave, &unread, |row| if written(row) { !enabled } else { !0 });
        }
        let (expected, found) = (&portable.registers, &vectorised.registers);
        assert_eq!(expected.scalars[..DISCARD.into()], found.scalars[..DISCARD.into()], "{target}: {inst}");
        for (expected, found) in expected.rows[..ROWS].iter().zip(&found.rows).filter(|(a, b)| a[..lanes] != b[..lanes])
        {
            let agrees = |lane: usize| {
                expected[lane] == found[lane] || [expected[lane], found[lane]].into_iter().all(is_nan_in_some_width)
            };
            assert!((0..lanes).all(agrees), "{target}: {inst} in mode {mode:#x}: {expected:x?} and {found:x?}");
        }
    }
    handled
}

#[test]
fn both_hosts_agree_and_the_manual_lists_the_opcodes_with_no_handler() {
    let mut lacking = BTreeSet::new();
    for target in Target::of_each_instruction_set() {
        let handled: BTreeSet<Op> =
            target.facts().wave_sizes.iter().flat_map(|&size| compare_hosts(target, size)).collect();
        let all = Op::ALL.iter().filter(|op| op.name().starts_with("v_") && op.exists_on(target));
        lacking.extend(all.filter(|op| !handled.contains(op)).map(|op| op.name()));
    }
    let manual = include_str!("../../../docs/opcodes.md");
    let (_, list) = manual.split_once("## Vector opcodes that are lacking").unwrap();
    let listed = list
        .lines()
        .take_while(|line| !line.starts_with('#'))
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_eq!(lacking, listed.collect());
}
