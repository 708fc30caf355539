//! The command itself: its options, statuses, reports and guides.

mod baselines;
mod checks;
mod clusters;
mod copies;
mod divergence;
mod formats;
mod guides;
mod hints;
mod launcher;
mod outputs;
mod released;
mod statuses;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use consan_harness::{Build, Consan, RACE};
use serde_json::Value;

fn kernels() -> PathBuf {
    Build::fixture("command/kernels.hip").compile()
}

/// `consan run OPTIONS -- kernels ARGUMENTS`.
fn run(options: &str, arguments: &str) -> Consan {
    let consan = Consan::run("gfx942").args(options.split_whitespace());
    consan.program(kernels()).program_args(arguments.split_whitespace())
}

/// A trace of seven dispatches, with one error and one warning. Most options need no more than its replay.
fn trace() -> &'static Path {
    static TRACE: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("command.trace");
        let arguments = "clean label=first agreeing racy label=second racy clean racy racy global_only";
        run("--label-env LABEL", arguments).arg("-o").arg(&path).exits(RACE);
        path
    });
    &TRACE
}

/// `consan run --check all --memory lds,global OPTIONS -- mistakes ARGUMENTS`.
fn run_all_checks(options: &str, arguments: &str) -> Consan {
    let consan =
        Consan::run("gfx942").args(["--check", "all", "--memory", "lds,global"]).args(options.split_whitespace());
    consan.program(Build::fixture("command/mistakes.hip").compile()).program_args(arguments.split_whitespace())
}

const EVERY_MISTAKE: &str = "clean overrun clean unwritten unordered clean uncopied";

/// A trace with one finding of `bounds`, one of `uninit` and two of `streams`.
fn mistakes() -> &'static Path {
    static TRACE: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mistakes.trace");
        run_all_checks("", EVERY_MISTAKE).arg("-o").arg(&path).exits(RACE);
        path
    });
    &TRACE
}

fn replay(options: &str) -> Consan {
    Consan::replay(trace()).args(options.split_whitespace())
}

fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

fn files_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names
}
