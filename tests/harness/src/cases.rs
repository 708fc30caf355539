//! The labelled kernels of a program built on `fixtures/conformance/case.h`.

use std::path::Path;
use std::process::Command;

use crate::{Consan, succeed};

#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    pub is_faulty: bool,
    /// Its check warns, and no more.
    pub is_warned_of: bool,
    /// A fault other than a race may end the program.
    pub must_finish: bool,
    /// The value of `--check` under which the label holds.
    pub checks: String,
    /// The cause of one of its errors, if the label names one.
    pub cause: Option<String>,
    /// The value of `--memory` under which the label holds.
    pub memory: String,
    /// Processors, or the starts of their names. `None` if the label holds on every target.
    pub targets: Option<Vec<String>>,
}

impl Case {
    pub fn list(program: &Path) -> Vec<Self> {
        let parse = |row: &str| {
            let [name, label, memory, targets, checks, cause] = row.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{} lists a malformed case: {row}", program.display())
            };
            let targets = (targets != "all").then(|| targets.split(',').map(str::to_owned).collect());
            Self {
                name: name.to_owned(),
                is_faulty: !["clean", "warning"].contains(&label),
                is_warned_of: label == "warning",
                must_finish: label != "fault",
                checks: if checks == "default" { "races" } else { checks }.to_owned(),
                cause: (cause != "any" && label != "clean").then(|| cause.to_owned()),
                memory: memory.to_owned(),
                targets,
            }
        };
        let cases: Vec<_> = succeed(&mut Command::new(program)).lines().map(parse).collect();
        assert!(!cases.is_empty(), "{} lists no case", program.display());
        cases
    }

    pub fn applies_to(&self, target: &str) -> bool {
        self.targets.as_ref().is_none_or(|targets| targets.iter().any(|name| target.starts_with(name)))
    }

    /// `consan run` on this case.
    pub fn run(&self, program: &Path, target: &str) -> Consan {
        Consan::run(target)
            .args(["--check", &self.checks, "--memory", &self.memory])
            .program(program)
            .program_args([&self.name])
    }
}
