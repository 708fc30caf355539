use std::fs;

use consan_harness::{CLEAN, Consan, EMPTY, INCOMPLETE, RACE};
use serde_json::json;

use super::{Expectations, runtimes};

#[test]
fn dispatches_are_numbered_after_the_kernel_filters_and_carry_their_label() {
    for runtime in runtimes() {
        let outcome = runtime
            .run("scatter clean racy-in-third racy label=second racy=2 label=third racy=3 clean sync")
            .args("--kernel ^racy --kernel clean --skip-kernel third --dispatches 0,2 --label-env STEP".split(' '))
            .exits(RACE)
            .recorded_whole(2)
            .blames(&["racy"]);
        let launch =
            ["index", "grid", "workgroup_size", "label"].map(|field| &outcome.findings()[0]["dispatch"][field]);
        assert_eq!(json!(launch), json!([2, [2, 1, 1], [128, 1, 1], "second"]));
    }
}

#[test]
fn the_per_kernel_limit_counts_each_shape_and_unselected_workgroups_run_unchecked() {
    for runtime in runtimes() {
        runtime
            .run("clean=2 repeat=5 racy-in-third verify")
            .args(["--per-kernel", "2", "--workgroups", "1,3-"])
            .exits(CLEAN)
            .recorded_whole(2);
        runtime.run("racy-in-third verify").args(["--workgroups", "2"]).exits(RACE).recorded_whole(1);
    }
}

#[test]
fn a_kernel_without_lds_is_not_a_pass() {
    for runtime in runtimes() {
        runtime.run("without-lds verify _exit").exits(EMPTY).program_ended_with(0);
    }
}

#[test]
fn the_size_limit_holds_for_all_processes_together() {
    for runtime in runtimes() {
        let script = r#""$PROGRAM" many "$CLEAN" & "$PROGRAM" many "$CLEAN" && wait $!"#;
        let command = runtime.run_script(script).args(["--max-trace-size", "20000", "-o", "trace"]);
        let outcome = command.exits(INCOMPLETE).program_ended_with(0);
        let bytes = fs::metadata(outcome.path("trace")).unwrap().len();
        assert!((15_000..=22_000).contains(&bytes), "the trace has {bytes} bytes");
    }
}

#[test]
fn unrecorded_launches_may_fill_the_ring_again_and_again() {
    for runtime in runtimes() {
        let script = format!(r#""$PROGRAM" {}"#, r#"many "$CLEAN" "#.repeat(20));
        runtime.run_script(&script).args(["--dispatches", "0"]).exits(CLEAN);
    }
}

#[test]
fn recording_alone_leaves_the_verdict_to_replay() {
    for runtime in runtimes() {
        let command = runtime.run_plain(&[("file", &runtime.racy_module())]);
        let recorded = command.args(["--record-only", "--jobs", "1", "-o", "trace"]).exits(CLEAN);
        Consan::replay(recorded.path("trace")).exits(RACE).recorded_whole(1);
    }
}
