//! Runs one built-in kernel in a process of its own, so that a hang or a fault spoils no other.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::cases::Case;
use super::program::Answer;
use super::runtime::{Runtime, consan};
use crate::error::Error;
use crate::launch::device::Device;
use crate::launch::{HeldSignals, Launch, SimOptions};
use crate::options::defaults;
use crate::report::{Memory, Report};
use crate::status::Status;

/// The pool of chunks grows with the jobs, and some cases must exhaust it.
const JOBS: &str = "--jobs=2";
/// For `consan run` to end the program and to report, once the time is up.
const GRACE: Duration = Duration::from_secs(15);

/// What all trials share.
pub struct Setting<'a> {
    pub device: Device,
    pub software_gpu: &'a SimOptions,
    pub runtime: Runtime,
    pub time_limit: Duration,
    pub scratch: &'a Path,
    pub signals: &'a HeldSignals,
}

/// What came of one.
#[derive(Default)]
pub struct Trial {
    pub status: Status,
    /// A signal told consan to end.
    pub was_interrupted: bool,
    pub answer: Option<Answer>,
    pub report: Option<Report>,
    pub stderr: String,
}

impl Setting<'_> {
    pub fn unrecorded(&self, kernel: &str) -> Result<Trial, Error> {
        let mut words = Vec::new();
        if let Device::Software(target) = self.device {
            words.extend([consan()?.into(), "sim".into(), target.name().into()]);
            words.extend(self.software_options().chain([JOBS.into(), "--".into()]).map(OsString::from));
        }
        words.extend(self.runtime.command(Some(kernel))?);
        self.run(&words, self.time_limit)
    }

    /// Through the command line, so that all that a user's run goes through is tried.
    pub fn recorded(&self, case: &Case, kernel: &str) -> Result<Trial, Error> {
        let mut options = vec!["run".to_owned(), JOBS.into(), format!("--timeout={}", self.time_limit.as_secs_f64())];
        match self.device {
            Device::Software(target) => options.extend(self.software_options().chain([format!("--sim={target}")])),
            Device::Hardware(_) | Device::Wsl => options.push("--gpu".into()),
        }
        options.extend((case.memory == Memory::Global).then(|| "--memory=lds,global".into()));
        options.extend(case.recorded_workgroups.map(|count| format!("--workgroups=0-{}", count - 1)));
        let json = self.scratch.join("report.json");
        let mut words = vec![consan()?.into()];
        words.extend(options.into_iter().map(OsString::from));
        words.extend(["--json".into(), json.to_string_lossy().replace('%', "%%").into(), "--".into()]);
        words.extend(self.runtime.command(Some(kernel))?);
        let trial = self.run(&words, self.time_limit.saturating_add(GRACE))?;
        let report = fs::read(&json).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        // The next trial must not find it.
        let _ = fs::remove_file(json);
        Ok(Trial { report, ..trial })
    }

    /// Only a strict software GPU notices a recorder that hardware would fail.
    fn software_options(&self) -> impl Iterator<Item = String> {
        let SimOptions { seed, sim_cus, sim_gpus, sim_device, .. } = *self.software_gpu;
        let options = [
            Some("--strict".to_owned()),
            seed.map(|seed| format!("--seed={seed}")),
            sim_cus.map(|count| format!("--sim-cus={count}")),
            sim_gpus.map(|count| format!("--sim-gpus={count}")),
            sim_device.map(|card| format!("--sim-device={}", card.option)),
        ];
        options.into_iter().flatten()
    }

    fn run(&self, words: &[OsString], time_limit: Duration) -> Result<Trial, Error> {
        // It also takes the traces that `consan run` keeps.
        let folder = tempfile::tempdir_in(self.scratch).map_err(Error::file("create a folder in", self.scratch))?;
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| folder.path().join(name));
        let create = |path: &Path| File::create(path).map_err(Error::file("create", path));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).stdin(Stdio::null()).stdout(create(&stdout)?).stderr(create(&stderr)?);
        // A filter or a suppression of the user's would change the verdict.
        command.env_remove(defaults::VARIABLE).env_remove("CLICOLOR_FORCE").env("TMPDIR", folder.path());
        let mut launch = Launch::bare(command)?;
        launch.timeout = Some(time_limit);
        let interruption = launch.interruption.clone();
        let outcome = launch.run(self.signals)?;
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        Ok(Trial {
            status: outcome.status,
            was_interrupted: interruption.has_come() && !outcome.has_timed_out,
            answer: read(stdout).lines().rev().find_map(|line| serde_json::from_str(line).ok()),
            report: None,
            stderr: read(stderr),
        })
    }
}
