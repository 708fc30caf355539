//! The findings of `barriers` and `lanes`, as a user meets them.

use consan_harness::{Build, CLEAN, Consan, INCOMPLETE, RACE};
use serde_json::json;

fn run(level: &str, checks: &str, case: &str) -> Consan {
    let program = Build::fixture("conformance/divergence.hip").flags(level).compile();
    Consan::run("gfx942").args(["--check", checks]).program(program).program_args([case])
}

#[test]
fn a_barrier_goes_by_its_callers_whether_or_not_they_are_inlined() {
    let [optimised, unoptimised] = ["", "-O0"].map(|level| {
        let outcome = run(level, "barriers", "helper_called_from_each_branch").exits(RACE);
        let [finding] = outcome.findings() else { panic!("{outcome}") };
        let words =
            json!([finding["check"], finding["kind"], finding["accesses"][1]["operation"], finding["variable"]]);
        assert_eq!(words, json!(["barriers", "barrier", "barrier", null]));
        assert!(finding["hint"].as_str().unwrap().contains("part in `if (TID < in[64])`"), "{outcome}");
        finding["id"].as_str().unwrap()[..12].to_owned()
    });
    assert_eq!(optimised, unoptimised);
}

#[test]
fn equal_lines_are_different_mistakes_and_a_baseline_accepts_them() {
    let outcome = run("-O0", "barriers", "two_mistakes").exits(RACE);
    assert!(outcome.stderr.contains("found 2 divergent barriers"), "{outcome}");
    let id = outcome.findings()[0]["id"].as_str().unwrap();
    std::fs::write(outcome.path("known"), format!("id:{id}")).unwrap();
    let program = Build::fixture("conformance/divergence.hip").compile();
    let again = Consan::run("gfx942").args(["--check", "barriers", "--suppressions"]).arg(outcome.path("known"));
    let again = again.program(program).program_args(["two_mistakes"]).exits(RACE);
    assert!(again.stderr.contains("(1 new, 1 suppressed)"), "{again}");
}

#[test]
fn barriers_needs_its_own_recording() {
    let program = Build::fixture("conformance/divergence.hip").compile();
    let run = Consan::run("gfx942").args(["-o", "trace"]).program(program).program_args(["two_mistakes"]).exits(CLEAN);
    Consan::replay(run.path("trace")).args(["--check", "barriers"]).exits(INCOMPLETE);
}

#[test]
fn lanes_warns_only_if_it_is_named() {
    assert!(run("", "all", "leader_broadcasts_to_its_lanes").exits(CLEAN).findings().is_empty());
    let outcome = run("", "lanes", "leader_broadcasts_to_its_lanes").exits(CLEAN);
    let [finding] = outcome.findings() else { panic!("{outcome}") };
    // All lanes but the eight leaders, in each of three workgroups.
    assert_eq!(json!([finding["count"], finding["variable"]["name"]]), json!([3 * 248, "row"]));
    assert!(finding["hint"].as_str().unwrap().contains("`__syncwarp()`"), "{outcome}");
}
