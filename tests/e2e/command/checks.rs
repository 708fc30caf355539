//! `--check`, with the other options.

use std::collections::BTreeSet;

use consan_harness::*;
use serde_json::{Value, json};

use super::{EVERY_MISTAKE, mistakes, replay, run_all_checks};

fn causes(outcome: &Outcome) -> Vec<&str> {
    let mut causes = Vec::from_iter(outcome.findings().iter().map(|finding| finding["cause"].as_str().unwrap()));
    causes.sort_unstable();
    causes
}

fn replay_mistakes(options: &str) -> Consan {
    Consan::replay(mistakes()).args(options.split_whitespace())
}

#[test]
fn replay_repeats_what_was_recorded_or_what_it_is_asked_for() {
    let all =
        replay_mistakes("").exits(RACE).says("checks: races, bounds, uninit, barriers and streams; not checked: lanes");
    assert_eq!(causes(&all), ["missing-stream-wait", "missing-stream-wait", "out-of-bounds", "uninitialised-read"]);
    let bounds = replay_mistakes("--check bounds").exits(RACE).says("found 1 invalid access");
    assert_eq!((&bounds.report["checks"], &bounds.report["kernels"]), (&json!(["bounds"]), &all.report["kernels"]));
    replay_mistakes("--check races").exits(CLEAN).says("no race found");
    replay_mistakes("--check race").exits(USAGE).says("`race` is no check");
}

#[test]
fn a_check_that_lacks_its_data_is_incomplete() {
    replay("--check uninit --kernel clean").exits(INCOMPLETE).says("consan run --check uninit");
    let released = Consan::replay(fixture("golden/clean-1.trace")).args(["--check", "all"]);
    assert_eq!(released.exits(INCOMPLETE).report["checks"], json!(["races"]));
}

#[test]
fn findings_name_the_allocation_and_both_sides_of_a_stream_race() {
    let outcome = replay_mistakes("").exits(RACE);
    let of = |check: &'static str| outcome.findings().iter().filter(move |finding| finding["check"] == check);
    let (overrun, line) = (of("bounds").next().unwrap(), |frames: &Value| frames[0]["line"].clone());
    let allocation = &overrun["allocation"];
    assert_eq!(
        json!([overrun["kind"], allocation["size"], line(&allocation["frames"]), overrun["argument"]["offset"]]),
        json!(["write", 400, 22, 400])
    );
    let sides = of("streams").map(|finding| {
        let side = |it: &Value| json!([it["stream"], it["kernel"], it["copy"], line(&it["called_from"])]).to_string();
        Vec::from_iter(finding["accesses"].as_array().unwrap().iter().map(side)).join(" ")
    });
    let expected = [
        r#"[1,"fill(int*, int)",null,34] [2,"twice(int*, int const*)",null,36]"#,
        r#"[1,"fill(int*, int)",null,34] [2,null,"hipMemcpyAsync",35]"#,
    ];
    assert_eq!(BTreeSet::from_iter(sides), expected.map(String::from).into());
}

#[test]
fn a_trace_that_omits_clean_dispatches_gives_the_same_findings() {
    let run = run_all_checks("", EVERY_MISTAKE).exits(RACE);
    let kept = run.stderr.lines().find_map(|line| line.strip_prefix("consan: the trace is kept at ")).unwrap();
    let replay = Consan::replay(kept).exits(RACE).says("the trace omits 11 clean dispatches");
    assert_eq!((replay.findings(), &replay.report["kernels"]), (run.findings(), &run.report["kernels"]));
}

#[test]
fn baselines_and_shards_serve_every_check() {
    let whole = replay_mistakes("--write-suppressions known.txt").exits(RACE);
    // The ids of another run, with other addresses and in another order.
    let again =
        run_all_checks("", "uncopied unordered unwritten overrun").arg("--suppressions").arg(whole.path("known.txt"));
    again.exits(CLEAN).says("no new error found (0 new, 4 suppressed)");

    let shards = [0, 1, 2].map(|index| replay_mistakes(&format!("--shard {index}/3 --json r.json")).finish());
    let merged = Consan::new("merge").args(shards.iter().map(|shard| shard.path("r.json"))).exits(RACE);
    assert_eq!((merged.findings(), &merged.report["kernels"]), (whole.findings(), &whole.report["kernels"]));
}

#[test]
fn a_kernel_that_is_left_out_may_have_written_anything() {
    run_all_checks("--skip-kernel fill", "clean overrun unordered").exits(CLEAN);
    assert_eq!(causes(&replay_mistakes("--kernel twice").exits(RACE)), ["uninitialised-read"]);
}

#[test]
fn only_streams_looks_at_global_memory_unless_it_is_named() {
    let outcome = run_all_checks("--memory lds", EVERY_MISTAKE).exits(RACE).says("global memory was not checked");
    assert_eq!(causes(&outcome), ["missing-stream-wait"; 2]);
}

#[test]
fn calls_that_cannot_be_watched_never_pass() {
    let outcome =
        run_all_checks("-o trace", "clean profiler clean").exits(INCOMPLETE).says("a profiler may have taken");
    Consan::replay(outcome.path("trace")).exits(INCOMPLETE);
    Consan::replay(outcome.path("trace")).args(["--check", "races"]).exits(CLEAN);
    run_all_checks("", "clean").env("AMD_DIRECT_DISPATCH", "0").exits(INCOMPLETE);
}
