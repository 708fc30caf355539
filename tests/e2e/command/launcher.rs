//! What the program sees of consan, and what consan leaves behind.

use std::fs::{self, File};
use std::path::Path;

use consan_harness::*;

use super::{files_in, kernels, read_json};

fn shell(consan: Consan, script: &str) -> Consan {
    consan.program("sh").program_args(["-c", script]).program_args([kernels()])
}

#[test]
fn the_program_keeps_its_streams_arguments_and_libraries() {
    let script = r#"head -1; echo "$CONSAN|$1|$2|$LD_PRELOAD|$HSA_TOOLS_LIB"; stat -c %a "${HSA_TOOLS_LIB% *}" "$(dirname "${HSA_TOOLS_LIB% *}")""#;
    let outcome = shell(Consan::run("gfx942"), script)
        .program_args(["--json", "a b"])
        .env("LD_PRELOAD", "libm.so.6")
        .env("HSA_TOOLS_LIB", "other.so")
        .with(|command| command.stdin(File::open(repository().join("Cargo.toml")).unwrap()))
        .exits(EMPTY);
    let [input, seen, file_mode, folder_mode] = outcome.stdout.lines().collect::<Vec<_>>()[..] else {
        panic!("{outcome}")
    };
    assert_eq!([input, file_mode, folder_mode], ["[package]", "500", "700"]);
    assert!(seen.starts_with("1|--json|a b|libm.so.6:/") && seen.ends_with("record.so other.so"), "{seen}");
}

#[test]
fn the_software_gpu_gets_its_options() {
    let consan = Consan::sim("gfx1201").args(["--seed", "5", "--sim-cus", "3", "--jobs", "2"]);
    let outcome =
        shell(consan, "echo $CONSAN_SIM_TARGET $CONSAN_SIM_STRICT $CONSAN_SIM_SEED $CONSAN_SIM_CUS $CONSAN_SIM_JOBS")
            .exits(CLEAN);
    assert_eq!(outcome.stdout, "gfx1201 1 5 3 2\n");
}

#[test]
fn it_works_from_an_awkward_folder_with_no_home() {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let folder = root.path().join("my tools: v2");
    fs::create_dir(&folder).unwrap();
    // A copy made in this process could be held open by another test's child, which would keep it from starting.
    succeed(tool("cp").arg(consan_binary()).arg(&folder));
    let consan = Consan::at(&folder.join("consan"), "run").args(["--sim", "gfx942", "--expect-race"]);
    consan.env("HOME", "/proc/absent").env("TMPDIR", &folder).program(kernels()).program_args(["racy"]).exits(CLEAN);
    assert_eq!(files_in(&folder), ["consan"]);
}

#[test]
fn a_process_that_outlives_the_program_is_covered() {
    shell(Consan::run("gfx942"), r#"(sleep 0.2; "$0" racy) &"#).exits(RACE);
}

#[test]
fn a_signal_reaches_the_program_and_its_orphans_and_the_report_is_written() {
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        let mut running = shell(Consan::run("gfx942"), "sleep 600 & echo $! ready; wait").spawn();
        running.wait_for_stdout("ready");
        running.signal(signal);
        let outcome = running.finish().exited(128 + signal);
        assert_eq!(outcome.report["program_status"], 128 + signal);
        assert!(!Path::new("/proc").join(outcome.stdout.split(' ').next().unwrap()).exists(), "{outcome}");
        assert_eq!(files_in(&outcome.path("")), [""; 0]);
    }
}

#[test]
fn a_trace_in_use_is_refused_and_no_stale_report_stands_meanwhile() {
    let folder = tempfile::tempdir().unwrap();
    let (trace, report) = (folder.path().join("trace"), folder.path().join("r.json"));
    let writing = || Consan::run("gfx942").arg("-o").arg(&trace);
    fs::write(&report, r#"{"verdict": "clean"}"#).unwrap();
    let mut first = shell(writing().arg("--json").arg(&report), "echo ready; exec sleep 600").spawn();
    first.wait_for_stdout("ready");
    assert_eq!(read_json(&report)["verdict"], "error");
    writing().program("true").exits(FAILED).says("another run is writing it");
    first.signal(libc::SIGTERM);
    first.finish().exited(128 + libc::SIGTERM);
    writing().program("true").exits(EMPTY);
}

#[test]
fn having_no_room_for_the_libraries_gives_92() {
    let script = r#"ulimit -f 16; exec "$0" run --sim gfx942 -- true"#;
    let outcome = Consan::at(Path::new("sh"), "-c").arg(script).arg(consan_binary()).exits(FAILED).says("set TMPDIR");
    assert_eq!(files_in(&outcome.path("")), [""; 0]);
}

#[test]
fn ctrl_c_on_a_terminal_reaches_the_program_once() {
    let output = succeed(tool("python").arg(fixture("command/interrupt.py")).arg(consan_binary()));
    assert!(output.contains("interrupted 1 times") && output.contains("the program failed with status 5"), "{output}");
}

#[test]
fn a_temporary_folder_that_cannot_be_written_is_replaced() {
    let consan = Consan::run("gfx942").env("TMPDIR", "/proc").args(["-o", "trace"]);
    consan.program(kernels()).program_args(["racy"]).exits(RACE).says("the program gets TMPDIR=");
}

#[test]
fn the_launcher_and_the_recorder_log_only_when_asked() {
    let consan = || Consan::run("gfx942").program(kernels()).program_args(["racy"]);
    consan().env("CONSAN_LOG", "info").exits(RACE).says("consan launcher: starting").says("has a clone for");
    assert!(!consan().exits(RACE).stderr.contains("consan launcher"));
}
