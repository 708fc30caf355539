//! Analysis while the program runs: what reaches the disk, and what the program can ask.

use std::fs;
use std::path::PathBuf;

use consan_harness::{CLEAN, Consan, EMPTY, INCOMPLETE, Outcome, Python, RACE, fixture};
use serde_json::{Value, json};

use super::{Expectations, Runtime, runtimes};

fn runtime() -> Runtime {
    runtimes().last().unwrap()
}

fn kept_trace(outcome: &Outcome) -> PathBuf {
    let path = outcome.stderr.lines().find_map(|line| line.strip_prefix("consan: the trace is kept at "));
    path.unwrap_or_else(|| panic!("no trace was kept by {outcome}")).into()
}

#[test]
fn clean_dispatches_never_reach_the_disk() {
    let trace_bytes = |dispatches: u64| {
        let script = format!(r#""$0" repeat={dispatches} sync && cat "$TMPDIR"/consan-*.trace | wc -c"#);
        let consan = runtime().consan().program("sh").program_args(["-c", &script]);
        let outcome = consan.program_args([runtime().application()]).exits(CLEAN).recorded_whole(dispatches);
        outcome.stdout.trim().parse::<u64>().unwrap()
    };
    // The larger has more in flight than the recorder allows.
    let (few, many) = (trace_bytes(200), trace_bytes(2000));
    assert!(few > 0 && many < few + 100, "{few} bytes, and then {many}");
}

#[test]
fn a_kept_trace_replays_alike_and_counts_what_it_omits() {
    let run = runtime().run("repeat=50 racy scatter=20 racy-in-third racy clean sync").exits(RACE).recorded_whole(55);
    let trace = kept_trace(&run);
    let replay = Consan::replay(&trace).exits(RACE).says("omits 52 clean dispatches");
    for field in ["findings", "kernels", "dispatches", "coverage", "analysis"] {
        assert_eq!(replay.report[field], run.report[field], "{field}");
    }
    Consan::new("inspect").arg(&trace).exits(CLEAN).says("55 dispatches").says("only counts 52");
    Consan::replay(&trace).args(["--kernel", "clean"]).exits(CLEAN).recorded_whole(51);
    Consan::replay(&trace).args(["--kernel", "clean", "--drop-barrier", "1"]).exits(INCOMPLETE).says("record with -o");

    let shards = ["0/2", "1/2"].map(|shard| {
        let path = run.path(&shard[..1]);
        fs::write(&path, Consan::replay(&trace).args(["--shard", shard]).finish().report.to_string()).unwrap();
        path
    });
    assert_eq!(Consan::new("merge").args(shards).exits(RACE).report["kernels"], run.report["kernels"]);
}

#[test]
fn the_size_limit_counts_what_is_not_kept() {
    let outcome = runtime().run("scatter=100 racy clean verify").args(["--max-trace-size", "100k"]).exits(INCOMPLETE);
    Consan::replay(kept_trace(&outcome)).exits(INCOMPLETE).says("--max-trace-size");
    outcome.program_ended_with(0);
}

/// Runs `asks.py`, and returns its answers too.
fn ask(options: &[&str], tests: &[&str], status: i32) -> (Outcome, Vec<Value>) {
    let library = runtime().build("library", "-shared -fPIC");
    let consan = Python::like(&runtime().application()).under(runtime().consan().args(options));
    let outcome = consan.program_args([fixture("recorder/asks.py"), library]).program_args(tests).exits(status);
    let answers = outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    (outcome, answers)
}

/// The status, the dispatches that were checked, the findings, and the suppressed ones.
fn gist(answer: &Value) -> Value {
    let (report, count) = (&answer["report"], |field: &str| answer["report"][field].as_array().unwrap().len());
    json!([report["exit_status"], report["dispatches"], count("findings"), count("suppressed")])
}

#[test]
fn a_program_learns_what_was_found_since_it_last_asked() {
    let (outcome, answers) = ask(&[], &["0", "0cc", "0crr", "0", "2r", "1r", "0r", "0c"], RACE);
    let expected = json!([
        [EMPTY, 0, 0, 0],
        [CLEAN, 2, 0, 0],
        [RACE, 3, 1, 0],
        [EMPTY, 0, 0, 0],
        [CLEAN, 1, 0, 1],
        [EMPTY, 0, 0, 0],
        [RACE, 1, 1, 0],
        [CLEAN, 1, 0, 0],
    ]);
    assert_eq!(Value::from_iter(answers.iter().map(gist)), expected, "{outcome}");
    assert!(answers[2]["text"].as_str().unwrap().contains("error[missing-barrier]"));
    let count = |findings: &Value| findings[0]["count"].as_u64().unwrap();
    let one_launch = count(&answers[6]["report"]["findings"]);
    assert_eq!(count(&outcome.report["findings"]), 3 * one_launch);
    assert_eq!(count(&outcome.report["suppressed"]), one_launch);
    outcome.says("the program left out 1 dispatch");
}

#[test]
fn expected_and_suppressed_races_fail_neither_a_test_nor_the_run() {
    let (outcome, _) = ask(&["-o", "trace", "--write-suppressions", "baseline"], &["2r", "1r", "0c"], CLEAN);
    assert_eq!(Consan::replay(outcome.path("trace")).exits(CLEAN).report["suppressed"], outcome.report["suppressed"]);
    assert!(!fs::read_to_string(outcome.path("baseline")).unwrap().contains("id:"));

    let known = outcome.path("known");
    fs::write(&known, "kernel:^in_library").unwrap();
    let (_, answers) = ask(&["--suppressions", known.to_str().unwrap()], &["0r"], CLEAN);
    assert_eq!(gist(&answers[0]), json!([CLEAN, 1, 0, 1]));
}

#[test]
fn nothing_answers_if_nothing_is_analysed() {
    assert_eq!(ask(&["--record-only"], &["0r"], CLEAN).1, [Value::Null]);
}
