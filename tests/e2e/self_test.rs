//! `consan doctor --self-test`.

use std::fs;
use std::path::PathBuf;

use consan_harness::{
    CLEAN, Consan, FAILED, Outcome, Toolchain, all_targets, cached, fixture, is_full_matrix, succeed, tool,
};

/// It finds its runtime through the toolchain.
fn self_test(toolchain: &Toolchain, kernels: &str) -> Consan {
    Consan::new("doctor").args([&format!("--self-test={kernels}"), "--sim", "gfx942"]).env("HIPCC", &toolchain.hipcc)
}

/// What the page says went wrong with one run.
fn complaint<'a>(outcome: &'a Outcome, run: &str) -> &'a str {
    let found = outcome.stdout.lines().find_map(|line| line.strip_prefix(run)?.strip_prefix(": "));
    found.unwrap_or_else(|| panic!("expected {run} to fail in {outcome}"))
}

#[test]
fn it_passes_with_a_runtime_and_nothing_else() {
    let targets = if is_full_matrix() { Vec::from_iter(all_targets()) } else { vec!["gfx1201"] };
    for toolchain in Toolchain::all().iter().take(if is_full_matrix() { usize::MAX } else { 1 }) {
        // No kernel finishes so soon, but the page names the toolchain's runtime.
        let late =
            self_test(toolchain, "exchange,widths").arg("--timeout=1ms").exits(FAILED).says("the rest were not tried");
        assert_eq!(complaint(&late, "exchange, unrecorded"), "it ran out of time");
        let library = late.stdout.lines().find_map(|line| line.strip_prefix("runtime ")).unwrap().trim();
        let prefix = late.path("rocm");
        fs::create_dir_all(prefix.join("lib")).unwrap();
        std::os::unix::fs::symlink(library, prefix.join("lib/libhsa-runtime64.so.1")).unwrap();
        for target in targets.iter().filter(|target| toolchain.supports(target)) {
            let bare = Consan::new("doctor").arg("--self-test").with(|command| command.env_clear());
            // The user's defaults choose the device, and must change no verdict.
            let bare = bare.env("CONSAN_OPTIONS", format!("--sim {target} --skip-kernel racy"));
            let page = bare.env("ROCM_PATH", &prefix).exits(CLEAN).says("no hipcc").says(&format!("({target})"));
            page.says(&format!("The self-test passed on the software GPU, as {target}"));
        }
    }
}

fn weakened(part: &str, kernels: &str) -> Outcome {
    let source = fixture("recorder/weakening_tool.hip");
    // consan itself must be able to load it, which rules out a toolchain's own C library.
    let build = |folder: &std::path::Path| {
        succeed(tool("c++").args(["-shared", "-fPIC", "-x", "c++"]).arg(&source).arg("-o").arg(folder.join("tool.so")));
    };
    let library: PathBuf = cached("weakening-tool", fs::read(&source).unwrap(), build).join("tool.so");
    let command =
        self_test(Toolchain::primary(), kernels).env("LD_PRELOAD", &library).env("TOOL", &library).env("WEAKEN", part);
    command.exits(FAILED).says("put this page in a bug report")
}

#[test]
fn it_fails_on_a_recorder_that_loses_records() {
    for part in ["wait", "cache-bit"] {
        weakened(part, "many_waves,long_waves").says("the record is not whole").says("events were lost");
    }
}

/// Neither fault shows in the status of `consan run`.
#[test]
fn it_fails_on_probes_that_drop_lanes_or_spoil_registers() {
    let page = weakened("exec,restore", "exchange,every_vgpr");
    assert_eq!(complaint(&page, "exchange, recorded"), "512 accesses were checked, but the kernel made 1,024");
    assert_eq!(complaint(&page, "exchange_racy"), "the race was missed");
    assert!(complaint(&page, "every_vgpr, recorded").starts_with("the output is wrong"), "{page}");
}
