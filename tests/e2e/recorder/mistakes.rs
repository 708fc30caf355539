//! Ordinary mistakes in the program, which must not hang the recorder or pass unmentioned.

use std::fs;

use consan_harness::{CLEAN, INCOMPLETE, RACE, fixture};

use super::{Expectations, runtimes};

const TIMED_OUT: i32 = 124;

#[test]
fn an_overrun_does_not_reach_the_recorders_memory() {
    for runtime in runtimes() {
        runtime.run("overrun=8 sync clean verify").exits(CLEAN).recorded_whole(2);
    }
}

#[test]
fn damage_to_the_recorders_memory_is_incomplete_and_the_program_ends() {
    for runtime in runtimes().take(1) {
        for victim in ["counter", "ring", "records"] {
            let outcome = runtime.run(&format!("damage={victim} sync clean verify")).exits(INCOMPLETE);
            outcome.says("overwritten").blames(&[]).program_ended_with(0);
        }
    }
}

#[test]
fn a_kernel_that_lacks_its_dynamic_lds_is_named() {
    const NOTICE: &str = "addresses LDS, but was launched with none";
    for runtime in runtimes() {
        for memory in ["lds", "lds,global"] {
            let outcome = runtime.run("dynamic-lds=0 without-lds clean verify").args(["--memory", memory]).exits(CLEAN);
            assert_eq!(outcome.says(&format!("`dynamic_lds` {NOTICE}")).stderr.matches(NOTICE).count(), 1);
        }
        assert!(!runtime.run("dynamic-lds=512 verify").exits(CLEAN).stderr.contains(NOTICE));
    }
}

#[test]
fn a_timeout_reports_the_race_and_where_the_waves_stand() {
    let source = fs::read_to_string(fixture("recorder/application.hip")).unwrap();
    let line = 1 + source.lines().position(|line| line.ends_with("// endless loop")).unwrap();
    for runtime in runtimes().take(1) {
        let run =
            |seconds: u32| runtime.run("endless=racy say=running sync").arg(format!("--timeout={seconds}s")).finish();
        // On a busy machine, the time may be up before the kernel has started.
        let outcome = [2, 10, 60].into_iter().map(run).find(|outcome| outcome.stdout.contains("running")).unwrap();
        let outcome = outcome.exited(RACE).program_ended_with(TIMED_OUT).says("--timeout ended the program after");
        outcome.says("(dispatch 0) was in flight").says(&format!("2 waves at application.hip:{line}"));
    }
}

#[test]
fn a_timeout_ends_a_program_that_ignores_it() {
    let consan = runtimes().next().unwrap().consan().args(["--timeout", "100ms"]);
    consan.program("sh").program_args(["-c", "trap '' TERM; exec sleep 600"]).exits(TIMED_OUT);
}

#[test]
fn a_signal_names_the_last_kernel_even_if_it_was_not_recorded() {
    for runtime in runtimes().take(1) {
        let mut running = runtime.run("clean endless say=running sync").spawn();
        running.wait_for_stdout("running");
        running.signal(libc::SIGTERM);
        running.finish().exited(128 + libc::SIGTERM).says("the last kernel launched, `void endless<false>");
    }
}
