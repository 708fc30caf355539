//! Runs every case, and prints a page for a bug report. Each line comes as soon as it is known, in case the machine hangs.

use std::time::Instant;
use std::{env, fs};

use super::cases::{CASES, Case};
use super::judge;
use super::trial::{Setting, Trial};
use crate::error::Error;
use crate::status::Status;
use crate::terminal::{Console, printable};

/// Beginnings of the names of variables that change what the runtime or the driver does.
const VARIABLES: [&str; 5] = ["HSA_", "ROCR_", "ROCP", "GPU_", "LD_PRELOAD"];
/// Of the first few failures, the end of what was printed is shown.
const QUOTED_FAILURES: usize = 3;
const QUOTED_LINES: usize = 14;
/// Each costs the whole time limit, and a GPU that hangs seldom recovers.
const MOST_TIMEOUTS: usize = 2;

struct Failure {
    kernel: String,
    complaint: String,
    stderr: String,
}

#[derive(Default)]
struct Progress {
    runs: usize,
    failures: Vec<Failure>,
    timeouts: usize,
    was_interrupted: bool,
}

/// With no case chosen, it runs all.
pub fn run(setting: &Setting, chosen: &[&Case]) -> Result<Status, Error> {
    let start = Instant::now();
    describe(setting)?;
    let columns = format!("{:18}{:34}{:12}{:10}{:7}seconds", "kernel", "tries", "unrecorded", "recorded", "racy");
    Console::Stdout.print(&format!("\n{columns}\n"))?;
    let mut progress = Progress::default();
    let mut cases = CASES.iter().filter(|case| chosen.is_empty() || chosen.iter().any(|own| own.name == case.name));
    while !progress.must_stop()
        && let Some(case) = cases.next()
    {
        progress.try_case(setting, case)?;
    }
    for (index, Failure { kernel, complaint, stderr }) in progress.failures.iter().enumerate() {
        Console::Stdout.print(&format!("\n{kernel}: {}\n", printable(complaint)))?;
        let lines = Vec::from_iter(stderr.lines().filter(|line| index < QUOTED_FAILURES && !line.is_empty()));
        for line in &lines[lines.len().saturating_sub(QUOTED_LINES)..] {
            Console::Stdout.print(&format!("    {}\n", printable(line)))?;
        }
    }

    let (runs, seconds, device) = (progress.runs, start.elapsed().as_secs_f64(), setting.device);
    let (status, text) = match progress.failures.len() {
        _ if progress.was_interrupted => (Status::FAILED, format!("was interrupted after {runs} runs.")),
        0 if !chosen.is_empty() => (Status::CLEAN, format!("was run only in part, and that part passed on {device}.")),
        0 => (Status::CLEAN, format!("passed on {device}: {runs} runs in {seconds:.0} s.")),
        failed => {
            let rest = if progress.must_stop() { ", and the rest were not tried" } else { "" };
            let advice = "Do not trust consan there, and put this page in a bug report.";
            (Status::FAILED, format!("FAILED on {device}: {failed} of {runs} runs went wrong{rest}.\n{advice}"))
        }
    };
    Console::Stdout.print(&format!("\nThe self-test {text}\n"))?;
    Ok(status)
}

fn describe(setting: &Setting) -> Result<(), Error> {
    let read = |path| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    let release = read("/etc/os-release").unwrap_or_default();
    let system = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).map(|name| name.trim_matches('"'));
    let variables = env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display()));
    let variables = Vec::from_iter(variables.filter(|text| VARIABLES.iter().any(|start| text.starts_with(start))));
    let facts = [
        ("consan", Some(env!("CARGO_PKG_VERSION").to_owned())),
        ("system", system.map(str::to_owned)),
        ("Linux", read("/proc/sys/kernel/osrelease")),
        ("amdgpu", read("/sys/module/amdgpu/version")),
        ("runtime", Some(setting.runtime.library.display().to_string())),
        ("GPU", setting.unrecorded(CASES[0].name)?.answer.map(|answer| answer.gpu)),
        ("variables", Some(variables.join(" ")).filter(|text| !text.is_empty())),
    ];
    let lines = facts.iter().filter_map(|(topic, text)| Some(format!("{topic:11}{}\n", printable(text.as_ref()?))));
    Console::Stdout.print(&format!("\n{}", String::from_iter(lines)))
}

impl Progress {
    fn must_stop(&self) -> bool {
        self.was_interrupted || self.timeouts >= MOST_TIMEOUTS
    }

    fn try_case(&mut self, setting: &Setting, case: &Case) -> Result<(), Error> {
        let (start, name, racy) = (Instant::now(), case.name, case.racy_kernel());
        Console::Stdout.print(&format!("{name:18}{:34}", case.subject))?;
        self.cell(12, format!("{name}, unrecorded"), || setting.unrecorded(name), judge::unrecorded)?;
        let is_clean = |trial: &Trial| judge::clean(case, trial);
        self.cell(10, format!("{name}, recorded"), || setting.recorded(case, name), is_clean)?;
        match case.race {
            Some(cause) => {
                self.cell(7, racy.clone(), || setting.recorded(case, &racy), |trial| judge::racy(case, cause, trial))?;
            }
            None => Console::Stdout.print(&format!("{:7}", "-"))?,
        }
        Console::Stdout.print(&format!("{:7.1}\n", start.elapsed().as_secs_f64()))
    }

    fn cell(
        &mut self,
        width: usize,
        kernel: String,
        run: impl FnOnce() -> Result<Trial, Error>,
        judge: impl FnOnce(&Trial) -> Result<(), String>,
    ) -> Result<(), Error> {
        let trial = (!self.must_stop()).then(run).transpose()?;
        self.was_interrupted |= trial.as_ref().is_some_and(|trial| trial.was_interrupted);
        let mut word = "-";
        if let Some(trial) = trial.filter(|trial| !trial.was_interrupted) {
            self.runs += 1;
            let program_status = trial.report.as_ref().and_then(|report| report.program_status);
            self.timeouts += usize::from(program_status.unwrap_or(trial.status) == Status::TIMED_OUT);
            let complaint = judge(&trial).err();
            word = if complaint.is_some() { "FAILED" } else { "ok" };
            self.failures.extend(complaint.map(|complaint| Failure { kernel, complaint, stderr: trial.stderr }));
        }
        Console::Stdout.print(&format!("{word:width$}"))
    }
}
