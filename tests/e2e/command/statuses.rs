//! Each row of the exit table, and the options that decide it.

use std::fs;

use consan_harness::*;
use serde_json::json;

use super::{files_in, read_json, replay, run, trace};

#[test]
fn a_clean_run_leaves_nothing_behind() {
    let outcome =
        run("--seed 3 --sim-cus 2 --jobs 1", "clean clean").exits(CLEAN).says("global memory was not checked");
    assert_eq!(outcome.stdout, "finished\n");
    let report = &outcome.report;
    assert_eq!(
        json!([
            report["schema"],
            report["verdict"],
            report["exit_status"],
            report["program_status"],
            report["reasons"]
        ]),
        json!([1, "clean", 0, 0, []])
    );
    assert_eq!((&report["target"], &report["dispatches"]), (&json!("gfx942"), &json!(2)));
    assert_eq!(report["coverage"], json!({"sites": 3, "instrumented": 3}));
    assert_eq!(report["kernels"][0]["accesses"], 2 * 4 * 128 * 2);
    assert_eq!(files_in(&outcome.path("")), [""; 0]);
}

#[test]
fn a_race_outranks_the_programs_failure_and_keeps_the_trace() {
    let outcome = run("--log-file log", "racy exit=3").exits(RACE);
    assert_eq!(outcome.report["program_status"], 3);
    let log = fs::read_to_string(outcome.path("log")).unwrap();
    assert!(log.contains("error[missing-barrier]") && !outcome.stderr.contains("consan"), "{outcome}");
    let (_, kept) = log.trim_end().split_once("the trace is kept at ").expect("the path is printed");
    assert_eq!(Consan::replay(kept).exits(RACE).findings(), outcome.findings());
}

#[test]
fn a_finding_says_who_raced_on_what() {
    let outcome = replay("--kernel racy").exits(RACE);
    let [finding] = outcome.findings() else { panic!("expected one finding from {outcome}") };
    let words = ["kind", "cause", "severity", "memory", "kernel"].map(|field| finding[field].as_str().unwrap());
    assert_eq!(words, ["read-write", "missing-barrier", "error", "lds", "racy(int*)"]);
    let launch = ["index", "grid", "workgroup_size", "label"].map(|field| &finding["dispatch"][field]);
    assert_eq!(json!(launch), json!([2, [4, 1, 1], [128, 1, 1], "first"]));
    assert_eq!((&finding["count"], &finding["variable"]["name"]), (&json!(4 * 4 * 128), &json!("staged")));
    let [write, read] = [0, 1].map(|side| &finding["accesses"][side]);
    let thread = write["thread"][0].as_u64().unwrap();
    assert_eq!(
        json!([write["operation"], write["wave"], write["bytes"]]),
        json!(["write", thread / 64, [4 * thread, 4 * thread + 4]])
    );
    assert_eq!(
        json!([read["operation"], read["thread"], read["barriers_passed"]]),
        json!(["read", [127 - thread, 0, 0], 0])
    );
    assert_eq!(
        json!([read["frames"][0]["line"], read["frames"][1]["line"], write["frames"][0]["line"]]),
        json!([16, 22, 21])
    );
    assert!(outcome.stderr.is_empty() && !outcome.stdout.contains('\x1b'), "{outcome}");
    outcome
        .says("staged[threadIdx.x] = out[threadIdx.x];")
        .says("inlined into `racy(int*)`")
        .says("label: first")
        .says("between the write at kernels.hip:21 and the read at kernels.hip:22; put `__syncthreads()`");
}

#[test]
fn a_lane_collision_shows_two_of_the_values() {
    let outcome = Consan::replay(fixture("released/mistakes.trace")).args(["--kernel", "lanes"]).exits(RACE);
    let accesses = outcome.findings()[0]["accesses"].as_array().unwrap();
    assert!(accesses.iter().all(|access| access["value"] == format!("{:#x}", access["thread"][0].as_u64().unwrap())));
    outcome.says("such as 0 (0x0) and 1 (0x1)").says("checks: races; not checked: ").says("6 filtered dispatches");
}

#[test]
fn without_debug_information_the_disassembly_is_shown() {
    let program = Build::fixture("command/kernels.hip").flags("-g0").target("gfx1100").compile();
    // No option names the device, so on a machine without a GPU it follows the program.
    let consan = if fs::exists("/dev/kfd").unwrap() { Consan::run("gfx1100") } else { Consan::new("run") };
    let outcome = consan.program(program).program_args(["racy"]).exits(RACE).says("the software GPU, as gfx1100");
    assert_eq!(outcome.findings()[0]["accesses"][0]["frames"], json!([]));
    outcome.says("| +0x").says("ds_store_b32").says("compile with -g");
}

#[test]
fn the_programs_failure_is_passed_on() {
    assert_eq!(run("--expect-race", "racy exit=3").exits(3).report["verdict"], "race");
    Consan::run("gfx942").program("sh").program_args(["-c", "kill -SEGV $$"]).exits(139);
    Consan::sim("gfx942").program("sh").program_args(["-c", "exit 7"]).exits(7);
}

#[test]
fn an_empty_capture_names_its_cause() {
    assert_eq!(Consan::run("gfx942").program("true").exits(EMPTY).says("hook never loaded").report["verdict"], "empty");
    run("", "").exits(EMPTY).says("no dispatch");
    run("--skip-kernel clean --kernel clean", "clean").exits(EMPTY).says("filters matched nothing");
    run("", "global_only").exits(EMPTY).says("no kernel uses the checked memory");
    run("", "never_executes").exits(EMPTY).says("no site executed");
    replay("--kernel absent").exits(EMPTY).says("filters matched nothing");
    assert_eq!(replay("--kernel absent --allow-empty").exits(CLEAN).report["verdict"], "empty");
}

#[test]
fn global_memory_is_checked_on_request() {
    let outcome = run("--memory lds,global", "global_only").exits(RACE).says("different workgroups");
    assert!(outcome.findings()[0]["memory"] == "global" && !outcome.stderr.contains("was not checked"), "{outcome}");
}

#[test]
fn filters_are_told_and_never_give_90() {
    let options = "--kernel clean --dispatches 1- --per-kernel 2 --workgroups 0,3";
    let outcome = run(options, "racy clean clean clean clean").exits(CLEAN);
    assert_eq!(outcome.report["kernels"][0]["accesses"], outcome.report["dispatches"].as_u64().unwrap() * 2 * 128 * 2);
    outcome
        .says("--skip-kernel left out 1 dispatch")
        .says("--dispatches left out 1 dispatch")
        .says("--per-kernel left out")
        .says("but 0,3");
    assert_eq!(replay("--skip-kernel ^racy --skip-kernel ^_Z8agree").exits(CLEAN).report["dispatches"], 2);
}

#[test]
fn a_name_pasted_from_a_report_selects_its_kernel() {
    assert_eq!(run("--kernel racy(int*)", "clean racy").exits(RACE).report["dispatches"], 1);
    replay("--skip-kernel racy(int*)").exits(CLEAN);
}

#[test]
fn a_size_limit_gives_90() {
    let outcome = run("--max-trace-size 1k -o trace", "clean clean").exits(INCOMPLETE).says("--max-trace-size");
    let allowed = Consan::replay(outcome.path("trace")).args(["--allow-incomplete", "--allow-empty"]).exits(CLEAN);
    assert_eq!(allowed.report["verdict"], "incomplete");
}

#[test]
fn record_only_passes_no_verdict() {
    let outcome = run("--record-only -o trace --json r.json", "racy").exits(CLEAN);
    assert_eq!(read_json(outcome.path("r.json"))["verdict"], "incomplete");
    Consan::new("merge").arg(outcome.path("r.json")).exits(INCOMPLETE).says("--record-only");
    Consan::replay(outcome.path("trace")).exits(RACE);
}

#[test]
fn warnings_expected_races_and_dropped_barriers() {
    assert_eq!(replay("--kernel agreeing").exits(CLEAN).findings()[0]["severity"], "warning");
    replay("--kernel agreeing --deny-warnings").exits(RACE);
    replay("--expect-race --jobs 1").exits(CLEAN);
    replay("--kernel clean --expect-race").exits(NO_EXPECTED_RACE);
    replay("--kernel clean --drop-barrier 1").exits(RACE).says("the barrier at kernels.hip:12 is needed");
    replay("--drop-barrier 2 --expect-race").exits(NO_EXPECTED_RACE).says("dropped nothing");
}

#[test]
fn every_ending_replaces_a_stale_report() {
    let folder = tempfile::tempdir().unwrap();
    let (report, text) = (folder.path().join("r.json"), folder.path().join("text"));
    fs::write(&text, "neither a program nor a trace").unwrap();
    let run = || Consan::run("gfx942").program("true");
    for (consan, status, message) in [
        (run().program("./absent"), 127, "cannot start ./absent"),
        (run().program(&text), 126, "Permission denied"),
        (run().args(["--dispatches", "9-3"]), USAGE, "ends before it starts"),
        (run().args(["--kernel", "("]), USAGE, "--kernel"),
        (run().args(["--memory", "global"]), USAGE, "lds,global"),
        (run().args(["-o", "%q{CONSAN_UNSET}"]), USAGE, "CONSAN_UNSET is not set"),
        (run().arg("--gpu"), USAGE, "cannot be used with"),
        (run().env("CONSAN_OPTIONS", "--per-kernel 0"), USAGE, "CONSAN_OPTIONS"),
        (run().args(["-o", "absent/trace"]), FAILED, "absent/trace"),
        (run().args(["--html", "absent/page"]), FAILED, "absent/page"),
        (Consan::run("gfx1030").program("true"), FAILED, "gfx942"),
        (replay("--shard 2/2"), USAGE, "I/N"),
        (replay("--kernel clean --junit /dev/full"), FAILED, "/dev/full"),
        (Consan::replay(&text), FAILED, "not a consan trace"),
        (Consan::new("merge").arg(trace()), FAILED, "not a JSON report"),
    ] {
        fs::write(&report, r#"{"verdict": "clean"}"#).unwrap();
        let outcome = consan.arg("--json").arg(&report).exits(status).says(message);
        let report = read_json(&report);
        assert_eq!(json!([report["verdict"], report["exit_status"]]), json!(["error", status]), "{outcome}");
    }
}

#[test]
fn asking_for_a_real_gpu_never_falls_back() {
    let outcome = Consan::new("run").arg("--gpu").program("true").finish();
    match outcome.status {
        FAILED => outcome.says("no usable AMD GPU"),
        _ => outcome.exited(EMPTY).says("running on the AMD GPU"),
    };
}

#[test]
fn default_options_yield_to_the_command_line() {
    let defaults = "--seed 1 --gpu --kernel 'clean|agreeing' --deny-warnings --sarif default.sarif";
    let outcome = replay("--sarif given.sarif").env("CONSAN_OPTIONS", defaults).exits(RACE);
    assert_eq!((outcome.findings().len(), files_in(&outcome.path(""))), (1, vec!["given.sarif".to_owned()]));
}

#[test]
fn doctor_tries_the_hook_and_says_what_to_mend() {
    Consan::new("doctor").env("HIPCC", &Toolchain::primary().hipcc).exits(CLEAN).says("it loads on the software GPU");
    Consan::new("doctor").program("true").exits(FAILED).says("it did not load").says("to mend:");
}
