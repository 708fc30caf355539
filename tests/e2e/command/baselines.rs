//! Suppression files, and the ids in them.

use std::fs;

use consan_harness::*;

use super::{read_json, replay};

#[test]
fn a_baseline_survives_a_move_a_shift_and_a_rebuild_but_not_a_new_race() {
    let first = replay("--kernel racy --write-suppressions known").exits(RACE);
    let source = fs::read_to_string(fixture("command/kernels.hip")).unwrap();
    let shifted =
        "// A new line.\n".repeat(40) + &source.replace("  *mine = mirrored", "\n  // And here.\n  *mine = mirrored");
    let check = |text: &str| {
        let program = Build::text("moved/elsewhere/kernels.hip", text).flags("-O3").compile();
        Consan::run("gfx942").arg("--suppressions").arg(first.path("known")).program(program).program_args(["racy"])
    };
    let moved = check(&shifted).exits(CLEAN).says("0 new, 1 suppressed");
    assert_eq!(moved.report["suppressed"][0]["id"], first.findings()[0]["id"]);
    let worse = shifted.replace("// More code may go here.", "mine[0] += staged[(threadIdx.x + 64) % 128];");
    check(&worse).exits(RACE).says("1 new, 1 suppressed");
}

#[test]
fn every_key_suppresses_and_unmatched_lines_are_listed() {
    let folder = tempfile::tempdir().unwrap();
    let known = folder.path().join("known");
    let with = |text: &str| {
        fs::write(&known, text).unwrap();
        replay("--kernel racy --suppressions").arg(&known)
    };
    for line in ["kernel:^racy", "kernel:racy(int*)", "function:mirrored", "file:command/*.hip", "library:*/kernels"] {
        let outcome = with(&format!("\u{feff}{line}\r\nKernel: absent\r\n")).exits(CLEAN).says(":2: Kernel: absent");
        assert_eq!((outcome.findings().len(), &outcome.report["verdict"]), (0, &"clean".into()));
    }
    let everything = with("kernel:legacy|").args(["--sarif", "r"]).exits(CLEAN).says("matches every kernel: ");
    assert_eq!(read_json(everything.path("r"))["runs"][0]["results"], serde_json::json!([]));
    with("\n\nkernel racy\n").exits(USAGE).says("line 3");
}

#[test]
fn a_baseline_can_be_refreshed_in_place_but_not_by_an_empty_run() {
    let first = replay("--write-suppressions known --json r.json").exits(RACE);
    let (known, before) = (first.path("known"), fs::read_to_string(first.path("known")).unwrap());
    let refresh = |consan: Consan| consan.arg("--suppressions").arg(&known).arg("--write-suppressions").arg(&known);
    refresh(Consan::new("merge").arg(first.path("r.json"))).exits(CLEAN);
    refresh(replay("--kernel absent")).exits(EMPTY).says("was not written");
    assert_eq!(fs::read_to_string(&known).unwrap(), before);
    assert!(before.contains(read_json(first.path("r.json"))["findings"][1]["id"].as_str().unwrap()));
}
