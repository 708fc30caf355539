//! Results at the edges, as AMD's guides or captures from hardware give them.

use consan_isa::Op::{self, *};
use consan_isa::Target::{self, *};
use consan_isa::{Format, Inst, Modifiers, Operand, Reg};

use super::compile_for;
use super::kernel::Host;
use crate::handler::Setup;
use crate::registers::{EXEC, VCC};
use crate::wave::Wave;

/// Values of MODE. The first is what compilers ask for.
const USUAL: u32 = 0x3f0;
const NOT_IEEE: u32 = 0x1f0;
const FLUSHING: u32 = 0x100;
const SATURATING: u32 = USUAL | 1 << 23;

const ONE: u32 = 0x3f80_0000;
const QUIET: u32 = 0xffc0_0001;
const SIGNALLING: u32 = 0x7f80_0002;
const QUIETED: u32 = 0x7fc0_0002;

fn v(index: u16, count: u8) -> Operand {
    Reg::vector(index, count).into()
}

/// Fills the VGPRs from v0 up, and returns the wave as each kind of host leaves it.
fn run(inst: &Inst, mode: u32, vgprs: &[u32]) -> [Box<Wave>; 2] {
    let lanes = inst.wave_size.lanes() as usize;
    let setup = Setup { target: inst.target, lanes, accum_offset: 64, rows: 64, initial_mode: mode };
    [Host::PORTABLE, Host::detect()].map(|host| {
        let mut wave = Wave::for_test(inst.target);
        wave.registers.mode = mode;
        wave.registers.set_mask(EXEC, lanes, u64::MAX >> (64 - lanes));
        wave.registers.rows.iter_mut().zip(vgprs).for_each(|(row, &value)| row.fill(value));
        compile_for(host, inst, &setup).unwrap()(&mut wave);
        wave
    })
}

fn instruction(target: Target, op: Op, operands: &[Operand]) -> Inst {
    Inst::new(target, target.default_wave_size(), op, operands).unwrap()
}

#[track_caller]
fn expect(target: Target, mode: u32, op: Op, (omod, clamp): (u8, bool), sources: &[u32], expected: u32) {
    let operands: Vec<_> = (0..=sources.len() as u16).map(|index| v(index, 1)).collect();
    let mut inst = instruction(target, op, &operands);
    if omod != 0 || clamp {
        (inst.format, inst.modifiers) = (Format::Vop3, Modifiers { omod, clamp, ..inst.modifiers });
    }
    for wave in run(&inst, mode, &[&[0], sources].concat()) {
        let found = wave.registers.rows[0][0];
        assert!(found == expected, "{target}: {inst} of {sources:x?} in mode {mode:#x} gave {found:#x}");
    }
}

const PLAIN: (u8, bool) = (0, false);

#[test]
fn a_signalling_nan_wins_only_in_ieee_mode() {
    for op in [VMinF32, VMaxF32] {
        for sources in [[SIGNALLING, ONE], [ONE, SIGNALLING]] {
            expect(Gfx942, USUAL, op, PLAIN, &sources, QUIETED);
            expect(Gfx1100, NOT_IEEE, op, PLAIN, &sources, ONE);
            expect(Gfx1201, USUAL, op, PLAIN, &sources, ONE);
        }
        expect(Gfx1100, USUAL, op, PLAIN, &[QUIET, ONE], ONE);
        expect(Gfx1201, USUAL, op, PLAIN, &[SIGNALLING, SIGNALLING], QUIETED);
    }
    expect(Gfx1100, USUAL, VMaxF16, PLAIN, &[0x3c00, 0x7c01], 0x7e01);
    expect(Gfx1100, USUAL, VPkMinF16, PLAIN, &[0x3c00_3c00, 0x7c01_7e00], 0x7e01_3c00);
    // The first step makes it quiet, so it loses the second.
    expect(Gfx1100, USUAL, VMax3F32, PLAIN, &[SIGNALLING, 0, ONE], ONE);
    expect(Gfx1100, USUAL, VMed3F32, PLAIN, &[0, ONE, SIGNALLING], QUIETED);
}

#[test]
fn minimum_and_maximum_return_the_nan_that_they_were_given() {
    for op in [VMinimumF32, VMaximumF32] {
        expect(Gfx1201, USUAL, op, PLAIN, &[ONE, QUIET], QUIET);
        expect(Gfx1201, USUAL, op, PLAIN, &[QUIETED, QUIET], QUIETED);
        expect(Gfx1201, USUAL, op, PLAIN, &[QUIET, SIGNALLING], QUIETED);
    }
    expect(Gfx950, USUAL, VMaximum3F32, PLAIN, &[ONE, 0, QUIET], QUIET);
}

#[test]
fn omod_follows_the_mode_and_takes_a_rounded_result() {
    let [double, halve] = [(1, false), (3, false)];
    for (target, mode, expected) in [
        (Gfx942, USUAL, 2.0f32),
        (Gfx1100, NOT_IEEE, 2.0),
        (Gfx1100, FLUSHING | 0x200, 2.0),
        (Gfx1100, FLUSHING, 4.0),
        (Gfx1201, USUAL, 4.0),
    ] {
        expect(target, mode, VAddF32, double, &[ONE, ONE], expected.to_bits());
    }
    expect(Gfx1201, USUAL, VMulF32, double, &[ONE, 0x8040_0000], 0);
    expect(Gfx1201, USUAL, VMulF32, halve, &[ONE, 0x8080_0000], 0x8000_0000);
    expect(Gfx1201, USUAL | 3, VMulF32, double, &[ONE, f32::MAX.to_bits()], f32::MAX.to_bits());
    // The sum overflows before it is halved.
    expect(Gfx1201, USUAL, VAddF16, halve, &[0x7bff, 0x7bff], 0x7c00);
}

#[test]
fn clamp_keeps_a_nan_without_dx10_clamp() {
    for (target, mode, expected) in [(Gfx942, USUAL, 0), (Gfx942, 0x2f0, QUIET), (Gfx1201, 0xf0, 0)] {
        expect(target, mode, VAddF32, (0, true), &[QUIET, ONE], expected);
    }
}

#[test]
fn fp16_overflow_keeps_only_the_infinities_that_it_was_given() {
    for (op, sources, expected) in [
        (VRcpF16, &[0x8000][..], 0xfbff),
        (VRsqF16, &[0], 0x7bff),
        (VLogF16, &[0], 0xfbff),
        (VExpF16, &[0x7000], 0x7bff),
        (VExpF16, &[0x7c00], 0x7c00),
        (VLdexpF16, &[0x3c00, 300], 0x7bff),
        (VAddF16, &[0x7bff, 0x7bff], 0x7bff),
        (VAddF16, &[0x7c00, 0x3c00], 0x7c00),
    ] {
        expect(Gfx1100, SATURATING, op, PLAIN, sources, expected);
    }
    expect(Gfx1100, USUAL, VRcpF16, PLAIN, &[0], 0x7c00);
}

#[test]
fn div_scale_judges_zeros_by_their_exponents() {
    let inst = instruction(Gfx1100, VDivScaleF32, &[v(0, 1), Reg::VCC_LO.into(), v(1, 1), v(1, 1), v(2, 1)]);
    for (denominator, numerator, is_scaled) in [(0, ONE, true), (ONE, 0, true), (0, 0, false)] {
        for wave in run(&inst, USUAL, &[0, denominator, numerator]) {
            assert_eq!((wave.registers.rows[0][0], wave.registers.scalar(VCC) != 0), (0xffc0_0000, is_scaled));
        }
    }
}

#[test]
fn the_last_step_of_a_division_reads_denormals_in_any_mode() {
    expect(Gfx942, 0, VDivFmasF32, PLAIN, &[1, 2f32.powi(100).to_bits(), 0], 2f32.powi(-49).to_bits());
}

#[test]
fn integer_wmma_saturates_after_each_group_of_products() {
    const NEAR_LIMIT: u32 = i32::MAX as u32 - 10;
    // All of B is 7, or 127. A's products rise past the limit, then fall.
    for (target, op, words, a, b, addend, expected) in [
        (Gfx1100, VWmmaI32_16x16x16Iu4, 2, [0x8888_7777, 0], 0x7777_7777, NEAR_LIMIT, i32::MAX as u32 - 4 * 56),
        (Gfx1100, VWmmaI32_16x16x16Iu8, 4, [0xffff_0101, 0], 0x7f7f_7f7f, NEAR_LIMIT, i32::MAX as u32 - 2 * 127),
        (Gfx1201, VWmmaI32_16x16x16Iu8, 2, [0x0101_0101, !0], 0x7f7f_7f7f, NEAR_LIMIT, NEAR_LIMIT),
        (Gfx1100, VWmmaI32_16x16x16Iu4, 2, [0x8888_7777, 0], 0x7777_7777, 100, 72),
    ] {
        let mut inst = instruction(target, op, &[v(0, 8), v(8, words), v(12, words), v(0, 8)]);
        (inst.modifiers.neg, inst.modifiers.clamp) = (3, true);
        for wave in run(&inst, USUAL, &[&[addend; 8][..], &a, &[0; 2], &[b; 4]].concat()) {
            assert_eq!([wave.registers.rows[0][0], wave.registers.rows[7][31]], [expected; 2], "{target}: {inst}");
        }
    }
}

#[test]
fn scalar_floats_follow_the_mode() {
    let tiny = 2f32.powi(-30).to_bits();
    for (target, mode, op, sources, expected) in [
        (Gfx1151, USUAL, SMaxF32, [ONE, SIGNALLING], QUIETED),
        (Gfx1201, USUAL, SMaxF32, [ONE, SIGNALLING], ONE),
        (Gfx1201, USUAL, SAddF32, [1, 1], 2),
        (Gfx1201, FLUSHING, SAddF32, [1, 1], 0),
        (Gfx1201, USUAL | 1, SAddF32, [ONE, tiny], ONE + 1),
        (Gfx1201, SATURATING, SAddF16, [0x7bff, 0x7bff], 0x7bff),
    ] {
        let inst = instruction(target, op, &[0, 1, 2].map(|index| Reg::scalar(index, 1).into()));
        let mut wave = Wave::for_test(target);
        wave.registers.mode = mode;
        wave.registers.scalars[1..3].copy_from_slice(&sources);
        crate::scalar::compile(&inst, 0).unwrap().unwrap()(&mut wave);
        assert_eq!(wave.registers.scalar(0), expected, "{target}: {inst} in mode {mode:#x}");
    }
}
