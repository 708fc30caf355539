//! No wave is starved or left asleep, however workgroups wait for each other and however many threads there are.

use consan_harness::{Build, CLEAN, Case, Config, Consan, Outcome, RACE, TARGETS};

use super::build;

fn passes_every_check(consan: Consan, config: Config, options: &str) -> Outcome {
    let consan = consan.env("CONSAN_OPTIONS", options).program(build("waits").config(config).compile());
    consan.program_args(["2"]).exits(CLEAN).says(" checks, 0 failed\n")
}

fn recorded(target: &str) -> Consan {
    Consan::run(target).arg("--record-only")
}

#[test]
fn every_kind_of_wait_ends_on_any_number_of_threads() {
    for jobs in ["--jobs 1", "--jobs 2", "--jobs 16"] {
        passes_every_check(Consan::sim(TARGETS[0]), Config::default(), jobs);
        passes_every_check(recorded(TARGETS[0]), Config::default(), jobs);
    }
}

#[test]
fn every_kind_of_wait_ends_on_other_targets_and_schedules() {
    // gfx90a has hardware for grid.sync.
    for (target, options) in [("gfx90a", "--jobs 2"), ("gfx1201", "--jobs 3 --strict")] {
        passes_every_check(Consan::sim(target), Config { target, ..Config::default() }, options);
    }
}

/// On one thread the number of polls does not depend on the machine's load.
#[test]
fn a_wave_that_waits_gives_way_after_a_few_polls() {
    let outcome = passes_every_check(Consan::sim(TARGETS[0]), Config::default(), "--jobs 1");
    let passes = outcome.stdout.lines().filter_map(|line| line.strip_prefix("passes for each wait: ")?.parse().ok());
    let passes: Vec<u32> = passes.collect();
    assert!(passes.len() == 6 && passes.iter().all(|passes| (1..=4).contains(passes)), "{passes:?}");
}

#[test]
fn there_is_a_processor_for_each_thread() {
    for (target, jobs, simds) in [("gfx942", "2", 32), ("gfx942", "16", 64), ("gfx1100", "16", 64)] {
        let consan = Consan::sim(target).args(["--jobs", jobs]).program("cat");
        let outcome = consan.program_args(["/sys/class/kfd/kfd/topology/nodes/1/properties"]).exits(CLEAN);
        outcome.says(&format!("simd_count {simds}\n"));
    }
}

/// The conformance tests are strict, which interleaves waves at random. These are the files whose races depend on that.
#[test]
fn the_default_schedule_finds_the_races_among_atomics() {
    for file in ["atomics", "grid", "pipelines", "spins"] {
        let program = Build::fixture(&format!("conformance/{file}.hip")).compile();
        for case in Case::list(&program).iter().filter(|case| case.is_faulty && case.applies_to(TARGETS[0])) {
            case.run(&program, TARGETS[0]).env("CONSAN_OPTIONS", "--jobs 1").exits(RACE);
        }
    }
}
