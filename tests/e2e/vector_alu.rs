//! The software GPU's vector instructions compute what the host does. Each program in `fixtures/valu` checks itself.

use std::fmt::Write;
use std::fs;

use consan_harness::{Build, CLEAN, Config, Consan, TARGETS, fixture, is_full_matrix};
use fastrand::Rng;

/// Every target at the default level, or the full matrix.
fn configs() -> Vec<Config> {
    let supported = TARGETS.into_iter().filter(|target| Config::default().toolchain.supports(target));
    if is_full_matrix() {
        Config::matrix("")
    } else {
        supported.map(|target| Config { target, ..Config::default() }).collect()
    }
}

/// RDNA also runs in wave64, if `lanes_matter` or the matrix is full.
fn check(build: &Build, lanes_matter: bool) {
    let mut failures = Vec::new();
    for config in configs() {
        let is_rdna = !config.target.starts_with("gfx9");
        // HIP refuses wave64 on RDNA before ROCm 7, which is also when gfx950 came.
        let has_wave64 = config.toolchain.supports("gfx950");
        let sizes: &[u32] = match is_rdna {
            false => &[64],
            true if has_wave64 && (lanes_matter || is_full_matrix()) => &[32, 64],
            true => &[32],
        };
        for &lanes in sizes {
            let wave64 = if is_rdna && lanes == 64 { "-mwavefrontsize64" } else { "" };
            let flags = format!("-g0 -w -DGFX=0x{} -DLANES={lanes} {wave64}", &config.target[3..]);
            let outcome =
                Consan::sim(config.target).program(build.clone().config(config).flags(&flags).compile()).finish();
            if outcome.status != CLEAN || !outcome.stdout.ends_with(" checks, 0 failed\n") {
                failures.push(format!("{config}, wave{lanes}: {outcome}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn integers() {
    check(&Build::fixture("valu/integer.hip"), false);
}

#[test]
fn floats() {
    check(&Build::fixture("valu/float.hip"), false);
}

#[test]
fn small_floats() {
    check(&Build::fixture("valu/small_floats.hip"), false);
}

#[test]
fn lanes() {
    check(&Build::fixture("valu/lanes.hip"), true);
}

#[test]
fn matrices() {
    check(&Build::fixture("valu/matrix.hip"), true);
}

#[test]
fn generated_expressions() {
    for seed in 0..if is_full_matrix() { 2 } else { 1 } {
        check(&Build::text("generated.hip", &generated_program(&mut Rng::with_seed(seed))), false);
    }
}

const INTEGERS: [&str; 8] = ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64"];
const FLOATS: [&str; 3] = ["f16", "f32", "f64"];

/// Operations that are defined for all operands, so that the host's result is the only right one. `$` stands for an
/// operand of the same type and `T` for that type.
const INTEGER_FORMS: [&str; 16] = [
    "u64($) + u64($)",
    "u64($) - u64($)",
    "u64($) * u64($)",
    "u64($) * u64($) + u64($)",
    "$ & $",
    "$ | $",
    "$ ^ $",
    "~$",
    "u64($) << ($ & (8 * sizeof(T) - 1))",
    "$ >> ($ & (8 * sizeof(T) - 1))",
    "$ / T(($ & 0x7d7d7d7d7d7d7d7d) | 1)",
    "$ < $ ? $ : $",
    "($ == $) + u64($)",
    "__builtin_elementwise_min($, $)",
    "__builtin_elementwise_max($, $)",
    "__builtin_popcountll($)",
];
const FLOAT_FORMS: [&str; 12] = [
    "$ + $",
    "$ - $",
    "$ * $",
    "$ / $",
    "-$",
    "__builtin_elementwise_abs($)",
    "__builtin_elementwise_floor($)",
    "__builtin_elementwise_rint($)",
    // The sum hides which zero is the lesser.
    "__builtin_elementwise_min($, $) + T(0)",
    "__builtin_elementwise_max($, $) + T(0)",
    "$ < $ ? $ : $",
    "!($ >= $) ? $ : $",
];

fn generated_program(random: &mut Rng) -> String {
    let mut program = fs::read_to_string(fixture("valu/check.h")).unwrap() + "int main() {\n";
    for operands in INTEGERS.iter().chain(&FLOATS).chain(&FLOATS).cycle().take(70) {
        writeln!(program, "  SAME({operands}, {});", expression(random, operands, operands, 4)).unwrap();
    }
    program + "  return verdict();\n}\n"
}

/// An expression of type `result`, over `a`, `b` and `c` of type `operands`.
fn expression(random: &mut Rng, result: &str, operands: &str, depth: u32) -> String {
    let is_float = FLOATS.contains(&result);
    let text = match random.u32(..10) {
        0 if depth < 3 && is_float => random.choice(["0.5", "-1", "4", "3", "0.1", "-1000"]).unwrap().to_owned(),
        0 if depth < 3 => format!("{:#x}ull", random.u64(..) >> random.u32(..64)),
        _ if depth == 0 => random.choice(["a", "b", "c"]).unwrap().to_owned(),
        1 | 2 => {
            // Rounding an f64 to f16 is left out: compilers differ on whether it goes by way of f32.
            let others: &[&str] = match result {
                "f16" | "f64" => &["f32"],
                "f32" => &FLOATS,
                _ => &INTEGERS,
            };
            let other = others[random.usize(..others.len())];
            let converted = expression(random, other, operands, depth - 1);
            // LLVM rounds a product to f16 with `v_fma_mixlo_f16`, whose addend of zero loses the sign of a zero.
            if result == "f16" { converted + " + f32(0)" } else { converted }
        }
        _ => {
            let forms: &[&str] = if is_float { &FLOAT_FORMS } else { &INTEGER_FORMS };
            let form = forms[random.usize(..forms.len())].replace('T', result);
            let mut pieces = form.split('$');
            let first = pieces.next().unwrap_or_default().to_owned();
            pieces.fold(first, |text, piece| text + &expression(random, result, operands, depth - 1) + piece)
        }
    };
    let is_double_to_half = depth == 0 && (operands, result) == ("f64", "f16");
    if is_double_to_half { format!("f16(f32({text}))") } else { format!("{result}({text})") }
}
