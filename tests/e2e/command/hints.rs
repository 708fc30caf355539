//! A hint names a place that mends the race, or says why there is none.

use std::collections::BTreeSet;
use std::fs;

use consan_harness::*;
use serde_json::Value;

const FILE: &str = "command/hints.hip";
const TRIED: &str = "with this, the run has no such race";

/// What the hints of a kernel say, if it has no place or there is more to say.
const PHRASES: [(&str, &str); 17] = [
    ("reused_tile", "which a later pass of the loop reaches"),
    ("unsynchronised_arrival", "orders only its own wave"),
    ("unsynchronised_wait", "orders only its own wave"),
    ("neighbour_workgroup", "put `grid.sync()`"),
    ("thread_loop", "depends on the thread"),
    ("long_loop", "in the part of this workgroup"),
    ("unbraced", "(in braces with that statement)"),
    ("inside_condition", "none can go inside `if (t < 192)`"),
    ("two_branches", "no place was found"),
    ("in_place_scan", "read into a local"),
    ("skipped_passes", "could not confirm"),
    ("whole_grid", "put `grid.sync()`"),
    ("in_place", "read into a local"),
    ("mispaired", "mispaired"),
    ("skipped_barrier", "mispaired"),
    ("lock_free", "raise a flag with an atomic"),
    ("half_atomic", "`__hip_atomic_load`"),
];

fn run(build: Build, target: &str) -> Outcome {
    Consan::run(target).args(["--memory", "lds,global", "-o", "trace"]).program(build.compile()).exits(RACE)
}

/// After one line is before the next.
fn next_line(side: &str, line: u64) -> u64 {
    line + u64::from(side == "after")
}

fn errors<'a>(outcome: &'a Outcome, kernel: &str) -> Vec<&'a Value> {
    let is_own = |finding: &&Value| finding["kernel"] == kernel && finding["severity"] == "error";
    let errors = Vec::from_iter(outcome.findings().iter().filter(is_own));
    assert!(!errors.is_empty(), "{kernel} has no error");
    errors
}

#[test]
fn each_kernel_gets_the_place_on_its_mark() {
    let source = fs::read_to_string(fixture(FILE)).unwrap();
    let kernels = source.lines().filter_map(|line| line.strip_prefix("KERNEL(")?.split([',', ')']).next());
    let mut faults = BTreeSet::new();
    for config in Config::matrix(FILE).into_iter().take(if is_full_matrix() { usize::MAX } else { 1 }) {
        let outcome = run(Build::fixture(FILE).config(config), config.target);
        assert_eq!(Consan::replay(outcome.path("trace")).exits(RACE).findings(), outcome.findings());
        for kernel in kernels.clone() {
            let marks = (1..).zip(source.lines()).flat_map(|(number, line)| {
                let sides = line.strip_suffix(&format!(": {kernel}")).and_then(|line| line.rsplit_once("// "));
                sides.into_iter().flat_map(|(_, sides)| sides.split(" and ")).map(move |side| next_line(side, number))
            });
            let marks = BTreeSet::from_iter(marks);
            let mut places = BTreeSet::new();
            for error in errors(&outcome, kernel).into_iter().filter(|error| error["cause"] == "missing-barrier") {
                let (hint, cures) = (error["hint"].as_str().unwrap(), error["cures"].as_array().unwrap());
                places.extend(
                    cures
                        .iter()
                        .map(|cure| next_line(cure["position"].as_str().unwrap(), cure["line"].as_u64().unwrap())),
                );
                let is_tried = !marks.is_empty() && kernel != "skipped_passes";
                let says_all = PHRASES.iter().all(|&(name, phrase)| name != kernel || hint.contains(phrase));
                if !says_all || hint.contains(TRIED) != is_tried || cures.iter().any(|cure| cure["tried"] != is_tried) {
                    faults.insert(format!("{kernel} ({config}): {hint}"));
                }
            }
            if places != marks {
                faults.insert(format!("{kernel} ({config}): {places:?} is not {marks:?}"));
            }
        }
        let lines = errors(&outcome, "mispaired")[0]["mispaired_barriers"].as_array().unwrap().iter();
        let lines =
            BTreeSet::from_iter(lines.map(|site| site["frames"].as_array().unwrap().last().unwrap()["line"].as_u64()));
        // Unoptimised, every barrier is the same instruction, in a function of its own.
        assert_eq!(lines.len(), if config.level == "-O0" { 0 } else { 2 }, "{config}");
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_fault_of_the_compiler_gets_a_cure_in_hip() {
    let outcome = run(Build::fixture("command/miscompiled.hip"), "gfx942");
    let hint = |kernel| errors(&outcome, kernel)[0]["hint"].as_str().unwrap();
    for (kernel, phrases) in [
        ("dropped_wait", ["the source looks right", TRIED]),
        ("sunk_read", ["the source looks right", "`asm volatile(\"\" : \"+v\"(x))`"]),
        ("sunk_past_bare_barrier", ["a bare `s_barrier`", "use `__syncthreads()`"]),
    ] {
        assert!(phrases.iter().all(|phrase| hint(kernel).contains(phrase)), "{}", hint(kernel));
    }
    let cure = &errors(&outcome, "dropped_wait")[0]["cures"][0];
    assert_eq!(cure["insert"], r#"asm volatile("s_waitcnt lgkmcnt(0)" ::: "memory");"#);
    assert!(cure["position"] == "before" && cure["text"] == "  __syncthreads();" && cure["tried"] == true, "{cure}");
}

#[test]
fn without_the_source_only_a_wait_is_tried() {
    let outcome = Consan::replay(fixture("released/mistakes.trace")).exits(RACE);
    for finding in outcome.findings() {
        assert_eq!(finding["hint"].as_str().unwrap().contains(TRIED), finding["cause"] == "missing-wait", "{finding}");
        assert_eq!(finding["cures"], Value::Array(Vec::new()));
    }
}
