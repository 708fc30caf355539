//! The recorder under what real applications do. Every test runs on each toolchain's runtime.

mod concurrency;
mod endings;
mod filters;
mod live;
mod loading;
mod mistakes;
mod origins;
mod processes;
mod release;
mod runtimes;

use std::collections::BTreeSet;
use std::path::PathBuf;

use consan_harness::{Build, Config, Consan, Outcome, TARGETS, is_full_matrix};

/// Builds the programs of `fixtures/recorder` for one runtime, and runs them.
#[derive(Clone, Copy)]
struct Runtime(Config);

/// One target, or all of them in the full matrix.
fn runtimes() -> impl Iterator<Item = Runtime> {
    let targets = if is_full_matrix() { &TARGETS[..] } else { &TARGETS[..1] };
    let configs =
        Config::each_toolchain().flat_map(|config| targets.iter().map(move |target| Config { target, ..config }));
    configs.filter(|config| config.toolchain.supports(config.target)).map(Runtime)
}

impl Runtime {
    fn build(self, name: &str, flags: &str) -> PathBuf {
        Build::fixture(&format!("recorder/{name}.hip")).config(self.0).flags(flags).compile()
    }

    fn application(self) -> PathBuf {
        self.build("application", "-lhiprtc")
    }

    fn plain_hsa(self) -> PathBuf {
        self.build("plain_hsa", "-lhsa-runtime64")
    }

    fn racy_module(self) -> String {
        self.module("-DRACY=1")
    }

    fn clean_module(self) -> String {
        self.module("-DRACY=0")
    }

    fn module(self, flags: &str) -> String {
        Build::fixture("recorder/module.hip").config(self.0).flags(flags).code_object().compile().display().to_string()
    }

    fn consan(self) -> Consan {
        Consan::run(self.0.target)
    }

    /// Steps of `application.hip`, separated by spaces.
    fn run(self, steps: &str) -> Consan {
        self.consan().program(self.application()).program_args(steps.split(' '))
    }

    /// Pairs of arguments for `plain_hsa.hip`.
    fn run_plain(self, launches: &[(&str, &str)]) -> Consan {
        self.consan().program(self.plain_hsa()).program_args(launches.iter().flat_map(|&(how, module)| [how, module]))
    }

    /// A shell script, in which `racy` and `clean` are GPU programs.
    fn run_script(self, script: &str) -> Consan {
        let functions = r#"racy() { "$PROGRAM" file "$RACY"; }; clean() { "$PROGRAM" file "$CLEAN"; }"#;
        self.consan()
            .env("PROGRAM", self.plain_hsa())
            .env("RACY", self.racy_module())
            .env("CLEAN", self.clean_module())
            .program("sh")
            .program_args(["-c", &format!("{functions}; {script}")])
    }
}

trait Expectations {
    /// This many dispatches were recorded, and the report has no reason to doubt them.
    fn recorded_whole(self, dispatches: u64) -> Self;
    /// Exactly these kernels have findings.
    fn blames(self, kernels: &[&str]) -> Self;
    fn program_ended_with(self, status: i32) -> Self;
}

impl Expectations for Outcome {
    #[track_caller]
    fn recorded_whole(self, dispatches: u64) -> Self {
        assert!(self.report["dispatches"] == dispatches, "expected {dispatches} dispatches from {self}");
        assert!(self.report["reasons"].as_array().is_some_and(Vec::is_empty), "expected no reasons from {self}");
        // A replay has no program.
        if self.report["program_status"].is_null() { self } else { self.program_ended_with(0) }
    }

    #[track_caller]
    fn blames(self, kernels: &[&str]) -> Self {
        let blamed: BTreeSet<_> = self.findings().iter().filter_map(|finding| finding["kernel"].as_str()).collect();
        assert!(blamed == kernels.iter().copied().collect(), "expected findings in {kernels:?} from {self}");
        self
    }

    #[track_caller]
    fn program_ended_with(self, status: i32) -> Self {
        assert!(self.report["program_status"] == status, "expected the program's status {status} from {self}");
        self
    }
}
