//! The software GPU beneath real runtimes: programs in `fixtures/sim` that check themselves, and each kind of stop.

mod devices;
mod driver;
mod environment;
mod memory_faults;
mod waits;

use std::fs;
use std::ops::Range;

use consan_harness::{Build, CLEAN, Config, Consan, FAILED, Outcome, TARGETS, Toolchain};

const ABORTED: i32 = 128 + 6;

fn build(name: &str) -> Build {
    Build::fixture(&format!("sim/{name}.hip")).flags("-g0 -w -std=c++17")
}

fn checks_itself(name: &str, config: Config) -> Outcome {
    let outcome = Consan::sim(config.target).program(build(name).config(config).compile()).finish();
    assert!(outcome.status == CLEAN && outcome.stdout.ends_with(" checks, 0 failed\n"), "{config}: {outcome}");
    outcome
}

#[test]
fn memory_instructions() {
    Config::matrix("memory").into_iter().for_each(|config| drop(checks_itself("memory", config)));
}

#[test]
fn scalar_instructions_and_control_flow() {
    Config::matrix("scalar").into_iter().for_each(|config| drop(checks_itself("scalar", config)));
}

#[test]
fn runtime_services() {
    for config in Config::matrix("runtime") {
        // The older compiler crashes on grid.sync for gfx1201 without optimisation.
        let level = if config.target == "gfx1201" && config.level == "-O0" { "-O1" } else { config.level };
        checks_itself("runtime", Config { level, ..config }).says("from the device 41 2.5\n");
    }
}

#[test]
fn code_that_replaces_other_code_is_decoded_afresh() {
    let objects = [1000, 2000].map(|value| build("reload").flags(&format!("-DVALUE={value}")).code_object().compile());
    let outcome = Consan::sim(TARGETS[0]).program(build("reload").compile());
    outcome.program_args(objects.iter().cycle().take(4)).exits(CLEAN).says("1001 2001 1001 2001 ");
}

#[test]
fn an_exit_lets_the_runtimes_thread_finish() {
    for config in Config::each_toolchain() {
        Consan::sim(config.target)
            .program(build("exit").config(config).flags("-lhsa-runtime64").compile())
            .exits(CLEAN);
    }
}

#[test]
fn a_flag_overtakes_data_that_was_not_released() {
    for target in ["gfx942", "gfx1100"] {
        let outcome = Consan::sim(target).program(build("release").target(target).compile()).exits(CLEAN);
        assert_eq!(outcome.stdout, "with a fence: seen\nwithout a fence: lost\n", "{target}");
    }
}

fn stop(kernel: &str) -> Consan {
    Consan::sim(TARGETS[0]).program(build("stops").compile()).program_args([kernel])
}

/// How a program ends after a GPU fault is up to the runtime, which aborts or returns an error.
fn faults(consan: Consan, texts: &[&str]) {
    let outcome = consan.finish();
    assert!([ABORTED, 3].contains(&outcome.status), "{outcome}");
    texts.iter().fold(outcome, |outcome, text| outcome.says(text));
}

#[test]
fn an_instruction_that_is_lacking_is_not_the_programs_fault() {
    stop("unknown_instruction").exits(FAILED).says("kernel unknown_instruction at +0x").says("0xffffffff");
    stop("lacked_instruction").exits(FAILED).says("buffer_load_format_x v0").says("lacks this instruction");
}

#[test]
fn bad_addresses_and_traps_reach_each_runtime() {
    for toolchain in Toolchain::all() {
        let program = build("stops").toolchain(toolchain).compile();
        let run = |kernel| Consan::sim(TARGETS[0]).program(&program).program_args([kernel]);
        faults(run("wild_store"), &["kernel wild_store at +0x", "`global_store_dword ", "outside every allocation"]);
        faults(run("failed_assert"), &["*out == 12345", "`s_trap 2`"]);
    }
}

#[test]
fn a_fault_that_the_program_ignores_is_still_its_failure() {
    let script = format!("'{}' wild_store; true", build("stops").compile().display());
    Consan::sim(TARGETS[0]).program("sh").program_args(["-c", &script]).exits(ABORTED);
}

#[test]
fn resources_end_where_the_kernel_says() {
    faults(stop("vgpr_beyond"), &["v200 is beyond the"]);
    faults(stop("scratch_beyond"), &["scratch offset 1600"]);
    faults(stop("too_much_lds"), &["81920 bytes of LDS does not fit"]);
}

#[test]
fn only_strict_mode_demands_waits() {
    faults(
        stop("early_use"),
        &["is used before the wait", "needs `s_waitcnt vmcnt(1)`", "load is at +0x", "`global_load_dword v"],
    );
    let other = Consan::sim("gfx1100").program(build("stops").target("gfx1100").compile());
    faults(other.program_args(["early_scalar_use"]), &["needs `s_waitcnt lgkmcnt(0)`", "`s_load_b32 s"]);
    stop("early_use").env("CONSAN_OPTIONS", "").exits(CLEAN);
}

#[test]
fn deadlocks_are_named() {
    faults(stop("lds_deadlock"), &["kernel lds_deadlock", "wave 0: deadlock"]);
    faults(stop("stale_poll"), &["kernel stale_poll", "deadlock"]);
    // A compute unit holds two of its 100 workgroups.
    faults(stop("starvation").args(["--sim-cus", "3"]), &["94 more workgroups cannot start"]);
}

#[test]
fn deadlocks_are_named_while_they_are_recorded() {
    for (target, kernel) in [("gfx942", "lds_deadlock"), ("gfx1100", "counting_deadlock"), ("gfx90a", "starvation")] {
        let run = Consan::run(target).args(["--sim-cus", "2"]).program(build("stops").target(target).compile());
        faults(run.program_args([kernel]), &[kernel, "deadlock"]);
    }
}

#[test]
fn a_spin_that_will_give_up_is_no_deadlock() {
    Consan::run(TARGETS[0]).program(build("stops").compile()).program_args(["patient_spin"]).exits(CLEAN);
    stop("patient_branch").exits(CLEAN);
}

/// Runs the kernel, and gives these fields of each of its accesses to `space`.
fn logged(kernel: &str, options: &str, space: &str, fields: Range<usize>) -> (Outcome, Vec<String>) {
    let outcome = stop(kernel).env("CONSAN_OPTIONS", options).env("CONSAN_SIM_ACCESS_LOG", "accesses").exits(CLEAN);
    let log = fs::read_to_string(outcome.path("accesses")).expect("the log was written");
    let lines = log.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    let wanted = lines.filter(|line| line[0] == kernel && line[8] == space);
    (outcome, wanted.map(|line| line[fields.clone()].join(" ")).collect())
}

#[test]
fn registers_and_lds_start_as_junk_and_accesses_can_be_logged() {
    let (outcome, accesses) = logged("junk", "", "lds", 7..12);
    outcome.says("finished with junk");
    assert_eq!(accesses, ["0 lds read 0 4"]);
}

#[test]
fn a_seed_decides_the_schedule() {
    let order = |seed: u32| logged("count", &format!("--jobs 1 --seed {seed}"), "global", 2..6).1;
    let first = order(1);
    assert!(first == order(1) && first != order(2));
}
