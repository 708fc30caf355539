//! Runs the `consan` command in a folder of its own, with a time limit.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use serde_json::Value;

use crate::machine::variable;
use crate::scratch::Scratch;

/// Generous, since it only has to end a hang, even on a busy machine.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(240);

/// `$CONSAN_BINARY`, or else the one that cargo built for this test.
pub fn consan_binary() -> PathBuf {
    let beside_tests = || env::current_exe().unwrap().ancestors().nth(2).unwrap().join("consan");
    let path = variable("CONSAN_BINARY").or_else(|| variable("CARGO_BIN_EXE_consan")).unwrap_or_else(beside_tests);
    path.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// One invocation. It starts in an empty folder, which is also its `TMPDIR` and lasts as long as the [`Outcome`].
/// The software GPU is strict, through `CONSAN_OPTIONS`, and `--json` is added if the command has it.
#[must_use]
pub struct Consan {
    command: Command,
    program: Vec<OsString>,
    scratch: Scratch,
    timeout: Duration,
}

impl Consan {
    pub fn new(subcommand: &str) -> Self {
        Self::at(&consan_binary(), subcommand)
    }

    /// Another copy of the command, such as an installed one.
    pub fn at(binary: &Path, subcommand: &str) -> Self {
        let scratch = Scratch::new();
        let work = scratch.path("work");
        fs::create_dir(&work).unwrap();
        let mut command = Command::new(binary);
        command.arg(subcommand).current_dir(&work).stdin(Stdio::null());
        command.env("TMPDIR", work).env("CONSAN_OPTIONS", "--strict");
        Self { command, program: Vec::new(), scratch, timeout: DEFAULT_TIMEOUT }
    }

    /// `consan run --sim TARGET`.
    pub fn run(target: &str) -> Self {
        Self::new("run").args(["--sim", target])
    }

    /// `consan sim TARGET`.
    pub fn sim(target: &str) -> Self {
        Self::new("sim").arg(target)
    }

    /// `consan replay TRACE`.
    pub fn replay(trace: impl AsRef<Path>) -> Self {
        Self::new("replay").arg(trace.as_ref())
    }

    /// An argument for consan itself, even after [`Self::program`].
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.with(|command| command.args(arguments))
    }

    /// What follows `--`.
    pub fn program(self, program: impl AsRef<OsStr>) -> Self {
        Self { program: vec!["--".into(), program.as_ref().into()], ..self }
    }

    pub fn program_args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.program.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.with(|command| command.env(name, value))
    }

    /// Anything else, such as stdin or another folder.
    pub fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        change(&mut self.command);
        self
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn spawn(mut self) -> Running {
        let arguments: Vec<_> = self.command.get_args().collect();
        let has_json = ["run", "replay", "merge", "inspect"].iter().any(|name| arguments[0] == *name);
        if has_json && !arguments.iter().any(|argument| *argument == "--json" || *argument == "--") {
            self.command.arg("--json").arg(self.scratch.path("report.json"));
        }
        // Files, not pipes: a descendant that keeps them open cannot block the test.
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(self.scratch.path(name)).unwrap());
        self.command.args(self.program).stdout(stdout).stderr(stderr).process_group(0);
        let description = format!("{:?}", self.command);
        let child = self.command.spawn().unwrap_or_else(|error| panic!("cannot start {description}: {error}"));
        Running { group: Group(child), description, scratch: self.scratch, deadline: Instant::now() + self.timeout }
    }

    pub fn finish(self) -> Outcome {
        self.spawn().finish()
    }

    /// Runs to the end, which must have this status.
    #[track_caller]
    pub fn exits(self, status: i32) -> Outcome {
        self.finish().exited(status)
    }
}

/// A child that leads its own process group. The whole group is killed if the test ends before the child does.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            kill(-(self.0.id() as i32), libc::SIGKILL);
            let _ = self.0.wait();
        }
    }
}

fn kill(process: i32, signal: i32) {
    // SAFETY: `kill` takes no pointer.
    unsafe { libc::kill(process, signal) };
}

pub struct Running {
    group: Group,
    description: String,
    scratch: Scratch,
    deadline: Instant,
}

impl Running {
    pub fn id(&self) -> i32 {
        self.group.0.id() as i32
    }

    /// Signals consan alone, as a scheduler would.
    pub fn signal(&self, signal: i32) {
        kill(self.id(), signal);
    }

    /// Signals consan and the program, as a terminal would.
    pub fn signal_group(&self, signal: i32) {
        kill(-self.id(), signal);
    }

    #[track_caller]
    pub fn wait_for_stdout(&mut self, text: &str) {
        loop {
            let may_still_come = matches!(self.group.0.try_wait(), Ok(None)) && Instant::now() < self.deadline;
            if self.scratch.text("stdout").contains(text) {
                return;
            }
            assert!(may_still_come, "{} never printed {text:?}:\n{}", self.description, self.scratch.text("stderr"));
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// A run that outlasts its time limit is killed, and so has status 137.
    pub fn finish(mut self) -> Outcome {
        let (ended, has_ended) = mpsc::channel::<()>();
        let (group, patience) = (-self.id(), self.deadline.saturating_duration_since(Instant::now()));
        let watchdog = thread::spawn(move || {
            let is_late = has_ended.recv_timeout(patience) == Err(mpsc::RecvTimeoutError::Timeout);
            is_late.then(|| kill(group, libc::SIGKILL)).is_some()
        });
        let status = self.group.0.wait().unwrap();
        drop(ended);
        if watchdog.join().unwrap() {
            self.description += " (killed at its time limit)";
        }
        Outcome {
            status: status.code().or(status.signal().map(|signal| 128 + signal)).unwrap(),
            stdout: self.scratch.text("stdout"),
            stderr: self.scratch.text("stderr"),
            report: serde_json::from_str(&self.scratch.text("report.json")).unwrap_or_default(),
            description: self.description,
            scratch: self.scratch,
        }
    }
}

/// How an invocation ended. Its `Display` shows all of it, for assertion messages.
pub struct Outcome {
    /// 128 + N for signal N.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    /// The JSON report, or null.
    pub report: Value,
    description: String,
    scratch: Scratch,
}

impl Outcome {
    #[track_caller]
    pub fn exited(self, status: i32) -> Self {
        assert!(self.status == status, "expected status {status} from {self}");
        self
    }

    /// Asserts that stdout or stderr holds this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "expected {text:?} from {self}");
        self
    }

    #[track_caller]
    pub fn findings(&self) -> &[Value] {
        let Some(findings) = self.report["findings"].as_array() else { panic!("expected a JSON report from {self}") };
        findings
    }

    /// A path in the folder in which consan ran.
    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path("work").join(name)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { description, status, stdout, stderr, .. } = self;
        write!(f, "{description}\n--- status {status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
