//! The pytest plugin, on the suite in `fixtures/pytest`, and on the part of `fixtures/torch` that needs no PyTorch.

use std::fs;

use consan_harness::{Build, CLEAN, Consan, EMPTY, Outcome, Python, RACE, Toolchain, cached, fixture, is_full_matrix};

const PYTEST_USAGE: i32 = 4;

fn python(option: &str) -> Consan {
    let build = |name| Build::fixture(name).toolchain(Toolchain::all().last().unwrap());
    let python = Python::like(&build("command/kernels.hip").compile());
    python
        .with_plugin(option)
        .env("TRITON_LIBHIP_PATH", &python.hip)
        .env("TRITON_CACHE_DIR", cached("triton-cache", &python.hip, |_| {}))
        .env("KERNELS", build("recorder/library.hip").flags("-shared -fPIC").compile())
        .env("CONSAN_OPTIONS", "--sim gfx942 --strict")
        .env("PYTEST_ADDOPTS", "-p no:cacheprovider")
}

/// The suite's folder follows `arguments`.
fn pytest(arguments: &[&str]) -> Consan {
    python("-m").args(["pytest", "--junitxml=junit.xml"]).args(arguments).arg(fixture("pytest"))
}

/// Each test's name, and what its element holds.
fn cases(outcome: &Outcome) -> Vec<(String, String)> {
    let junit = fs::read_to_string(outcome.path("junit.xml")).unwrap();
    let named = junit.split("<testcase ").skip(1).map(|case| case.split_once(" name=\"").unwrap().1);
    named.map(|case| case.split_once('"').unwrap()).map(|(name, rest)| (name.into(), rest.into())).collect()
}

fn line_of(file: &str, text: &str) -> String {
    let line = fs::read_to_string(fixture(file)).unwrap().lines().position(|line| line.contains(text)).unwrap();
    format!("{}:{}", file.rsplit('/').next().unwrap(), line + 1)
}

fn has_each_outcome_right(outcome: &Outcome) {
    let cases = cases(outcome);
    assert_eq!(
        cases.len(),
        fs::read_to_string(fixture("pytest/test_mixed.py")).unwrap().matches("def test_").count() + 2
    );
    for (name, case) in &cases {
        let found = ["failure", "error", "skipped"].into_iter().find(|tag| case.contains(&format!("<{tag} ")));
        assert!(name.starts_with(&format!("test_{}_", found.unwrap_or("passed"))), "{name}: {found:?} in {outcome}");
        let message = case.split_once(" message=\"").and_then(|(_, rest)| rest.split('"').next()).unwrap_or_default();
        if name.starts_with("test_failure_racy") {
            assert!(message.contains("error[missing-barrier]"), "{name}: {message}");
            assert!(message.contains(&line_of("recorder/mirror.h", "slots[thread] =")), "{name}: {message}");
            assert!(message.contains("test_mixed.py:") && message.contains(&format!("{name} (call)")), "{message}");
        }
        if name.starts_with("test_failure_racy[") {
            assert!(message.contains(&line_of("pytest/test_mixed.py", "# the launch")), "{name}: {message}");
        }
        if name == "test_failure_racy_and_wrong" {
            assert!(message.contains("the sum is wrong"), "{message}");
        }
    }
}

#[test]
fn exactly_the_racy_tests_fail() {
    has_each_outcome_right(&pytest(&["--option-of-the-project", "--consan"]).exits(RACE));
}

#[test]
fn workers_and_a_limit_for_each_kernel_change_no_verdict() {
    has_each_outcome_right(&pytest(&["-n", "2", "--consan=--per-kernel 1 --memory lds,global"]).exits(RACE));
}

#[test]
fn the_first_race_can_end_the_session() {
    pytest(&["--consan", "-x"]).exits(RACE).says("1 failed, 1 passed");
}

#[test]
fn the_session_passes_only_if_something_was_checked() {
    pytest(&["--consan", "-k", "passed"]).exits(CLEAN);
    pytest(&["--consan", "-k", "unchecked or without_a_kernel"]).exits(EMPTY).says("2 passed");
    pytest(&["--consan", "--collect-only"]).exits(CLEAN).says("test_passed_clean");
}

#[test]
fn the_plugin_does_nothing_until_it_is_asked() {
    let program = "import sys, pytest; sys.exit(pytest.main(['--strict-markers', sys.argv[1]]))";
    let test = "import os, pytest\n@pytest.mark.consan(expect='race')\ndef test(): assert 'CONSAN' not in os.environ";
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("test_plain.py"), test).unwrap();
    let outcome = python("-c").arg(program).arg(folder.path()).exits(CLEAN).says("1 passed");
    assert_eq!(outcome.stderr, "");
}

#[test]
fn a_program_that_calls_pytest_gets_the_status() {
    let program = "import sys, pytest; print('status', pytest.main(['--consan', '-x', sys.argv[1]]))";
    python("-c").arg(program).arg(fixture("pytest")).exits(CLEAN).says("1 failed, 1 passed").says("status 89");
}

#[test]
fn tritons_idioms_raise_no_false_alarm_and_hide_no_race() {
    let sample = ["-k", "test_idioms or (test_tutorials and (lock or in_turn or by_the_last))"];
    for target in if is_full_matrix() { &["gfx942", "gfx1201"][..] } else { &["gfx942"] } {
        let pytest = python("-m").args(["pytest", &format!("--consan=--sim {target} --memory lds,global")]);
        let files = ["torch/test_idioms.py", "torch/test_tutorials.py"].map(fixture);
        pytest.args(sample).args(files).exits(CLEAN).says(" 24 passed");
    }
}

#[test]
fn options_that_cannot_work_are_refused() {
    pytest(&["--consan=--kernel 'a"]).exits(PYTEST_USAGE).says("No closing quotation");
    pytest(&["--consan=--record-only"]).exits(PYTEST_USAGE).says("--record-only leaves out");
}
