//! Every target, generic code, and code that needs XNACK.

use consan_harness::{Build, CLEAN, Consan, RACE, all_targets};

fn built_for(targets: impl IntoIterator<Item = &'static str>, flags: &str) -> std::path::PathBuf {
    let mut targets = targets.into_iter();
    let build = Build::fixture("targets/exchange.hip").target(targets.next().unwrap()).flags(flags);
    targets.fold(build, |build, target| build.flags(&format!("--offload-arch={target}"))).compile()
}

#[test]
fn each_target_finds_a_race_and_passes_the_mended_kernel() {
    let program = built_for(all_targets(), "");
    for target in all_targets() {
        let outcome = Consan::run(target).program(&program).exits(RACE).says("is right");
        let kernels = Vec::from_iter(outcome.findings().iter().map(|finding| &finding["kernel"]));
        assert_eq!((kernels, &outcome.report["target"]), (vec![&"racy".into()], &target.into()));
    }
}

#[test]
fn generic_code_is_checked_as_the_gpu_that_runs_it() {
    let program = built_for(["gfx9-4-generic", "gfx11-generic", "gfx12-generic"], "");
    for target in ["gfx942", "gfx950", "gfx1102", "gfx1151", "gfx1200"] {
        let outcome = Consan::run(target).program(&program).exits(RACE).says("is right");
        assert_eq!((outcome.findings().len(), &outcome.report["kernels"][0]["target"]), (1, &target.into()));
    }
    Consan::sim("gfx12-generic").program(&program).exits(CLEAN).says("is right");
    let inspect = |target| Consan::new("inspect").arg(&program).args(["--target", target]).exits(CLEAN);
    inspect("gfx1151").says("gfx11-generic: 2 kernels");
    inspect("gfx9-4-generic").says("gfx9-4-generic: 2 kernels");
}

#[test]
fn a_program_for_xnack_gets_it_and_may_use_any_host_memory() {
    for target in ["gfx942:xnack+", "gfx90a:xnack+"] {
        let outcome = Consan::run(target).program(built_for([target], "-DPAGEABLE")).exits(RACE).says("is right");
        assert_eq!(outcome.findings().len(), 1);
    }
}
