//! What a finding says of where it came from: the host's stack, the labels, the argument, the device and the library.

use consan_harness::{CLEAN, Consan, Outcome, Python, RACE, fixture};
use serde_json::{Value, json};

use super::{Expectations, runtimes};

/// The source text of each frame of the kernel's launch.
fn launched_from<'a>(outcome: &'a Outcome, kernel: &str) -> Vec<&'a str> {
    let finding = outcome.findings().iter().find(|finding| finding["kernel"] == kernel).unwrap();
    let frames = finding["dispatch"]["launched_from"].as_array().unwrap();
    frames.iter().map(|frame| frame["text"].as_str().unwrap_or("?").trim()).collect()
}

#[track_caller]
fn assert_lines(outcome: &Outcome, kernel: &str, parts: &[&str]) {
    let lines = launched_from(outcome, kernel);
    let is_right = lines.len() == parts.len() && lines.iter().zip(parts).all(|(line, part)| line.contains(part));
    assert!(is_right, "expected {parts:?}, not {lines:?}, from {outcome}");
}

#[test]
fn a_finding_has_the_programs_own_frames_its_device_and_all_of_its_labels() {
    for runtime in runtimes() {
        let steps = "clean label=b racy label=c racy label=a racy label=d clean sync";
        let outcome = runtime.run(steps).args(["--label-env", "STEP", "-o", "trace"]).exits(RACE);
        assert_lines(&outcome, "racy", &["racy<<<", "racy<<<", "steps.at("]);
        let finding = &outcome.findings()[0];
        assert_eq!((&finding["labels"], &finding["dispatch"]["label"]), (&json!(["a", "b", "c"]), &json!("b")));
        assert_eq!(finding["dispatch"]["device"]["number"], 0);
        assert!(finding["dispatch"]["device"]["name"].as_str().is_some_and(|name| !name.is_empty()));
        assert_eq!(Consan::replay(outcome.path("trace")).exits(RACE).findings(), outcome.findings());
        outcome.says("called from `main` at").says("also under: a");
    }
}

#[test]
fn a_packet_keeps_its_stack_when_another_thread_rings_the_doorbell() {
    for runtime in runtimes() {
        let outcome = runtime.run_plain(&[("other-doorbell", &runtime.racy_module())]).exits(RACE);
        let lines = launched_from(&outcome, "loaded");
        assert!(lines.iter().any(|line| line.ends_with("// the launching thread")), "{outcome}");
    }
}

#[test]
fn pythons_frames_follow_the_native_ones_on_any_thread() {
    let runtime = runtimes().last().unwrap();
    let (python, library) = (Python::like(&runtime.application()), runtime.build("library", "-shared -fPIC"));
    let run = |thread: &str| {
        let consan = python.under(runtime.consan()).program_args([&fixture("recorder/launches.py"), &library]);
        consan.program_args([thread]).exits(RACE).says("`größe`")
    };
    let lines = ["in_library<<<", "# the launch", "# through C", "# through C", "# in the module"];
    assert_lines(&run("main"), "in_library", &lines);
    assert_lines(&run("thread"), "in_library", &lines[..4]);
}

#[test]
fn a_race_in_global_memory_names_the_nearest_argument_within_its_allocation() {
    for runtime in runtimes() {
        let argument = |place: &str| {
            let outcome = runtime.run(&format!("collide={place} sync")).args(["--memory", "lds,global"]).exits(RACE);
            (outcome.findings()[0]["argument"].clone(), outcome)
        };
        for place in ["allocation", "managed", "pool"] {
            let (found, outcome) = argument(place);
            assert_eq!(found, json!({"index": 2, "offset": 508, "name": "upper"}), "{outcome}");
            outcome.says("at byte 508 of argument 2, `upper`");
        }
        assert_eq!(argument("elsewhere").0, Value::Null);
    }
}

#[test]
fn libraries_are_selected_alike_when_recording_and_in_replay() {
    for runtime in runtimes().take(1) {
        let steps = format!("clean library={}", runtime.build("library", "-shared -fPIC").display());
        let whole = runtime.run(&steps).args(["-o", "trace"]).exits(RACE);
        for (option, glob, status) in [("--skip-library", "libr*", CLEAN), ("--library", "recorder/library", RACE)] {
            for consan in [runtime.run(&steps), Consan::replay(whole.path("trace"))] {
                let outcome = consan.args([option, glob]).exits(status).recorded_whole(1);
                outcome.says("--library or --skip-library left out 1 dispatch");
            }
        }
    }
}
