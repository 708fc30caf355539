//! Model-labelled kernels get the verdict on their label.
//!
//! A clean case exits 0 with the right output and full coverage. A faulty one exits 89, and every access of every
//! error is on a line marked `// race: NAME` or `// fault: NAME`. Replay of the trace repeats the findings.

use std::fs;
use std::path::Path;

use consan_harness::{Build, CLEAN, Case, Config, Consan, RACE, fixture, is_full_matrix};
use serde_json::Value;

macro_rules! programs {
    ($($name:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            check_program(concat!(stringify!($name), ".hip"));
        }
    )*};
}

programs!(
    addressing,
    allocations,
    amd,
    atomics,
    barriers,
    calls,
    checks,
    collectives,
    counters,
    discarded,
    divergence,
    fences,
    grid,
    hand_overs,
    hipcub,
    intent,
    pipelines,
    registers,
    speculation,
    spins,
    stream_orders,
    streams,
    tiles,
    transfers
);

/// Unoptimised, a spin inside another loop shares that loop's back edge.
#[test]
fn nested_spins_are_recognised_at_o0() {
    let program = Build::fixture("conformance/pipelines.hip").flags("-O0").compile();
    for name in ["ring_buffer", "counter_barrier"] {
        Consan::run("gfx942").program(&program).program_args([name]).exits(CLEAN);
    }
}

/// Were its waves interleaved, ROCm 6's kernel that sets up the heap would spoil it under one of these seeds.
#[test]
fn the_device_heap_is_whole_under_any_seed() {
    for config in Config::each_toolchain() {
        let program = Build::fixture("conformance/calls.hip").config(config).target("gfx1100").compile();
        for seed in 24..28 {
            let sim = Consan::sim("gfx1100").args(["--seed", &seed.to_string()]).program(&program);
            sim.program_args(["allocates_with_global_memory_checked"]).exits(CLEAN);
        }
    }
}

/// Each of these changes the registers that a wave starts with, or how wide it is.
#[test]
fn other_ways_to_build_a_kernel() {
    let source = fs::read_to_string(fixture("conformance/barriers.hip")).unwrap();
    for (target, flags) in [
        ("gfx1201", "-mwavefrontsize64"),
        ("gfx1100", "-mwavefrontsize64 -mcumode"),
        ("gfx942", "-mllvm -amdgpu-kernarg-preload-count=14"),
        ("gfx90a", "-mcode-object-version=4"),
    ] {
        let program = Build::fixture("conformance/barriers.hip").target(target).flags(flags).compile();
        let cases = Case::list(&program);
        for name in ["dynamic_lds_3d", "tile_reused_early"] {
            let case = cases.iter().find(|case| case.name == name).unwrap();
            if let Err(fault) = check_case(case, &program, target, 0, "barriers.hip", &source) {
                panic!("{name} ({target} {flags}): {fault}");
            }
        }
    }
}

/// With y alone in TTMP7, the workgroups that are not selected cannot run the original either.
#[test]
fn a_gfx12_kernel_that_ignores_z_is_checked_in_any_layer() {
    let program = Build::fixture("conformance/registers.hip").target("gfx1201").compile();
    for (selection, workgroups) in [("0-", 6), ("1,4", 2)] {
        let run = Consan::run("gfx1201").args(["--workgroups", selection, "-o", "trace"]).program(&program);
        let run = run.program_args(["layers_share_a_row"]).exits(CLEAN);
        let summary = Consan::new("inspect").arg(run.path("trace")).exits(CLEAN);
        assert_eq!(summary.report["workgroups"], workgroups);
    }
}

/// Of the cases that hold on every target, the quick matrix repeats one in this many on each further target.
const SAMPLE_PERIOD: usize = 8;
const SEEDS: usize = 5;

/// Cases that have no race, but a fault of this cause.
const OTHER_FAULTS: [(&str, &str); 1] = [("staggered_barriers", "divergent-barrier")];

#[test]
fn cases_without_a_race_are_clean_under_every_check() {
    let mut files = Vec::from_iter(fs::read_dir(fixture("conformance")).unwrap().map(|it| it.unwrap().file_name()));
    files.sort();
    let (target, mut failures, mut turn) = (Config::default().target, Vec::new(), 0_usize);
    for file in files.iter().filter_map(|file| file.to_str()).filter(|file| file.ends_with(".hip")) {
        let program = Build::fixture(&format!("conformance/{file}")).compile();
        for case in Case::list(&program).into_iter().filter(|it| !it.is_faulty && it.checks == "races") {
            turn += 1;
            if !case.applies_to(target) || !is_full_matrix() && !turn.is_multiple_of(SAMPLE_PERIOD) {
                continue;
            }
            let run = Case { checks: "all".into(), ..case.clone() }.run(&program, target).finish();
            let fault = OTHER_FAULTS.iter().find(|(name, _)| *name == case.name).map(|(_, cause)| *cause);
            let mut errors = run.findings().iter().filter(|finding| finding["severity"] == "error");
            if run.status != fault.map_or(CLEAN, |_| RACE) || errors.any(|error| error["cause"].as_str() != fault) {
                failures.push(format!("{}: {run}", case.name));
            }
        }
    }
    assert!(turn > 100 && failures.is_empty(), "{}", failures.join("\n\n"));
}

fn check_program(file: &str) {
    let path = format!("conformance/{file}");
    let source = fs::read_to_string(fixture(&path)).unwrap();
    let mut failures = Vec::new();
    for (turn, config) in Config::matrix(file).into_iter().enumerate() {
        if !toolchain_copes(config, &source) {
            continue;
        }
        let program = Build::fixture(&path).config(config).compile();
        for (index, case) in Case::list(&program).iter().enumerate() {
            let is_sampled = match case.targets {
                Some(_) => !case.applies_to(Config::default().target),
                None => (index + 3 * turn).is_multiple_of(SAMPLE_PERIOD),
            };
            if case.applies_to(config.target) && (is_full_matrix() || turn == 0 || is_sampled) {
                // The label must hold under every schedule.
                let seeds = if is_full_matrix() && config == Config::default() { 0..SEEDS } else { turn..turn + 1 };
                for seed in seeds {
                    if let Err(fault) = check_case(case, &program, config.target, seed, file, &source) {
                        failures.push(format!("{} ({config}): {fault}", case.name));
                    }
                }
            }
        }
    }
    assert!(failures.is_empty(), "{} cases of {file} failed:\n\n{}", failures.len(), failures.join("\n\n"));
}

/// With ROCm 6 at `-O0`, `grid.sync` works only on gfx90a: see "Toolchains" in docs/development.md.
fn toolchain_copes(config: Config, source: &str) -> bool {
    (config.toolchain.name, config.level) != ("rocm6", "-O0")
        || config.target == "gfx90a"
        || !source.contains("this_grid")
}

fn check_case(case: &Case, program: &Path, target: &str, seed: usize, file: &str, source: &str) -> Result<(), String> {
    let run = case.run(program, target).args(["-o", "trace", "--seed", &seed.to_string()]).finish();
    let require = |holds: bool, fault: &str| if holds { Ok(()) } else { Err(format!("{fault}\n{run}")) };

    require(run.status == if case.is_faulty { RACE } else { CLEAN }, "the verdict is wrong")?;
    let has_finished = run.stdout.contains(&format!("{} finished", case.name));
    require(has_finished || !case.must_finish, "the program did not finish")?;
    let coverage = &run.report["coverage"];
    require(coverage["sites"].as_u64() > Some(0), "there are no sites")?;
    require(coverage["sites"] == coverage["instrumented"], "some sites are not instrumented")?;

    let replay = Consan::replay(run.path("trace")).finish();
    require(replay.status == run.status && replay.findings() == run.findings(), "replay disagrees with the run")?;

    let is_marked = |text: &str| {
        let mut marks = ["// race:", "// fault:"].into_iter().filter_map(|mark| text.split_once(mark));
        marks.any(|(_, names)| names.split(' ').any(|name| name == case.name))
    };
    let lines: Vec<_> = (1..).zip(source.lines()).filter(|(_, text)| is_marked(text)).map(|(n, _)| n).collect();
    // Correct code may get a warning for a race of equal values, but not of any other check.
    let mut errors = run.findings().iter().filter(|it| it["severity"] == "error" || it["check"] != "races");
    require(errors.clone().all(|it| (it["severity"] == "warning") == case.is_warned_of), "a severity is wrong")?;
    let has_cause = case.cause.iter().all(|cause| errors.clone().any(|error| error["cause"] == **cause));
    require(has_cause, "no error has the cause on the label")?;
    let stray = errors.find(|error| !points_at(error, file, &lines));
    require(stray.is_none(), &format!("the error {} is not on lines {lines:?}", stray.unwrap_or(&Value::Null)["id"]))
}

fn points_at(finding: &Value, file: &str, lines: &[u64]) -> bool {
    let is_marked = |frame: &Value| {
        Path::new(frame["file"].as_str().unwrap()).ends_with(file) && lines.contains(&frame["line"].as_u64().unwrap())
    };
    // Frames end at a library function that was not inlined, so they cannot reach the line that called it.
    let is_in_library = |frame: &Value| frame["file"].as_str().unwrap().contains("/rocprim/");
    let is_expected = |access: &Value| {
        let frames = access["frames"].as_array().unwrap();
        let used_at = access["used_at"]["frames"].as_array().into_iter().flatten();
        access["copy"].is_string()
            || frames.iter().chain(used_at).any(is_marked)
            || frames.last().is_some_and(is_in_library)
    };
    finding["accesses"].as_array().unwrap().iter().all(is_expected)
}
