//! Kernels that Triton compiled compute the right results and are clean, and a dropped barrier is found.

use std::fs;
use std::path::{Path, PathBuf};

use consan_harness::{
    Build, CLEAN, Consan, RACE, TARGETS, Toolchain, cached, fixture, is_full_matrix, repository, succeed, tool,
};
use serde_json::Value;

const KERNELS: [&str; 4] = ["matmul", "softmax", "scan", "attention"];

/// The matmuls of other types that have matrix instructions of their own on this target.
fn typed_matmuls(target: &str) -> &'static [&'static str] {
    match target {
        "gfx90a" => &["matmul_bf16", "matmul_i8", "matmul_f32", "matmul_f64"],
        "gfx942" => &["matmul_bf16", "matmul_i8", "matmul_f32", "matmul_f64", "matmul_fp8"],
        "gfx950" => &["matmul_bf16", "matmul_i8", "matmul_fp8", "scaled_matmul"],
        "gfx1100" => &["matmul_bf16", "matmul_i8"],
        _ => &["matmul_bf16", "matmul_i8", "matmul_fp8"],
    }
}

fn compile(target: &str) -> PathBuf {
    let names = [&KERNELS, typed_matmuls(target)].concat();
    let sources =
        [fixture("triton/kernels.py"), fixture("triton/compile.py"), repository().join("scripts/requirements.txt")];
    let texts = sources.each_ref().map(|path| fs::read_to_string(path).unwrap());
    cached("triton", (target, &names, &texts), |folder| {
        // Debug information names the copy, which outlives any checkout.
        for source in &sources[..2] {
            fs::copy(source, folder.join(source.file_name().unwrap())).unwrap();
        }
        succeed(tool("python").arg("-B").arg(folder.join("compile.py")).arg(target).arg(folder).args(&names));
    })
}

fn launch(consan: Consan, toolchain: &'static Toolchain, folder: &Path, names: &[&str]) -> Consan {
    let launcher = Build::fixture("triton/launch.hip").toolchain(toolchain).compile();
    consan.program(launcher).program_args([folder]).program_args(names)
}

/// The lines of `kernels.py` that belong to a function.
fn lines_of(function: &str) -> std::ops::Range<u64> {
    let source = fs::read_to_string(fixture("triton/kernels.py")).unwrap();
    let start = source.lines().position(|line| line.starts_with(&format!("def {function}("))).unwrap();
    let length = source.lines().skip(start).take_while(|line| *line != "@triton.jit").count();
    start as u64 + 1..(start + length) as u64 + 1
}

fn is_in_python_source(finding: &Value, function: &str) -> bool {
    let is_there = |frame: &Value| {
        frame["file"].as_str().unwrap().ends_with("kernels.py")
            && lines_of(function).contains(&frame["line"].as_u64().unwrap())
    };
    finding["accesses"]
        .as_array()
        .unwrap()
        .iter()
        .all(|access| access["frames"].as_array().unwrap().iter().any(is_there))
}

fn check(target: &str) {
    let folder = compile(target);
    let names = [&KERNELS, typed_matmuls(target)].concat();
    let toolchains = Toolchain::all().iter().filter(|toolchain| toolchain.supports(target));
    for toolchain in toolchains.take(if is_full_matrix() { usize::MAX } else { 1 }) {
        let alone = launch(Consan::sim(target), toolchain, &folder, &names).exits(CLEAN);
        assert_eq!(alone.stdout.matches("is right").count(), names.len(), "{alone}");

        let consan = Consan::run(target).args(["-o", "trace", "--memory", "lds,global"]);
        let run = launch(consan, toolchain, &folder, &names).exits(CLEAN);
        assert_eq!(run.stdout.matches("is right").count(), names.len(), "{run}");
        assert_eq!(run.report["dispatches"], names.len(), "{run}");
        assert_eq!(run.report["coverage"]["sites"], run.report["coverage"]["instrumented"], "{run}");

        // Not every barrier that Triton emits is needed, but one of each kernel's first few is.
        let replays =
            ["1", "2", "3"].map(|barrier| Consan::replay(run.path("trace")).args(["--drop-barrier", barrier]).finish());
        let races = || replays.iter().filter(|replay| replay.status == RACE).flat_map(|replay| replay.findings());
        for kernel in KERNELS {
            let is_found = |finding: &Value| finding["kernel"] == kernel && is_in_python_source(finding, kernel);
            assert!(races().any(is_found), "no dropped barrier of {kernel} is reported in Python:\n{}", replays[0]);
        }
    }
}

#[test]
fn kernels_are_right_and_clean_and_dropped_barriers_are_found() {
    TARGETS.into_iter().for_each(check);
}
